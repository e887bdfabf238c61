import * as fs from "node:fs";
import { dirname } from "node:path";
import { type Chunk, decodeChunk } from "../../../src/protocol/codec.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import {
  damaged,
  digestOf,
  type Entry,
  extentLength,
  type FileRecord,
  fileSize,
  fromByteString,
  type Metadata,
  sameContent,
} from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { RestoreRequest } from "../../../src/protocol/sync.ts";
import { codeOf, isMissing } from "../linux/libc.ts";
import { bytesOf, readXattrs, type Status, setMtime, status, writeXattrs } from "../linux/paths.ts";
import { Pace } from "../pace.ts";
import { type Locate, locator, mappedInodes, scan } from "./scan.ts";
import { CLOCK_TICK_MS, chunkSizesOf, isUnchanged, type Known, type Tree } from "./tree.ts";

const { O_WRONLY, O_CREAT, O_EXCL, O_NOFOLLOW } = fs.constants;

interface Rewrite {
  entry: FileRecord;
  missingExtents: number;
  created: boolean;
}

interface Placement {
  file: Rewrite;
  position: number;
  offset: number;
  length: number;
}

/** Makes the disk equal a version, touching only what differs. What the version excludes is left alone. */
export class Restore {
  readonly #pace = new Pace();
  readonly #locate: Locate;
  readonly #wanted: Map<string, Entry>;
  /** What is on the disk, and of that, what can stay. */
  readonly #present = new Map<string, Status>();
  readonly #kept = new Set<string>();
  readonly #placements = new Map<string, Placement[]>();
  readonly #withoutData: Rewrite[] = [];

  private constructor(
    private readonly request: RestoreRequest,
    entries: Entry[],
    private readonly earlier: Tree,
  ) {
    this.#locate = locator({ roots: request.version.roots, mount: request.mount });
    this.#wanted = new Map(entries.map((entry) => [entry.path, entry]));
  }

  /** Looks at the disk, and changes nothing yet. */
  static async plan(request: RestoreRequest, entries: Entry[], earlier: Tree): Promise<Restore> {
    const restore = new Restore(request, entries, earlier);
    if (!request.keepDisk) await restore.#compare();
    return restore;
  }

  get neededChunks(): string[] {
    return [...this.#placements.keys()];
  }

  /** `alone` says that no other process can be writing, so that what was just written can be trusted. */
  async apply(chunks: AsyncIterable<Chunk>, alone: boolean): Promise<Tree> {
    const { version, keepDisk } = this.request;
    if (!keepDisk) {
      await this.#removeUnwanted();
      await this.#each(this.#wanted.values(), (entry) => this.#makeWithoutContent(entry));
      await this.#each(this.#withoutData, (file) => this.#write(file, () => {}));
      for await (const chunk of chunks) this.#place(chunk);
      if (this.#placements.size > 0) {
        throw new SandloftError("RESOURCE_BUSY", "Files changed during the restore, or a chunk did not arrive.");
      }
      await this.#each(this.#wanted.values(), (entry) => this.#link(entry));
      await this.#each([...this.#wanted.values()].reverse(), (entry) => this.#finish(entry));
    }
    const finishedAt = Date.now();
    const known = new Map<string, Known>();
    await this.#each(this.#wanted.values(), (entry) => {
      known.set(entry.path, { entry, stamp: keepDisk ? undefined : this.#stamp(entry, alone) });
    });
    if (alone && known.size > 0) await Bun.sleep(Math.max(0, finishedAt + CLOCK_TICK_MS - Date.now()));
    const chunkSizes = chunkSizesOf(known.values(), this.earlier.chunkSizes);
    return { digest: digestOf(version), version, known, runs: new Map(), chunkSizes };
  }

  async #each<T>(items: Iterable<T>, action: (item: T) => void): Promise<void> {
    for (const item of items) {
      action(item);
      if (this.#pace.due) await this.#pace.rest();
    }
  }

  async #compare(): Promise<void> {
    const { version, mount, skip } = this.request;
    const mapped = mappedInodes();
    for (const { path, status } of await scan({ ...version, mount, skip }, this.#pace)) this.#present.set(path, status);
    const { keeping } = this.request;
    if (keeping && !Bun.deepEquals(keeping, { roots: version.roots, exclude: version.exclude })) {
      const undoable = new Set((await scan({ ...keeping, mount, skip }, this.#pace)).map(({ path }) => path));
      for (const path of this.#present.keys())
        if (!undoable.has(path) && !this.#wanted.has(path)) this.#present.delete(path);
    }
    for (const entry of this.#wanted.values()) {
      if (entry.type === "hardlink" && this.#wanted.get(entry.target)?.type !== "file") {
        throw damaged(`${fromByteString(entry.path)} is a hard link to something that is no file of this version`);
      }
      const present = this.#present.get(entry.path);
      if (present && !mapped.has(present.inode) && this.#canKeep(entry, present)) this.#kept.add(entry.path);
      else if (entry.type === "file") this.#planRewrite(entry);
    }
  }

  #canKeep(entry: Entry, present: Status): boolean {
    if (entry.type === "dir") return present.type === "dir";
    const known = this.earlier.known.get(entry.path);
    if (!isUnchanged(known, present) || !sameContent(known.entry, entry)) return false;
    return entry.type !== "hardlink" || this.#kept.has(entry.target);
  }

  #planRewrite(entry: FileRecord): void {
    const file: Rewrite = { entry, missingExtents: 0, created: false };
    let position = 0;
    for (const extent of entry.extents) {
      if (typeof extent !== "number") {
        const [, chunk, offset, length] = extent;
        const placements = this.#placements.get(chunk) ?? [];
        placements.push({ file, position, offset, length });
        this.#placements.set(chunk, placements);
        file.missingExtents++;
      }
      position += extentLength(extent);
    }
    if (file.missingExtents === 0) this.#withoutData.push(file);
  }

  async #removeUnwanted(): Promise<void> {
    await this.#each([...this.#present].reverse(), ([path, { type }]) => {
      // A socket or a pipe is never saved, and may be in use.
      if (this.#kept.has(path) || (type === "other" && !this.#wanted.has(path))) return;
      try {
        if (type === "dir") fs.rmdirSync(bytesOf(this.#locate(path)));
        else fs.unlinkSync(bytesOf(this.#locate(path)));
      } catch (error) {
        // A directory stays if it holds something that is excluded.
        if (!isMissing(error) && !["ENOTEMPTY", "EBUSY"].includes(codeOf(error) ?? "")) throw error;
      }
    });
  }

  /** Creates a path that is known to be new. Whatever is in the way goes, so that no link is ever followed. */
  #create<T>(path: string, make: (onDisk: Buffer) => T): T {
    const onDisk = this.#locate(path);
    try {
      return make(bytesOf(onDisk));
    } catch (error) {
      const volumeInside = this.request.skip.some((other) => isWithin(other, fromByteString(onDisk)));
      if (codeOf(error) === "ENOENT") fs.mkdirSync(bytesOf(dirname(onDisk)), { recursive: true });
      else if (codeOf(error) === "EEXIST" && !volumeInside) fs.rmSync(bytesOf(onDisk), { recursive: true });
      else throw error;
      return make(bytesOf(onDisk));
    }
  }

  #makeWithoutContent(entry: Entry): void {
    if (this.#kept.has(entry.path)) return;
    if (entry.type === "symlink") this.#create(entry.path, (onDisk) => fs.symlinkSync(bytesOf(entry.target), onDisk));
    if (entry.type !== "dir" || status(this.#locate(entry.path))?.type === "dir") return;
    this.#create(entry.path, (onDisk) => fs.mkdirSync(onDisk));
  }

  #place(chunk: Chunk): void {
    const placements = this.#placements.get(chunk.hash);
    if (!placements) return;
    const content = decodeChunk(chunk);
    for (const { file, position, offset, length } of placements) {
      if (offset + length > content.length) throw damaged(`an extent lies beyond the end of chunk ${chunk.hash}`);
      file.missingExtents--;
      this.#write(file, (fd) => {
        for (let done = 0; done < length; )
          done += fs.writeSync(fd, content, offset + done, length - done, position + done);
      });
    }
    this.#placements.delete(chunk.hash);
  }

  #write(file: Rewrite, fill: (fd: number) => void): void {
    const { entry } = file;
    const fd = file.created
      ? fs.openSync(bytesOf(this.#locate(entry.path)), O_WRONLY | O_NOFOLLOW)
      : this.#create(entry.path, (onDisk) => fs.openSync(onDisk, O_WRONLY | O_CREAT | O_EXCL, entry.mode & 0o777));
    file.created = true;
    try {
      fill(fd);
      if (file.missingExtents === 0 && typeof entry.extents.at(-1) === "number") fs.ftruncateSync(fd, fileSize(entry));
    } finally {
      fs.closeSync(fd);
    }
  }

  #link(entry: Entry): void {
    if (entry.type !== "hardlink" || this.#kept.has(entry.path)) return;
    this.#create(entry.path, (onDisk) => fs.linkSync(bytesOf(this.#locate(entry.target)), onDisk));
  }

  /** Sets whatever metadata differs. Children come first, since making one moves its directory's mtime. */
  #finish(entry: Entry): void {
    if (entry.type === "hardlink") return;
    const onDisk = this.#locate(entry.path);
    const now = status(onDisk);
    if (now?.type !== entry.type) return;
    const newOwner = now.uid !== entry.uid || now.gid !== entry.gid;
    if (newOwner) fs.lchownSync(bytesOf(onDisk), entry.uid, entry.gid);
    if (entry.type !== "symlink") {
      // A change of owner clears the set-user-ID bit.
      if (newOwner || now.mode !== entry.mode) fs.chmodSync(bytesOf(onDisk), entry.mode);
      const present = this.#kept.has(entry.path) ? readXattrs(onDisk) : undefined;
      if (JSON.stringify(present) !== JSON.stringify(entry.xattrs)) writeXattrs(onDisk, entry.xattrs, present);
    }
    if (!sameTime(now.mtime, entry.mtime)) setMtime(onDisk, entry.mtime);
  }

  #stamp(entry: Entry, alone: boolean): Status | undefined {
    const now = status(this.#locate(entry.path));
    if (!now || alone) return now;
    // With others running, only what has not changed since before the restore is known to be what we think.
    const known = this.earlier.known.get(entry.path);
    return this.#kept.has(entry.path) && isUnchanged(known, now) ? now : undefined;
  }
}

function sameTime(a: Metadata["mtime"], b: Metadata["mtime"]): boolean {
  return a[0] === b[0] && a[1] === b[1];
}
