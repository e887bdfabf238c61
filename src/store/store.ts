import type { Clock } from "../contracts/clock.ts";
import type { Database } from "../contracts/database.ts";
import type { VersionInfo } from "../contracts/vault.ts";
import { type Chunk, hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { damaged, type Version } from "../protocol/manifest.ts";
import { withBreaks } from "./breaks.ts";
import { Checkpoints } from "./checkpoints.ts";
import { Chunks, prefixOf } from "./chunks.ts";
import { ManifestChecker } from "./manifest-checker.ts";
import { Versions } from "./versions.ts";

/** Besides the head, this many unnamed versions are kept, each for this long after it was replaced. */
const RECENT_VERSIONS = 3;
const RECENT_MS = 24 * 3_600_000;

/** Keeps chunks from collection while a transfer needs them. */
export interface Pin {
  add(hash: string): void;
  release(): void;
}

/** Versions of some directories, over SQLite. It knows no container, and trusts nothing that it is given. */
export class Store {
  savesBegun = 0;
  readonly chunks: Chunks;
  readonly versions: Versions;
  readonly checkpoints: Checkpoints;
  readonly manifests = new ManifestChecker();
  readonly #pins = new Set<string[][]>();

  constructor(
    readonly db: Database,
    readonly clock: Clock,
  ) {
    this.chunks = new Chunks(db);
    this.versions = new Versions(db, clock);
    this.checkpoints = new Checkpoints(db, clock);
  }

  get storedBytes(): number {
    return this.chunks.bytes + this.versions.bytes;
  }

  pin(version?: Version): Pin {
    const added: string[] = [];
    const lists = [added, version?.manifest ?? [], version?.data ?? []];
    this.#pins.add(lists);
    return { add: (hash) => void added.push(hash), release: () => void this.#pins.delete(lists) };
  }

  /** A chunk is garbage until a version names it, so pin it first. `admit` may refuse one that is new. */
  put(chunk: Chunk, admit: (size: number) => void): void {
    if (hashOf(chunk.stored) !== chunk.hash) throw damaged(`chunk ${chunk.hash} does not match its name`);
    if (this.chunks.has(chunk.hash)) return;
    admit(chunk.stored.length);
    this.chunks.add(chunk);
  }

  /**
   * Checks a version's manifest, or the head's, while other calls go on. After that, a commit or a diff of a version
   * like it reads only the chunks that differ.
   */
  async study(version = this.#headVersion): Promise<void> {
    if (!version) return;
    const pin = this.pin(version);
    try {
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

  /** Makes `version` the head, if `parent` still is, and if it could be restored. */
  commit(version: Version, parent: string | null): VersionInfo {
    if (version.manifest.length + version.data.length > LIMITS.versionChunks) {
      throw new SandloftError("QUOTA_EXCEEDED", `A version may have at most ${LIMITS.versionChunks} chunks.`);
    }
    return this.db.transactionSync(() => {
      if ((this.versions.head?.digest ?? null) !== parent) {
        throw new SandloftError("SAVE_FAILED", "Another save came first, so this one was dropped. Save again.");
      }
      // The head's chunks are never collected. One that was only checked before may have been since.
      const { manifest = [], data = [] } = this.#headVersion ?? {};
      const present = new Set(manifest.concat(data));
      for (const hash of version.manifest.concat(version.data)) {
        if (!present.has(hash) && !this.chunks.has(hash)) throw damaged(`chunk ${hash} is missing`);
      }
      for (const _ of this.#check(version));
      return this.versions.append(version);
    });
  }

  get #headVersion(): Version | undefined {
    const { head } = this.versions;
    return head && this.versions.get(head.number);
  }

  #check(version: Version): Iterable<number> {
    return this.manifests.check(version, (hash) => this.chunks.content(hash));
  }

  /** The unnamed versions that are kept for now, newest first, each with the time at which it lapses. */
  #recent(): { number: number; lapsesAt: number }[] {
    const named = new Set(this.checkpoints.list().map(({ version }) => version));
    return this.versions
      .list()
      .flatMap(({ number }, i, all) =>
        i === 0 || named.has(number) ? [] : [{ number, lapsesAt: (all[i - 1] as VersionInfo).createdAt + RECENT_MS }],
      );
  }

  /** Deletes versions that are neither the head, named nor recent, then chunks that nothing reaches or pins. */
  collect(now = this.clock.now()): { nextAt: number | undefined } {
    let nextAt: number | undefined;
    for (const [i, { number, lapsesAt }] of this.#recent().entries()) {
      if (i >= RECENT_VERSIONS || lapsesAt <= now) this.versions.delete(number);
      else nextAt = Math.min(nextAt ?? lapsesAt, lapsesAt);
    }
    const live = this.versions.reachedPrefixes();
    for (const pinned of this.#pins) for (const hash of pinned.flat()) live.add(prefixOf(hash));
    this.chunks.sweep(live);
    return { nextAt };
  }
}
