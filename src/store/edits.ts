// Makes a version out of the head and some other paths. It reads and writes only the manifest chunks that those touch.
import { zstdCompressSync } from "node:zlib";
import { concat, encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import { KiB, LIMITS } from "../protocol/limits.ts";
import type { Entry, Extent, Version } from "../protocol/manifest.ts";
import {
  CODEC,
  CONTENT_BYTES,
  comparePaths,
  encodeEntry,
  parentOf,
  sideBySide,
  toByteString,
} from "../protocol/manifest.ts";
import { extentsOf } from "../protocol/manifest-reader.ts";
import { withBreaks } from "./breaks.ts";
import { isSame } from "./changes.ts";
import type { Pin } from "./chunks.ts";
import type { Node, SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";

/** As in the agent's own manifests, so that a later change to one file stays cheap. */
const LINES_PER_CHUNK = 512;
const COMPRESS_FROM_BYTES = 16 * KiB;

/** What a path is to become: this, nothing, or whatever the other tree has there. The last costs no memory. */
type Edit = Node | "removed" | "taken";

/** Stores chunks that the object makes itself, and keeps them until `release`. */
export class ChunkWriter {
  readonly #manifest: string[] = [];
  readonly #pin: Pin;

  constructor(
    private readonly store: Store,
    private readonly admit: (size: number) => void,
  ) {
    this.#pin = store.pin({ roots: [], exclude: [], manifest: this.#manifest, data: [] });
  }

  release(): void {
    this.#pin.release();
  }

  /** It also stays out of the bucket. */
  manifest(lines: Uint8Array[]): string {
    const hash = this.#chunk(concat(lines));
    this.#manifest.push(hash);
    return hash;
  }

  #chunk(content: Uint8Array): string {
    const packed = content.length >= COMPRESS_FROM_BYTES ? zstdCompressSync(content) : content;
    const isSmaller = packed.length < content.length;
    const stored = concat([Uint8Array.of(isSmaller ? CODEC.zstd : CODEC.raw), isSmaller ? packed : content]);
    const hash = hashOf(stored);
    this.#pin.add(hash);
    this.store.chunks.add({ hash, stored }, this.admit);
    return hash;
  }

  /** In the blocks that the agent would cut, so that equal files have equal extents. */
  file(content: Uint8Array): Extent[] {
    return Array.from({ length: Math.ceil(content.length / CONTENT_BYTES) }, (_, i) => {
      const block = content.subarray(i * CONTENT_BYTES, (i + 1) * CONTENT_BYTES);
      return [hashOf(block), this.#chunk(block), 0, block.length];
    });
  }
}

/** Changes to `ours`, most of which come from `theirs`. */
export class Edits {
  readonly #all = new Map<string, Edit>();

  constructor(
    readonly ours: SavedTree,
    readonly theirs: SavedTree,
  ) {}

  get size(): number {
    return this.#all.size;
  }

  /** The files that are there now, and will be replaced or removed. */
  get replaced(): string[] {
    return this.#sorted.filter((path) => this.ours.nodeAt(path)?.type === "file");
  }

  set(path: string, edit: Edit): void {
    if (this.#all.set(path, edit).size <= LIMITS.editedPaths) return;
    throw new SandloftError(
      "LIMIT_EXCEEDED",
      `It would change over ${LIMITS.editedPaths} paths, which is the most at once.`,
    );
  }

  /**
   * Gives each path its directory: one that is missing is taken from theirs, and one that is to go stays if anything
   * in it does. It names the paths at which something else stands in a directory's way.
   */
  settle(): string[] {
    const clashes = new Set<string>();
    const roots = this.ours.version.roots.map(toByteString);
    for (const path of this.#sorted.reverse()) {
      const isLeaving = this.#nodeAt(path)?.type !== "dir" && this.ours.entryAt(path)?.type === "dir";
      if (!isLeaving || !this.ours.children(path).some((child) => this.#all.get(child.path) !== "removed")) continue;
      if (this.#all.get(path) === "removed") this.#all.delete(path);
      else clashes.add(path);
    }
    const sound = new Set<string>();
    for (const path of this.#sorted.filter((each) => this.#all.get(each) !== "removed")) {
      for (let child = path; !roots.includes(child) && !sound.has(parentOf(child)); child = parentOf(child)) {
        const directory = parentOf(child);
        const found = this.#nodeAt(directory);
        if (!found && this.theirs.entryAt(directory)?.type === "dir") this.set(directory, "taken");
        else if (found?.type !== "dir") clashes.add(directory);
        sound.add(directory);
        if (directory === "") break;
      }
    }
    return [...clashes].sort(comparePaths);
  }

  /** The version that results. Call `settle` first. */
  async apply(store: Store, writer: ChunkWriter): Promise<Version> {
    const { roots, exclude } = this.ours.version;
    const [manifest, data]: [string[], Set<string>] = [[], new Set()];
    await withBreaks(store.clock, this.#write(store, writer, manifest, data));
    const version = { roots, exclude, manifest, data: [...data] };
    await store.study(version);
    return version;
  }

  get #sorted(): string[] {
    return [...this.#all.keys()].sort(comparePaths);
  }

  #nodeAt(path: string): Node | undefined {
    const edit = this.#all.get(path);
    if (edit === "removed") return undefined;
    return typeof edit === "object" ? edit : (edit ? this.theirs : this.ours).nodeAt(path);
  }

  *#write(store: Store, writer: ChunkWriter, manifest: string[], data: Set<string>): Generator<number> {
    const paths = this.#sorted;
    const runs = this.ours.runs();
    const heirs = new Map<string, string>();
    let done = 0;
    for (const [i, { chunks }] of runs.entries()) {
      const [from, limit] = [done, runs[i + 1]?.first];
      while (done < paths.length && (limit === undefined || comparePaths(paths[done] as string, limit) < 0)) done++;
      const passages = chunks.map((hash) => store.manifests.passageOf(hash));
      const isKnown = passages.every((passage) => passage?.hasLinks === false);
      const present = from === done && isKnown ? [] : [...this.ours.entriesIn(chunks)];
      const losesLink = present.some((entry) => entry.type === "hardlink" && this.#all.has(entry.target));
      const need = (entry: Entry): void => {
        for (const extent of extentsOf(entry)) if (typeof extent !== "number") data.add(extent[1]);
      };
      if (from === done && !losesLink) {
        manifest.push(...chunks);
        for (const hash of passages.flatMap((passage) => passage?.needs ?? [])) data.add(hash);
        present.forEach(need);
        yield 200 * present.length;
        continue;
      }
      let [lines, bytes]: [Uint8Array[], number] = [[], 0];
      const edited = paths.slice(from, done).map((path) => ({ path }));
      for (const [path, kept, edit] of sideBySide(present.values(), edited.values())) {
        const entry = edit ? this.#edited(path) : kept && this.#kept(kept, heirs);
        if (!entry) continue;
        need(entry);
        for (const line of encodeEntry(entry).map((text) => encodeText(`${text}\n`))) {
          if (lines.length >= LINES_PER_CHUNK || bytes + line.length > CONTENT_BYTES) {
            manifest.push(writer.manifest(lines));
            yield bytes;
            [lines, bytes] = [[], 0];
          }
          lines.push(line);
          bytes += line.length;
        }
      }
      if (lines.length > 0) manifest.push(writer.manifest(lines));
    }
  }

  /** A hard link of theirs stays one, if the file that it names will be the same here. */
  #edited(path: string): Entry | undefined {
    const node = this.#nodeAt(path);
    const link = this.#all.get(path) === "taken" ? this.theirs.entryAt(path) : undefined;
    if (link?.type !== "hardlink") return node;
    const edit = this.#all.get(link.target);
    const isFile = edit === "taken" || (edit === undefined && this.ours.entryAt(link.target)?.type === "file");
    return isFile && isSame(node, this.#nodeAt(link.target)) ? link : node;
  }

  /** A hard link to a file that is replaced keeps what it held. The first such takes the file's place for the rest. */
  #kept(entry: Entry, heirs: Map<string, string>): Entry {
    if (entry.type !== "hardlink" || !this.#all.has(entry.target)) return entry;
    const heir = heirs.get(entry.target);
    if (heir !== undefined) return { ...entry, target: heir };
    heirs.set(entry.target, entry.path);
    return this.ours.nodeOf(entry);
  }
}
