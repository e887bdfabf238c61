import { messageOf } from "../protocol/errors.ts";
import type { Verification } from "../protocol/history.ts";
import { damaged, digestOf, fromByteString } from "../protocol/manifest.ts";
import type { Line } from "../protocol/manifest-reader.ts";
import { ManifestChecker } from "./manifest-checker.ts";
import { SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";
import type { VersionInfo } from "./versions.ts";

const MOST_PROBLEMS = 100;

class Audit {
  readonly problems = new Set<string>();
  readonly goodChunks = new Set<string>();
  /** Manifest chunks whose every file was read. Most versions share most of theirs. */
  readonly #proven = new Set<string>();
  readonly #manifests = new ManifestChecker();

  constructor(private readonly store: Store) {}

  attempt(subject: string, check: () => unknown): boolean {
    try {
      check();
      return true;
    } catch (error) {
      const problem = messageOf(error).replace(/^The saved version is not valid: /, "");
      if (this.problems.size < MOST_PROBLEMS) this.problems.add(`${subject}: ${problem}`);
      return false;
    }
  }

  checkVersion({ number, digest }: VersionInfo): void {
    const subject = `version ${number}`;
    const version = this.store.versions.get(number);
    for (const hash of [...version.manifest, ...version.data]) {
      if (this.goodChunks.has(hash)) continue;
      if (this.attempt(subject, () => this.store.chunks.content(hash))) this.goodChunks.add(hash);
    }
    if (digestOf(version) !== digest) throw damaged("it does not match its digest");
    this.#manifests.check(version, (hash) => this.store.chunks.content(hash));
    const tree = new SavedTree(this.store, version);
    for (const hash of version.manifest.filter((each) => !this.#proven.has(each))) {
      const results = tree.linesOf(hash).map((line) => {
        const name = "path" in line ? fromByteString(line.path) : "a large file";
        return this.attempt(`${subject}, ${name}`, () => readThrough(tree, line));
      });
      if (results.every(Boolean)) this.#proven.add(hash);
    }
  }
}

function readThrough(tree: SavedTree, line: Line): void {
  if ("type" in line && line.type === "hardlink") tree.nodeOf(line);
  const extents = "more" in line ? line.more : line.type === "file" ? line.extents : [];
  for (const _ of tree.bytes({ extents: extents.filter((extent) => typeof extent !== "number") }));
}

/** Proves that every kept version could be restored: it reads every chunk, and hashes every block. */
export function verify(store: Store): Verification {
  const audit = new Audit(store);
  const versions = store.versions.list();
  for (const info of versions) audit.attempt(`version ${info.number}`, () => audit.checkVersion(info));
  const numbers = new Set(versions.map(({ number }) => number));
  for (const { id, version } of store.checkpoints.list()) {
    if (!numbers.has(version)) audit.problems.add(`checkpoint ${id}: version ${version} is missing.`);
  }
  const problems = [...audit.problems];
  return { ok: problems.length === 0, versions: versions.length, chunks: audit.goodChunks.size, problems };
}
