import type { Chunk } from "../../../src/protocol/codec.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { Lock } from "../../../src/protocol/lock.ts";
import { digestOf, fromByteString } from "../../../src/protocol/manifest.ts";
import type { CatchUpRequest, ClearRequest, Inspection, InspectRequest } from "../../../src/protocol/sync.ts";
import {
  type EndedProcess,
  type LeftOut,
  MOST_NAMED,
  NAME_LENGTH,
  type RestorePlan,
  type RestoreRequest,
  type RestoreResult,
  type RewriteRequest,
  type SaveDone,
  type SaveRequest,
  type Selection,
  type UndoRequest,
} from "../../../src/protocol/sync.ts";
import { Pace } from "../pace.ts";
import { Draft } from "./draft.ts";
import { HeldTree } from "./held-tree.ts";
import { Holders } from "./holders.ts";
import type { Journal, JournalLimits } from "./journal.ts";
import type { Opening } from "./opening.ts";
import { isUntouchedOutside } from "./outside.ts";
import type { Send } from "./packer.ts";
import { Plan } from "./plan.ts";
import { recogniseByContent, recogniseSince } from "./recognise.ts";
import { Restore } from "./restore.ts";
import { Scope } from "./scope.ts";
import { endWriters, type Standstill } from "./standstill.ts";
import { Tree } from "./tree.ts";

/** The receiving end of a save. */
export interface Outlet {
  send: Send;
  onProgress(): void;
  /** Aborts when nobody is listening any more. */
  signal: AbortSignal;
}

export type SaveOutcome = Omit<SaveDone, "type" | "quiet" | "leaving">;
type Manifest = Map<string, Chunk>;

/** Something may start a writer again as often as it is ended. */
const MOST_ENDINGS = 3;

function leftOutOf(paths: Set<string>): LeftOut {
  const shorten = (path: string): string =>
    path.length <= NAME_LENGTH ? path : `${path.slice(0, NAME_LENGTH / 2)}…${path.slice(1 - NAME_LENGTH / 2)}`;
  return { count: paths.size, paths: [...paths.values().take(MOST_NAMED)].map(fromByteString).map(shorten) };
}

function selectionOf({ version, keeping, mount, skip }: RestoreRequest): Selection {
  const { roots, exclude } = keeping ?? version;
  return { roots, exclude, mount, skip };
}

/** The processes that would go on with a stale idea of a file that is to be replaced, each with one such file. */
function writersInTheWay(draft: Draft, scope: Scope, paths: string[]): Map<number, string> {
  const { byPath } = new Holders(scope, draft);
  const writers = new Map<number, string>();
  for (const path of paths) {
    for (const { pid, writes } of byPath.get(path) ?? []) if (writes === "anywhere") writers.set(pid, path);
  }
  return writers;
}

function appendedFiles(plan: Plan): Set<string> {
  const { byPath } = new Holders(plan.scope, plan.draft);
  const staysAFile = (path: string): boolean =>
    plan.creations.has(path) && plan.target.get(path)?.entry.type === "file";
  // Writing in place would change the file under its other names too.
  const isAlone = (path: string): boolean => plan.scope.statusOf(path)?.links === 1;
  const appended = [...byPath].filter(([, holds]) => holds.every(({ writes }) => writes === "end"));
  return new Set(appended.map(([path]) => path).filter((path) => staysAFile(path) && isAlone(path)));
}

/** Saves and restores the trees of this container: the sandbox's own, and one for each volume. */
export class Trees {
  /** Slices of work done so far. */
  progress = 0;
  /** Set as the agent is opened, if the object asks for it. */
  opening: Opening | undefined;
  readonly #all = new Map<string | undefined, HeldTree>();
  /** One at a time: an object that was reset may ask again while its first request still writes. */
  readonly #restores = new Lock();
  #prepared: { request: UndoRequest; plan: Plan } | undefined;

  constructor(
    private readonly standstill: Standstill,
    private readonly limits?: Partial<JournalLimits>,
  ) {}

  /** Whether this agent holds the tree that the object calls its head. Ask before `save` or `undo`. */
  continueFrom({ mount, parent }: SaveRequest): boolean {
    return this.#at(mount).continueFrom(parent);
  }

  /** The chunks of this tree's saves that broke off. */
  sentInVain({ mount }: SaveRequest): string[] {
    return this.#at(mount).sentInVain;
  }

  save(request: SaveRequest, outlet: Outlet): Promise<SaveOutcome> {
    return this.#operate(request, outlet, (held, journal, pace) =>
      this.#save(held, journal, request, pace, outlet, async () => false),
    );
  }

  /** Stops what is in the way of a restore, saves, and works out what the restore will do. */
  undo(request: UndoRequest, manifest: Manifest, outlet: Outlet): Promise<SaveOutcome> {
    return this.#whileStopping(request, outlet, async (held, journal, pace) => {
      let plan!: Plan;
      // Reading the target first means that a damaged one stops nothing.
      let target = await Tree.read(request.target, manifest, held.latest, pace);
      const { ended, ...outcome } = await this.#stopAndSave(held, journal, request, pace, outlet, async (saved) => {
        target = target.sharingRunsWith(saved.base);
        plan = await Plan.make(saved, target, journal.scope, pace);
        return plan.removals.map(({ path }) => path);
      });
      this.#prepared = { request, plan };
      return { ...outcome, plan: { needed: plan.needed, ended } };
    });
  }

  /** Stops what is in the way of some paths, and saves. */
  clear(request: ClearRequest, outlet: Outlet): Promise<SaveOutcome> {
    return this.#whileStopping(request, outlet, async (held, journal, pace) => {
      const { ended, ...outcome } = await this.#stopAndSave(
        held,
        journal,
        request,
        pace,
        outlet,
        async () => request.paths,
      );
      return { ...outcome, plan: { needed: [], ended } };
    });
  }

  /** Works out how to get from the last save to a target. It does not look at the disk, so other paths stay as they are. */
  aim(request: UndoRequest, manifest: Manifest): Promise<RestorePlan> {
    return this.#whileStopping(request, undefined, async ({ latest }, { scope }, pace) => {
      const target = (await Tree.read(request.target, manifest, latest, pace)).sharingRunsWith(latest);
      const plan = await Plan.make(new Draft(latest, scope, pace), target, scope, pace);
      this.#prepared = { request, plan };
      return { needed: plan.needed };
    });
  }

  /** Finishes what `undo` or `aim` prepared. */
  async rewrite({ target }: RewriteRequest, chunks: AsyncIterable<Chunk>): Promise<RestoreResult> {
    const prepared = this.#prepared;
    if (!prepared || digestOf({ ...prepared.request.target, data: [] }) !== target) {
      throw new SandloftError("RESTORE_FAILED", "The agent was not prepared for this restore. Restore again.");
    }
    const { request, plan } = prepared;
    let result: RestoreResult;
    try {
      result = await this.#restores.run(() =>
        this.#operate(request, undefined, async (held, journal, pace) => {
          if (request.stop) await this.standstill.begin();
          return this.#write(held, this.#restoreOf(held, plan, false), chunks, journal, pace);
        }),
      );
    } catch (error) {
      await this.standstill.end();
      throw error;
    }
    return { ...result, ...(await this.standstill.end()) };
  }

  /** `alone` says that no process has run yet. */
  plan(request: RestoreRequest, manifest: Manifest, alone: boolean): Promise<RestorePlan> {
    return this.#restores.run(() =>
      this.#operate(selectionOf(request), undefined, async (held, journal, pace) => {
        const unfinished = held.unfinished(request.version);
        if (unfinished) return { needed: unfinished.plan.needed };
        let target = await Tree.read(request.version, manifest, held.latest, pace);
        if (request.compare && alone && held.latest === Tree.EMPTY) {
          target = await recogniseByContent(target, journal.scope, pace);
          journal.distrust();
          held.adopt(target);
        }
        return { needed: (await Plan.make(await held.survey(journal, pace), target, journal.scope, pace)).needed };
      }),
    );
  }

  /** `alone` says that no process has run yet. */
  restore(
    request: RestoreRequest,
    manifest: Manifest,
    chunks: AsyncIterable<Chunk>,
    alone: boolean,
  ): Promise<RestoreResult> {
    return this.#restores.run(() =>
      this.#operate(selectionOf(request), undefined, async (held, journal, pace) => {
        const unfinished = !request.keepDisk && held.unfinished(request.version);
        if (unfinished) return this.#write(held, unfinished, chunks, journal, pace);
        const target = await Tree.read(request.version, manifest, held.latest, pace);
        if (request.keepDisk) {
          const opening = request.sinceOpening && this.opening;
          const seen = opening ? await recogniseSince(opening, target, journal.scope, pace) : target;
          // One that was given up must not replace what a later operation has left.
          await pace.rest();
          journal.distrust();
          held.adopt(seen);
          return {};
        }
        const plan = await Plan.make(await held.survey(journal, pace), target, journal.scope, pace);
        const result = await this.#write(held, this.#restoreOf(held, plan, alone), chunks, journal, pace);
        // A volume is detached by restoring nothing to its place. Another may be attached there later.
        if (request.mount !== undefined && target.runs.length === 0) held.close();
        return result;
      }),
    );
  }

  /** Rewrites the paths that differ between two versions, on a disk that is the first. The agent holds no tree after it. */
  catchUp(
    { before, after, skip }: CatchUpRequest,
    manifests: Manifest,
    chunks: AsyncIterable<Chunk>,
  ): Promise<RestoreResult> {
    return this.#restores.run(() =>
      this.#operate({ ...after, skip }, undefined, async (held, journal, pace) => {
        const { scope } = journal;
        const [from, to] = [
          await Tree.read(before, manifests, Tree.EMPTY, pace),
          await Tree.read(after, manifests, Tree.EMPTY, pace),
        ];
        const plan = await Plan.make(new Draft(from, scope, pace), to, scope, pace);
        const restore = new Restore(plan, { alone: true, inPlace: false, appended: new Set() });
        await restore.apply(chunks, journal, pace).finally(() => held.close());
        return { leftOut: leftOutOf(restore.leftOut) };
      }),
    );
  }

  async inspect({ scan, ...selection }: InspectRequest, signal: AbortSignal): Promise<Inspection> {
    const { latest } = this.#at(undefined);
    return {
      plain: latest.digest !== null && latest.runs.every(({ plain }) => plain) && new Scope(selection).isOnRoot,
      untouchedOutside:
        scan && this.opening !== undefined && (await isUntouchedOutside(this.opening, selection, new Pace(signal))),
    };
  }

  /** Gives back the journals' descriptors and timers. */
  close(): void {
    for (const held of this.#all.values()) held.close();
  }

  #at(mount: string | undefined): HeldTree {
    const held = this.#all.get(mount) ?? new HeldTree(this.limits);
    this.#all.set(mount, held);
    return held;
  }

  #operate<T>(
    selection: Selection,
    outlet: Outlet | undefined,
    work: (held: HeldTree, journal: Journal, pace: Pace) => Promise<T>,
  ): Promise<T> {
    const { roots, exclude, mount, skip } = selection;
    const held = this.#at(mount);
    const onProgress = (): void => {
      this.progress++;
      this.standstill.renew();
      outlet?.onProgress();
    };
    if (mount === this.#prepared?.request.mount) this.#prepared = undefined;
    return held.operate({ roots, exclude, mount, skip }, (journal, signal) =>
      work(held, journal, new Pace(outlet ? AbortSignal.any([signal, outlet.signal]) : signal, onProgress)),
    );
  }

  /** A failure starts again whatever has been stopped. */
  async #whileStopping<T>(
    selection: Selection,
    outlet: Outlet | undefined,
    work: (held: HeldTree, journal: Journal, pace: Pace) => Promise<T>,
  ): Promise<T> {
    try {
      return await this.#operate(selection, outlet, work);
    } catch (error) {
      // A later restore that took this one's place still needs things stopped.
      if (!(error instanceof SandloftError && error.code === "OPERATION_INTERRUPTED")) await this.standstill.end();
      throw error;
    }
  }

  /** What a process writes as it ends belongs in the undo too, so the save is made again after each ending. */
  async #stopAndSave(
    held: HeldTree,
    journal: Journal,
    request: SaveRequest & Pick<UndoRequest, "stop">,
    pace: Pace,
    outlet: Outlet,
    replacedIn: (saved: Draft) => Promise<string[]>,
  ): Promise<SaveOutcome & { ended: EndedProcess[] }> {
    const ended: EndedProcess[] = [];
    let endings = request.stop ? MOST_ENDINGS : 0;
    if (request.stop) await this.standstill.begin();
    const outcome = await this.#save(held, journal, request, pace, outlet, async (saved) => {
      const draft = new Draft(saved, journal.scope, pace);
      const replaced = await replacedIn(draft);
      const writers = endings-- > 0 ? writersInTheWay(draft, journal.scope, replaced) : undefined;
      if (writers?.size) ended.push(...(await endWriters(writers)));
      return Boolean(writers?.size);
    });
    return { ...outcome, ended: ended.slice(0, MOST_NAMED) };
  }

  /** Saves, and again for as long as `again` says so. The outcome covers them all. */
  async #save(
    held: HeldTree,
    journal: Journal,
    request: SaveRequest,
    pace: Pace,
    outlet: Outlet,
    again: (saved: Tree) => Promise<boolean>,
  ): Promise<SaveOutcome> {
    const parent = held.latest;
    const send: Send = async (chunk) => {
      if (!parent.chunks.has(chunk.hash) && !parent.version?.manifest.includes(chunk.hash)) await outlet.send(chunk);
      await pace.rest();
    };
    const total = { filesRead: 0, rereadBytes: 0, pausedMs: 0, missed: 0 };
    let tree: Tree;
    do {
      const saved = await held.save(journal, request, pace, send);
      for (const key of ["filesRead", "rereadBytes", "pausedMs", "missed"] as const) total[key] += saved[key];
      tree = saved.tree;
    } while (await again(tree));
    const { version, digest } = tree;
    const chunks = version && digest !== parent.digest ? { manifest: version.manifest, data: version.data } : null;
    return { ...total, chunks, leftOut: leftOutOf(journal.leftOut) };
  }

  #restoreOf(held: HeldTree, plan: Plan, alone: boolean): Restore {
    const inPlace = !alone && held.latest.runs.length > 0;
    return new Restore(plan, { alone, inPlace, appended: inPlace ? appendedFiles(plan) : new Set() });
  }

  async #write(held: HeldTree, restore: Restore, ...args: Parameters<Restore["apply"]>): Promise<RestoreResult> {
    await held.restore(restore, ...args);
    return { leftOut: leftOutOf(restore.leftOut) };
  }
}
