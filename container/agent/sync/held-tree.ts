import { SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { digestOf, type Version } from "../../../src/protocol/manifest.ts";
import { extentsOf } from "../../../src/protocol/manifest-reader.ts";
import type { SaveRequest, Selection } from "../../../src/protocol/sync.ts";
import { Pace } from "../pace.ts";
import { Draft } from "./draft.ts";
import { Holders } from "./holders.ts";
import { Journal, type JournalLimits } from "./journal.ts";
import { type Known, stampOf, unread } from "./known.ts";
import type { Placed, Send } from "./packer.ts";
import type { Restore } from "./restore.ts";
import { Save, type Saved } from "./save.ts";
import { type Found, Scope } from "./scope.ts";
import { Tree } from "./tree.ts";

const RESUME_WITHIN_MS = 60_000;

/** The background scan waits at least this long, and long enough to take a thousandth of one CPU. */
const SCAN = { everyMs: 10 * 60_000, restPerWork: 1000 };

/** Inspects a path by its stamp alone, and so takes it to have changed unless that proves otherwise. */
function byStamp({ mounts }: Scope, { path, status }: Found, before: Known | undefined): Known {
  const telling = before?.sure && (status.type !== "file" || mounts.mediumOf(status.device) !== "memory");
  return telling && before.stamp === stampOf(status) ? before : unread(path, status);
}

function blocksOnlyIn(newer: Tree, older: Tree): Placed {
  const isNew = (chunk: string): boolean => !older.chunks.has(chunk);
  const blocks: Placed = new Map();
  for (const run of newer.runs) {
    for (const extent of run.uses.keys().some(isNew) ? run.entries.flatMap(extentsOf) : []) {
      if (typeof extent !== "number" && isNew(extent[1])) blocks.set(extent[0], extent);
    }
  }
  return blocks;
}

/**
 * One tree as this agent holds it: the sandbox's own, or a volume's. The disk equals the latest tree except where
 * the journal says otherwise, and whatever breaks off midway tells the journal to trust nothing.
 */
export class HeldTree {
  #held = Tree.EMPTY;
  /** It went to the object, which may or may not have committed it. The next request says which. */
  #offered: Tree | undefined;
  /** The disk is no version at all, and must not be saved as one. */
  #halfRestored = false;
  /** The blocks of saves that the object has not committed. It may have stored their chunks. */
  #uncommitted: Placed = new Map();
  /** A restore whose data stopped coming. */
  #unfinished: { restore: Restore; until: number } | undefined;
  #journal: { journal: Journal; key: string } | undefined;
  #operation: AbortController | undefined;
  #nextScan: NodeJS.Timeout | undefined;

  constructor(private readonly limits?: Partial<JournalLimits>) {}

  get latest(): Tree {
    return this.#offered ?? this.#held;
  }

  /** Goes on from the tree that the object calls its head. False if this agent never held it. */
  continueFrom(parent: string | null): boolean {
    const tree = this.#offered?.digest === parent ? this.#offered : this.#held;
    if (this.#halfRestored || tree.digest !== parent) return false;
    if (tree !== this.latest) {
      this.#journal?.journal.distrust();
      this.#uncommitted = blocksOnlyIn(this.latest, tree);
    }
    [this.#held, this.#offered] = [tree, undefined];
    return true;
  }

  /** The chunks on which the next save could build, if the object has them. */
  get sentInVain(): string[] {
    const chunks = new Set(this.#uncommitted.values().map(([, chunk]) => chunk));
    return [...chunks].filter((hash) => hash !== "" && !this.#held.chunks.has(hash)).slice(0, LIMITS.versionChunks);
  }

  /** The restore of this version that can go on, if there is one. */
  unfinished(version: Version): Restore | undefined {
    const { restore, until = 0 } = this.#unfinished ?? {};
    return restore?.plan.target.digest === digestOf(version) && performance.now() < until ? restore : undefined;
  }

  /**
   * Runs one operation, and gives up any other: that is one whose caller has gone, or it would not have asked again.
   * The other may be waiting for a reader that will never come, so it is not waited for.
   */
  async operate<T>(selection: Selection, work: (journal: Journal, signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#operation) {
      this.#operation.abort(new SandloftError("OPERATION_INTERRUPTED", "A later save or restore took its place."));
      this.close();
    }
    const operation = new AbortController();
    this.#operation = operation;
    const journal = this.#journalFor(new Scope(selection));
    try {
      return await work(journal, operation.signal);
    } catch (error) {
      journal.distrust();
      throw error;
    } finally {
      if (this.#operation === operation) this.#operation = undefined;
    }
  }

  async save(journal: Journal, request: SaveRequest, pace: Pace, send: Send): Promise<Saved> {
    const stored = new Set(request.stored);
    const placed: Placed = new Map(this.#uncommitted.entries().filter(([, [, chunk]]) => stored.has(chunk)));
    this.#uncommitted = placed;
    if (request.fullScan) await this.#scan(journal, pace);
    const saved = await new Save(this.latest, journal, pace, send, placed).run(request);
    // A save that was given up must not replace what a later one offered, so this is its last chance to fail.
    await pace.rest();
    this.#offered = saved.tree;
    this.#uncommitted = new Map();
    return saved;
  }

  /** The disk as it is, with no file read. The journal is left knowing as much as it did. */
  async survey(journal: Journal, pace: Pace): Promise<Draft> {
    const draft = new Draft(this.latest, journal.scope, pace, journal);
    const { paths, everything } = journal.take();
    const suspects = [...journal.held, ...new Holders(journal.scope, draft).mappable, ...journal.blind];
    const named = [...journal.scope.roots, ...paths.keys(), ...suspects, ...journal.doubts];
    await draft.update(named, everything, (found, before) =>
      byStamp(journal.scope, found, paths.get(found.path) ? undefined : before),
    );
    for (const path of draft.changes.keys()) journal.note(path, true);
    return draft;
  }

  /** Learns a version without touching the disk. */
  adopt(tree: Tree): void {
    [this.#held, this.#offered, this.#halfRestored, this.#unfinished] = [tree, undefined, false, undefined];
    this.#uncommitted = new Map();
  }

  async restore(restore: Restore, ...args: Parameters<Restore["apply"]>): Promise<void> {
    [this.#halfRestored, this.#unfinished] = [true, undefined];
    try {
      this.adopt(await restore.apply(...args));
    } catch (error) {
      // Where programs run, the plan is soon out of date.
      const until = restore.mode.alone ? Number.POSITIVE_INFINITY : performance.now() + RESUME_WITHIN_MS;
      if (restore.awaitsData) this.#unfinished = { restore, until };
      throw error;
    }
  }

  close(): void {
    clearTimeout(this.#nextScan);
    this.#journal?.journal.close();
    this.#journal = undefined;
  }

  #journalFor(scope: Scope): Journal {
    const { key } = scope;
    if (this.#journal?.key !== key) {
      this.close();
      this.#journal = { journal: new Journal(scope, this.limits), key };
      this.#scanLater(this.#journal.journal, SCAN.everyMs);
    }
    return this.#journal.journal;
  }

  /** Compares every file with the tree. It only raises doubts, which the next save settles, so it needs no lock. */
  async #scan(journal: Journal, pace: Pace): Promise<void> {
    if (journal.distrusted) return;
    const { scope } = journal;
    const draft = new Draft(this.latest, scope, pace);
    await draft.update([], true, (found, before) => byStamp(scope, found, before));
    for (const path of draft.changes.keys()) journal.doubts.add(path);
  }

  #scanLater(journal: Journal, ms: number): void {
    this.#nextScan = setTimeout(async () => {
      const startedAt = performance.now();
      await this.#scan(journal, new Pace()).catch(() => journal.distrust());
      const restMs = (performance.now() - startedAt) * SCAN.restPerWork;
      if (this.#journal?.journal === journal) this.#scanLater(journal, Math.max(SCAN.everyMs, restMs));
    }, ms).unref();
  }
}
