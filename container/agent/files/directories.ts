import * as fs from "node:fs";
import { rm } from "node:fs/promises";
import { basename } from "node:path";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import { type FileEntry, tooManyEntries } from "../../../src/protocol/files.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { fromByteString, toByteString } from "../../../src/protocol/manifest.ts";
import { codeOf, isMissing } from "../linux/libc.ts";
import { bytesOf, namesIn, type Status, status } from "../linux/paths.ts";
import { Pace } from "../pace.ts";
import { runTool } from "../tool.ts";
import { isUpload } from "./write.ts";

function entryOf(bytePath: string, found: Status): FileEntry {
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
  };
}

export function describe(path: string, follow: boolean): FileEntry {
  const found = status(toByteString(path), follow);
  if (!found) throw fileError("ENOENT", path);
  return entryOf(toByteString(path), found);
}

export async function list(path: string, recursive: boolean, hidden: boolean): Promise<FileEntry[]> {
  const entries: FileEntry[] = [];
  const pace = new Pace();
  async function visit(directory: string, names: string[]): Promise<void> {
    for (const name of names) {
      const child = `${directory}/${name}`;
      const found = isUpload(name) ? undefined : status(child);
      try {
        if (found && (hidden || !name.startsWith("."))) entries.push(entryOf(child, found));
        if (found?.type === "dir" && recursive) await visit(child, namesIn(child));
      } catch (error) {
        if (!isMissing(error) && codeOf(error) !== "EACCES") throw error;
      }
      if (entries.length > LIMITS.listEntries) throw tooManyEntries(path);
      if (pace.due) await pace.rest();
    }
  }
  await visit(toByteString(path).replace(/\/+$/, ""), namesIn(toByteString(path)));
  return entries;
}

export async function remove(path: string, recursive: boolean): Promise<void> {
  if (!fs.lstatSync(path).isDirectory()) return fs.unlinkSync(path);
  if (!recursive) {
    throw new SandloftError("IS_DIRECTORY", `Cannot delete directory ${path} without "recursive".`, { path });
  }
  if (fs.realpathSync(path) === "/") throw new SandloftError("PERMISSION_DENIED", 'Refusing to delete "/".', { path });
  await rm(path, { recursive: true, force: true });
}

/** Gives the path at which the file now is. */
export async function move(from: string, to: string): Promise<string> {
  fs.lstatSync(from);
  const intoDirectory = status(toByteString(to), true)?.type === "dir";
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
