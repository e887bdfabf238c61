import type { StopParams } from "../../contracts/host.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { misbehaved } from "../../protocol/reply.ts";
import { type FreezeRequest, type Frozen, frozen, SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import { pauseOf } from "../../store/transfer.ts";
import type { Events } from "../state/events.ts";
import type { Stopper } from "../state/record.ts";
import { OWN_STORE } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import type { Disk, SaveManner } from "./disk.ts";
import type { Hurry, Patience } from "./patience.ts";
import type { Pulse } from "./pulse.ts";
import type { Run } from "./run.ts";
import type { Saved, Saves } from "./saves.ts";
import { containerLost } from "./saves.ts";
import type { Snapshots } from "./snapshots.ts";
import type { Held } from "./turns.ts";

/** After this long of failed saves, a sandbox that should stop does so, even with no snapshot to keep its files. */
const GIVE_UP_MS = { failing: 3_600_000, silent: 10 * 60_000 };
/** The agent gives the interpreter 10 s for its variables, and processes 3 s to end. */
const FREEZE_MS = 20_000;

/** `unattended`: no caller hears of a failure. `rescueAtOnce`: a snapshot is better than one more minute of running. */
const MANNERS: Record<Stopper, { urgency: Hurry["urgency"]; unattended: boolean; rescueAtOnce: boolean }> = {
  caller: { urgency: "sleep", unattended: false, rescueAtOnce: false },
  deadline: { urgency: "sleep", unattended: true, rescueAtOnce: false },
  platform: { urgency: "sleep", unattended: true, rescueAtOnce: true },
  budget: { urgency: "urgent", unattended: true, rescueAtOnce: true },
  silence: { urgency: "urgent", unattended: true, rescueAtOnce: true },
};

const MOST_ENDED_NAMED = 12;

function describeFreeze({ ended = [], unsent }: Frozen): string {
  const more = ended.length > MOST_ENDED_NAMED ? `, and ${ended.length - MOST_ENDED_NAMED} more` : "";
  const names = ended.slice(0, MOST_ENDED_NAMED).map((name) => name.slice(0, 120));
  const loss = unsent ? ` The last changes in a mount are lost: ${unsent}` : "";
  return (ended.length > 0 ? ` It ended: ${names.join(", ")}${more}.` : "") + loss;
}

export interface StopRequest {
  by: Stopper;
  /** For the event. */
  reason: string;
  /** Asked again at the last moment at which the stop can be called off. */
  wanted?(): boolean;
}

interface Needs {
  records: RecordView;
  events: Events;
  run: Run;
  disk: Disk;
  saves: Saves;
  snapshots: Snapshots;
  pulse: Pulse;
  patience: Patience;
  /** Takes from a container that is frozen and saved what is to outlast it, such as logs. */
  beforeStop(signal: AbortSignal): Promise<void>;
  roomForVariables(): number;
  /** Tells the class. */
  onStopped(params: StopParams): void;
}

/** The ways from a container to none: a sleep, which saves it first, and a loss, which cannot. */
export class Shutdown {
  /** The latest container that this instance put to sleep. */
  lastSlept: string | undefined;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** Has every transfer keep to a stop's pace while `work` runs. */
  hurried<T>({ by, wanted }: Omit<StopRequest, "reason">, work: () => Promise<T>): Promise<T> {
    return this.needs.patience.hurried({ urgency: MANNERS[by].urgency, wanted }, work);
  }

  /** Saves if there is a container, and records its loss if it turns out to be gone. */
  async save(held: Held, manner: SaveManner = {}): Promise<Saved> {
    const { records, saves } = this.needs;
    if (records.current.run.state === "asleep") return saves.head;
    return saves.save(held, manner).catch((error) => this.saveFailed(held, error));
  }

  /** Records why a save failed, which may be that the container is gone, and throws the error for the caller. */
  async saveFailed(held: Held, error: unknown): Promise<never> {
    held.signal.throwIfAborted();
    if (!(await this.needs.pulse.isLost(error))) throw this.needs.saves.failed(error);
    await this.lose(held, "The container was gone when it was to be saved.");
    throw containerLost();
  }

  /** Saves and stops. If the save fails the container stays, unless a snapshot keeps its files or time has run out. */
  async sleep(held: Held, { by, reason, wanted = () => true }: StopRequest): Promise<void> {
    const { run, saves } = this.needs;
    if (run.state !== "running" || !wanted()) return;
    try {
      // Most of the work is done while calls are still served, and a save that cannot work ends no process.
      if (saves.state.dueAt !== undefined && by !== "silence") await this.save(held);
    } catch (error) {
      // One that the writers got in the way of will work once they have ended.
      if (run.state !== "running" || (pauseOf(error) === undefined && !this.#mustStop(by, error))) throw error;
    }
    if (!wanted()) return;
    run.enter(held, { state: "saving", start: run.start, reason, by });
    await this.finishSleep(held);
  }

  /** Goes on from "saving" or "stopping", whichever instance began it. */
  async finishSleep(held: Held): Promise<void> {
    const { records, events, run, saves, pulse } = this.needs;
    const phase = records.current.run;
    if (phase.state !== "saving" && phase.state !== "stopping") return;
    let { reason } = phase;
    if (phase.state === "saving") {
      const ended = await this.hurried(phase, () => this.#secureFiles(held, phase.by));
      if (!ended) return;
      await pulse.readMeter();
      reason += describeFreeze(ended);
      run.enter(held, { state: "stopping", start: run.start, reason });
    }
    this.lastSlept = run.container;
    await this.platform.machine.stop();
    const rescued = saves.state.failing ? " It could not be saved, so a platform snapshot holds the files." : "";
    this.#ended(held, true, undefined);
    events.add("slept", reason + rescued);
  }

  /** Gives up the container without saving it. */
  async lose(held: Held, cause: string, exitCode?: number): Promise<void> {
    const { records, events, saves } = this.needs;
    await this.platform.machine.stop();
    const version = records.store.versions.head?.number;
    const saved = version ? `the last save, version ${version}` : "their start";
    this.#ended(held, false, exitCode);
    events.add("lost", `${cause} The files are back at ${saves.state.rescue ? "the last snapshot" : saved}.`);
  }

  /**
   * Saves the volumes and sends to the buckets, which outlive a sandbox that is to be destroyed. A failure stops one
   * destroy, and not the next. Gives what the event should add.
   */
  async secureShared(held: Held): Promise<string> {
    const { saves, pulse } = this.needs;
    try {
      const { unsent } = await this.#freeze(held);
      await saves.saveVolumes(held, { fullScan: true });
      return describeFreeze({ unsent });
    } catch (cause) {
      held.signal.throwIfAborted();
      if (saves.destroyWasRefused || (await pulse.isLost(cause))) return VOLUME_CHANGES_LOST;
      await this.thaw(held);
      const { code, message } = saves.failed(cause);
      saves.noteDestroyRefused();
      throw new SandloftError(code, `${message} Destroy it again to give up the volume's unsaved changes.`);
    }
  }

  /** If this fails, the next call that the agent refuses has it done again. */
  async thaw(held: Held): Promise<void> {
    this.needs.saves.noteUse();
    await this.needs.disk.tell(held, SYNC_PATH.thaw, {}, FREEZE_MS).catch(() => held.signal.throwIfAborted());
  }

  /** Names the processes that it ended. It gives nothing if the container had to be given up, and throws if that is to go on running. */
  async #secureFiles(held: Held, by: Stopper): Promise<Frozen | undefined> {
    const { records, run, saves, snapshots, pulse, patience, beforeStop } = this.needs;
    let ended: Frozen | undefined;
    try {
      if (by === "silence" && pulse.silentSince !== undefined) throw saves.failed(misbehaved("does not answer"));
      // A save that cannot work is no reason to end the processes.
      if (patience.outOfTime(OWN_STORE)) throw saves.failed(patience.outOfTime(OWN_STORE));
      ended = await this.#freeze(held).catch(async (error) => {
        // A container that is gone is for the save to find. One that is there may still be running its writers.
        held.signal.throwIfAborted();
        if (!(await pulse.isLost(error))) throw saves.failed(error);
        return {};
      });
      const { leftOut } = await this.save(held, { fullScan: true });
      const limit = { ms: FREEZE_MS, error: () => misbehaved("was slow with its logs"), outer: held.signal };
      await within(this.platform.clock, limit, beforeStop).catch(() => held.signal.throwIfAborted());
      if (records.settings.keepSystem) await snapshots.keepSystem(held, !leftOut?.count);
      return ended;
    } catch (error) {
      if (run.state !== "saving") throw error;
      const mustStop = this.#mustStop(by, error);
      // What is written after the snapshot is lost. So it is frozen first, and if that cannot be done, the loss is told.
      if (mustStop && patience.outOfTime(OWN_STORE) && pulse.silentSince === undefined)
        ended ??= await this.#freeze(held).catch(() => void held.signal.throwIfAborted());
      if (mustStop && (await snapshots.takeRescue(held))) {
        if (!ended) saves.noteLoss();
        return ended ?? {};
      }
      if (mustStop && this.#waitedInVain(by)) {
        await this.lose(held, "It could not be saved, and the platform took no snapshot.");
        return undefined;
      }
      await this.thaw(held);
      run.enter(held, { state: "running", start: run.start });
      throw error;
    }
  }

  async #freeze(held: Held): Promise<Frozen> {
    const { run, disk } = this.needs;
    const ms = FREEZE_MS + (run.start.mounted ? LIMITS.mountMs : 0);
    return (
      frozen.safeParse(
        await disk.tell(
          held,
          SYNC_PATH.freeze,
          { variableBytes: this.needs.roomForVariables() } satisfies FreezeRequest,
          ms,
        ),
      ).data ?? {}
    );
  }

  /** Call it when a save has stood in the way of a stop. */
  #mustStop(by: Stopper, failure: unknown): boolean {
    const { saves, pulse } = this.needs;
    if (MANNERS[by].unattended) saves.noteStopFailed();
    // Waiting helps where a person can mend the cause, such as a full quota. It does not help with a stuck agent.
    const stuck = failedWith(failure, "AGENT_MISBEHAVED") || pulse.silentSince !== undefined;
    return stuck || MANNERS[by].rescueAtOnce || this.#waitedInVain(by);
  }

  #waitedInVain(by: Stopper): boolean {
    const { saves, pulse } = this.needs;
    const limitMs = pulse.silentSince === undefined ? GIVE_UP_MS.failing : GIVE_UP_MS.silent;
    return (saves.failingForMs(MANNERS[by].unattended) ?? 0) >= limitMs;
  }

  #ended(held: Held, saved: boolean, exitCode: number | undefined): void {
    const { run, saves, onStopped } = this.needs;
    run.enter(held, { state: "asleep", exitCode });
    saves.containerEnded(saved);
    onStopped(exitCode === undefined ? { exitCode: 0, reason: "runtime_signal" } : { exitCode, reason: "exit" });
  }
}

export const VOLUME_CHANGES_LOST = " Changes to its volumes that could not be saved are lost.";
