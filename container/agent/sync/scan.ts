import { readFileSync } from "node:fs";
import ignore from "ignore";
import { comparePaths, fromByteString, toByteString } from "../../../src/protocol/manifest.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import { isUpload } from "../files/write.ts";
import { isMissing } from "../linux/libc.ts";
import { liveProcesses } from "../linux/marks.ts";
import { namesIn, type Status, status } from "../linux/paths.ts";
import type { Pace } from "../pace.ts";
import { isUnchanged, type Listings, stampOf } from "./tree.ts";

export interface Found {
  /** As the manifest names it. */
  path: string;
  status: Status;
}

/** Where on the disk a path of the manifest is. */
export type Locate = (path: string) => string;

export function locator({ roots, mount }: Pick<Selection, "roots" | "mount">): Locate {
  const bases = new Map(roots.map((root) => [toByteString(root), toByteString(mount ?? root)]));
  // A kept directory may itself be a symlink to one. What is wanted then is its contents.
  const asRoot = (base: string): string => (status(base, true)?.type === "dir" ? `${base}/` : base);
  const [[root, base] = ["", ""]] = bases;
  return (path) => {
    if (bases.has(path)) return asRoot(bases.get(path) as string);
    return mount === undefined ? path : base + path.slice(root.length);
  };
}

/** Lists directories, and does not read one again that has not changed since `earlier`. */
export class Lister {
  readonly listings: Listings = new Map();
  readonly #startedAt = Date.now();
  /** Another file system, such as a bucket's, need not move a directory's ctime with its entries. */
  readonly #device = status("/")?.device;

  constructor(private readonly earlier?: Listings) {}

  /** The paths in a directory, last first. */
  childrenOf(path: string, onDisk: string, current: Status): string[] {
    const before = this.earlier?.get(path);
    const children = isUnchanged(before, current)
      ? before.children
      : namesIn(onDisk)
          .flatMap((name) => (isUpload(name) ? [] : `${path}/${name}`))
          .reverse();
    if (current.device === this.#device)
      this.listings.set(path, { children, stamp: stampOf(current, this.#startedAt) });
    return children;
  }
}

/** Everything that is selected, in a manifest's order. What vanishes meanwhile is left out. */
export async function scan(selection: Selection, pace: Pace, lister = new Lister()): Promise<Found[]> {
  const locate = locator(selection);
  const patterns = selection.exclude.length > 0 ? ignore({ ignorecase: false, allowRelativePaths: true }) : undefined;
  patterns?.add(selection.exclude);
  const skipped = new Set(selection.skip.map(toByteString));
  const found: Found[] = [];

  for (const root of selection.roots.map(toByteString).sort(comparePaths)) {
    const stack = [root];
    for (let path = stack.pop(); path !== undefined; path = stack.pop()) {
      if (pace.due) await pace.rest();
      const onDisk = locate(path);
      const current = skipped.has(onDisk) ? undefined : status(onDisk);
      if (!current) continue;
      const relative = patterns && path !== root && fromByteString(path.slice(root.length + 1));
      if (relative && patterns.ignores(current.type === "dir" ? `${relative}/` : relative)) continue;
      try {
        if (current.type === "dir") for (const child of lister.childrenOf(path, onDisk, current)) stack.push(child);
        found.push({ path, status: current });
      } catch (error) {
        if (!isMissing(error)) throw error;
      }
    }
  }
  return found;
}

/** The inodes of files that a process can write through memory, which need not move any timestamp. */
export function mappedInodes(): Set<number> {
  const inodes = new Set<number>();
  for (const { pid } of liveProcesses()) {
    try {
      const maps = readFileSync(`/proc/${pid}/maps`, "latin1");
      for (const [, inode] of maps.matchAll(/^\S+ .w.s \S+ \S+ (\d+)/gm)) inodes.add(Number(inode));
    } catch {
      // It has ended, or belongs to another user, whose memory a container's root may not read.
    }
  }
  return inodes;
}

/** The three directories near the top that hold the most, for someone who must make room. */
export function largestDirectories(found: Found[], roots: string[]): string {
  const sizes = new Map<string, number>();
  for (const { path, status } of found) {
    const root = roots.map(toByteString).find((each) => path.startsWith(`${each}/`));
    if (status.type !== "file" || !root) continue;
    const directory = [
      root,
      ...path
        .slice(root.length + 1)
        .split("/")
        .slice(0, -1)
        .slice(0, 2),
    ].join("/");
    sizes.set(directory, (sizes.get(directory) ?? 0) + status.size);
  }
  return [...sizes]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([directory, size]) => `${fromByteString(directory)} (${(size / 1e6).toFixed(1)} MB)`)
    .join(", ");
}
