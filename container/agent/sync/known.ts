import type { Entry, Extent } from "../../../src/protocol/manifest.ts";
import type { Status } from "../linux/paths.ts";

export type StoredExtent = Exclude<Extent, number>;

/** How a path looked on the disk when its entry was true of it. */
export interface Sighting {
  /** A digest of its status, or 0 if it was never seen. */
  stamp: number;
  /** Any later change is certain to change the stamp. */
  sure: boolean;
  /** Of a file, and otherwise 0. */
  inode: number;
  /** The file has more than one name. */
  linked: boolean;
  /** The one user besides root who may write to the file, or `ANYONE`. */
  writer: number;
}

export interface Known extends Sighting {
  path: string;
  entry: Entry;
}

export const ANYONE = -1;
export const UNSEEN: Sighting = { stamp: 0, sure: false, inode: 0, linked: false, writer: 0 };

/** File times come from a clock that ticks at worst every 10 ms. Two writes in one tick look like one. */
export const CLOCK_TICK_MS = 12;

const fields = new Float64Array(7);

/** Every write, chmod, link or rename moves the ctime, even one that keeps the size and puts the mtime back. */
export function stampOf({ device, inode, size, ctime, mtime }: Status): number {
  fields.set([device, inode, size, ctime[0], ctime[1], mtime[0], mtime[1]]);
  return Number(Bun.hash.wyhash(fields) >> 12n) + 1;
}

/** Whether any write after `time` is certain to move the ctime. */
export function isSettled({ ctime }: Status, time: number): boolean {
  // Some network file systems keep whole seconds.
  return ctime[0] * 1000 + (ctime[1] / 1e6 || 1000) < time - CLOCK_TICK_MS;
}

/** A snapshot may have dropped the fraction of a second. Any other fraction comes from a later change. */
export function isSameTime(saved: Status["mtime"], found: Status["mtime"]): boolean {
  return saved[0] === found[0] && (found[1] === saved[1] || found[1] === 0);
}

export function writerOf({ mode, uid }: Status): number {
  return mode & 0o022 ? ANYONE : uid;
}

export function sightingOf(status: Status, sure: boolean): Sighting {
  const inode = status.type === "file" ? status.inode : 0;
  return { stamp: stampOf(status), sure, inode, linked: inode !== 0 && status.links > 1, writer: writerOf(status) };
}

/** Stands for a path that differs from the tree, where what it holds does not matter. */
export function unread(path: string, status: Status): Known {
  const { mode, uid, gid, mtime } = status;
  const facts = { path, mode, uid, gid, mtime };
  const entry: Entry = status.type === "dir" ? { ...facts, type: "dir" } : { ...facts, type: "file", extents: [] };
  return { path, entry, ...sightingOf(status, false), stamp: 0 };
}
