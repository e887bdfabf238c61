import {
  comparePaths,
  type Entry,
  extentLength,
  type FileRecord,
  type Metadata,
  parentOf,
  sameContent,
  sideBySide,
} from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { Pace } from "../pace.ts";
import type { Draft } from "./draft.ts";
import type { Known } from "./known.ts";
import type { Run } from "./run.ts";
import { Scope } from "./scope.ts";
import type { Tree } from "./tree.ts";

/** A path that is to be made anew. */
export interface Creation {
  path: string;
  /** Once it has been begun: where its bytes go, or null if it could not be made. */
  onDisk?: string | null;
}

/** The bytes that one data chunk supplies: for each file, a position in it, an offset in the chunk and a length. */
export interface Placements {
  files: Creation[];
  numbers: number[];
}

function* entriesIn(runs: Run[]): Generator<Known> {
  for (const run of runs) yield* run.from("");
}

/** What must be done to the disk to make it a target. Only runs in which the two differ are looked at. */
export class Plan {
  /** The target's runs that may need work. */
  readonly runs: Set<Run>;
  /** In a manifest's order. */
  readonly removals: { path: string; isDirectory: boolean }[] = [];
  readonly creations = new Map<string, Creation>();
  readonly placements = new Map<string, Placements>();
  /** Paths at which the disk will differ from the target, because they are not this restore's to touch. */
  readonly untouched = new Set<string>();
  /** The times that the target has for the files to be written, as seconds and nanoseconds in turn. */
  readonly #mtimes: number[] = [];
  readonly #present: Run[];
  #closedDirectory: string | undefined;

  private constructor(
    /** The disk as it is. */
    readonly draft: Draft,
    readonly target: Tree,
    /** What may be touched. */
    readonly scope: Scope,
  ) {
    const { base, changes } = draft;
    const targets = new Set(target.runs);
    // A hard link must be made again when its file is, though its own entry is the same.
    const shared = new Set(base.runs.filter((run) => targets.has(run) && !run.passages.some((each) => each.hasLinks)));
    // Putting a path right changes its directory's time, which may be listed in an earlier run.
    for (const path of new Set(changes.keys().flatMap((each) => [each, parentOf(each)]))) {
      for (const tree of [base, target]) shared.delete(tree.runAt(path) as Run);
    }
    this.runs = new Set(target.runs.filter((run) => !shared.has(run)));
    this.#present = base.runs.filter((run) => !shared.has(run));
  }

  static async make(draft: Draft, target: Tree, scope: Scope, pace: Pace): Promise<Plan> {
    const plan = new Plan(draft, target, scope);
    const { roots = [], exclude = [] } = target.version ?? {};
    const targetScope = new Scope({ ...scope.selection, roots, exclude });
    for (const [path, present, wanted] of sideBySide(plan.#onDisk(), entriesIn([...plan.runs]))) {
      plan.#compare(path, present, wanted?.entry, targetScope);
      if (pace.due) await pace.rest();
    }
    return plan;
  }

  get needed(): string[] {
    return [...this.placements.keys()];
  }

  /** Gives each of the target's times for a written file its place among them all. */
  ranking(): (mtime: Metadata["mtime"]) => number {
    const pairs = Array.from({ length: this.#mtimes.length / 2 }, (_, i) => this.#mtimes.slice(2 * i, 2 * i + 2));
    pairs.sort(([a = 0, b = 0], [c = 0, d = 0]) => a - c || b - d);
    const ranks = new Map(pairs.map((pair, rank) => [pair.join(), rank]));
    return (mtime) => ranks.get(mtime.join()) ?? 0;
  }

  *#onDisk(): Generator<Known> {
    const { changes } = this.draft;
    const changed = [...changes.keys()].sort(comparePaths).map((path) => ({ path }));
    for (const [path, saved, change] of sideBySide(entriesIn(this.#present), changed.values())) {
      const known = change ? changes.get(path) : saved;
      if (known) yield known;
    }
  }

  #compare(path: string, present: Known | undefined, wanted: Entry | undefined, targetScope: Scope): void {
    const isDirectory = present?.entry.type === "dir";
    if (!wanted) {
      // The target says nothing about what it did not cover.
      if (targetScope.covers(path, isDirectory)) this.removals.push({ path, isDirectory });
      else this.untouched.add(path);
    } else if (!this.#mayWrite(wanted)) this.untouched.add(path);
    else if (!present || !this.#canKeep(present, wanted)) {
      if (present) this.removals.push({ path, isDirectory });
      const creation = { path };
      this.creations.set(path, creation);
      if (wanted.type === "file") this.#place(wanted, creation);
    }
  }

  #mayWrite({ path, type }: Entry): boolean {
    // The present settings may keep a directory that lies inside one of the target's.
    if (this.scope.roots.includes(path)) this.#closedDirectory = undefined;
    if (this.#closedDirectory !== undefined && isWithin(path, this.#closedDirectory)) return false;
    const covered = this.scope.covers(path, type === "dir");
    if (!covered) this.#closedDirectory = path;
    return covered;
  }

  #canKeep({ entry, stamp }: Known, wanted: Entry): boolean {
    if (wanted.type === "dir") return entry.type === "dir";
    return (
      stamp !== 0 && sameContent(entry, wanted) && !(wanted.type === "hardlink" && this.creations.has(wanted.target))
    );
  }

  #place(file: FileRecord, creation: Creation): void {
    this.#mtimes.push(...file.mtime);
    let position = 0;
    for (const extent of file.extents) {
      if (typeof extent !== "number") {
        const [, chunk, offset, length] = extent;
        const placements = this.placements.get(chunk) ?? { files: [], numbers: [] };
        placements.files.push(creation);
        placements.numbers.push(position, offset, length);
        this.placements.set(chunk, placements);
      }
      position += extentLength(extent);
    }
  }
}
