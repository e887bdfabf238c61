import type { Clock } from "../../contracts/clock.ts";
import type { SaveResult } from "../../protocol/control.ts";
import { failedWith, hungUp } from "../../protocol/errors.ts";
import type { Checkpoint, Diff, historyOperations, RestoreOutcome, WithLoss } from "../../protocol/history.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { memory, UNCOUNTED_BYTES } from "../../protocol/memory.ts";
import type { Input } from "../../protocol/operation.ts";
import type { Restored } from "../../store/conversations.ts";
import { moveHead } from "../../store/conversations.ts";
import { diff } from "../../store/diff.ts";
import { SavedTree } from "../../store/saved-tree.ts";
import type { Disk } from "../lifecycle/disk.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import { containerLost } from "../lifecycle/saves.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { Activity } from "../state/activity.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";

interface Needs {
  records: RecordView;
  events: Events;
  activity: Activity;
  runtime: Runtime;
  saves: Pick<
    Saves,
    "state" | "collectBy" | "lossRefused" | "lossReported" | "saveVolumes" | "noteSaved" | "noteLeftOut"
  >;
  disk: Pick<Disk, "restore">;
}

type Restore = typeof historyOperations.restoreCheckpoint;

function stoppedBy(result: Restored | undefined): RestoreOutcome["stopped"] {
  return [
    ...(result?.restarted ?? []).map((name) => ({ kind: "service", name }) as const),
    ...(result?.restartedCommand ? [{ kind: "cmd" } as const] : []),
    ...(result?.ended ?? []).map((process) => ({ kind: "process", ...process }) as const),
  ];
}

/** Saves that callers ask for, and what is built on them: checkpoints, restores and diffs. */
export class History {
  constructor(
    private readonly needs: Needs,
    private readonly clock: Clock,
  ) {}

  /** True from a loss until a save or a checkpoint has reported it. Other replies show it, and leave it standing. */
  get lostChanges(): true | undefined {
    return this.needs.saves.state.loss && true;
  }

  save(call: Call): Promise<SaveResult> {
    return this.#reportingLoss(call, () => this.afterSave(call, (result) => result));
  }

  checkpoint(kind: Checkpoint["kind"], name: string | undefined, call: Call): Promise<Checkpoint & SaveResult> {
    return this.#reportingLoss(call, () => this.checkpointQuietly(kind, name, call));
  }

  /** For a checkpoint whose result is not the reply. */
  async checkpointQuietly(
    kind: Checkpoint["kind"],
    name: string | undefined,
    call: Call,
  ): Promise<Checkpoint & SaveResult> {
    const { records, runtime } = this.needs;
    if (kind === "manual") records.store.checkpoints.checkRoom(name);
    // Only a container knows what the image puts in the directories.
    if (!records.store.versions.head) await runtime.ready(call);
    return this.afterSave(call, (result) => ({ ...result, ...this.#name(kind, name) }));
  }

  deleteCheckpoint(reference: string): void {
    this.needs.records.store.checkpoints.delete(reference);
    this.needs.saves.collectBy(this.clock.now() + 1000);
  }

  async restore({ checkpoint, restartServices = true }: Input<Restore>, call: Call): Promise<RestoreOutcome> {
    const { records, activity, runtime } = this.needs;
    records.store.checkpoints.find(checkpoint);
    return activity.during(() =>
      this.#unrescued(call, runtime.undisturbed.bind(runtime), (held) =>
        this.#restore(held, checkpoint, restartServices),
      ),
    );
  }

  /** The head moves before any file does. Whatever then befalls the container, the next one begins at the checkpoint. */
  async #restore(held: Held, reference: string, restartServices: boolean): Promise<RestoreOutcome> {
    const { records, events, runtime, saves, disk } = this.needs;
    const running = records.current.run.state === "running";
    // A restore leaves volumes alone, but one that fails halfway costs the container. It goes on without this if it must.
    if (running) await saves.saveVolumes(held, {}).catch(() => held.signal.throwIfAborted());
    const restored = records.store.checkpoints.find(reference);
    let undo: Checkpoint | undefined;
    const headMoved = (before: Checkpoint): void => {
      undo = before;
      saves.collectBy();
      events.add("restored", `Checkpoint ${restored.name ?? restored.id}. Restore ${before.id} to undo it.`);
    };
    let result: Restored | undefined;
    if (running) {
      result = await runtime.rewrite(held, (begin) =>
        disk.restore(held, {
          version: restored.version,
          restartServices,
          onHeadMoved(before, saved) {
            begin();
            saves.noteSaved(OWN_STORE, { ...saved, changed: false });
            headMoved(before);
          },
        }),
      );
      saves.noteLeftOut("restored", result ?? {});
    } else
      headMoved(moveHead(records.store, records.store.versions.get(restored.version), records.settings.storageQuota));
    // The caller has chosen what the files are to be, so a save can vouch for them again.
    saves.lossRefused();
    return {
      restored,
      undo: undo as Checkpoint,
      stopped: stoppedBy(result),
      leftOut: result?.leftOut?.count ? result.leftOut : undefined,
      lostChanges: this.lostChanges,
    };
  }

  async diff(from: string, to: string | undefined, call: Call): Promise<WithLoss<Diff>> {
    const { store } = this.needs.records;
    const treeOf = (number: number): SavedTree | undefined =>
      number ? new SavedTree(store, store.versions.get(number)) : undefined;
    const since = async (number: () => number): Promise<Diff> => {
      const within = (bytes: number): Diff =>
        diff(treeOf(store.checkpoints.find(from).version), treeOf(number()), bytes);
      const short = within(UNCOUNTED_BYTES);
      if (!short.truncated) return short;
      (await memory.hold("work", 2 * LIMITS.diffBytes))?.handOn();
      return within(LIMITS.diffBytes);
    };
    store.checkpoints.find(from);
    if (to !== undefined) return since(() => store.checkpoints.find(to).version);
    return this.afterSave(call, async ({ version, lostChanges }) => ({ ...(await since(() => version)), lostChanges }));
  }

  /** Saves, and runs `next` before anything else can move the head. */
  async afterSave<T>(call: Call, next: (result: SaveResult, held: Held) => T | Promise<T>): Promise<T> {
    const { records, activity, runtime, saves } = this.needs;
    const saveThenGoOn = async (held: Held): Promise<T> => {
      const { leaving: _, ...result } = await runtime.save(held);
      return next({ ...result, lostChanges: this.lostChanges }, held);
    };
    if (call.passive) return runtime.exclusively(saveThenGoOn);
    return activity.during(() =>
      this.#unrescued(call, runtime.exclusively.bind(runtime), async (held) => {
        try {
          // Success would vouch for writes that went down with the container.
          const { loss } = saves.state;
          if (loss && !loss.refused && records.current.run.state === "asleep") throw containerLost();
          return await saveThenGoOn(held);
        } catch (error) {
          if (failedWith(error, "CONTAINER_LOST") && !call.signal?.aborted) saves.lossRefused();
          throw error;
        }
      }),
    );
  }

  /** A sleeper's files are all in the store, unless a snapshot had to keep them. Then `work` needs it awake. */
  async #unrescued<T>(call: Call, lock: Runtime["exclusively"], work: (held: Held) => Promise<T>): Promise<T> {
    const { records, runtime, saves } = this.needs;
    for (;;) {
      const done = await lock(async (held) => {
        if (call.signal?.aborted) throw hungUp();
        return saves.state.rescue && records.current.run.state === "asleep" ? undefined : { result: await work(held) };
      });
      if (done) return done.result;
      await runtime.ready(call);
    }
  }

  /** Forgets a loss only once a reply to a caller who is still there is about to carry it. */
  async #reportingLoss<T extends SaveResult>({ signal }: Call, save: () => Promise<T>): Promise<T> {
    const result = await save();
    if (signal?.aborted || !this.lostChanges) return result;
    this.needs.saves.lossReported();
    return { ...result, lostChanges: true };
  }

  #name(kind: Checkpoint["kind"], name?: string): Checkpoint {
    const { store } = this.needs.records;
    const { head } = store.versions;
    if (!head) throw containerLost();
    return store.checkpoints.add(head.number, kind, name);
  }
}
