// Reads manifests, which a replaced agent or a damaged store may have made.
import { decodeText } from "./bytes.ts";
import { LIMITS } from "./limits.ts";
import {
  CONTENT_BYTES,
  comparePaths,
  damaged,
  type Entry,
  type Extent,
  type Metadata,
  parentOf,
  toByteString,
} from "./manifest.ts";
import { isCanonical, isWithin } from "./paths.ts";

function isCount(value: unknown, most: number): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) <= most;
}

function isByteString(value: unknown): value is string {
  return typeof value === "string" && value.length < LIMITS.pathLength && /^[^\0\u0100-\uffff]+$/.test(value);
}

function isHash(value: unknown): boolean {
  return typeof value === "string" && value.length === 64;
}

function isExtents(value: unknown): value is Extent[] {
  return (
    Array.isArray(value) &&
    value.every((extent) =>
      Array.isArray(extent)
        ? isHash(extent[0]) &&
          isHash(extent[1]) &&
          isCount(extent[2], CONTENT_BYTES) &&
          isCount(extent[3], CONTENT_BYTES - extent[2])
        : isCount(extent, 2 ** 50),
    )
  );
}

function hasMetadata({ mode, uid, gid, mtime, xattrs }: Metadata): boolean {
  return (
    isCount(mode, 0o7777) &&
    isCount(uid, 2 ** 32 - 1) &&
    isCount(gid, 2 ** 32 - 1) &&
    Number.isSafeInteger(mtime?.[0]) &&
    isCount(mtime[1], 999_999_999) &&
    Object.entries(xattrs ?? {}).every(
      ([key, value]) => isByteString(key) && key.startsWith("user.") && typeof value === "string",
    )
  );
}

// Checked by hand, since a schema library would double the time that a large restore spends here.
function isEntry(entry: Entry): boolean {
  if (!isByteString(entry.path) || !isCanonical(entry.path)) return false;
  if (entry.type === "hardlink") return isByteString(entry.target) && isCanonical(entry.target);
  if (entry.type === "symlink") return isByteString(entry.target) && hasMetadata(entry);
  if (entry.type === "file") return isExtents(entry.extents) && hasMetadata(entry);
  return entry.type === "dir" && hasMetadata(entry);
}

/** No disk that a container can have holds a file of more extents. */
const EXTENTS_PER_FILE = 100_000;

/** Where a manifest has got to, which is all that decides what may come next. */
interface Position {
  path: string;
  type: Entry["type"];
  extents: number;
}

/** What one manifest chunk holds, in outline. It is the same in every version that has the chunk. */
export interface Passage {
  /** How many extents it begins with, for a file of an earlier chunk. Absent if it begins with an entry. */
  continues?: number;
  first?: string;
  last?: Position;
  lines: number;
  bytes: number;
  /** The data chunks that it refers to. */
  needs: string[];
  hasLinks: boolean;
}

function label(path: unknown): string {
  return JSON.stringify(String(path).slice(0, 200));
}

/**
 * Checks a manifest chunk by chunk, trusting none of it. Every path is a root, or lies directly in a directory
 * that came before, and none comes twice. So no path leads through a link.
 *
 * `read` checks a chunk by itself and `append` checks its place, so a chunk that versions share is read only once.
 */
export class ManifestReader {
  readonly #roots: string[];
  #last: Position | undefined;
  #lines = 0;
  #bytes = 0;

  constructor(roots: readonly string[]) {
    this.#roots = roots.map(toByteString);
  }

  read(content: Uint8Array): { lines: Line[]; passage: Passage } {
    const lines = linesOf(content);
    const passage: Passage = { lines: lines.length, bytes: content.length, needs: [], hasLinks: false };
    const needs = new Set<string>();
    for (const line of lines) {
      if ("more" in line) {
        if (!isExtents(line.more)) throw cannotContinue();
        if (passage.last) passage.last = extended(passage.last, line.more.length);
        else passage.continues = (passage.continues ?? 0) + line.more.length;
      } else {
        this.#checkEntry(line);
        if (passage.last) this.#checkOrder(passage.last, line.path);
        passage.first ??= line.path;
        passage.last = { path: line.path, type: line.type, extents: extentsOf(line).length };
        passage.hasLinks ||= line.type === "hardlink";
      }
      for (const extent of extentsOf(line)) if (typeof extent !== "number") needs.add(extent[1]);
    }
    passage.needs = [...needs];
    return { lines, passage };
  }

  append({ continues, first, last, lines, bytes }: Passage): void {
    this.#lines += lines;
    this.#bytes += bytes;
    if (this.#bytes > LIMITS.manifestBytes) throw damaged(`its manifest is over ${LIMITS.manifestBytes} bytes`);
    if (this.#lines > LIMITS.versionEntries) throw damaged(`it has over ${LIMITS.versionEntries} entries`);
    if (continues !== undefined) this.#last = extended(this.#last, continues);
    if (first !== undefined) this.#checkOrder(this.#last, first);
    this.#last = last ?? this.#last;
  }

  #isInside(path: string): boolean {
    return this.#roots.some((root) => isWithin(path, root));
  }

  #checkEntry(entry: Entry): void {
    if (!isEntry(entry)) throw damaged(`the entry for ${label(entry.path)} is malformed`);
    if (entry.type === "hardlink" && !(comparePaths(entry.target, entry.path) < 0 && this.#isInside(entry.target))) {
      throw damaged(`${label(entry.path)} is a hard link to no earlier path of this version`);
    }
  }

  /** Whatever lies between a root and `last` was shown to be a directory when `last` was checked. */
  #checkOrder(last: Position | undefined, path: string): void {
    if (last && comparePaths(last.path, path) >= 0) throw damaged(`${label(path)} is out of order`);
    const parent = parentOf(path);
    const inDirectory = last && (last.path === parent ? last.type === "dir" : isWithin(last.path, parent));
    if (!(inDirectory && this.#isInside(parent)) && !this.#roots.includes(path)) {
      throw damaged(`${label(path)} lies outside its directories`);
    }
  }
}

function cannotContinue(): Error {
  return damaged("it continues a file that it cannot continue");
}

function extended(file: Position | undefined, extents: number): Position {
  if (file?.type !== "file" || file.extents + extents > EXTENTS_PER_FILE) throw cannotContinue();
  return { ...file, extents: file.extents + extents };
}

export function extentsOf(line: Line): Extent[] {
  return "more" in line ? line.more : line.type === "file" ? line.extents : [];
}

/** Joins each file to its further extents, and changes no line. Extents before the first entry are passed over. */
export function* entriesOf(lines: Iterable<Line>): Generator<Entry> {
  let waiting: Entry | undefined;
  for (const line of lines) {
    if (!("more" in line)) {
      if (waiting) yield waiting;
      waiting = line;
    } else if (waiting?.type === "file") waiting = { ...waiting, extents: waiting.extents.concat(line.more) };
  }
  if (waiting) yield waiting;
}

/** An entry, or further extents of the file before it. */
export type Line = Entry | { more: Extent[] };

/** Parses, and does not check. */
export function linesOf(content: Uint8Array): Line[] {
  return decodeText(content).replace(/\n$/, "").split("\n").map(parseLine);
}

function parseLine(line: string): Line {
  try {
    const parsed: unknown = JSON.parse(line);
    if (typeof parsed === "object" && parsed !== null) return parsed as Line;
  } catch {
    // Reported below, like any other line that is no entry.
  }
  throw damaged("a line of its manifest is not a JSON object");
}
