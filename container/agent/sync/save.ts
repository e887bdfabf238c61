import { closeSync, constants, openSync, readlinkSync, readSync } from "node:fs";
import type { Chunk } from "../../../src/protocol/codec.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { CONTENT_BYTES, digestOf, type Entry, type Extent, type Metadata } from "../../../src/protocol/manifest.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import { codeOf, lastError, libc } from "../linux/libc.ts";
import { bytesOf, readXattrs, type Status, status } from "../linux/paths.ts";
import { Pace } from "../pace.ts";
import { Packer, reusableExtents } from "./packer.ts";
import { type Found, Lister, type Locate, locator, mappedInodes, scan } from "./scan.ts";
import { encodeManifest } from "./segments.ts";
import { chunkSizesOf, isUnchanged, type Known, stampOf, type Tree } from "./tree.ts";

const SEEK_DATA = 3;
const ZEROS = Buffer.alloc(CONTENT_BYTES);
/** The path is gone, or is now something else. The next save will see what. */
const VANISHED = ["ENOENT", "ENOTDIR", "ELOOP", "EISDIR", "EINVAL", "ENXIO", "ESPIPE"];
const PROGRESS_MS = 5000;

/** A chunk that the parent may lack, or nothing as a sign of life. */
type Step = Chunk | undefined;

function metadataOf({ mode, uid, gid, mtime, type }: Status, onDisk: string): Metadata {
  return { mode, uid, gid, mtime, xattrs: type === "symlink" ? undefined : readXattrs(onDisk) };
}

/** How many whole blocks from `position` on the file system knows to be a hole. */
function holeAt(fd: number, position: number, size: number): number {
  const data = Number(libc.lseek(fd, position, SEEK_DATA));
  const end = data >= 0 ? Math.min(data, size) : lastError() === "ENXIO" ? size : position;
  return Math.floor((end - position) / CONTENT_BYTES) * CONTENT_BYTES;
}

function addHole(extents: Extent[], length: number): void {
  const last = extents.at(-1);
  if (typeof last === "number") extents[extents.length - 1] = last + length;
  else extents.push(length);
}

/** One pass from the disk to a new version. It changes nothing that it is given. */
export class Save {
  filesRead = 0;
  /** Set when `steps` ends. Its digest is the parent's if nothing changed. */
  result!: Tree;
  readonly #pace: Pace;
  readonly #locate: Locate;
  readonly #mapped = mappedInodes();
  readonly #block = Buffer.allocUnsafe(CONTENT_BYTES);
  #reportedAt = performance.now();

  constructor(
    private readonly parent: Tree,
    private readonly selection: Selection,
    signal?: AbortSignal,
  ) {
    this.#pace = new Pace(signal);
    this.#locate = locator(selection);
  }

  async *steps(): AsyncGenerator<Step> {
    const { parent, selection } = this;
    const lister = new Lister(parent.listings);
    const { listings } = lister;
    const found = (await scan(selection, this.#pace, lister)).filter(({ status }) => status.type !== "other");
    if (found.length > LIMITS.versionEntries) {
      throw new Error(`There are over ${LIMITS.versionEntries} files and directories. Leave some out with "exclude".`);
    }
    const sameSelection =
      JSON.stringify([parent.version?.roots, parent.version?.exclude]) ===
      JSON.stringify([selection.roots, selection.exclude]);
    this.result = { ...parent, listings };
    if (sameSelection && found.length === parent.known.size && found.every((each) => this.#isCurrent(each))) return;

    const known = yield* this.#readAll(found);
    const entries = Array.from(known.values(), ({ entry }) => entry);
    const sameEntries = known.size === parent.known.size && entries.every((e) => parent.known.get(e.path)?.entry === e);
    this.result = { ...parent, known, listings };
    if (sameSelection && sameEntries) return;

    const runs = yield* encodeManifest(entries, parent.runs);
    const chunkSizes = chunkSizesOf(known.values(), parent.chunkSizes);
    const manifest = [...runs.values()].flatMap((run) => run.chunks);
    const version = { roots: selection.roots, exclude: selection.exclude, manifest, data: [...chunkSizes.keys()] };
    this.result = { digest: digestOf(version), version, known, runs, chunkSizes, listings };
  }

  #isCurrent({ path, status }: Found): boolean {
    return isUnchanged(this.parent.known.get(path), status) && !this.#mapped.has(status.inode);
  }

  async *#readAll(found: Found[]): AsyncGenerator<Step, Tree["known"]> {
    const { byHash, retired } = reusableExtents(this.parent);
    const packer = new Packer(byHash);
    const known: Tree["known"] = new Map();
    const firstNames = new Map<string, string>();
    const reread: string[] = [];
    const gone: string[] = [];
    const isRetired = (extent: Extent): boolean => typeof extent !== "number" && retired.has(extent[1]);

    for (const each of found) {
      const { path, status } = each;
      if (gone.length > 0 && gone.some((directory) => path.startsWith(directory))) continue;
      const before = this.parent.known.get(path);
      const identity = status.type === "file" && status.links > 1 ? `${status.device}:${status.inode}` : undefined;
      const target = identity && firstNames.get(identity);
      const stale =
        before?.entry.type === "hardlink" ||
        (retired.size > 0 && before?.entry.type === "file" && before.entry.extents.some(isRetired));
      let now: Known | undefined;
      if (target) now = { entry: { path, type: "hardlink", target }, stamp: known.get(target)?.stamp };
      else if (!stale && this.#isCurrent(each)) now = before;
      else now = yield* this.#read(each, packer);

      if (!now && status.type === "dir") gone.push(`${path}/`);
      if (!now) continue;
      known.set(path, now);
      if (identity && !target) firstNames.set(identity, path);
      if (before && now !== before) reread.push(path);
    }
    packer.seal();
    for (let chunk = packer.take(); chunk; chunk = packer.take()) yield await chunk;

    // What was read again and proved the same keeps its old entry, and so its place in the old manifest.
    for (const path of reread) {
      const [before, now] = [this.parent.known.get(path) as Known, known.get(path) as Known];
      if (JSON.stringify(before.entry) === JSON.stringify(now.entry)) now.entry = before.entry;
    }
    return known;
  }

  async *#read({ path, status: scanned }: Found, packer: Packer): AsyncGenerator<Step, Known | undefined> {
    const onDisk = this.#locate(path);
    try {
      // The stamp is from before the read, so a write during the read makes the next save read again.
      const readAt = Date.now();
      const current = status(onDisk);
      if (current?.type !== scanned.type) return undefined;
      const metadata = metadataOf(current, onDisk);
      let entry: Entry = { path, type: "dir", ...metadata };
      if (current.type === "symlink") {
        entry = { path, type: "symlink", ...metadata, target: readlinkSync(bytesOf(onDisk), "latin1") };
      } else if (current.type === "file") {
        entry = { path, type: "file", ...metadata, extents: yield* this.#readExtents(onDisk, current.size, packer) };
      }
      return { entry, stamp: this.#mapped.has(current.inode) ? undefined : stampOf(current, readAt) };
    } catch (error) {
      if (VANISHED.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }

  async *#readExtents(onDisk: string, size: number, packer: Packer): AsyncGenerator<Step, Extent[]> {
    const extents: Extent[] = [];
    const fd = openSync(bytesOf(onDisk), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    this.filesRead++;
    try {
      for (let position = 0; position < size; ) {
        const hole = size > CONTENT_BYTES ? holeAt(fd, position, size) : 0;
        const count = hole || readSync(fd, this.#block, 0, Math.min(CONTENT_BYTES, size - position), position);
        if (count === 0) break;
        position += count;
        if (hole || (count === CONTENT_BYTES && this.#block.equals(ZEROS))) addHole(extents, count);
        else extents.push(packer.add(this.#block.subarray(0, count)));
        while (packer.busy) yield await packer.take();
        if (this.#pace.due) yield* this.#rest();
      }
      return extents;
    } finally {
      closeSync(fd);
    }
  }

  async *#rest(): AsyncGenerator<Step> {
    await this.#pace.rest();
    if (performance.now() - this.#reportedAt < PROGRESS_MS) return;
    this.#reportedAt = performance.now();
    yield undefined;
  }
}
