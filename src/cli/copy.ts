// Files and folders, to and from a sandbox.
import * as fs from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { SingleBar } from "cli-progress";
import ignore, { type Ignore } from "ignore";
import * as tar from "tar";
import { piecesIn, randomName } from "../protocol/bytes.ts";
import type { FileEntry } from "../protocol/files.ts";
import { formatBytes } from "../protocol/format.ts";
import type { SandboxHandle } from "../sdk/client.ts";
import { CliError } from "./errors.ts";
import { plain } from "./print.ts";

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

type Rules = { base: string; patterns: Ignore }[];

function withRulesOf(directory: string, rules: Rules): Rules {
  const file = join(directory, ".gitignore");
  if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return rules;
  return [
    ...rules,
    {
      base: directory,
      patterns: ignore({ ignorecase: false, allowRelativePaths: true }).add(fs.readFileSync(file, "utf8")),
    },
  ];
}

/** Those of the folders above, up to the top of the repository, if it is in one. */
function inheritedRules(directory: string): Rules {
  const above: string[] = [];
  for (let each = directory; !fs.existsSync(join(each, ".git")); each = dirname(each)) {
    if (each === dirname(each)) return [];
    above.unshift(dirname(each));
  }
  const rules = above.reduce((all: Rules, each) => withRulesOf(each, all), []);
  // A folder that was asked for by name is wanted, even if it is ignored.
  return isIgnored(rules, directory, true) ? [] : rules;
}

/** As in git, the deepest file that has an opinion decides. */
function isIgnored(rules: Rules, path: string, isDirectory: boolean): boolean {
  const verdicts = rules.map(({ base, patterns }) =>
    patterns.test(relative(base, path).split(sep).join("/") + (isDirectory ? "/" : "")),
  );
  return verdicts.findLast(({ ignored, unignored }) => ignored || unignored)?.ignored ?? false;
}

function* walk(directory: string, outer: Rules | undefined): Generator<{ path: string; size: number }> {
  const rules = outer && withRulesOf(directory, outer);
  for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (rules && isIgnored(rules, path, entry.isDirectory())) continue;
    if (entry.isFile() || entry.isDirectory() || entry.isSymbolicLink())
      yield { path, size: entry.isFile() ? fs.statSync(path).size : 0 };
    if (entry.isDirectory()) yield* walk(path, entry.name === ".git" ? undefined : rules);
  }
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
  const found = [...walk(root, all ? undefined : inheritedRules(root))];
  const total = found.reduce((sum, { size }) => sum + size, 0);
  const names = [".", ...found.map(({ path }) => `./${relative(root, path)}`)];
  await sandbox.writeArchive(
    to,
    withProgress(tar.create({ cwd: root, noDirRecurse: true, strict: true }, names), total, counter),
  );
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
    const problems: string[] = [];
    const onwarn = (_code: string, message: string | Error, data: object): void =>
      void problems.push(`${Object(data).entry?.path ?? ""}: ${message}`);
    await pipeline(withProgress(piecesIn(archive), 0, counter), tar.extract({ cwd: to, preserveOwner: false, onwarn }));
    if (problems.length > 0)
      throw new CliError(`Not everything was copied:\n${problems.slice(0, 20).map(plain).join("\n")}`);
    return counter.bytes;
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
