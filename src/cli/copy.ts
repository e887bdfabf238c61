// Files and folders, to and from a sandbox.

import * as fs from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";

import * as tar from "tar";
import { piecesIn, randomName } from "../protocol/bytes.ts";
import type { FileEntry } from "../protocol/files.ts";
import { formatBytes } from "../protocol/format.ts";
import type { SandboxHandle } from "../sdk/client.ts";
import { CliError } from "./errors.ts";
import { plain } from "./print.ts";
import { askGit, select } from "./selection.ts";

export interface CopyOptions {
  /** Copy what .gitignore names too. */
  all?: boolean;
}

/** Passes a stream on, with a bar if stderr is a terminal. A total of 0 is one that is not known. */
export async function* withProgress(
  source: AsyncIterable<Uint8Array>,
  total: number,
  counter: { bytes: number },
): AsyncGenerator<Buffer> {
  const format = total > 0 ? "{bar} {percentage}%  {done} of {all}" : "{done}";
  const bar = new SingleBar({
    format,
    clearOnComplete: true,
    barCompleteChar: "█",
    barIncompleteChar: "░",
    linewrap: true,
  });
  bar.start(total, 0, { done: formatBytes(0), all: formatBytes(total) });
  try {
    for await (const piece of source) {
      // `tar` misreads a plain Uint8Array.
      yield Buffer.from(piece.buffer, piece.byteOffset, piece.length);
      counter.bytes += piece.length;
      bar.update(Math.min(counter.bytes, total), {
        done: formatBytes(total > 0 ? Math.min(counter.bytes, total) : counter.bytes),
      });
    }
  } finally {
    bar.stop();
  }
}

async function sendTree(sandbox: SandboxHandle, root: string, names: string[], to: string): Promise<number> {
  const sizes = names.map((name) => fs.lstatSync(join(root, name))).map((stats) => (stats.isFile() ? stats.size : 0));
  const total = sizes.reduce((sum, size) => sum + size, 0);
  await sandbox.writeArchive(to, withProgress(archiveOf(root, [".", ...names]), total, { bytes: 0 }));
  return total;
}

export function archiveOf(cwd: string, names: string[]): AsyncIterable<Uint8Array> {
  // `tar` takes a name that begins with "@" for another archive.
  const entries = names.map((name) => (name === "." ? name : `./${name}`));
  return tar.create({ cwd, noDirRecurse: true, strict: true }, entries);
}

export function unpack(archive: AsyncIterable<Buffer>, options: tar.TarOptionsWithAliasesAsyncNoFile): Promise<void> {
  // `tar` finishes within `end()` if all is written by then, which `pipeline` misses unless its source is a stream.
  return pipeline(Readable.from(archive), tar.extract({ ...options, preserveOwner: false }));
}

/** A linked worktree's or a submodule's `.git` only points to its history. True if the copy would not have that. */
function pointsOutside(root: string, name: string): boolean {
  const file = join(root, name);
  if (basename(file) !== ".git" || !fs.lstatSync(file).isFile()) return false;
  const target = /^gitdir: (.*)/.exec(fs.readFileSync(file, "utf8"))?.[1] ?? "";
  const isInside = !isAbsolute(target) && !relative(root, resolve(dirname(file), target)).startsWith("..");
  return !isInside && askGit(dirname(file), "rev-parse") !== undefined;
}

/** Gives such a checkout a `.git` of its own: what it shares with others, and over that its own branch and index. */
async function sendHistory(sandbox: SandboxHandle, checkout: string, to: string): Promise<number> {
  const places = (askGit(checkout, "rev-parse", "--git-common-dir", "--git-dir") ?? "").trimEnd().split("\n");
  const [shared = "", own = ""] = places.map((each) => resolve(checkout, each));
  const links = /^(worktrees|modules|commondir|gitdir|locked|config\.worktree)(\/|$)/;
  const namesIn = (folder: string): string[] =>
    select(folder, { all: true }).flatMap(({ name }) => (links.test(name) ? [] : name));
  const ofOtherCheckout = /^(\w*HEAD|index|logs\/HEAD|MERGE_\w+|rebase-\w+|sequencer|BISECT_\w+)(\/|$)/;
  const common = own === shared ? [] : namesIn(shared).filter((name) => !ofOtherCheckout.test(name));
  const bytes = (await sendTree(sandbox, shared, common, to)) + (await sendTree(sandbox, own, namesIn(own), to));
  const config = fs.readFileSync(join(shared, "config"), "utf8");
  await sandbox.writeFile(`${to}/config`, config.replace(/^\s*(worktree|bare)\s*=.*\n/gm, ""));
  return bytes;
}

/** Makes `to` hold what `from` holds, and gives the bytes sent. */
export async function upload(sandbox: SandboxHandle, from: string, to: string, { all }: CopyOptions): Promise<number> {
  const stats = fs.statSync(from);
  const counter = { bytes: 0 };
  if (!stats.isDirectory()) {
    const mode = (stats.mode & 0o777).toString(8).padStart(3, "0");
    await sandbox.writeFile(to, withProgress(fs.createReadStream(from), stats.size, counter), { mode });
    return counter.bytes;
  }
  const root = fs.realpathSync(from);
  const names = select(root, { all }).map(({ name }) => name);
  const pointers = names.filter((name) => pointsOutside(root, name));
  const rest = names.filter((name) => !pointers.includes(name));
  let total = await sendTree(sandbox, root, rest, to);
  for (const name of pointers) total += await sendHistory(sandbox, dirname(join(root, name)), `${to}/${name}`);
  return total;
}

/** Gives the bytes received. A file appears only when it is whole, and no archive can write outside `to`. */
export async function download(
  sandbox: SandboxHandle,
  from: FileEntry,
  to: string,
  { all }: CopyOptions,
): Promise<number> {
  const counter = { bytes: 0 };
  if (from.type === "directory") {
    const read = (filtered: boolean): Promise<ReadableStream<Uint8Array>> =>
      sandbox.readArchive(from.path, { sparse: false, gitignore: filtered, outsideGit: filtered });
    const archive = await read(!all).catch((error) => {
      if (all || error?.code !== "BUDGET_EXCEEDED") throw error;
      console.error("The sandbox is over its budget and cannot read .gitignore files, so everything is copied.");
      return read(false);
    });
    fs.mkdirSync(to, { recursive: true });
    // Git runs what its settings and hooks name, so a sandbox must not write into a repository of the user's.
    const repositories = new Map<string, boolean>();
    let bytes = 0;
    const onReadEntry = ({ path, size }: tar.ReadEntry): void => {
      bytes += size;
      if (path.includes("\uFFFD")) console.error(`The name of ${plain(path)} was not UTF-8, and has changed.`);
    };
    const filter = (name: string): boolean => {
      const inGit = /^(.*?\/)??\.git(?=\/|$)/is.exec(name)?.[0];
      if (inGit === undefined) return true;
      const path = join(to, inGit);
      if (!repositories.has(path)) repositories.set(path, fs.existsSync(path));
      return !repositories.get(path);
    };
    const problems: string[] = [];
    const onwarn = (_code: string, message: string | Error, data: object): void =>
      void problems.push(`${Object(data).entry?.path ?? ""}: ${message}`);
    await unpack(withProgress(piecesIn(archive), 0, counter), { cwd: to, onwarn, filter, onReadEntry });
    for (const [path, isOwn] of repositories) if (isOwn) console.error(`${plain(path)} exists, and is left as it is.`);
    if (problems.length > 0)
      throw new CliError(`Not everything was copied:\n${problems.slice(0, 20).map(plain).join("\n")}`);
    return bytes;
  }
  const { body, size } = await sandbox.download(from.path);
  const partial = join(dirname(to), `.sandloft-${randomName(8)}`);
  fs.mkdirSync(dirname(to), { recursive: true });
  try {
    await pipeline(
      withProgress(piecesIn(body), size, counter),
      fs.createWriteStream(partial, { mode: from.mode & 0o777 }),
    );
    if (counter.bytes !== size) throw new CliError(`Only ${counter.bytes} of ${size} bytes arrived. Try again.`);
    fs.renameSync(partial, to);
  } finally {
    fs.rmSync(partial, { force: true });
  }
  return size;
}
