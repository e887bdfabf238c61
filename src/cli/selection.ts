// Which of a folder's files belong to the project.

import { type SpawnSyncReturns, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import ignore, { type Ignore } from "ignore";
import { CliError } from "./errors.ts";
import { plain } from "./print.ts";

type IsIgnored = (path: string, isDirectory: boolean) => boolean;
/** What holds in a directory: git's own word, or outside a repository the .gitignore files so far. */
type Rules = IsIgnored | { base: string; patterns: Ignore }[];

function runGit(cwd: string, args: string[], input?: string): SpawnSyncReturns<string> {
  // A repository's own settings must not run a program.
  return spawnSync("git", ["-c", "core.fsmonitor=false", ...args], {
    cwd,
    input,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
}

/** Nothing if it fails, as it does outside a repository. */
export function askGit(cwd: string, ...args: string[]): string | undefined {
  const { status, stdout } = runGit(cwd, args);
  return status === 0 ? stdout : undefined;
}

/** A folder that was asked for by name is wanted, even if it is ignored. The pattern `*` matches a repository's top too. */
function isIgnoredItself(directory: string): boolean {
  return !fs.existsSync(join(directory, ".git")) && askGit(directory, "check-ignore", "--no-index", ".") !== undefined;
}

/** Those of `paths`, which need not exist, that the folder's repository would not show. */
export function ignoredByGit(directory: string, paths: string[]): string[] {
  if (paths.length === 0 || isIgnoredItself(directory)) return [];
  const input = paths.map((path) => `./${path}\0`).join("");
  const { stdout } = runGit(directory, ["check-ignore", "--no-index", "-z", "--stdin"], input);
  return (stdout ?? "")
    .split("\0")
    .filter(Boolean)
    .map((path) => path.slice("./".length));
}

function rulesOfGit(directory: string): IsIgnored | undefined {
  if (isIgnoredItself(directory)) return undefined;
  const listed = askGit(directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory");
  if (listed === undefined) return undefined;
  const names = listed.split("\0").filter(Boolean);
  const ignored = new Set(names.map((name) => resolve(directory, name).normalize()));
  return (path) => ignored.has(path.normalize());
}

function rulesIn(directory: string, outer: Rules): Rules {
  const own = fs.existsSync(join(directory, ".git")) && rulesOfGit(directory);
  if (own || !Array.isArray(outer)) return own || outer;
  const file = join(directory, ".gitignore");
  if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return outer;
  const patterns = ignore({ ignorecase: false, allowRelativePaths: true }).add(fs.readFileSync(file, "utf8"));
  return [...outer, { base: directory, patterns }];
}

/** As in git, the deepest file that has an opinion decides. */
function isIgnored(rules: Rules, path: string, isDirectory: boolean): boolean {
  if (!Array.isArray(rules)) return rules(path, isDirectory);
  const verdicts = rules.map(({ base, patterns }) =>
    patterns.test(relative(base, path).split(sep).join("/") + (isDirectory ? "/" : "")),
  );
  return verdicts.findLast(({ ignored, unignored }) => ignored || unignored)?.ignored ?? false;
}

export function notUtf8(name: string, where = ""): CliError {
  return new CliError(`The name of ${plain(name)}${where} is not UTF-8. Rename it, or have git ignore it.`);
}

export interface Selected {
  /** From the folder, with "/". */
  name: string;
  isDirectory: boolean;
}

export interface Choice {
  /** What git ignores too. */
  all?: boolean;
  /** Names that are left out wherever they are. */
  without?: string[];
}

/** Files, folders and links, each folder before what it holds. */
export function select(root: string, { all, without = [] }: Choice): Selected[] {
  function* walk(prefix: string, outer: Rules | undefined): Generator<Selected> {
    const directory = join(root, prefix);
    const rules = outer && rulesIn(directory, outer);
    for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
      const [name, isDirectory] = [prefix + entry.name, entry.isDirectory()];
      if (without.includes(entry.name) || (rules && isIgnored(rules, join(root, name), isDirectory))) continue;
      if (name.includes("\uFFFD") && !fs.lstatSync(join(root, name), { throwIfNoEntry: false })) throw notUtf8(name);
      if (isDirectory || entry.isFile() || entry.isSymbolicLink()) yield { name, isDirectory };
      if (isDirectory) yield* walk(`${name}/`, entry.name === ".git" ? undefined : rules);
    }
  }
  return [...walk("", all ? undefined : (!fs.existsSync(join(root, ".git")) && rulesOfGit(root)) || [])];
}
