import { SandloftError } from "../protocol/errors.ts";
import { MiB } from "../protocol/limits.ts";
import type { Version } from "../protocol/manifest.ts";
import { prefixOf } from "./chunks.ts";
import type { Store } from "./store.ts";

/** A Durable Object holds 10 GB, with SQLite's own pages. Not even a save under way, or an undo, goes past this. */
export const CAPACITY = 9.5e9;
/** A save may send a little that its version does not need in the end, and one that frees room must store something first. */
export const SLACK_BYTES = 32 * MiB;

function overQuota(quota: number): SandloftError {
  return new SandloftError("QUOTA_EXCEEDED", `The save would pass the storage quota of ${quota} bytes.`);
}

function objectFull(): SandloftError {
  return new SandloftError("QUOTA_EXCEEDED", `The save would pass the ${CAPACITY} bytes that one object can hold.`);
}

/** Adds up what versions take together. It reads the size of every chunk, so it is for a store that is full. */
class Tally {
  bytes = 0;
  readonly #uncounted: Map<number, number>;

  constructor(private readonly store: Store) {
    this.#uncounted = store.chunks.sizes();
  }

  add({ manifest, data }: Version): this {
    for (const hash of [...manifest, ...data]) {
      const prefix = prefixOf(hash);
      this.bytes += hash.length / 2 + (this.#uncounted.get(prefix) ?? 0);
      this.#uncounted.delete(prefix);
    }
    return this;
  }

  addStored(numbers: Iterable<number>): this {
    for (const number of new Set(numbers)) this.add(this.store.versions.get(number));
    return this;
  }
}

function namedVersions(store: Store): number[] {
  return store.checkpoints.list().flatMap(({ kind, version }) => (kind === "manual" ? version : []));
}

/**
 * Brings a store back within its quota, as far as it can. Recent versions give way first, and then automatic
 * checkpoints, oldest first. If the latest of those is an undo, it stays in any case. A fork's ancestors give way last.
 */
export function makeRoom(store: Store, quota: number): void {
  if (store.storedBytes > quota) store.collect(Number.POSITIVE_INFINITY);
  const { head } = store.versions;
  if (store.storedBytes <= quota || !head) return;
  const counted = new Set([head.number, ...namedVersions(store)]);
  const tally = new Tally(store).addStored(counted);
  const ancestors = store.ancestors.pinned.filter((number) => !counted.has(number) && store.versions.has(number));
  const fit = ancestors.length === 0 || new Tally(store).addStored([...counted, ...ancestors]).bytes <= quota;
  if (!fit) store.ancestors.release();
  for (const number of new Set(fit ? ancestors : [])) {
    tally.addStored([number]);
    counted.add(number);
  }
  const automatic = store.checkpoints.list().filter(({ kind }) => kind !== "manual");
  for (const [age, { id, kind, version }] of automatic.reverse().entries()) {
    // Deleting a name for a version that stays would free nothing.
    if (counted.has(version)) continue;
    if (tally.bytes <= quota) tally.addStored([version]);
    if (tally.bytes <= quota || (age === 0 && kind === "undo")) counted.add(version);
    else store.checkpoints.delete(id);
  }
  store.collect(Number.POSITIVE_INFINITY);
}

/**
 * Decides whether one save may be stored. While it arrives it lies beside the head that it replaces, so the store may
 * pass the quota for that long. Nothing gives way for a save until it is known to fit.
 */
export class Allowance {
  #addedBytes = 0;
  #swept = false;

  constructor(
    private readonly store: Store,
    private readonly quota: number,
    /** It is the undo of a restore. */
    private readonly mayPassQuota: boolean,
  ) {}

  /** Counts a chunk that the save adds to the store, now or in an earlier try. */
  count(size: number): void {
    this.#addedBytes += size;
    if (!this.mayPassQuota && this.#addedBytes > this.quota + SLACK_BYTES) throw overQuota(this.quota);
  }

  /** Throws unless a new chunk of this size may be written. */
  admitChunk(size: number): void {
    const { store, quota } = this;
    this.count(size);
    // Otherwise the chunks of one refused save after another would pile up.
    if (!this.#swept && store.storedBytes + size > quota) {
      this.#swept = true;
      store.collect();
    }
    if (store.localBytes + size <= CAPACITY) return;
    // Giving up history frees nothing here once it is in the bucket.
    if (store.chunks.movedBytes === 0) makeRoom(store, CAPACITY - size - SLACK_BYTES);
    if (store.localBytes + size > CAPACITY) throw objectFull();
  }

  /** Throws unless the version fits beside the named checkpoints, or is smaller than the head: deleting must always help. */
  admitVersion(version: Version): void {
    const { store, quota } = this;
    const rowBytes = 32 * (version.manifest.length + version.data.length);
    if (store.localBytes + rowBytes > CAPACITY + SLACK_BYTES) throw objectFull();
    if (this.mayPassQuota || store.storedBytes + rowBytes <= quota) return;
    const named = namedVersions(store);
    const beside = (tree: Version): number => new Tally(store).addStored(named).add(tree).bytes;
    const alone = (tree: Version): number => new Tally(store).add(tree).bytes;
    if (beside(version) <= quota) return;
    const head = store.headVersion;
    if (!head || alone(version) >= alone(head)) throw overQuota(quota);
  }
}
