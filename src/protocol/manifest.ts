// The store format, version 2. docs/store-format.md is its specification.
import { createHash } from "node:crypto";
import { decodeText, encodeText } from "./bytes.ts";
import { SandloftError } from "./errors.ts";
import { KiB, MiB } from "./limits.ts";

export const STORE_FORMAT = 2;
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

/** The order of a manifest: depth first, with the names in each directory sorted as bytes. */
export function comparePaths(a: string, b: string): number {
  if (a === b) return 0;
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) {
    const [x, y] = [a.charCodeAt(i), b.charCodeAt(i)];
    if (x !== y) return (x === 47 ? 0 : x) - (y === 47 ? 0 : y);
  }
  return a.length - b.length;
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/"));
}

/** Whether two entries have one owner, mode and set of attributes. Times do not count. */
export function sameAccess(a: Metadata, b: Metadata): boolean {
  return (
    a.mode === b.mode && a.uid === b.uid && a.gid === b.gid && JSON.stringify(a.xattrs) === JSON.stringify(b.xattrs)
  );
}

/** Walks two lists that are in a manifest's order side by side, giving what each has at every path. */
export function* sideBySide<A extends { path: string }, B extends { path: string }>(
  left: Iterator<A>,
  right: Iterator<B>,
): Generator<[path: string, left: A | undefined, right: B | undefined]> {
  let a: A | undefined = left.next().value;
  let b: B | undefined = right.next().value;
  for (let either = a ?? b; either; either = a ?? b) {
    const order = a && b ? comparePaths(a.path, b.path) : a ? -1 : 1;
    yield [order > 0 && b ? b.path : either.path, order <= 0 ? a : undefined, order >= 0 ? b : undefined];
    if (order <= 0) a = left.next().value;
    if (order >= 0) b = right.next().value;
  }
}
