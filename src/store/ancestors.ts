import type { Database } from "../contracts/database.ts";
import type { Life } from "../contracts/peers.ts";
import type { Checkpoint } from "../protocol/history.ts";
import { iso } from "../protocol/time.ts";
import { readMeta, writeMeta } from "./database.ts";
import type { Versions } from "./versions.ts";

const KEY = "ancestors";
/** Merges of one fork may run side by side, and each needs the version that it was offered. */
const OFFERS = 3;

interface State {
  source: Life;
  /** The version with which the fork began, or 0 if it began with none. */
  first: number;
  /** The version whose changes the source has, as far as the fork has heard. */
  base: number;
  /** Those that the source has merged, to any of which a restore there can take it back. */
  merged: number[];
  offered: number[];
  /** The versions have given way to the quota. */
  released?: true;
}

/** In a fork's store: its source, and the versions that a merge into that may start from. */
export class Ancestors {
  constructor(
    private readonly db: Database,
    private readonly versions: Versions,
  ) {}

  /** Nothing unless this is a fork. */
  get state(): State | undefined {
    return readMeta<State>(this.db, KEY);
  }

  /** They are not collected. */
  get pinned(): number[] {
    const { state } = this;
    return state && !state.released ? [state.first, state.base, ...state.merged, ...state.offered] : [];
  }

  get base(): Checkpoint | undefined {
    const { state } = this;
    const info = state && !state.released && this.versions.list().find(({ number }) => number === state.base);
    return info ? { id: "base", kind: "manual", version: info.number, createdAt: iso(info.createdAt) } : undefined;
  }

  /** Call it once the source's files are the head. */
  begin(source: Life): void {
    const first = this.versions.head?.number ?? 0;
    writeMeta(this.db, KEY, { source, first, base: first, merged: [], offered: [] } satisfies State);
  }

  offer(version: number): void {
    this.#change(({ offered }) => ({ offered: [...new Set(offered).add(version)].slice(-OFFERS) }));
  }

  /** What the source says that it has merged, and which of those its present files descend from. */
  follow(merged: number[], base: number | undefined): void {
    this.#change(({ first }) => ({ merged, base: base ?? first }));
  }

  release(): void {
    this.#change(() => ({ released: true }));
  }

  #change(changes: (state: State) => Partial<State>): void {
    const { state } = this;
    if (state) writeMeta(this.db, KEY, { ...state, ...changes(state) });
  }
}
