import { closeSync, fdatasync, fdatasyncSync, readlinkSync } from "node:fs";
import { promisify } from "node:util";
import { MiB } from "../../../src/protocol/limits.ts";
import type { Entry, Extent } from "../../../src/protocol/manifest.ts";
import { awaitDirectory, bytesOf, openFound, readXattrs, requireFound } from "../linux/paths.ts";
import type { Contents } from "./contents.ts";
import type { Draft, Inspect, Reason } from "./draft.ts";
import { type Hold, Holders } from "./holders.ts";
import type { Changes, Journal } from "./journal.ts";
import { isSameTime, isSettled, type Known, sightingOf, stampOf } from "./known.ts";
import { type Found, hasVanished } from "./scope.ts";

/** After this many files in one round, flushing their whole file system is quicker. */
const SINGLE_FLUSHES = 16;
const LARGE_BYTES = MiB;

/** After a restore in place, the tree has the target's time for a file that kept its own. */
function withTimeOf({ status: { mtime } }: Found, known: Known): Known {
  const { entry } = known;
  const agrees = entry.type === "hardlink" || isSameTime(entry.mtime, mtime);
  return agrees ? known : { ...known, entry: { ...entry, mtime } };
}

/** What the rounds of one save share. */
export interface Survey {
  draft: Draft;
  journal: Journal;
  contents: Contents;
  /** Files that were read while all who could write to them through memory were paused, and whether each was settled. */
  readWhileStill: WeakMap<Known, boolean>;
  /** The large files that have been read. */
  large: Set<string>;
  filesRead: number;
  rereadBytes: number;
}

/**
 * One look at all that may have changed, which brings the draft up to date. A round that finds nothing to do proves
 * that the draft was exactly the disk at the moment when it began.
 */
export class Round {
  /** How many paths had changed. */
  moved = 0;
  /** How many showed no change, but had to be read again because a change might not have shown. */
  unsure = 0;
  /** The processes that have any of those open for writing. */
  readonly writers = new Set<number>();
  readonly holders: Holders;
  readonly #startedAt = Date.now();
  readonly #changes: Changes;
  /** Files that could be written through memory, at this look or the last. */
  readonly #held: Set<string>;
  /** Those, and all else that could change with no event. */
  readonly #silent: Set<string>;
  /** A file with several names is read once. */
  readonly #linked = new Map<number, Known>();
  readonly #flushedDevices = new Set<number>();
  readonly #directories: string[] = [];
  #flushes = 0;

  constructor(
    private readonly survey: Survey,
    /** Given during a pause. */
    private readonly still?: ReadonlySet<number>,
    earlier?: Round,
  ) {
    const { draft, journal } = survey;
    // In this order: a mapping that ends before the processes are looked at has left an event, or was held before.
    this.#changes = journal.take();
    this.holders = new Holders(journal.scope, draft, new Set(still), earlier?.holders);
    const { mappable } = this.holders;
    this.#held = new Set([...journal.held, ...mappable]);
    this.#silent = new Set([...this.#held, ...journal.blind]);
    journal.held = mappable;
  }

  get foundNothing(): boolean {
    return this.moved + this.unsure === 0;
  }

  /** Whether this path would have been looked at with no full scan. */
  wasTold(path: string): boolean {
    return this.#changes.paths.has(path) || this.#silent.has(path);
  }

  async run(): Promise<this> {
    const { scope, leftOut } = this.survey.journal;
    const { paths, everything } = this.#changes;
    await this.#update([...scope.roots, ...paths.keys(), ...this.#silent, ...leftOut], everything);
    return this;
  }

  /** Looks at further paths, about which the journal has nothing to say. With `force` they are read in any case. */
  async recheck(paths: string[], force: boolean): Promise<void> {
    for (const path of paths) this.#changes.paths.set(path, force);
    await this.#update(paths, false);
  }

  async #update(paths: string[], everything: boolean): Promise<void> {
    const { draft } = this.survey;
    const { removals } = draft;
    await draft.update(paths, everything, this.#inspect);
    this.moved += draft.removals - removals;
    for (const directory of this.#directories.splice(0)) {
      try {
        awaitDirectory(directory);
      } catch (error) {
        if (!hasVanished(error)) throw error;
      }
    }
  }

  readonly #inspect: Inspect = (found, before, reason) => {
    const verdict = this.#judge(found, before, reason);
    if (verdict === "same") return before && withTimeOf(found, before);
    this[verdict]++;
    return this.#read(found, before);
  };

  #judge(found: Found, before: Known | undefined, reason: Reason): "same" | "moved" | "unsure" {
    const { path, status } = found;
    const written = this.#changes.paths.get(path);
    if (before?.stamp !== stampOf(status) || written) return "moved";
    // In memory, the closing of a file may be the only trace of a write through a mapping.
    const traceless = status.type === "file" && this.survey.journal.scope.mounts.mediumOf(status.device) === "memory";
    if (written !== undefined) return before.sure && !traceless ? "same" : "moved";
    const walked = reason === "walked";
    if (reason === "linked") return "unsure";
    if (traceless && walked && this.#changes.everything) return "unsure";
    if (!walked && !this.#silent.has(path)) return "same";
    if (before.sure && !(traceless && this.#held.has(path))) return "same";
    // A write by anyone else shows in the journal or, where that is blind, in a stamp that was settled.
    const settled = this.survey.readWhileStill.get(before);
    const watched = settled === false && !walked && !this.survey.journal.blind.has(path);
    return (settled || watched) && this.#isStill(found) ? "same" : "unsure";
  }

  #isStill(found: Found): boolean {
    const holds = this.holders.of(found);
    return holds.length > 0 && holds.every(({ pid, access }) => access === "write" || this.holders.still.has(pid));
  }

  async #read(found: Found, before: Known | undefined): Promise<Known | undefined> {
    const { path, status } = found;
    const { journal, contents, readWhileStill } = this.survey;
    const onDisk = journal.scope.locate(path);
    const holds = this.holders.of(found);
    for (const { pid } of holds) this.writers.add(pid);
    if (before?.entry.type === "file" && !before.linked) contents.discard(before.entry.extents);
    try {
      const sighting = sightingOf(status, isSettled(status, this.#startedAt));
      let twin = sighting.linked ? this.#linked.get(sighting.stamp) : undefined;
      if (twin) twin = { ...twin, path, entry: { ...twin.entry, path } };
      else if (sighting.sure && holds.some(({ access }) => access === "mapped"))
        sighting.sure = await this.#flush(found, holds);
      const known = twin ?? { path, entry: await this.#entryOf(found, onDisk, before), ...sighting };
      if (known.linked) this.#linked.set(known.stamp, known);
      if (this.#isStill(found)) readWhileStill.set(known, isSettled(status, this.#startedAt));
      return known;
    } catch (error) {
      if (!hasVanished(error)) throw error;
      journal.note(path);
      return undefined;
    }
  }

  async #entryOf({ path, status }: Found, onDisk: string, before: Known | undefined): Promise<Entry> {
    const { mode, uid, gid, mtime, type, size } = status;
    const target = type === "symlink" ? readlinkSync(bytesOf(onDisk), "latin1") : undefined;
    const xattrs = target === undefined ? readXattrs(onDisk) : undefined;
    if (type !== "file") requireFound(onDisk, status);
    if (target !== undefined) return { path, type: "symlink", mode, uid, gid, mtime, target };
    if (type === "dir") {
      if (before) this.#directories.push(onDisk);
      return { path, type, mode, uid, gid, mtime, xattrs };
    }
    this.survey.filesRead++;
    const extents: Extent[] | undefined = await this.survey.contents.read(onDisk, status, this.still !== undefined);
    if (!extents) this.survey.journal.note(path, true);
    else if (size > LARGE_BYTES) this.#countLarge(path, size);
    return { path, type: "file", mode, uid, gid, mtime, xattrs, extents: extents ?? [] };
  }

  #countLarge(path: string, size: number): void {
    const { survey } = this;
    if (survey.large.has(path) || survey.journal.large.has(path)) survey.rereadBytes += size;
    survey.large.add(path);
  }

  /**
   * A write through a mapping moves the ctime only if its page was clean. Flushing cleans every page, so from then on
   * the stamp can be trusted, and a mapped file that is left alone is neither read again nor a reason to pause.
   */
  async #flush({ path, status }: Found, holds: Hold[]): Promise<boolean> {
    const { scope } = this.survey.journal;
    // A pause should be short, and needs a flush only for a holder that it cannot stop.
    if (this.still && !holds.some(({ pid }) => this.holders.servers.has(pid))) return false;
    if (scope.mounts.mediumOf(status.device) !== "disk") return false;
    if (this.#flushedDevices.has(status.device)) return true;
    const fd = openFound(scope.locate(path), status);
    try {
      if (this.still) fdatasyncSync(fd);
      else if (++this.#flushes <= SINGLE_FLUSHES) await promisify(fdatasync)(fd);
      else if ((await Bun.spawn(["/bin/sync", "--file-system", "/dev/stdin"], { cwd: "/", stdin: fd }).exited) !== 0)
        return false;
      else this.#flushedDevices.add(status.device);
      return true;
    } finally {
      closeSync(fd);
    }
  }
}
