import type { VersionInfo } from "../contracts/vault.ts";
import { decodeChunk } from "../protocol/codec.ts";
import { failedWith, messageOf } from "../protocol/errors.ts";
import type { Verification } from "../protocol/history.ts";
import { damaged, digestOf, fromByteString, type Version } from "../protocol/manifest.ts";
import { extentsOf } from "../protocol/manifest-reader.ts";
import type { Block } from "./blocks.ts";
import { BlockReader } from "./blocks.ts";
import { withBreaks } from "./breaks.ts";
import { ManifestChecker } from "./manifest-checker.ts";
import { readChunks } from "./reading.ts";
import { SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";

const MOST_PROBLEMS = 100;
/** What it costs to deal with one chunk or line at all, as if it were this many bytes to hash. */
const STEP_BYTES = 2048;

/** Yields how many bytes each step dealt with. */
type Work = AsyncGenerator<number, void>;

class Audit {
  readonly problems = new Set<string>();
  readonly goodChunks = new Set<string>();
  versions = 0;
  /** Manifest chunks whose every file was read. Most versions share most of theirs. */
  readonly #proven = new Set<string>();
  readonly #manifests = new ManifestChecker();

  constructor(private readonly store: Store) {}

  async *run(): Work {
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

  /** A bucket that does not answer proves nothing about what it holds, so that failure is the call's. */
  #reportError(subject: string, error: unknown): void {
    if (failedWith(error, "BUCKET_UNAVAILABLE", "MISCONFIGURED")) throw error;
    this.#report(`${subject}: ${messageOf(error).replace(/^The saved version is not valid: /, "")}`);
  }

  async *#attempt(subject: string, work: Work): Work {
    try {
      yield* work;
    } catch (error) {
      this.#reportError(subject, error);
    }
  }

  async *#checkPinned(info: VersionInfo): Work {
    const version = this.store.versions.get(info.number);
    const pin = this.store.pin(version);
    try {
      yield* this.#checkVersion(info, version);
    } finally {
      pin.release();
    }
  }

  async *#checkVersion(info: VersionInfo, version: Version): Work {
    const subject = `version ${info.number}`;
    yield 256 * (version.manifest.length + version.data.length);
    yield* this.#checkChunks(subject, version.manifest);
    yield* this.#attempt(subject, this.#checkFiles(subject, info, version));
    // The files have led to most of these.
    yield* this.#checkChunks(subject, version.data);
  }

  async *#checkChunks(subject: string, hashes: string[]): Work {
    const unchecked = hashes.filter((hash) => !this.goodChunks.has(hash));
    for await (const chunk of readChunks(this.store, unchecked, (_hash, error) => this.#reportError(subject, error))) {
      try {
        yield STEP_BYTES + decodeChunk(chunk).length;
        this.goodChunks.add(chunk.hash);
      } catch (error) {
        this.#reportError(subject, error);
      }
    }
  }

  async *#checkFiles(subject: string, { digest }: VersionInfo, version: Version): Work {
    if (digestOf(version) !== digest) throw damaged("it does not match its digest");
    yield* this.#manifests.check(version, (hash) => this.store.chunks.content(hash));
    const unproven = version.manifest.filter((hash) => !this.#proven.has(hash));
    const unsound = new Set<string>();
    const fail = ({ name, listedIn }: Owner, error: unknown): void => {
      unsound.add(listedIn);
      this.#reportError(`${subject}, ${name}`, error);
    };
    const reader = new BlockReader(this.store, (hash) => this.goodChunks.add(hash));
    for await (const window of reader.windows(blocksIn(new SavedTree(this.store, version), unproven, fail))) {
      for (const block of window) {
        // A block of a few bytes can cost the decoding of a whole chunk.
        const before = reader.decodedBytes;
        try {
          reader.bytesOf(block);
        } catch (error) {
          fail(block, error);
        }
        yield STEP_BYTES + block.to + reader.decodedBytes - before;
      }
    }
    for (const hash of unproven) if (!unsound.has(hash)) this.#proven.add(hash);
  }
}

/** The file that a block belongs to, and the manifest chunk that lists it. */
interface Owner {
  name: string;
  listedIn: string;
}

function* blocksIn(
  tree: SavedTree,
  chunks: string[],
  fail: (owner: Owner, error: unknown) => void,
): Generator<Block & Owner> {
  let name = "a large file";
  for (const listedIn of chunks) {
    for (const line of tree.linesOf(listedIn)) {
      if ("path" in line) name = fromByteString(line.path);
      try {
        if ("type" in line && line.type === "hardlink") tree.nodeOf(line);
      } catch (error) {
        fail({ name, listedIn }, error);
      }
      for (const extent of extentsOf(line)) {
        if (typeof extent !== "number") yield { extent, from: 0, to: extent[3], name, listedIn };
      }
    }
  }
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
