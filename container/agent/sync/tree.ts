import { type Chunk, decodeChunk } from "../../../src/protocol/codec.ts";
import { comparePaths, damaged, digestOf, type Version } from "../../../src/protocol/manifest.ts";
import { entriesOf, type Line, ManifestReader, type Passage } from "../../../src/protocol/manifest-reader.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { Pace } from "../pace.ts";
import type { Known } from "./known.ts";
import { bisect, Run } from "./run.ts";

interface Usage {
  alive: number;
  size: number;
}

/** A version as the agent remembers it. It never changes, and lives in memory only, so a restarted agent cannot claim it. */
export class Tree {
  static readonly EMPTY = new Tree([], undefined, null, new Map());

  private constructor(
    readonly runs: Run[],
    readonly version: Version | undefined,
    readonly digest: string | null,
    /** For each data chunk: how much of it is in use, and how much it holds as far as this agent has seen. */
    readonly chunks: ReadonlyMap<string, Usage>,
  ) {}

  static of({ roots, exclude }: Pick<Version, "roots" | "exclude">, runs: Run[], earlier: Tree): Tree {
    const chunks = new Map<string, Usage>();
    const manifest: string[] = [];
    for (const run of runs) {
      for (const { hash } of run.chunks) manifest.push(hash);
      for (const [hash, [alive, end]] of run.uses) {
        const usage = chunks.get(hash) ?? { alive: 0, size: earlier.chunks.get(hash)?.size ?? 0 };
        usage.alive += alive;
        usage.size = Math.max(usage.size, end);
        chunks.set(hash, usage);
      }
    }
    const version = { roots, exclude, manifest, data: [...chunks.keys()] };
    return new Tree(runs, version, digestOf(version), chunks);
  }

  /** Checks a stored version, whose manifest chunks are in `sent` or in `held`. A run that `held` has is shared. */
  static async read(version: Omit<Version, "data">, sent: Map<string, Chunk>, held: Tree, pace: Pace): Promise<Tree> {
    const { manifest, roots } = version;
    const reader = new ManifestReader(roots);
    const heldRuns = new Map(held.runs.flatMap((run) => run.chunks.map(({ hash }) => [hash, run])));
    const sameRoots = Bun.deepEquals(roots, held.version?.roots);
    const runs: Run[] = [];
    let open: { chunks: Chunk[]; passages: Passage[]; lines: Line[] } | Run | undefined;
    const close = (): void => {
      if (open) runs.push(open instanceof Run ? open : Run.of(open.chunks, open.passages, [...entriesOf(open.lines)]));
    };
    for (const hash of manifest) {
      const run = heldRuns.get(hash);
      const [passage] = run?.passages ?? [];
      if (run?.chunks.length === 1 && passage && sameRoots) {
        reader.append(passage);
        close();
        open = run;
        continue;
      }
      const chunk = sent.get(hash) ?? run?.chunks.find((each) => each.hash === hash);
      if (!chunk) throw damaged(`manifest chunk ${hash} did not arrive`);
      const read = reader.read(decodeChunk(chunk));
      reader.append(read.passage);
      // A file's extents may go on in the next chunk, which then belongs to the same run.
      const before: typeof open = read.passage.continues === undefined ? undefined : open;
      if (!before) close();
      open = {
        chunks: [...(before?.chunks ?? []), chunk],
        passages: [...(before?.passages ?? []), read.passage],
        lines: [...(before instanceof Run ? before.entries : (before?.lines ?? [])), ...read.lines],
      };
      if (pace.due) await pace.rest();
    }
    close();
    return Tree.of(version, runs, held);
  }

  /** The same version, made of `other`'s runs wherever the two have the same, so that a plan can pass over those. */
  sharingRunsWith(other: Tree): Tree {
    const nameOf = (run: Run): string => run.chunks.map(({ hash }) => hash).join();
    const others = new Map(other.runs.map((run) => [nameOf(run), run]));
    return this.withRuns(this.runs.map((run) => others.get(nameOf(run)) ?? run));
  }

  /** The same version, from runs that have the same entries. */
  withRuns(runs: Run[]): Tree {
    return new Tree(runs, this.version, this.digest, this.chunks);
  }

  /** The run that has `path`, or would have it. */
  runAt(path: string): Run | undefined {
    return this.runs[this.#indexAt(path)] ?? this.runs.at(-1);
  }

  get(path: string): Known | undefined {
    return this.runs[this.#indexAt(path)]?.get(path);
  }

  /** Everything under a directory, at any depth. */
  *under(directory: string): Generator<Known> {
    const start = `${directory}/`;
    for (let index = this.#indexAt(start); index < this.runs.length; index++) {
      for (const known of (this.runs[index] as Run).from(start)) {
        if (!isWithin(known.path, directory)) return;
        yield known;
      }
    }
  }

  *filesBy(...test: Parameters<Run["filesBy"]>): Generator<Known> {
    for (const run of this.runs) yield* run.filesBy(...test);
  }

  /** A hard link as the file that it names. */
  resolve(known: Known): Known {
    const file = known.entry.type === "hardlink" ? this.get(known.entry.target)?.entry : undefined;
    return file ? { ...known, entry: { ...file, path: known.path } } : known;
  }

  #indexAt(path: string): number {
    return bisect(this.runs.length, (index) => comparePaths((this.runs[index] as Run).last, path) >= 0);
  }
}
