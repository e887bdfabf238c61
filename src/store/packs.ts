import type { Blobs } from "../contracts/blobs.ts";
import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import type { HeldPacks, HoldersPeer, Pack } from "../contracts/packs.ts";
import { randomName } from "../protocol/bytes.ts";
import { interrupted, SandloftError } from "../protocol/errors.ts";
import { within } from "../protocol/waiting.ts";
import { hasSchema, readMeta, writeMeta } from "./database.ts";

/** What a store has of the rest of its deployment. */
export interface Sharing {
  blobs: Blobs | undefined;
  holders(): HoldersPeer;
  tenant?(): string | undefined;
  /** A duty's time has changed, or what is billed. */
  onChange(): void;
}

interface State {
  /** Chosen before the first pack is held. */
  holder?: string;
  serial?: number;
  /** When to look for chunks to move, and for packs to rewrite or give up. */
  moveAt?: number;
  /** When next to tell the holders' object which packs this store holds. */
  declareAt?: number;
  billedBytes?: number;
}

const KEY = "packs";
const ANSWER_MS = 30_000;
/** A shared pack passes to another bill, or to a holder that may rewrite it, when its oldest holder goes. */
const REFRESH_MS = 24 * 3_600_000;

/** The packs that a store refers to, and its hold on them. */
export class Packs {
  readonly #released = new AbortController();
  #state: State | undefined;
  #prefix: string | undefined;

  constructor(
    private readonly db: Database,
    private readonly clock: Clock,
    private readonly sharing: Sharing | undefined,
  ) {}

  get hasBucket(): boolean {
    return this.sharing?.blobs !== undefined;
  }

  get blobs(): Blobs {
    if (this.sharing?.blobs) return this.sharing.blobs;
    const message =
      "These files are in a bucket that the Worker no longer has. Bind the same bucket as SANDLOFT_BUCKET again.";
    throw new SandloftError("MISCONFIGURED", message);
  }

  /** Aborts once the store is being deleted. Nothing may write to it after that: its tables may be another life's. */
  get signal(): AbortSignal {
    return this.#released.signal;
  }

  get state(): State {
    this.#state ??= readMeta<State>(this.db, KEY) ?? {};
    return this.#state;
  }

  change(changes: State): void {
    this.signal.throwIfAborted();
    const state = { ...this.state, ...changes };
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    writeMeta(this.db, KEY, state);
    this.#state = state;
    this.sharing?.onChange();
  }

  /** By their IDs in this store. */
  all(): Map<number, Pack> {
    const rows = this.db.sql.exec<{ id: number; key: string; size: number }>("SELECT * FROM sandloft_packs");
    return new Map(Array.from(rows, ({ id, ...pack }) => [id, pack]));
  }

  /** Gives its ID. */
  add({ key, size }: Pack): number {
    const query = "INSERT INTO sandloft_packs VALUES (NULL, ?, ?) RETURNING id";
    return this.db.sql.exec<{ id: number }>(query, key, size).one().id;
  }

  delete(id: number): void {
    this.db.sql.exec("DELETE FROM sandloft_packs WHERE id = ?", id);
    this.change({ declareAt: 0 });
  }

  async newKey(): Promise<string> {
    this.#prefix ??= await this.#ask((holders) => holders.prefix(this.sharing?.tenant?.()), this.signal);
    return this.#prefix + randomName(26);
  }

  /**
   * Holds the recorded packs, any that are `about` to be recorded, and no others. Call it one at a time. What is about
   * to be recorded may never be, so another call is due afterwards.
   */
  async declare(about?: { packs?: Pack[]; writing?: Pack }): Promise<HeldPacks> {
    const { holder = randomName(26), serial: before = 0 } = this.state;
    const serial = before + 1;
    this.change({ holder, serial, declareAt: 0 });
    const packs = [...this.all().values(), ...(about?.packs ?? [])];
    const holding = { holder, tenant: this.sharing?.tenant?.(), serial, packs, writing: about?.writing };
    const held = await this.#ask((holders) => holders.declare(holding), this.signal);
    const declareAt = about ? 0 : held.shared.length > 0 ? this.clock.now() + REFRESH_MS : undefined;
    this.change({ declareAt, billedBytes: held.billedBytes });
    return held;
  }

  /** Gives up every pack, for good. The store must not be deleted until this has succeeded. */
  async release(): Promise<void> {
    this.#released.abort(interrupted("The store was deleted"));
    const holder = hasSchema(this.db) ? this.state.holder : undefined;
    if (holder !== undefined) await this.#ask((holders) => holders.release(holder));
  }

  #ask<T>(call: (holders: HoldersPeer) => Promise<T>, outer?: AbortSignal): Promise<T> {
    const { sharing } = this;
    if (!sharing) throw new Error("This store shares nothing.");
    const error = (): Error => interrupted("The object that knows who holds each pack gave no answer");
    return within(this.clock, { ms: ANSWER_MS, error, outer }, () => call(sharing.holders()));
  }
}
