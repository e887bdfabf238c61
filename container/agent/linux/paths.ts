// Calls on paths held as byte strings, one character to a byte, so that any name Linux allows survives.
import { closeSync, constants, openSync, readdirSync } from "node:fs";
import { fromByteString, type Metadata } from "../../../src/protocol/manifest.ts";
import { AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, checked, lastError, libc } from "./libc.ts";

export function bytesOf(path: string): Buffer {
  return Buffer.from(path, "latin1");
}

// One buffer serves every call, so that a walk of a large tree allocates little.
// Pass the buffers themselves: the engine moves them, so a pointer taken once goes stale.
const scratch = Buffer.alloc(8192);

export function cString(path: string): Buffer {
  // Too long a path is cut to a length that the kernel still refuses.
  scratch[scratch.write(path, 0, scratch.length - 1, "latin1")] = 0;
  return scratch;
}

/** Sorted as bytes. */
export function namesIn(directory: string): string[] {
  return readdirSync(bytesOf(directory), "latin1").sort();
}

const position = new BigInt64Array(1);

/** Waits out a rename or an unlink that is under way in a directory. Each holds its lock until inotify has been told. */
export function awaitDirectory(directory: string): void {
  const fd = openSync(bytesOf(directory), constants.O_RDONLY | constants.O_DIRECTORY);
  libc.getdirentries(fd, scratch, 512, position);
  closeSync(fd);
}

export interface Status extends Omit<Metadata, "xattrs"> {
  type: "file" | "dir" | "symlink" | "other";
  size: number;
  links: number;
  device: number;
  inode: number;
  /** When anything about it last changed. No program can set this. */
  ctime: [seconds: number, nanoseconds: number];
}

const TYPES: Record<number, Status["type"]> = { 8: "file", 4: "dir", 10: "symlink" };
const STATX_BASIC_STATS = 0x7ff;
const statx = Buffer.alloc(256);

function int64(offset: number): number {
  return statx.readUInt32LE(offset) + statx.readInt32LE(offset + 4) * 2 ** 32;
}

/** Nothing if the path is not there. statx has nanoseconds, and the same layout on every architecture. */
export function status(path: string, follow = false): Status | undefined {
  const result = libc.statx(AT_FDCWD, cString(path), follow ? 0 : AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, statx);
  if (result < 0 && ["ENOENT", "ENOTDIR"].includes(lastError())) return undefined;
  if (result < 0) checked(result, "statx", fromByteString(path));
  const mode = statx.readUInt16LE(28);
  return {
    type: TYPES[mode >> 12] ?? "other",
    mode: mode & 0o7777,
    links: statx.readUInt32LE(16),
    uid: statx.readUInt32LE(20),
    gid: statx.readUInt32LE(24),
    inode: int64(32),
    size: int64(40),
    ctime: [int64(96), statx.readUInt32LE(104)],
    mtime: [int64(112), statx.readUInt32LE(120)],
    device: statx.readUInt32LE(136) * 2 ** 20 + statx.readUInt32LE(140),
  };
}

/** What was found at a path counts as gone once another has taken its place. */
function replaced(path: string): Error {
  return Object.assign(new Error(`${fromByteString(path)} was replaced.`), { code: "ENOENT" });
}

/** Opens the very file that `status` found at a path. */
export function openFound(path: string, { inode }: Status): number {
  const fd = openSync(bytesOf(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  if (libc.statx(fd, cString(""), AT_EMPTY_PATH, STATX_BASIC_STATS, statx) === 0 && int64(32) === inode) return fd;
  closeSync(fd);
  throw replaced(path);
}

/** For what has just been read by its path. */
export function requireFound(path: string, { inode }: Status): void {
  if (status(path)?.inode !== inode) throw replaced(path);
}

const times = new BigInt64Array(4);

export function setMtime(path: string, [seconds, nanoseconds]: Metadata["mtime"]): void {
  times[0] = times[2] = BigInt(seconds);
  times[1] = times[3] = BigInt(nanoseconds);
  checked(libc.utimensat(AT_FDCWD, cString(path), times, AT_SYMLINK_NOFOLLOW), "utimensat", path);
}

/** The most that Linux allows for one value, and for a list of names. */
const xattrBuffer = Buffer.alloc(65536);

/** The `user.*` attributes, with base64 values. Nothing if there are none. */
export function readXattrs(path: string): Metadata["xattrs"] {
  const listed = libc.llistxattr(cString(path), xattrBuffer, xattrBuffer.length);
  if (listed === 0 || (listed < 0 && ["ENOTSUP", "EOPNOTSUPP"].includes(lastError()))) return undefined;
  const names = xattrBuffer.toString("latin1", 0, checked(listed, "llistxattr", path)).split("\0");
  const found: [string, string][] = [];
  for (const name of names.filter((each) => each.startsWith("user.")).sort()) {
    const size = libc.lgetxattr(cString(path), bytesOf(`${name}\0`), xattrBuffer, xattrBuffer.length);
    if (size < 0 && lastError() === "ENODATA") continue;
    found.push([name, xattrBuffer.toString("base64", 0, checked(size, "lgetxattr", path))]);
  }
  return found.length > 0 ? Object.fromEntries(found) : undefined;
}

/** Makes the `user.*` attributes equal `wanted`, given that they are `present` now. */
export function writeXattrs(path: string, wanted: Metadata["xattrs"], present: Metadata["xattrs"]): void {
  for (const name of Object.keys(present ?? {})) {
    if (wanted?.[name] === undefined) libc.lremovexattr(cString(path), bytesOf(`${name}\0`));
  }
  for (const [name, value] of Object.entries(wanted ?? {})) {
    const size = xattrBuffer.write(value, "base64");
    checked(libc.lsetxattr(cString(path), bytesOf(`${name}\0`), xattrBuffer, size, 0), "lsetxattr", path);
  }
}
