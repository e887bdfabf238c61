// The store format, version 1. docs/store-format.md is its specification.
import { createHash } from "node:crypto";
import { decodeText, encodeText } from "./bytes.ts";
import { SandloftError } from "./errors.ts";
import { KiB, LIMITS, MiB } from "./limits.ts";
import { isCanonical, isWithin } from "./paths.ts";

export const STORE_FORMAT = 1;
export const CHUNK_BYTES = MiB;
/** What a chunk holds once decoded: whole pages, with room left for the codec byte. */
export const CONTENT_BYTES = MiB - 4 * KiB;
export const CODEC = { raw: 0, zstd: 1 } as const;

/** `length` bytes of a file, at `offset` in a decoded chunk, with their SHA-256. A bare number is a hole. */
export type Extent = [hash: string, chunk: string, offset: number, length: number] | number;

export interface Metadata {
  mode: number;
  uid: number;
  gid: number;
  mtime: [seconds: number, nanoseconds: number];
  /** Name to base64 value. */
  xattrs?: Record<string, string>;
}

/** Paths, link targets and attribute names are byte strings: each character stands for one byte. */
export type Entry = { path: string } & (
  | (Metadata & { type: "dir" })
  | (Metadata & { type: "file"; extents: Extent[] })
  | (Metadata & { type: "symlink"; target: string })
  | { type: "hardlink"; target: string }
);
export type FileRecord = Extract<Entry, { type: "file" }>;

/** One saved state of the persisted directories. It names every chunk that it needs. */
export interface Version {
  roots: string[];
  exclude: string[];
  manifest: string[];
  data: string[];
}

const ASCII = /^[ -~]*$/;

export function toByteString(text: string): string {
  if (ASCII.test(text)) return text;
  return Array.from(encodeText(text), (byte) => String.fromCharCode(byte)).join("");
}

export function fromByteString(bytes: string): string {
  return ASCII.test(bytes) ? bytes : decodeText(Uint8Array.from(bytes, (char) => char.charCodeAt(0)));
}

export function extentLength(extent: Extent): number {
  return typeof extent === "number" ? extent : extent[3];
}

export function fileSize(file: FileRecord): number {
  return file.extents.reduce((sum: number, extent) => sum + extentLength(extent), 0);
}

/** Whether two entries are of one type and hold the same, wherever it is stored and whatever its metadata. */
export function sameContent(a: Entry, b: Entry): boolean {
  if (a.type === "file" && b.type === "file") {
    const name = (extent: Extent | undefined): unknown => (Array.isArray(extent) ? extent[0] : extent);
    return a.extents.length === b.extents.length && a.extents.every((extent, i) => name(extent) === name(b.extents[i]));
  }
  return a.type === b.type && ("target" in a && a.target) === ("target" in b && b.target);
}

/** Equal for equal versions. The manifest names the data, so the data need not be hashed again. */
export function digestOf(version: Version): string {
  return createHash("sha256")
    .update(JSON.stringify([version.roots, version.exclude, version.manifest]))
    .digest("hex");
}

/** Keeps each line well inside a chunk, however large the file. */
const EXTENTS_PER_LINE = 1024;

export function encodeEntry(entry: Entry): string[] {
  if (entry.type !== "file" || entry.extents.length <= EXTENTS_PER_LINE) return [JSON.stringify(entry)];
  const lines = [JSON.stringify({ ...entry, extents: entry.extents.slice(0, EXTENTS_PER_LINE) })];
  for (let i = EXTENTS_PER_LINE; i < entry.extents.length; i += EXTENTS_PER_LINE) {
    lines.push(JSON.stringify({ more: entry.extents.slice(i, i + EXTENTS_PER_LINE) }));
  }
  return lines;
}

export function damaged(problem: string): SandloftError {
  return new SandloftError("STORE_DAMAGED", `The saved version is not valid: ${problem}.`);
}

function isCount(value: unknown, most: number): value is number {
  return Number.isInteger(value) && (value as number) >= 0 && (value as number) <= most;
}

function isByteString(value: unknown): value is string {
  return typeof value === "string" && value.length < LIMITS.pathLength && /^[^\0\u0100-\uffff]+$/.test(value);
}

function isExtents(value: unknown): value is Extent[] {
  return (
    Array.isArray(value) &&
    value.every((extent) =>
      Array.isArray(extent)
        ? extent[0]?.length === 64 &&
          extent[1]?.length === 64 &&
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

/** The order of a manifest: depth first, with the names in each directory sorted as bytes. */
export function comparePaths(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) {
    const [x, y] = [a.charCodeAt(i), b.charCodeAt(i)];
    if (x !== y) return (x === 47 ? 0 : x) - (y === 47 ? 0 : y);
  }
  return a.length - b.length;
}

/** No disk that a container can have holds a file of more extents. */
const EXTENTS_PER_FILE = 100_000;

/**
 * Reads a manifest chunk by chunk, trusting none of it. Every path that comes out is a root, or lies
 * directly in a directory that came out before, and none comes twice. So no path leads through a link.
 */
export class ManifestReader {
  readonly #roots: Set<string>;
  readonly #openDirectories: string[] = [];
  #last: Entry | undefined;
  #count = 0;
  #bytes = 0;

  constructor(roots: readonly string[]) {
    this.#roots = new Set(roots.map(toByteString));
  }

  /** The entries that this chunk completes. The last one waits, since the next chunk may extend it. */
  *read(content: Uint8Array): Generator<Entry> {
    this.#add(0, content.length);
    for (const parsed of linesOf(content)) {
      this.#add(1, 0);
      if ("more" in parsed) {
        this.#extend(parsed.more);
        continue;
      }
      this.#check(parsed);
      if (this.#last) yield this.#last;
      this.#last = parsed;
    }
  }

  /** All that decides whether the next chunk is valid. Nothing while that is large. */
  get position(): string | undefined {
    const last = this.#last;
    if (last?.type === "file" && last.extents.length > 16) return undefined;
    const position = JSON.stringify([last, this.#openDirectories]);
    return position.length <= 4096 ? position : undefined;
  }

  get count(): number {
    return this.#count;
  }

  /** Passes over a chunk that was read before from this same position, and led to `position`. */
  skip(position: string, count: number, bytes: number): void {
    const [last, open] = JSON.parse(position);
    this.#last = last;
    this.#openDirectories.splice(0, Number.POSITIVE_INFINITY, ...open);
    this.#add(count, bytes);
  }

  #add(count: number, bytes: number): void {
    this.#count += count;
    this.#bytes += bytes;
    if (this.#bytes > LIMITS.manifestBytes) throw damaged(`its manifest is over ${LIMITS.manifestBytes} bytes`);
    if (this.#count > LIMITS.versionEntries) throw damaged(`it has over ${LIMITS.versionEntries} entries`);
  }

  *end(): Generator<Entry> {
    if (this.#last) yield this.#last;
  }

  #extend(more: unknown): void {
    const file = this.#last;
    if (file?.type !== "file" || !isExtents(more) || file.extents.length + more.length > EXTENTS_PER_FILE) {
      throw damaged("it continues a file that it cannot continue");
    }
    for (const extent of more) file.extents.push(extent);
  }

  #isEarlier(target: string, path: string): boolean {
    return comparePaths(target, path) < 0 && [...this.#roots].some((root) => isWithin(target, root));
  }

  #check(entry: Entry): void {
    const label = (): string => JSON.stringify(String(entry.path).slice(0, 200));
    if (!isEntry(entry)) throw damaged(`the entry for ${label()} is malformed`);
    if (this.#last && comparePaths(this.#last.path, entry.path) >= 0) throw damaged(`${label()} is out of order`);
    if (entry.type === "hardlink" && !this.#isEarlier(entry.target, entry.path)) {
      throw damaged(`${label()} is a hard link to no earlier path of this version`);
    }
    const parent = entry.path.slice(0, entry.path.lastIndexOf("/"));
    const open = this.#openDirectories;
    while (open.length > 0 && open.at(-1) !== parent) open.pop();
    if (open.length === 0 && !this.#roots.has(entry.path)) throw damaged(`${label()} lies outside its directories`);
    if (entry.type === "dir") open.push(entry.path);
  }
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
