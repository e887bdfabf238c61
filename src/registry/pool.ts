import type { Variables } from "../platform/variables.ts";
import { randomName } from "../protocol/bytes.ts";
import { toMs } from "../protocol/duration.ts";
import { failedWith, messageOf } from "../protocol/errors.ts";
import type { Fit } from "../protocol/fleet.ts";
import { LIMITS } from "../protocol/limits.ts";
import { fitOf } from "../protocol/settings.ts";
import type { SandboxPeer } from "../sandbox/core.ts";
import type { Sql } from "./directory.ts";

export const POOL_SCHEMA = [
  "CREATE TABLE pool (id TEXT PRIMARY KEY, fit TEXT NOT NULL, fresh_until INTEGER NOT NULL) WITHOUT ROWID",
  "CREATE TABLE assigned (key TEXT PRIMARY KEY, id TEXT NOT NULL, warm INTEGER NOT NULL, at INTEGER NOT NULL) WITHOUT ROWID",
  "CREATE INDEX assigned_by_time ON assigned (at)",
];

/** A warm sandbox destroys itself this long after the pool should have, in case the pool has forgotten it. */
const ORPHAN_AFTER_MS = 2 * 60_000;
const KEY_LIFE_MS = 24 * 3_600_000;
const RETRY_MS = 30_000;
/** A start is heavy where containers share a machine, so the refill lets the caller's first command go first. */
const REFILL_AFTER_MS = 250;
const WANTED_UNTIL = "pool wanted until";

/** Sandboxes that are started before anyone asks. Each leaves the table as it is handed out, and never returns. */
export class Pool {
  #starting = 0;
  #notBefore = 0;

  constructor(
    private readonly sql: Sql,
    private readonly kv: SyncKvStorage,
    private readonly variables: () => Variables,
    private readonly sandbox: (id: string) => SandboxPeer,
  ) {}

  get ready(): number {
    return this.sql.exec<{ n: number }>("SELECT count(*) AS n FROM pool").one().n;
  }

  /** `room` is how many running places are free. */
  nextAt(room: number): number | undefined {
    if (this.#lacking(room) > 0) return Math.max(Date.now(), this.#notBefore);
    const { at } = this.sql.exec<{ at: number | null }>("SELECT min(fresh_until) AS at FROM pool").one();
    return at === null ? undefined : Math.min(at, this.#wantedUntil);
  }

  /** Starts the quiet spell again. */
  want(): void {
    this.kv.put(WANTED_UNTIL, Date.now() + toMs(this.variables().WARM_POOL_IDLE));
  }

  assign(fit: Fit | undefined, fallback: string, key: string | undefined): { id: string; warm: boolean } {
    type Row = { id: string; warm: number };
    this.sql.exec("DELETE FROM assigned WHERE at < ?", Date.now() - KEY_LIFE_MS);
    const [before] = this.sql.exec<Row>("SELECT id, warm FROM assigned WHERE key = ?", key ?? "").toArray();
    if (before) return { id: before.id, warm: before.warm === 1 };
    const fits = JSON.stringify(fit) === this.#fit;
    if (fits) this.want();
    const id = fits ? this.#remove("fit = ? AND fresh_until > ?", this.#fit, Date.now()) : undefined;
    if (id && this.#notBefore < Date.now() - REFILL_AFTER_MS) this.#notBefore = Date.now() + REFILL_AFTER_MS;
    if (key)
      this.sql.exec("INSERT INTO assigned VALUES (?, ?, ?, ?)", key, id ?? fallback, Number(Boolean(id)), Date.now());
    return { id: id ?? fallback, warm: Boolean(id) };
  }

  /** It has stopped, or is gone. */
  forget(id: string): void {
    this.sql.exec("DELETE FROM pool WHERE id = ?", id);
  }

  /** Gives up one warm sandbox, for a start that needs its place. Nothing if there is none. */
  evict(): Promise<void> | undefined {
    const id = this.#remove("1");
    return id === undefined ? undefined : this.#discard(id);
  }

  async maintain(room: number): Promise<void> {
    const work: Promise<void>[] = [];
    for (;;) {
      const stale = this.#remove(
        "fit != ? OR fresh_until <= ? OR ?",
        this.#fit,
        Date.now(),
        Number(this.ready > this.#size),
      );
      if (stale === undefined) break;
      work.push(this.#discard(stale));
    }
    if (Date.now() >= this.#notBefore) for (let n = this.#lacking(room); n > 0; n--) work.push(this.#start());
    await Promise.all(work);
  }

  get #wantedUntil(): number {
    return this.kv.get<number>(WANTED_UNTIL) ?? 0;
  }

  get #size(): number {
    return this.#wantedUntil > Date.now() ? this.variables().WARM_POOL_SIZE : 0;
  }

  get #fit(): string {
    return JSON.stringify(fitOf(this.variables().WARM_POOL_SETTINGS));
  }

  #lacking(room: number): number {
    // A start that has only just begun has yet to take its place.
    return Math.min(this.#size - this.ready, room) - this.#starting;
  }

  /** The oldest that meets the condition. */
  #remove(condition: string, ...values: (string | number)[]): string | undefined {
    const oldest = `SELECT id FROM pool WHERE ${condition} ORDER BY fresh_until LIMIT 1`;
    return this.sql.exec<{ id: string }>(`DELETE FROM pool WHERE id = (${oldest}) RETURNING id`, ...values).toArray()[0]
      ?.id;
  }

  /** If this fails, the sandbox ends by its own deadline. */
  #discard(id: string): Promise<void> {
    return this.sandbox(id).discardWarm().catch(console.error);
  }

  async #start(): Promise<void> {
    const [id, fit] = [randomName(LIMITS.generatedId), this.#fit];
    const freshUntil = Date.now() + toMs(this.variables().WARM_POOL_IDLE) + ORPHAN_AFTER_MS;
    const expiresAt = new Date(freshUntil + ORPHAN_AFTER_MS).toISOString();
    this.#starting++;
    try {
      await this.sandbox(id).createWarm({
        ...this.variables().WARM_POOL_SETTINGS,
        keepAlive: true,
        expiresAt,
        onExpire: "destroy",
      });
      this.sql.exec("INSERT INTO pool VALUES (?, ?, ?)", id, fit, freshUntil);
    } catch (error) {
      // A caller took the last place first. The pool goes on when one comes free.
      if (failedWith(error, "TOO_MANY_RUNNING")) return;
      console.error(JSON.stringify({ pool: "a start failed", message: messageOf(error) }));
      this.#notBefore = Date.now() + RETRY_MS;
    } finally {
      this.#starting--;
    }
  }
}
