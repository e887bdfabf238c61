import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import type { VersionInfo } from "../contracts/vault.ts";
import { type Chunk, hashOf } from "../protocol/codec.ts";
import { interrupted, SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { damaged, type Version } from "../protocol/manifest.ts";
import type { BilledBytes } from "../protocol/usage.ts";
import { Ancestors } from "./ancestors.ts";
import { withBreaks } from "./breaks.ts";
import { Checkpoints } from "./checkpoints.ts";
import type { Pin } from "./chunks.ts";
import { Chunks, prefixOf } from "./chunks.ts";
import { Lineage } from "./lineage.ts";
import { ManifestChecker } from "./manifest-checker.ts";
import { Mover } from "./mover.ts";
import type { Sharing } from "./packs.ts";
import { Packs } from "./packs.ts";
import { readChunks } from "./reading.ts";
import { Versions } from "./versions.ts";

/** Besides the head, this many unnamed versions are kept, each for this long after it was replaced. */
const RECENT_VERSIONS = 3;
const RECENT_MS = 24 * 3_600_000;

/** Past this, a transfer waits for chunks to move to the bucket, so that it can be larger than the object. */
const SPILL_BYTES = 2e9;

/** Versions of some directories, over SQLite and a bucket. It knows no container, and trusts nothing that it is given. */
export class Store {
  savesBegun = 0;
  readonly chunks: Chunks;
  readonly versions: Versions;
  readonly checkpoints: Checkpoints;
  readonly ancestors: Ancestors;
  readonly lineage: Lineage;
  readonly manifests = new ManifestChecker();
  readonly packs: Packs;
  readonly mover = new Mover(this);
  readonly #pins = new Set<{ manifest: string[]; others: string[][] }>();
  readonly #keptVersions = new Set<number[]>();

  constructor(
    readonly db: Database,
    readonly clock: Clock,
    sharing?: Sharing,
  ) {
    this.packs = new Packs(db, clock, sharing);
    this.chunks = new Chunks(db);
    this.versions = new Versions(db, clock);
    this.ancestors = new Ancestors(db, this.versions);
    this.lineage = new Lineage(db);
    this.checkpoints = new Checkpoints(db, clock, this.ancestors);
  }

  get storedBytes(): number {
    return this.chunks.bytes + this.versions.bytes;
  }

  /** The part of that which is in the object's own storage. */
  get localBytes(): number {
    return this.storedBytes - this.chunks.movedBytes;
  }

  get billed(): BilledBytes {
    return { objectBytes: this.localBytes, bucketBytes: this.packs.state.billedBytes ?? 0 };
  }

  /** The largest quota that it can have. */
  get mostBytes(): number {
    return this.packs.hasBucket ? LIMITS.bucketBytes : LIMITS.storedBytes;
  }

  get headVersion(): Version | undefined {
    const { head } = this.versions;
    return head && this.versions.get(head.number);
  }

  /** Throws, with the remedy, if chunks have moved to a bucket that the deployment no longer has. */
  requireBucket(): void {
    if (this.chunks.movedBytes > 0) void this.packs.blobs;
  }

  pin(version?: Version): Pin {
    const added: string[] = [];
    const pinned = { manifest: version?.manifest ?? [], others: [added, version?.data ?? []] };
    this.#pins.add(pinned);
    return { add: (hash) => void added.push(hash), release: () => void this.#pins.delete(pinned) };
  }

  /** Keeps whole versions from collection, until the result is called. */
  keep(numbers: number[]): () => void {
    this.#keptVersions.add(numbers);
    return () => void this.#keptVersions.delete(numbers);
  }

  /** The chunks that must stay in their rows, since manifests are read without waiting. */
  manifestPrefixes(): Set<number> {
    const prefixes = this.versions.reachedPrefixes("manifest");
    for (const { manifest } of this.#pins) for (const hash of manifest) prefixes.add(prefixOf(hash));
    return prefixes;
  }

  /** Waits until what was written is durable, and moves some of it on if the object's own storage is filling up. */
  async settle(): Promise<void> {
    await this.db.sync();
    if (this.localBytes > SPILL_BYTES) await this.mover.spill();
  }

  /** A chunk is garbage until a version names it, so pin it first. `admit` may refuse one that is new. */
  put(chunk: Chunk, admit: (size: number) => void): void {
    if (hashOf(chunk.stored) !== chunk.hash) throw damaged(`chunk ${chunk.hash} does not match its name`);
    this.chunks.add(chunk, admit);
  }

  /**
   * Checks a version's manifest, or the head's, while other calls go on. After that, a commit or a diff of a version
   * like it reads only the chunks that differ.
   */
  async study(version = this.headVersion): Promise<void> {
    if (!version) return;
    const pin = this.pin(version);
    try {
      await this.#moveBack(version.manifest);
      await withBreaks(this.clock, this.#check(version));
    } finally {
      pin.release();
    }
  }

  /**
   * Gives the head for a save to build on. The agent then forgets any version that it offered earlier, so a save that
   * was abandoned and is still being checked must not commit.
   */
  beginSave(): VersionInfo | undefined {
    this.savesBegun++;
    return this.versions.head;
  }

  /** Makes `version` the head, if `parent` still is, and if it could be restored. `checked`: another store has seen to that. */
  commit(version: Version, parent: string | null, checked = false): VersionInfo {
    if (version.manifest.length + version.data.length > LIMITS.versionChunks) {
      throw new SandloftError("QUOTA_EXCEEDED", `A version may have at most ${LIMITS.versionChunks} chunks.`);
    }
    return this.db.transactionSync(() => {
      if ((this.versions.head?.digest ?? null) !== parent) {
        throw new SandloftError("SAVE_FAILED", "Another save came first, so this one was dropped. Save again.");
      }
      // The head's chunks are never collected. One that was only checked before may have been since.
      const { manifest = [], data = [] } = this.headVersion ?? {};
      const present = new Set(manifest.concat(data));
      const others = version.manifest.concat(version.data).filter((hash) => !present.has(hash));
      const found = this.chunks.placesOf(others);
      for (const hash of others) if (!found.has(hash)) throw damaged(`chunk ${hash} is missing`);
      if (this.#moved(version.manifest).length > 0) throw interrupted("The save's manifest moved to the bucket");
      if (!checked) for (const _ of this.#check(version));
      return this.versions.append(version);
    });
  }

  /** A chunk that moved before any version named it may turn out to be a manifest's. */
  async #moveBack(manifest: string[]): Promise<void> {
    for await (const chunk of readChunks(this, this.#moved(manifest))) {
      if (hashOf(chunk.stored) !== chunk.hash) throw damaged(`chunk ${chunk.hash} does not match its name`);
      this.chunks.moveBack(chunk);
    }
  }

  #moved(manifest: string[]): string[] {
    if (this.chunks.movedBytes === 0) return [];
    const heads = new Set(this.headVersion?.manifest);
    const places = this.chunks.placesOf(manifest.filter((hash) => !heads.has(hash)));
    return [...places.values()].flatMap(({ hash, pack }) => (pack === null ? [] : hash));
  }

  #check(version: Version): Iterable<number> {
    return this.manifests.check(version, (hash) => this.chunks.content(hash));
  }

  /** The unnamed versions that are kept for now, newest first, each with the time at which it lapses. */
  #recent(spare: number | undefined): { number: number; lapsesAt: number }[] {
    const named = new Set([
      spare,
      ...[...this.#keptVersions].flat(),
      ...this.ancestors.pinned,
      ...this.checkpoints.list().map(({ version }) => version),
    ]);
    return this.versions
      .list()
      .flatMap(({ number }, i, all) =>
        i === 0 || named.has(number) ? [] : [{ number, lapsesAt: (all[i - 1] as VersionInfo).createdAt + RECENT_MS }],
      );
  }

  /** Deletes versions that are neither the head, named, recent nor `spare`, then chunks that nothing reaches or pins. */
  collect(now = this.clock.now(), spare?: number): { nextAt: number | undefined } {
    let nextAt: number | undefined;
    for (const [i, { number, lapsesAt }] of this.#recent(spare).entries()) {
      if (i >= RECENT_VERSIONS || lapsesAt <= now) this.versions.delete(number);
      else nextAt = Math.min(nextAt ?? lapsesAt, lapsesAt);
    }
    const live = this.versions.reachedPrefixes("manifest, data");
    for (const { manifest, others } of this.#pins)
      for (const hash of [manifest, ...others].flat()) live.add(prefixOf(hash));
    this.chunks.sweep(live);
    return { nextAt };
  }
}
