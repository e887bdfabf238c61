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
  toByteString,
} from "./manifest.ts";
import { isCanonical, isWithin } from "./paths.ts";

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
