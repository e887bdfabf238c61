import { realpathSync } from "node:fs";
import ignore, { type Ignore } from "ignore";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { comparePaths, fromByteString, toByteString } from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import { mountPoints } from "../buckets/points.ts";
import { isUpload } from "../files/write.ts";
import { codeOf } from "../linux/libc.ts";
import { Mounts } from "../linux/mounts.ts";
import { bytesOf, type Status, status } from "../linux/paths.ts";

export interface Found {
  /** As the manifest names it. */
  path: string;
  status: Status;
}

interface Root {
  path: string;
  /** Where it is on the disk, with no symlink on the way. */
  onDisk: string;
}

const VANISHED = ["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG", "EISDIR", "EINVAL", "ENXIO", "ESPIPE"];

/** The path is not there, or has just become something else. */
export function hasVanished(error: unknown): boolean {
  return VANISHED.includes(codeOf(error) ?? "");
}

/** A kept directory may itself be a symlink to one. What is wanted then is its contents. */
function resolved(path: string): string {
  try {
    return status(path, true)?.type === "dir" ? realpathSync.native(bytesOf(path), "latin1") : path;
  } catch {
    // A loop of symlinks is kept as the link that it is.
    return path;
  }
}

/** `ignore` remembers every path that it is asked about, so it is replaced after this many. */
const REMEMBERED_PATHS = 5000;

/** Which paths a selection covers, and where on the disk they are at this moment. All paths are byte strings. */
export class Scope {
  readonly mounts = Mounts.now();
  /** In a manifest's order. */
  readonly roots: readonly string[];
  readonly #roots: Root[];
  readonly #skipped: Set<string>;
  #patterns: Ignore | undefined;
  #asked = 0;

  constructor(readonly selection: Selection) {
    const { roots, mount, skip } = selection;
    this.#roots = roots
      .map((root) => ({ path: toByteString(root), onDisk: resolved(toByteString(mount ?? root)) }))
      .sort((a, b) => comparePaths(a.path, b.path));
    this.roots = this.#roots.map(({ path }) => path);
    const skipped = [...skip, ...mountPoints].map(toByteString).flatMap((path) => [path, resolved(path)]);
    this.#skipped = new Set([...skipped, ...this.mounts.buckets.values()]);
  }

  /** Equal for scopes that cover the same files, and would describe a version alike. */
  get key(): string {
    const inside = (path: string): boolean => this.#roots.some(({ onDisk }) => isWithin(path, onDisk));
    return JSON.stringify([
      this.#roots,
      this.selection.roots,
      this.selection.exclude,
      [...this.#skipped],
      [...this.mounts.points].filter(inside),
    ]);
  }

  /** All of it is on the root file system, which is the only one that a snapshot holds. */
  get isOnRoot(): boolean {
    const touches = (point: string): boolean =>
      this.#roots.some(({ onDisk }) => isWithin(point, onDisk) || isWithin(onDisk, point));
    return ![...this.mounts.points].some((point) => point !== "/" && touches(point));
  }

  locate(path: string): string {
    const root = this.#rootOf(path);
    return !root || root.onDisk === root.path ? path : root.onDisk + path.slice(root.path.length);
  }

  /** The reverse of `locate`. */
  pathAt(onDisk: string): string | undefined {
    const root = this.#roots.find((each) => isWithin(onDisk, each.onDisk));
    return root && root.path + onDisk.slice(root.onDisk.length);
  }

  /** Linux takes no longer path, and nor does a manifest. */
  isTooLong(path: string): boolean {
    return Math.max(path.length, this.locate(path).length) >= LIMITS.pathLength;
  }

  /** Whether a path is covered, given that its directory is. */
  covers(path: string, isDirectory: boolean): boolean {
    const root = this.#rootOf(path);
    const onDisk = this.locate(path);
    if (!root || this.#skipped.has(onDisk) || isUpload(path.slice(path.lastIndexOf("/") + 1))) return false;
    // A mounted file, as /etc/hosts is under Docker, belongs to this one container.
    if (!isDirectory && this.mounts.points.has(onDisk)) return false;
    if (path === root.path || this.selection.exclude.length === 0) return true;
    if (!this.#patterns || ++this.#asked % REMEMBERED_PATHS === 0) {
      this.#patterns = ignore({ ignorecase: false, allowRelativePaths: true }).add(this.selection.exclude);
    }
    return !this.#patterns.ignores(fromByteString(path.slice(root.path.length + 1)) + (isDirectory ? "/" : ""));
  }

  /** Nothing if the path is not there, or not covered. */
  statusOf(path: string): Status | undefined {
    try {
      const found = status(this.locate(path));
      return found && this.covers(path, found.type === "dir") ? found : undefined;
    } catch (error) {
      if (hasVanished(error)) return undefined;
      throw error;
    }
  }

  #rootOf(path: string): Root | undefined {
    // As `isWithin`, without making a string: a scan asks several times for every file.
    for (const root of this.#roots) {
      if (path.startsWith(root.path) && (path[root.path.length] ?? "/") === "/") return root;
    }
    return undefined;
  }
}
