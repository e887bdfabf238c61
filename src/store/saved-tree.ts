import { MiB } from "../protocol/limits.ts";
import { comparePaths, damaged, type Entry, toByteString, type Version } from "../protocol/manifest.ts";
import { entriesOf, type Line, linesOf } from "../protocol/manifest-reader.ts";
import { isWithin } from "../protocol/paths.ts";
import { Recent } from "./recent.ts";
import type { Store } from "./store.ts";

/** An entry with its own metadata: a hard link stands for the file that it names. */
export type Node = Exclude<Entry, { type: "hardlink" }>;

/** Of manifest chunks, before they are parsed. Most are a small part of this, but deep paths make one as large. */
const CACHED_BYTES = MiB;
const SYMLINK_HOPS = 40;

/** Why a path leads nowhere: an errno, or that it leaves what the version holds. */
export type DeadEnd = "ENOENT" | "ENOTDIR" | "ELOOP" | "outside";

/** Finds a version's files, in little memory, by searching its sorted manifest. */
export class SavedTree {
  readonly #roots: string[];
  readonly #parsed: Recent<{ lines: Line[]; bytes: number }>;
  readonly #firstPaths = new Map<number, string | undefined>();

  constructor(
    private readonly store: Store,
    readonly version: Version,
  ) {
    this.#roots = version.roots.map(toByteString);
    const parse = (hash: string): { lines: Line[]; bytes: number } => {
      const content = store.chunks.content(hash);
      return { lines: linesOf(content), bytes: content.length };
    };
    this.#parsed = new Recent(CACHED_BYTES, parse, ({ bytes }) => Math.max(bytes, CACHED_BYTES / 4));
  }

  linesOf(hash: string): Line[] {
    return this.#parsed.get(hash).lines;
  }

  /** The entries from `path` on. The commit checked the whole manifest, so a part of it can be trusted. */
  *from(path: string): Generator<Entry> {
    for (const entry of entriesOf(this.#linesIn(this.version.manifest.slice(this.#chunkBefore(path))))) {
      if (comparePaths(entry.path, path) >= 0) yield entry;
    }
  }

  /** The entries of every manifest chunk but these. */
  without(chunks: Set<string>): Generator<Entry> {
    return this.entriesIn(this.version.manifest.filter((hash) => !chunks.has(hash)));
  }

  entriesIn(chunks: string[]): Generator<Entry> {
    return entriesOf(this.#linesIn(chunks));
  }

  /** The manifest's chunks in the smallest groups that no file spans, each with its first path. */
  runs(): { first: string; chunks: string[] }[] {
    const runs: { first: string; chunks: string[] }[] = [];
    for (const hash of this.version.manifest) {
      const first = this.#opening(hash);
      if (first === undefined) runs.at(-1)?.chunks.push(hash);
      else runs.push({ first, chunks: [hash] });
    }
    return runs;
  }

  /** The path of a chunk's first line. Nothing if that continues a file. */
  #opening(hash: string): string | undefined {
    const passage = this.store.manifests.passageOf(hash);
    if (passage) return passage.continues === undefined ? passage.first : undefined;
    const [line] = this.linesOf(hash);
    return line && "path" in line ? line.path : undefined;
  }

  /** The manifest chunks that are known to mean the same in any version: no file spans them, and they hold no hard link. */
  standaloneChunks(): Set<string> {
    const { manifest } = this.version;
    const passages = manifest.map((hash) => this.store.manifests.passageOf(hash));
    const beginsAfresh = (i: number): boolean => {
      const hash = manifest[i];
      return hash === undefined || this.#opening(hash) !== undefined;
    };
    return new Set(
      manifest.filter((_, i) => passages[i]?.hasLinks === false && beginsAfresh(i) && beginsAfresh(i + 1)),
    );
  }

  /** Everything under a directory, at any depth. */
  *under(directory: string): Generator<Entry> {
    for (const entry of this.from(`${directory}/`)) {
      if (!isWithin(entry.path, directory)) return;
      yield entry;
    }
  }

  /** What is directly in a directory. It seeks past each subdirectory rather than read through it. */
  *children(directory: string): Generator<Entry> {
    for (let next: string | undefined = `${directory}/`; next !== undefined; ) {
      const entries = this.from(next);
      next = undefined;
      for (const entry of entries) {
        if (!isWithin(entry.path, directory)) return;
        yield entry;
        if (entry.type !== "dir") continue;
        next = `${entry.path}\x01`;
        break;
      }
    }
  }

  nodeOf(entry: Entry): Node {
    if (entry.type !== "hardlink") return entry;
    const file = this.entryAt(entry.target);
    if (file?.type !== "file") throw damaged("a hard link names something that is no file");
    return { ...file, path: entry.path };
  }

  /** What is at just this path, with no symlink followed. */
  nodeAt(path: string): Node | undefined {
    const entry = this.entryAt(path);
    return entry && this.nodeOf(entry);
  }

  /** Walks a path as the kernel would. A symlink at the end is followed only if `follow`. */
  resolve(path: string, follow: boolean): Node | DeadEnd {
    const pending = path.split("/").reverse();
    let [current, hops] = ["", 0];
    let node: Node | undefined;
    for (let part = pending.pop(); part !== undefined; part = pending.pop()) {
      if (node && node.type !== "dir") return "ENOTDIR";
      if (part === "" || part === ".") continue;
      const parent = current;
      current = part === ".." ? current.slice(0, Math.max(0, current.lastIndexOf("/"))) : `${current}/${part}`;
      node = undefined;
      if (!this.#roots.some((root) => isWithin(current, root))) {
        if (this.#roots.some((root) => isWithin(root, current))) continue;
        return "outside";
      }
      const entry = this.entryAt(current);
      if (!entry) return "ENOENT";
      node = this.nodeOf(entry);
      if (node.type !== "symlink" || (pending.length === 0 && !follow)) continue;
      if (++hops > SYMLINK_HOPS) return "ELOOP";
      pending.push(...node.target.split("/").reverse());
      current = node.target.startsWith("/") ? "" : parent;
      node = undefined;
    }
    return node ?? (this.entryAt(current) as Node | undefined) ?? "outside";
  }

  *#linesIn(chunks: string[]): Generator<Line> {
    for (const hash of chunks) yield* this.linesOf(hash);
  }

  entryAt(path: string): Entry | undefined {
    for (const entry of this.from(path)) return entry.path === path ? entry : undefined;
    return undefined;
  }

  /** The last chunk that begins at or before `path`. */
  #chunkBefore(path: string): number {
    let [low, high] = [0, this.version.manifest.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      const first = this.#firstPath(middle);
      if (first !== undefined && comparePaths(first, path) <= 0) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** The first path that begins in this chunk or a later one: a huge file's extents can fill whole chunks. */
  #firstPath(index: number): string | undefined {
    const hash = this.version.manifest[index];
    if (hash !== undefined && !this.#firstPaths.has(index)) {
      const first = this.linesOf(hash).find((line) => "path" in line);
      this.#firstPaths.set(index, first?.path ?? this.#firstPath(index + 1));
    }
    return this.#firstPaths.get(index);
  }
}
