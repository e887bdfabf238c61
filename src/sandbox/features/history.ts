import type { Clock } from "../../contracts/clock.ts";

import type { SaveResult } from "../../protocol/control.ts";
import { failedWith, hungUp } from "../../protocol/errors.ts";
import type { Checkpoint } from "../../protocol/history.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import { containerLost } from "../lifecycle/saves.ts";
import type { Held } from "../lifecycle/turns.ts";
import type { Activity } from "../state/activity.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";

interface Needs {
  records: RecordView;
  activity: Activity;
  runtime: Runtime;
  saves: Pick<Saves, "state" | "collectBy" | "lossRefused" | "lossReported">;
}

type Naming = Pick<Checkpoint, "kind" | "name" | "note">;

/** Saves that callers ask for, and the checkpoints that name them. */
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

  checkpoint(naming: Naming, call: Call): Promise<Checkpoint & SaveResult> {
    return this.#reportingLoss(call, () => this.checkpointQuietly(naming, call));
  }

  /** For a checkpoint whose result is not the reply. */
  async checkpointQuietly(naming: Naming, call: Call): Promise<Checkpoint & SaveResult> {
    const { records, runtime } = this.needs;
    if (naming.kind === "manual") records.store.checkpoints.checkRoom(naming.name);
    // Only a container knows what the image puts in the directories.
    if (!records.store.versions.head) await runtime.ready(call);
    return this.afterSave(call, (result) => ({ ...result, ...this.#name(naming) }));
  }

  deleteCheckpoint(reference: string): void {
    this.needs.records.store.checkpoints.delete(reference);
    this.needs.saves.collectBy(this.clock.now() + 1000);
  }

  /** Runs `work` with the lock held, new calls waiting, and all of a sleeper's files in the store. */
  undisturbed<T>(call: Call, work: (held: Held) => Promise<T>): Promise<T> {
    const { activity, runtime } = this.needs;
    return activity.during(() => this.#unrescued(call, runtime.undisturbed.bind(runtime), work));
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

  #name({ kind, name, note }: Naming): Checkpoint {
    const { store } = this.needs.records;
    const { head } = store.versions;
    if (!head) throw containerLost();
    return store.checkpoints.add(head.number, kind, name, note);
  }
}
