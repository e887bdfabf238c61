import * as fs from "node:fs";
import { type Chunk, decodeChunk } from "../../../src/protocol/codec.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { damaged, type Entry, fileSize, type Metadata, parentOf, sameAccess } from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import { uploadName } from "../files/write.ts";
import { codeOf, isMissing } from "../linux/libc.ts";
import { bytesOf, readXattrs, type Status, setMtime, status, writeXattrs } from "../linux/paths.ts";
import type { Pace } from "../pace.ts";
import type { Journal } from "./journal.ts";
import { CLOCK_TICK_MS, type Sighting, sightingOf, UNSEEN } from "./known.ts";
import type { Creation, Plan } from "./plan.ts";
import type { Tree } from "./tree.ts";

const { O_WRONLY, O_CREAT, O_EXCL, O_NOFOLLOW } = fs.constants;

/** These are about the disk or the agent. Any other failure is about one path, and must not cost the rest. */
const FATAL = ["ENOSPC", "EDQUOT", "EIO", "ENOMEM", "EMFILE", "ENFILE"];

export interface RestoreMode {
  /** No other process can be writing, so what was just written can be trusted. */
  alone: boolean;
  /** Programs have seen the files as they were, so what changes must look new to them. */
  inPlace: boolean;
  /** Files that a process is appending to. They keep their inodes. */
  appended: Set<string>;
}

/** Carries out a plan. */
export class Restore {
  /** Paths that could not be written. */
  readonly leftOut = new Set<string>();
  #failedDirectory: string | undefined;
  #timeOf: (saved: Metadata["mtime"]) => Metadata["mtime"] = (saved) => saved;

  /** All is ready for the data, and some has yet to come. `apply` can then be called again. */
  awaitsData = false;
  #journal!: Journal;
  #pace!: Pace;

  constructor(
    readonly plan: Plan,
    readonly mode: RestoreMode,
  ) {}

  /** Gives the target as the disk now has it. Wherever the two may differ, the journal has been told. */
  async apply(chunks: AsyncIterable<Chunk>, journal: Journal, pace: Pace): Promise<Tree> {
    const { plan, mode } = this;
    [this.#journal, this.#pace] = [journal, pace];
    if (!this.awaitsData) {
      await this.#each(plan.removals.toReversed(), (removal) => this.#remove(removal));
      await this.#each(this.#entries(), (entry) => this.#begin(entry));
    }
    this.awaitsData = true;
    for await (const chunk of chunks) {
      // A failure to write, unlike one of the wire, may leave a file that is neither begun nor whole.
      this.awaitsData = false;
      await this.#place(chunk);
      this.awaitsData = true;
    }
    if (plan.placements.size > 0) {
      throw new SandloftError("RESOURCE_BUSY", "Files changed during the restore, or a chunk did not arrive.");
    }
    this.awaitsData = false;
    await this.#each(this.#entries(), (entry) => this.#link(entry));
    if (mode.inPlace) this.#timeOf = newTimes(plan);

    const runs = [];
    for (const run of plan.target.runs) {
      const sightings: Sighting[] = [];
      if (plan.runs.has(run)) await this.#each(run.entries, (entry) => sightings.push(this.#finish(entry)));
      runs.push(plan.runs.has(run) ? run.seenAs(sightings) : run);
    }
    if (mode.alone) {
      // The stamps are sure only once the clock has ticked, and the events are all of our own making.
      await Bun.sleep(CLOCK_TICK_MS);
      journal.take();
    }
    for (const path of [...plan.untouched, ...this.leftOut]) journal.note(path);
    return plan.target.withRuns(runs);
  }

  *#entries(): Generator<Entry> {
    for (const run of this.plan.runs) yield* run.entries;
  }

  async #each<T>(items: Iterable<T>, action: (item: T) => unknown): Promise<void> {
    for (const item of items) {
      action(item);
      if (this.#pace.due) await this.#pace.rest();
    }
  }

  #attempt<T>(path: string, action: (onDisk: string) => T): T | undefined {
    try {
      return action(this.plan.scope.locate(path));
    } catch (error) {
      if (FATAL.includes(codeOf(error) ?? "EIO")) throw error;
      this.leftOut.add(path);
      return undefined;
    }
  }

  #remove({ path, isDirectory }: Plan["removals"][number]): void {
    if (this.mode.appended.has(path)) return;
    this.#journal.forget(path);
    this.#attempt(path, (onDisk) => {
      try {
        if (isDirectory) fs.rmdirSync(bytesOf(onDisk));
        else fs.unlinkSync(bytesOf(onDisk));
      } catch (error) {
        // A directory stays if it is a mount point, or holds something that is in no version.
        if (["ENOTEMPTY", "EBUSY"].includes(codeOf(error) ?? "")) this.plan.untouched.add(path);
        else if (!isMissing(error)) throw error;
      }
    });
  }

  /** Makes a path that should not exist, and so follows no link. */
  #create<T>(path: string, onDisk: string, make: (onDisk: Buffer) => T): T {
    try {
      return make(bytesOf(onDisk));
    } catch (error) {
      const code = codeOf(error);
      const inTheWay = code === "EEXIST" ? status(onDisk) : undefined;
      const isRoot = this.plan.scope.roots.includes(path);
      if (code === "ENOENT" && isRoot) fs.mkdirSync(bytesOf(parentOf(onDisk)), { recursive: true });
      // A socket, or something made since the plan. What is not covered is in no undo, and stays.
      else if (inTheWay && this.plan.scope.covers(path, inTheWay.type === "dir")) fs.unlinkSync(bytesOf(onDisk));
      else throw error;
      return make(bytesOf(onDisk));
    }
  }

  /** Makes all that needs no data. A file that has some is made when its first chunk comes. */
  #begin(entry: Entry): void {
    const { path } = entry;
    const creation = this.plan.creations.get(path);
    if (!creation) return;
    // What stands where a directory should be may be a symlink, which must not be written through.
    if (this.#failedDirectory !== undefined && isWithin(path, this.#failedDirectory)) {
      creation.onDisk = null;
      this.leftOut.add(path);
    } else if (entry.type === "dir") {
      this.#attempt(
        path,
        (onDisk) => status(onDisk)?.type === "dir" || this.#create(path, onDisk, (at) => fs.mkdirSync(at)),
      );
      if (this.leftOut.has(path)) this.#failedDirectory = path;
    } else if (entry.type === "symlink") {
      this.#attempt(path, (onDisk) => this.#create(path, onDisk, (at) => fs.symlinkSync(bytesOf(entry.target), at)));
    } else if (entry.type === "file" && typeof (entry.extents.at(-1) ?? 0) === "number") {
      this.#write(creation, (fd) => fs.ftruncateSync(fd, fileSize(entry)));
    }
  }

  async #place(chunk: Chunk): Promise<void> {
    const placements = this.plan.placements.get(chunk.hash);
    if (!placements) return;
    const content = decodeChunk(chunk);
    await this.#each(placements.files.entries(), ([i, file]) => {
      const [position = 0, offset = 0, length = 0] = placements.numbers.slice(3 * i, 3 * i + 3);
      if (offset + length > content.length) throw damaged(`an extent lies beyond the end of chunk ${chunk.hash}`);
      this.#write(file, (fd) => writeAt(fd, content.subarray(offset, offset + length), position));
    });
    this.plan.placements.delete(chunk.hash);
  }

  /** A file is private until `finish` gives it its mode. */
  #write(file: Creation, fill: (fd: number) => void): void {
    if (file.onDisk === null) return;
    const { path, onDisk: begun } = file;
    file.onDisk = null;
    this.#attempt(path, (onDisk) => {
      const at = begun ?? (this.mode.appended.has(path) ? `${parentOf(onDisk)}/${uploadName(false)}` : onDisk);
      const fd = begun
        ? fs.openSync(bytesOf(at), O_WRONLY | O_NOFOLLOW)
        : this.#create(path, at, (name) => fs.openSync(name, O_WRONLY | O_CREAT | O_EXCL, 0o600));
      try {
        fill(fd);
      } finally {
        fs.closeSync(fd);
      }
      file.onDisk = at;
    });
  }

  #link(entry: Entry): void {
    const { plan } = this;
    const { path } = entry;
    const creation = plan.creations.get(path);
    if (!creation || creation.onDisk === null) return;
    const staged = creation.onDisk;
    if (staged && this.mode.appended.has(path)) this.#attempt(path, (onDisk) => overwrite(onDisk, staged));
    if (entry.type !== "hardlink") return;
    const { target } = entry;
    const isSound =
      plan.target.get(target)?.entry.type === "file" && !plan.untouched.has(target) && !this.leftOut.has(target);
    if (!isSound) this.leftOut.add(path);
    else
      this.#attempt(path, (onDisk) =>
        this.#create(path, onDisk, (at) => fs.linkSync(bytesOf(plan.scope.locate(target)), at)),
      );
  }

  #finish(entry: Entry): Sighting {
    const [{ plan, mode }, journal] = [this, this.#journal];
    const { path } = entry;
    if (plan.untouched.has(path) || this.leftOut.has(path)) return UNSEEN;
    const kept = plan.creations.has(path) ? undefined : plan.draft.get(path);
    if (kept && mode.inPlace && kept.stamp !== 0 && needsNoChange(kept.entry, entry)) {
      // Its time may not be the target's. The next save puts that right, without reading it.
      if (!Bun.deepEquals(kept.entry, entry)) journal.note(path);
      return kept;
    }
    const now = this.#attempt(path, (onDisk) => {
      const before = status(onDisk);
      if (entry.type !== "hardlink" && before?.type === entry.type) this.#setMetadata(entry, onDisk, before, !kept);
      return mode.alone ? status(onDisk) : undefined;
    });
    if (!now) journal.note(path);
    else journal.watch({ path, status: now });
    // The inode is how the next save finds the other names of a file.
    return now ? sightingOf(now, true) : { ...(kept ?? UNSEEN), stamp: 0, sure: false };
  }

  #setMetadata(entry: Exclude<Entry, { type: "hardlink" }>, onDisk: string, now: Status, isNew: boolean): void {
    if (this.plan.scope.mounts.points.has(onDisk)) return void this.plan.untouched.add(entry.path);
    const newOwner = now.uid !== entry.uid || now.gid !== entry.gid;
    if (newOwner) fs.lchownSync(bytesOf(onDisk), entry.uid, entry.gid);
    if (entry.type !== "symlink") {
      // A change of owner clears the set-user-ID bit.
      if (newOwner || now.mode !== entry.mode) fs.chmodSync(bytesOf(onDisk), entry.mode);
      const present = isNew && !this.mode.appended.has(entry.path) ? undefined : readXattrs(onDisk);
      if (JSON.stringify(present) !== JSON.stringify(entry.xattrs)) writeXattrs(onDisk, entry.xattrs, present);
    }
    // In place, no time goes back: what was built from a file since must not come to look newer than it.
    const isDue = this.mode.inPlace ? isNew && entry.type === "file" : isNew || !Bun.deepEquals(now.mtime, entry.mtime);
    if (isDue) setMtime(onDisk, this.#timeOf(entry.mtime));
  }
}

function needsNoChange(present: Entry, wanted: Entry): boolean {
  return present.type === "hardlink" || wanted.type === "hardlink" || sameAccess(present, wanted);
}

/** The present, with a nanosecond between files, so that they keep their order: a product that was stale stays so. */
function newTimes(plan: Plan): (saved: Metadata["mtime"]) => Metadata["mtime"] {
  const rankOf = plan.ranking();
  const now = Date.now();
  return (saved) => {
    const nanoseconds = (now % 1000) * 1e6 + rankOf(saved);
    return [Math.floor(now / 1000) + Math.floor(nanoseconds / 1e9), nanoseconds % 1e9];
  };
}

function writeAt(fd: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done, bytes.length - done, position + done);
}

/** Moves a staged file's bytes into another's inode. The size is set first, so that what is appended meanwhile follows them. */
function overwrite(onDisk: string, staged: string): void {
  const source = fs.openSync(bytesOf(staged), "r");
  try {
    fs.unlinkSync(bytesOf(staged));
    const fd = fs.openSync(bytesOf(onDisk), O_WRONLY | O_CREAT | O_NOFOLLOW, 0o600);
    try {
      fs.ftruncateSync(fd, fs.fstatSync(source).size);
      const block = Buffer.allocUnsafe(256 * 1024);
      for (let [position, count] = [0, 1]; count > 0; position += count) {
        count = fs.readSync(source, block, 0, block.length, position);
        writeAt(fd, block.subarray(0, count), position);
      }
    } finally {
      fs.closeSync(fd);
    }
  } finally {
    fs.closeSync(source);
  }
}
