import { readProc, unescaped } from "./proc.ts";

/**
 * How a file system tells of changes.
 * - `disk`: inotify reports every call, and a write through a mapping moves the ctime once the file has been flushed.
 * - `memory`: inotify reports every call, but a write through a mapping need not move anything.
 * - `remote`: files may change with no call on this machine, so inotify proves nothing.
 */
export type Medium = "disk" | "memory" | "remote";

function mediumOf(type: string, options: string): Medium {
  // A volatile overlay ignores flushes.
  if (/^(tmpfs|ramfs|rootfs)$/.test(type) || /\bvolatile\b/.test(options)) return "memory";
  return /^(overlay|ext[234]|xfs|btrfs|f2fs|zfs|bcachefs|erofs|squashfs)$/.test(type) ? "disk" : "remote";
}

/** What is mounted where, at one moment. */
export class Mounts {
  static #latest: Mounts | undefined;
  readonly points = new Set<string>();
  /** Where each of s3fs is now, by its name. A mount moves with its parent. */
  readonly buckets = new Map<string, string>();
  readonly #media = new Map<number, Medium>();
  readonly #ofRoot: Medium = "remote";

  /** The same object for as long as nothing is mounted or unmounted. */
  static now(): Mounts {
    const table = readProc("self/mountinfo");
    if (Mounts.#latest?.table !== table) Mounts.#latest = new Mounts(table);
    return Mounts.#latest;
  }

  private constructor(private readonly table: string) {
    const lines = table.matchAll(/^\d+ \d+ (\d+):(\d+) \S+ (\S+) .*? - (\S+) (\S*) (\S*)$/gm);
    for (const [, major, minor, point = "", type = "", source = "", options = ""] of lines) {
      this.points.add(unescaped(point));
      if (type === "fuse.s3fs") this.buckets.set(source, unescaped(point));
      this.#media.set(Number(major) * 2 ** 20 + Number(minor), mediumOf(type, options));
      if (point === "/") this.#ofRoot = mediumOf(type, options);
    }
  }

  /** An overlay's layers and btrfs's subvolumes have device numbers that no mount has. */
  mediumOf(device: number): Medium {
    return this.#media.get(device) ?? this.#ofRoot;
  }
}
