// Which of a folder's files belong to the project.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join, relative, resolve, sep } from "node:path";
import ignore, { type Ignore } from "ignore";

type IsIgnored = (path: string, isDirectory: boolean) => boolean;
/** What holds in a directory: git's own word, or outside a repository the .gitignore files so far. */
type Rules = IsIgnored | { base: string; patterns: Ignore }[];

/** Nothing if it fails, as it does outside a repository. */
export function askGit(cwd: string, ...args: string[]): string | undefined {
  // A repository's own settings must not run a program.
  const { status, stdout } = spawnSync("git", ["-c", "core.fsmonitor=false", ...args], {
    cwd,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  return status === 0 ? stdout : undefined;
}

function rulesOfGit(directory: string): IsIgnored | undefined {
  // A folder that was asked for by name is wanted, even if it is ignored.
  if (askGit(directory, "check-ignore", "--no-index", ".") !== undefined) return undefined;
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
      if (isDirectory || entry.isFile() || entry.isSymbolicLink()) yield { name, isDirectory };
      if (isDirectory) yield* walk(`${name}/`, entry.name === ".git" ? undefined : rules);
    }
  }
  return [...walk("", all ? undefined : (!fs.existsSync(join(root, ".git")) && rulesOfGit(root)) || [])];
}
