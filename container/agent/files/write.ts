import * as fs from "node:fs";
import { dirname } from "node:path";
import { randomName } from "../../../src/protocol/bytes.ts";
import { hashOf } from "../../../src/protocol/codec.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import { KiB, LIMITS, MiB } from "../../../src/protocol/limits.ts";
import { type Metadata, toByteString } from "../../../src/protocol/manifest.ts";
import { resolveFrom } from "../../../src/protocol/paths.ts";
import { codeOf } from "../linux/libc.ts";
import { readXattrs, writeXattrs } from "../linux/paths.ts";
import { giveTo, type User } from "../users.ts";
import { overwriteUnderLease } from "./in-place.ts";

const UPLOAD_PREFIX = `.sandloft-${randomName(8)}-`;
let uploads = 0;

export function uploadName(replaces: boolean): string {
  return `${UPLOAD_PREFIX}${uploads++}${replaces ? "r" : ""}`;
}

/** A file that is still arriving. Saves, listings and watches pass over it. */
export function isUpload(name: string): boolean {
  return name.startsWith(UPLOAD_PREFIX);
}

/** Whether an upload is for a file that existed before it. */
export function isReplacement(name: string): boolean {
  return name.endsWith("r");
}

/** Where a chain of symlinks ends, even if nothing is there yet: a write goes through a link, and keeps it. */
function followLinks(path: string): { target: string; existing: fs.Stats | undefined } {
  let target = path;
  for (let hops = 0; hops < 40; hops++) {
    const existing = fs.lstatSync(target, { throwIfNoEntry: false });
    if (!existing?.isSymbolicLink()) return { target, existing };
    target = resolveFrom(dirname(target), fs.readlinkSync(target));
  }
  throw fileError("ELOOP", path);
}

export function makeDirectories(path: string, user?: User): void {
  const missing: string[] = [];
  for (let each = path; user && !fs.existsSync(each); each = dirname(each)) missing.push(each);
  try {
    fs.mkdirSync(path, { recursive: true });
    for (const made of missing) giveTo(user, made);
  } catch (error) {
    throw codeOf(error) === "EEXIST" ? fileError("ENOTDIR", path) : error;
  }
}

type Source = AsyncIterable<Uint8Array> | Uint8Array[];

/** A stream costs more than a small write does. */
async function bodyOf(request: Request): Promise<Source> {
  const small = Number(request.headers.get("content-length") ?? Number.NaN) <= 64 * KiB;
  return small ? [await request.bytes()] : (request.body ?? []);
}

async function copy(body: Source, fd: number): Promise<number> {
  let size = 0;
  for await (const bytes of body) {
    for (let done = 0; done < bytes.length; ) done += fs.writeSync(fd, bytes, done);
    size += bytes.length;
  }
  return size;
}

async function writeInPlace(path: string, body: Source): Promise<number> {
  const fd = fs.openSync(path, fs.constants.O_WRONLY | fs.constants.O_TRUNC | fs.constants.O_NONBLOCK);
  try {
    return await copy(body, fd);
  } finally {
    fs.closeSync(fd);
  }
}

const ABANDONED_AFTER_MS = 3_600_000;
const abandonments = new Map<string, NodeJS.Timeout>();

/** No save holds one, and the next agent would take it for a user's file. */
export function hasPartialUploads(): boolean {
  return [...abandonments.keys()].some((path) => fs.existsSync(path));
}

/** The sizes of uploads that are complete, for a client that missed the reply to its last part. */
const completed = new Map<string, number>();

/** Opens a file that is arriving in parts, ready for the one at `offset`. */
function openPart(path: string, offset: number): number {
  const size = fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  if (offset > size) {
    throw new SandloftError(
      "UPLOAD_LOST",
      `The upload has ${size} bytes, not ${offset}. The sandbox may have restarted. Begin again.`,
    );
  }
  clearTimeout(abandonments.get(path));
  const abandon = (): void => fs.rm(path, { force: true }, () => abandonments.delete(path));
  abandonments.set(path, setTimeout(abandon, ABANDONED_AFTER_MS).unref());
  const fd = fs.openSync(path, "a+");
  fs.ftruncateSync(fd, offset);
  return fd;
}

function requireContent(path: string, sha256: string | undefined): void {
  if (sha256 === undefined) return;
  const found = fs.statSync(path, { throwIfNoEntry: false });
  if (found && found.size > LIMITS.jsonBytes) {
    const message = `"ifSha256" is for a file of at most ${LIMITS.jsonBytes / MiB} MiB, and ${path} is larger.`;
    throw new SandloftError("FILE_CHANGED", message, { path });
  }
  if (found?.isFile() && hashOf(fs.readFileSync(path)) === sha256) return;
  throw new SandloftError("FILE_CHANGED", `${path} does not have the expected content. Read it again.`, { path });
}

interface WriteOptions {
  mode?: number;
  user?: User;
  attributes?: Record<string, string>;
  ifSha256?: string;
  upload?: string;
  offset?: number;
  more?: boolean;
}

/** Puts a staged file at its path: in the inode that is there if that can be done, and otherwise by a rename. */
async function install(
  upload: string,
  fd: number,
  target: string,
  { existing, mode, user, attributes, ifSha256 }: WriteOptions & { existing: fs.Stats | undefined },
): Promise<void> {
  const given = Object.entries(attributes ?? {}).map(([name, value]) => [
    toByteString(name),
    Buffer.from(value).toString("base64"),
  ]);
  // A change of owner clears the set-user-ID bit, so the mode comes last.
  const dress = (path: string, file: number, kept: Metadata["xattrs"]): void => {
    const [now, owner, wanted] = [fs.fstatSync(file), user ?? existing, mode ?? existing?.mode];
    const changesOwner = owner && (owner.uid !== now.uid || owner.gid !== now.gid);
    if (changesOwner) fs.fchownSync(file, owner.uid, owner.gid);
    const isReplaced = ([name]: [string, string]): boolean => attributes !== undefined && name.startsWith("user.");
    const others = Object.entries(kept ?? {}).filter((each) => !isReplaced(each));
    const present = attributes && readXattrs(toByteString(path));
    writeXattrs(
      toByteString(path),
      Object.fromEntries([...others, ...given]),
      Object.fromEntries(Object.entries(present ?? {}).filter(isReplaced)),
    );
    if (wanted !== undefined && (changesOwner || (wanted ^ now.mode) & 0o7777)) fs.fchmodSync(file, wanted & 0o7777);
  };
  // First on the staged file, so that attributes which the file system refuses change nothing.
  if (!existing || given.length > 0) dress(upload, fd, undefined);
  const before = (): void => requireContent(target, ifSha256);
  if (
    existing &&
    (await overwriteUnderLease(target, fd, { before, after: (file) => dress(target, file, undefined) }))
  ) {
    return fs.unlinkSync(upload);
  }
  // Nothing is awaited from here to the rename, so no other write of ours can come between.
  before();
  if (existing) dress(upload, fd, fs.existsSync(target) ? readXattrs(toByteString(target)) : undefined);
  try {
    fs.renameSync(upload, target);
  } catch (error) {
    // A mount point, as /etc/hosts is under Docker, can be written but not replaced.
    if (codeOf(error) !== "EBUSY") throw error;
    await writeInPlace(target, Bun.file(upload).stream());
    fs.unlinkSync(upload);
  }
}

/** Gives the size written. Until the last byte has come, the path holds what it held before. */
export async function writeFile(
  path: string,
  request: Request,
  { mode, user, attributes, ifSha256, ...part }: WriteOptions,
): Promise<number> {
  const { target, existing } = followLinks(path);
  if (existing?.isDirectory() || path.endsWith("/")) throw fileError("EISDIR", path);
  if (existing?.isFIFO() || existing?.isSocket()) {
    throw new SandloftError("NOT_REGULAR_FILE", `${path} is a pipe or socket. Write to it with a command.`, { path });
  }
  const inPlace = existing && (!existing.isFile() || /^\/(proc|sys)\//.test(target));
  if ((part.offset || part.more) && (inPlace || !part.upload)) {
    throw new SandloftError(
      "VALIDATION_FAILED",
      '"offset" and "more" need "upload", and a path that is an ordinary file.',
    );
  }
  requireContent(target, ifSha256);
  if (inPlace) return writeInPlace(target, await bodyOf(request));

  if (!existing) makeDirectories(dirname(target), user);
  const { upload: name, offset = 0, more } = part;
  const key = `${name}:${target}`;
  const completedSize = name && completed.get(key);
  if (completedSize && offset > 0 && !more) return completedSize;
  const upload = `${dirname(target)}/${name ? `${UPLOAD_PREFIX}${name}-${existing ? "r" : ""}` : uploadName(existing !== undefined)}`;
  completed.delete(key);
  const fd = name ? openPart(upload, offset) : fs.openSync(upload, "wx+");
  try {
    const size = offset + (await copy(await bodyOf(request), fd));
    request.signal.throwIfAborted();
    if (more) return size;
    await install(upload, fd, target, { existing, mode, user, attributes, ifSha256 });
    if (name && offset > 0) {
      completed.set(key, size);
      setTimeout(() => completed.delete(key), ABANDONED_AFTER_MS).unref();
    }
    return size;
  } catch (error) {
    // A part that broke off can be sent again.
    if (!name || codeOf(error) === "ENOSPC") fs.rmSync(upload, { force: true });
    throw error;
  } finally {
    fs.closeSync(fd);
  }
}
