import { type Chunk, decodeChunk } from "../../../src/protocol/codec.ts";
import { comparePaths, type Entry } from "../../../src/protocol/manifest.ts";
import { entriesOf, extentsOf, linesOf, type Passage } from "../../../src/protocol/manifest-reader.ts";
import type { Known, Sighting, StoredExtent } from "./known.ts";

/** The stored form of a run, with what must be known about it without parsing it. */
interface Stored {
  chunks: Chunk[];
  passages: Passage[];
  last: string;
  /** It has no hard link and no extended attribute. */
  plain: boolean;
  /** How each block's hash begins, sorted. */
  blocks: Uint32Array;
  /** For each data chunk: how many of its bytes these files use, and where the last of those ends. */
  uses: Map<string, [alive: number, end: number]>;
}

const COLUMN = { stamp: 0, flags: 1, inode: 2, writer: 3 };
const COLUMNS = 4;
const [SURE, LINKED] = [1, 2];

const PARSED_RUNS = 12;
const parsed = new Map<Stored, Entry[]>();

function remember(stored: Stored, entries: Entry[]): Entry[] {
  parsed.delete(stored);
  parsed.set(stored, entries);
  if (parsed.size > PARSED_RUNS) parsed.delete(parsed.keys().next().value as Stored);
  return entries;
}

function prefixOf(hash: string): number {
  return Number.parseInt(hash.slice(0, 8), 16);
}

/** The first index for which `isPast` holds, or `length`. */
export function bisect(length: number, isPast: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * Consecutive entries of a manifest, and how each was last seen on the disk. The entries stay compressed, as they
 * are stored, and only the few runs in use are parsed. So a file costs about 100 bytes of memory.
 */
export class Run {
  private constructor(
    private readonly stored: Stored,
    private readonly table: Float64Array,
  ) {}

  /** A run whose entries have not been seen on the disk. */
  static of(chunks: Chunk[], passages: Passage[], entries: Entry[]): Run {
    const extents = new Map<string, StoredExtent>();
    for (const extent of entries.flatMap(extentsOf)) {
      if (typeof extent !== "number") extents.set(extent[0] + extent[1], extent);
    }
    const uses: Stored["uses"] = new Map();
    for (const [, chunk, offset, length] of extents.values()) {
      const [alive, end] = uses.get(chunk) ?? [0, 0];
      uses.set(chunk, [alive + length, Math.max(end, offset + length)]);
    }
    const blocks = Uint32Array.from(extents.values(), ([hash]) => prefixOf(hash)).sort();
    const plain = entries.every((entry) => entry.type !== "hardlink" && entry.xattrs === undefined);
    const stored = { chunks, passages, plain, last: entries.at(-1)?.path ?? "", blocks, uses };
    remember(stored, entries);
    return new Run(stored, new Float64Array(entries.length * COLUMNS));
  }

  get chunks(): Chunk[] {
    return this.stored.chunks;
  }

  get passages(): Passage[] {
    return this.stored.passages;
  }

  get last(): string {
    return this.stored.last;
  }

  get plain(): boolean {
    return this.stored.plain;
  }

  get uses(): Stored["uses"] {
    return this.stored.uses;
  }

  get entries(): Entry[] {
    const parse = (): Entry[] => [...entriesOf(this.chunks.flatMap((chunk) => linesOf(decodeChunk(chunk))))];
    return remember(this.stored, parsed.get(this.stored) ?? parse());
  }

  /** The same entries, seen anew. */
  seenAs(sightings: Sighting[]): Run {
    const table = new Float64Array(this.table.length);
    for (const [i, { stamp, sure, inode, linked, writer }] of sightings.entries()) {
      table.set([stamp, (sure ? SURE : 0) | (linked ? LINKED : 0), inode, writer], i * COLUMNS);
    }
    return new Run(this.stored, table);
  }

  get(path: string): Known | undefined {
    const { entries } = this;
    const index = this.#indexOf(path, entries);
    return entries[index]?.path === path ? this.#known(index, entries) : undefined;
  }

  *from(path: string): Generator<Known> {
    const { entries } = this;
    for (let index = this.#indexOf(path, entries); index < entries.length; index++) yield this.#known(index, entries);
  }

  /** The files whose inode or writer passes a test. The run is parsed only if there are any. */
  *filesBy(column: "inode" | "writer", passes: (value: number) => boolean): Generator<Known> {
    const { table } = this;
    const offset = COLUMN[column];
    for (let at = 0; at < table.length; at += COLUMNS) {
      if (table[at + COLUMN.inode] && passes(table[at + offset] as number))
        yield this.#known(at / COLUMNS, this.entries);
    }
  }

  /** Whether a block whose hash begins alike is here. */
  mayHold(prefix: number): boolean {
    const { blocks } = this.stored;
    return blocks[bisect(blocks.length, (index) => (blocks[index] as number) >= prefix)] === prefix;
  }

  /** Where a block is stored already, if any of `runs` has it in a chunk that is `usable`. */
  static findBlock(runs: Run[], hash: string, usable: (chunk: string) => boolean): StoredExtent | undefined {
    const prefix = prefixOf(hash);
    for (const run of runs) {
      for (const entry of run.mayHold(prefix) ? run.entries : []) {
        for (const extent of extentsOf(entry)) {
          if (typeof extent !== "number" && extent[0] === hash && usable(extent[1])) return extent;
        }
      }
    }
    return undefined;
  }

  #indexOf(path: string, entries: Entry[]): number {
    return bisect(entries.length, (index) => comparePaths((entries[index] as Entry).path, path) >= 0);
  }

  #known(index: number, entries: Entry[]): Known {
    const entry = entries[index] as Entry;
    const cell = (column: number): number => this.table[index * COLUMNS + column] as number;
    return {
      path: entry.path,
      entry,
      stamp: cell(COLUMN.stamp),
      sure: (cell(COLUMN.flags) & SURE) !== 0,
      inode: cell(COLUMN.inode),
      linked: (cell(COLUMN.flags) & LINKED) !== 0,
      writer: cell(COLUMN.writer),
    };
  }
}
