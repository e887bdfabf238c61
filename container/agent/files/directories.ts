import * as fs from "node:fs";
import { basename, dirname } from "node:path";
import { concat } from "../../../src/protocol/bytes.ts";
import { spansOf } from "../../../src/protocol/capture.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import type { FileEntry, fileOperations } from "../../../src/protocol/files.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { Listing } from "../../../src/protocol/listing.ts";
import { fromByteString, toByteString } from "../../../src/protocol/manifest.ts";
import type { Input } from "../../../src/protocol/operation.ts";
import { HEADER } from "../../../src/protocol/wire.ts";
import { codeOf, isMissing } from "../linux/libc.ts";
import { bytesOf, namesIn, readXattrs, type Status, status } from "../linux/paths.ts";
import { Pace } from "../pace.ts";
import { replyOf, Spool } from "../spool.ts";
import { runTool } from "../tool.ts";
import { accountNames, type User } from "../users.ts";
import { isUpload, makeDirectories } from "./write.ts";

const BATCH_ENTRIES = 256;

type Names = ReturnType<typeof accountNames>;

function detailsOf(bytePath: string, { uid, gid, type }: Status, names: Names): FileEntry["details"] {
  const pairs = Object.entries((type !== "symlink" && readXattrs(bytePath)) || {});
  const attributes = pairs.map(([name, value]) => [fromByteString(name), Buffer.from(value, "base64").toString()]);
  const leads = type === "symlink" && fs.existsSync(bytesOf(bytePath));
  const target = leads ? status(bytePath, true)?.type : undefined;
  return {
    owner: names.owner(uid),
    group: names.group(gid),
    attributes: Object.fromEntries(attributes),
    resolved: leads ? fs.realpathSync(bytesOf(bytePath)) : undefined,
    targetType: target === "dir" ? "directory" : target,
  };
}

function entryOf(bytePath: string, found: Status, names: Names | undefined): FileEntry {
  const path = fromByteString(bytePath);
  const { type, size, mode, mtime } = found;
  return {
    name: basename(path),
    path,
    type: type === "dir" ? "directory" : type,
    size,
    mode,
    modifiedAt: new Date(mtime[0] * 1000 + mtime[1] / 1e6).toISOString(),
    target: type === "symlink" ? fs.readlinkSync(bytesOf(bytePath)) : undefined,
    details: names && detailsOf(bytePath, found, names),
  };
}

export function describe(path: string, follow: boolean, details: boolean): FileEntry {
  const found = status(toByteString(path), follow);
  if (!found) throw fileError("ENOENT", path);
  return entryOf(toByteString(path), found, details ? accountNames() : undefined);
}

export async function list(path: string, options: Input<typeof fileOperations.listDirectory>): Promise<Response> {
  const { recursive, depth = recursive ? Number.POSITIVE_INFINITY : 1, hidden = true, details } = options;
  const accounts = details ? accountNames() : undefined;
  const [listing, spool] = [new Listing(path), new Spool()];
  let batch = [listing.opening];
  const add = (bytes: Uint8Array): void => {
    if (batch.push(bytes) < BATCH_ENTRIES && bytes !== listing.closing) return;
    spool.write(concat(batch));
    batch = [];
  };
  const pace = new Pace();
  async function visit(directory: string, names: string[], level: number): Promise<void> {
    for (const name of names) {
      const child = `${directory}/${name}`;
      const found = isUpload(name) ? undefined : status(child);
      try {
        if (found && (hidden || !name.startsWith("."))) add(listing.add(entryOf(child, found, accounts)));
        if (found?.type === "dir" && level < depth && !options.prune?.includes(fromByteString(name)))
          await visit(child, namesIn(child), level + 1);
      } catch (error) {
        if (!isMissing(error) && codeOf(error) !== "EACCES") throw error;
      }
      if (pace.due) await pace.rest();
    }
  }
  try {
    await visit(toByteString(path).replace(/\/+$/, ""), namesIn(toByteString(path)), 1);
  } catch (error) {
    spool.close();
    throw error;
  }
  add(listing.closing);
  const headers = { "content-type": "application/json", [HEADER.length]: String(spool.size) };
  return replyOf(spansOf([[0, spool.size]], spool.read), headers, () => spool.close());
}

/** As `rm -rf`, on this thread: a save that pauses writers could not pause another. `path` is a byte string. */
export async function removeTree(path: string, pace = new Pace()): Promise<void> {
  try {
    if (status(path)?.type !== "dir") return fs.unlinkSync(bytesOf(path));
    const children = namesIn(path).map((name) => `${path}/${name}`);
    // Bun works from a directory's descriptor, and so reaches what has too long a path for us.
    if (children.some(({ length }) => length >= LIMITS.pathLength))
      return fs.rmSync(bytesOf(path), { recursive: true });
    for (const child of children) {
      await removeTree(child, pace);
      if (pace.due) await pace.rest();
    }
    fs.rmdirSync(bytesOf(path));
  } catch (error) {
    if (!isMissing(error)) throw error;
  }
}

export async function remove(path: string, recursive: boolean): Promise<void> {
  if (!fs.lstatSync(path).isDirectory()) return fs.unlinkSync(path);
  if (!recursive) {
    throw new SandloftError("IS_DIRECTORY", `Cannot delete directory ${path} without "recursive".`, { path });
  }
  if (fs.realpathSync(path) === "/") throw new SandloftError("PERMISSION_DENIED", 'Refusing to delete "/".', { path });
  await removeTree(toByteString(path));
}

/** Gives the path at which the file now is. */
export async function move(from: string, to: string, exact: boolean, user?: User): Promise<string> {
  fs.lstatSync(from);
  if (exact) makeDirectories(dirname(to), user);
  const intoDirectory = !exact && status(toByteString(to), true)?.type === "dir";
  const target = intoDirectory ? `${to.replace(/\/+$/, "")}/${basename(from)}` : to;
  try {
    fs.renameSync(from, target);
  } catch (error) {
    if (codeOf(error) !== "EXDEV") throw fileError(codeOf(error) ?? "", target);
    // Across file systems, and for an image's own directories on an overlay, a move is a careful copy.
    const { exitCode, stderr } = await runTool(["mv", "--force", "--no-target-directory", "--", from, target]);
    if (exitCode !== 0) throw fileError("", target, stderr);
  }
  return target;
}
