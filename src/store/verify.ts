import type { VersionInfo } from "../contracts/vault.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Verification } from "../protocol/history.ts";
import { damaged, digestOf, fromByteString, type Version } from "../protocol/manifest.ts";
import { extentsOf, type Line } from "../protocol/manifest-reader.ts";
import { withBreaks } from "./breaks.ts";
import { ManifestChecker } from "./manifest-checker.ts";
import { SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";

const MOST_PROBLEMS = 100;
/** What it costs to deal with one chunk or line at all, as if it were this many bytes to hash. */
const STEP_BYTES = 2048;

/** Yields how many bytes each step dealt with. */
type Work<Result = void> = Generator<number, Result>;

class Audit {
  readonly problems = new Set<string>();
  readonly goodChunks = new Set<string>();
  versions = 0;
  /** Manifest chunks whose every file was read. Most versions share most of theirs. */
  readonly #proven = new Set<string>();
  readonly #manifests = new ManifestChecker();

  constructor(private readonly store: Store) {}

  *run(): Work {
    const { versions, checkpoints } = this.store;
    for (const info of versions.list()) {
      // A collection may have come between two steps.
      if (!versions.has(info.number)) continue;
      this.versions++;
      yield* this.#attempt(`version ${info.number}`, this.#checkPinned(info));
    }
    const numbers = new Set(versions.list().map(({ number }) => number));
    for (const { id, version } of checkpoints.list()) {
      if (!numbers.has(version)) this.#report(`checkpoint ${id}: version ${version} is missing.`);
    }
  }

  #report(problem: string): void {
    if (this.problems.size < MOST_PROBLEMS) this.problems.add(problem);
  }

  *#attempt(subject: string, work: Work): Work<boolean> {
    try {
      yield* work;
      return true;
    } catch (error) {
      this.#report(`${subject}: ${messageOf(error).replace(/^The saved version is not valid: /, "")}`);
      return false;
    }
  }

  *#checkPinned(info: VersionInfo): Work {
    const version = this.store.versions.get(info.number);
    const pin = this.store.pin(version);
    try {
      yield* this.#checkVersion(info, version);
    } finally {
      pin.release();
    }
  }

  *#checkChunk(hash: string): Work {
    const { length } = this.store.chunks.content(hash);
    this.goodChunks.add(hash);
    yield STEP_BYTES + length;
  }

  *#checkVersion({ number, digest }: VersionInfo, version: Version): Work {
    const subject = `version ${number}`;
    const hashes = [...version.manifest, ...version.data];
    yield 256 * hashes.length;
    for (const hash of hashes) if (!this.goodChunks.has(hash)) yield* this.#attempt(subject, this.#checkChunk(hash));
    if (digestOf(version) !== digest) throw damaged("it does not match its digest");
    yield* this.#manifests.check(version, (hash) => this.store.chunks.content(hash));
    const tree = new SavedTree(this.store, version);
    for (const hash of version.manifest.filter((each) => !this.#proven.has(each))) {
      let sound = true;
      for (const line of tree.linesOf(hash)) {
        const name = "path" in line ? fromByteString(line.path) : "a large file";
        if (!(yield* this.#attempt(`${subject}, ${name}`, readThrough(tree, line)))) sound = false;
      }
      if (sound) this.#proven.add(hash);
    }
  }
}

function* readThrough(tree: SavedTree, line: Line): Work {
  // A block of a few bytes can cost the decoding of a whole chunk.
  let { decodedBytes } = tree;
  const spent = (): number => {
    const before = decodedBytes;
    ({ decodedBytes } = tree);
    return STEP_BYTES + decodedBytes - before;
  };
  if ("type" in line && line.type === "hardlink") tree.nodeOf(line);
  for (const block of tree.bytes({ extents: extentsOf(line).filter((extent) => typeof extent !== "number") })) {
    yield block.length + spent();
  }
  yield spent();
}

/**
 * Proves that every kept version could be restored: it reads every chunk, and hashes every block. Other calls run
 * meanwhile, saves and collections included.
 */
export async function verify(store: Store): Promise<Verification> {
  const audit = new Audit(store);
  await withBreaks(store.clock, audit.run());
  const problems = [...audit.problems];
  return { ok: problems.length === 0, versions: audit.versions, chunks: audit.goodChunks.size, problems };
}
