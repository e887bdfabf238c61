// Which of a version's paths a caller wants to hear of.
import { KiB } from "../protocol/limits.ts";
import { fileSize, parentOf, toByteString } from "../protocol/manifest.ts";
import { isWithin } from "../protocol/paths.ts";
import { BlockReader, contentOf } from "./blocks.ts";
import type { Change } from "./changes.ts";
import { mayBeIndex, parseIndex } from "./git-index.ts";
import { Patterns } from "./patterns.ts";
import type { Node, SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";

/** Of all the ignore files that one call reads. Further ones are passed over, so that more is shown and not less. */
const IGNORE_BYTES = 256 * KiB;
const INDEXES = 32;

export interface Sifted {
  /** The path is left out, because this file or directory is. */
  ignoredAt?: string;
}

interface Directory {
  path: string;
  /** Of the ignore files from here upwards, nearest first. */
  patterns: Patterns[];
  /** The files that the repository around it tracks, and the directories that hold them. */
  tracked: Set<string>;
  ignoredAt?: string;
}

/** Whether a path is one of these, or lies under one. */
export function isAmong(path: string, paths: ReadonlySet<string>): boolean {
  for (let each = path; each !== ""; each = parentOf(each)) if (paths.has(each)) return true;
  return paths.has("/");
}

export function gitDirectoryOf(path: string): string | undefined {
  return /^.*?\/\.git(?=\/|$)/s.exec(path)?.[0];
}

function verdictOf(nearestFirst: Patterns[], path: string, isDirectory: boolean): boolean | undefined {
  return nearestFirst
    .values()
    .map((each) => each.verdict(path, isDirectory))
    .find((verdict) => verdict !== undefined);
}

/** What git would leave out, by the ignore files of the first tree that has each directory. */
export class GitIgnores {
  readonly #reader: BlockReader;
  /** From the root down to the directory that was last asked about. */
  readonly #way: Directory[] = [];
  #bytesLeft = IGNORE_BYTES;
  #indexesLeft = INDEXES;

  constructor(
    store: Store,
    private readonly trees: SavedTree[],
  ) {
    this.#reader = new BlockReader(store);
  }

  /** The ignored file or directory that a path lies in. It is quickest for paths in a manifest's order. */
  async at(path: string, isDirectory: boolean): Promise<string | undefined> {
    return this.#judge(await this.#enter(parentOf(path)), path, isDirectory);
  }

  #judge({ patterns, tracked, ignoredAt }: Directory, path: string, isDirectory: boolean): string | undefined {
    if (tracked.has(path)) return undefined;
    if (ignoredAt !== undefined) return ignoredAt;
    return verdictOf(patterns, path, isDirectory) ? path : undefined;
  }

  async #enter(path: string): Promise<Directory> {
    while (this.#way.length > 0 && !isWithin(path, (this.#way.at(-1) as Directory).path)) this.#way.pop();
    const known = this.#way.at(-1);
    if (known?.path === path) return known;
    if (path === "") return { path, patterns: [], tracked: new Set() };
    const above = await this.#enter(parentOf(path));
    const ignoredAt = this.#judge(above, path, true);
    const directory = ignoredAt === undefined ? await this.#read(path, above) : { ...above, path, ignoredAt };
    this.#way.push(directory);
    return directory;
  }

  async #read(path: string, above: Directory): Promise<Directory> {
    const tree = this.trees.find((each) => each.entryAt(path)?.type === "dir");
    const own = await this.#patterns(path, tree?.nodeAt(`${path}/.gitignore`));
    const isLetIn = verdictOf(above.patterns, path, true) === false;
    const outer = isLetIn ? above.patterns.map((each) => each.admitting(path)) : above.patterns;
    if (!tree?.entryAt(`${path}/.git`)) return { path, patterns: [own, ...outer], tracked: above.tracked };
    const local = await this.#patterns(path, tree.nodeAt(`${path}/.git/info/exclude`));
    return { path, patterns: [own, local], tracked: await this.#tracked(path) };
  }

  async #patterns(directory: string, file: Node | undefined): Promise<Patterns> {
    if (file?.type !== "file" || fileSize(file) > this.#bytesLeft) return new Patterns(directory, []);
    this.#bytesLeft -= fileSize(file);
    return new Patterns(directory, new TextDecoder().decode(await contentOf(this.#reader, file)));
  }

  /** In any of the trees, so that the removal of a tracked file counts. */
  async #tracked(repository: string): Promise<Set<string>> {
    const tracked = new Set<string>();
    for (const tree of this.trees) {
      const file = tree.nodeAt(`${repository}/.git/index`);
      if (!mayBeIndex(file) || this.#indexesLeft-- <= 0) continue;
      for (const name of parseIndex(await contentOf(this.#reader, file))?.keys() ?? []) {
        for (let each = `${repository}/${name}`; each !== repository && !tracked.has(each); each = parentOf(each)) {
          tracked.add(each);
        }
      }
    }
    return tracked;
  }
}

export interface Filters {
  /** Absolute, as byte strings. */
  paths?: ReadonlySet<string>;
  gitignore?: boolean;
  exclude?: string[];
}

/**
 * Judges the changes once, which may have to wait for the bucket. What it gives can then be walked any number of times
 * without waiting, and holds only the names of what was left out at its top.
 */
export async function sift(
  store: Store,
  trees: SavedTree[],
  changes: () => Iterable<Change>,
  { paths, gitignore, exclude = [] }: Filters,
): Promise<() => Generator<Change & Sifted>> {
  function* wanted(): Generator<Change> {
    for (const change of changes()) if (!paths || isAmong(change.path, paths)) yield change;
  }
  const git = gitignore ? new GitIgnores(store, trees) : undefined;
  const roots = [...new Set(trees.flatMap(({ version }) => version.roots.map(toByteString)))];
  const excluded = new Map(roots.map((root) => [root, new Patterns(root, exclude)]));
  const excludedAt = (path: string, isDirectory: boolean): string | undefined => {
    const root = roots.find((each) => isWithin(path, each)) ?? "";
    if (!excluded.get(root)?.verdict(path, isDirectory)) return undefined;
    return excludedAt(parentOf(path), true) ?? path;
  };

  const tops = new Set<string>();
  let latest: string | undefined;
  for (const { path, older, newer } of git || exclude.length > 0 ? wanted() : []) {
    if (latest !== undefined && isWithin(path, latest)) continue;
    const isDirectory = (newer ?? older)?.type === "dir";
    latest = excludedAt(path, isDirectory) ?? (git && (gitDirectoryOf(path) ?? (await git.at(path, isDirectory))));
    if (latest !== undefined) tops.add(latest);
  }

  return function* sifted() {
    for (const change of wanted()) {
      let top = tops.size > 0 ? change.path : "";
      while (top !== "" && !tops.has(top)) top = parentOf(top);
      yield top === "" ? change : { ...change, ignoredAt: top };
    }
  };
}
