import type { Entry, Extent, Version } from "../../../src/protocol/manifest.ts";
import type { Status } from "../linux/paths.ts";

export type StoredExtent = Exclude<Extent, number>;

export interface Known {
  entry: Entry;
  /** How the path looked when `entry` was true of it. Absent where a later change might not show. */
  stamp: Status | undefined;
}

/** What each directory held, and how it looked then. */
export type Listings = Map<string, { children: string[]; stamp: Status | undefined }>;

/** Consecutive entries, and the manifest chunks that they became. */
export interface Run {
  entries: Entry[];
  chunks: string[];
}

/** A version as the agent remembers it. It lives in memory only, so a restarted agent cannot claim it. */
export interface Tree {
  digest: string | null;
  version: Version | undefined;
  known: Map<string, Known>;
  /** By the path of their first entry. */
  runs: Map<string, Run>;
  /** How much each data chunk holds, dead or alive, as far as this agent has seen. */
  chunkSizes: Map<string, number>;
  /** Of the latest save. */
  listings?: Listings;
}

export function emptyTree(): Tree {
  return { digest: null, version: undefined, known: new Map(), runs: new Map(), chunkSizes: new Map() };
}

/** Every write, chmod, link or rename moves the ctime, even one that keeps the size and puts the mtime back. */
export function isUnchanged<T extends Pick<Known, "stamp">>(known: T | undefined, now: Status): known is T {
  const then = known?.stamp;
  return (
    then !== undefined &&
    then.ctime[1] === now.ctime[1] &&
    then.ctime[0] === now.ctime[0] &&
    then.inode === now.inode &&
    then.size === now.size &&
    then.mtime[1] === now.mtime[1] &&
    then.type === now.type
  );
}

/** File times come from a clock that ticks at worst every 10 ms. Two writes in one tick look like one. */
export const CLOCK_TICK_MS = 12;

/** `status`, if any write after `readAt` is certain to change it. */
export function stampOf(status: Status, readAt: number): Status | undefined {
  return status.ctime[0] * 1000 + status.ctime[1] / 1e6 < readAt - CLOCK_TICK_MS ? status : undefined;
}

export function* storedExtents(known: Iterable<Known>): Generator<StoredExtent> {
  for (const { entry } of known) {
    if (entry.type !== "file") continue;
    for (const extent of entry.extents) if (typeof extent !== "number") yield extent;
  }
}

/** The data chunks that `known` needs, in the order of first use. */
export function chunkSizesOf(known: Iterable<Known>, earlier: Tree["chunkSizes"]): Tree["chunkSizes"] {
  const sizes = new Map<string, number>();
  for (const [, chunk, offset, length] of storedExtents(known)) {
    sizes.set(chunk, Math.max(sizes.get(chunk) ?? earlier.get(chunk) ?? 0, offset + length));
  }
  return sizes;
}
