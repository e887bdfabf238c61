import type { SaveResult } from "../protocol/control.ts";
import { toMs } from "../protocol/duration.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { Lock } from "../protocol/lock.ts";
import { SYNC_PATH } from "../protocol/sync.ts";
import { Refused } from "./agent.ts";
import { boot, configure } from "./boot.ts";
import { Hooks } from "./hooks.ts";
import { containerLost, isLost } from "./loss.ts";
import type { Ending } from "./machine.ts";
import type { Parts } from "./parts.ts";
import { notFound } from "./record.ts";
import { OVER_MONTHLY_BUDGET } from "./reporter.ts";
import { headAsResult, saveFailed, saveNow, takeSnapshot } from "./saver.ts";

/** After this long of failed saves, a sandbox that should sleep stops all the same. */
const GIVE_UP_MS = 3_600_000;
const START_ATTEMPTS = 3;

/**
 * The state machine: asleep → starting → running → stopping → asleep. Transitions run one at a time,
 * and each begins by settling whatever a crash or an eviction left, from storage and the platform alone.
 */
export class Lifecycle {
  readonly #lock = new Lock();
  readonly #hooks = new Hooks();
  #preemption = new AbortController();
  #waking: Promise<void> | undefined;
  #holdingCalls = false;
  /** How the running container ended, once the platform has said. */
  #exitCode: number | undefined;

  constructor(private readonly parts: Parts) {}

  /** Picks up a container that outlived the previous instance of the object. */
  resume(): void {
    const { records, machine } = this.parts;
    if (records.stored && machine.running) this.#watch(machine.adopt());
  }

  /** A call can go to the container at once. */
  get isReady(): boolean {
    this.parts.egress.noticeDeploy();
    const record = this.parts.records.live;
    const running = record?.state === "running" && this.parts.machine.running;
    return running && !record.reconfigure && !record.rewriting && !this.#holdingCalls && !this.#hooks.preparing;
  }

  /** Runs `work` with the lock held and the state settled. A destroy aborts its signal. */
  async exclusively<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    try {
      return await this.#lock.run(async () => {
        this.#preemption = new AbortController();
        const { signal } = this.#preemption;
        await this.#settle(signal);
        return work(signal);
      });
    } finally {
      await this.#hooks.runQueued();
    }
  }

  /** The same, with new calls waiting until it is over. */
  undisturbed<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return this.exclusively(async (signal) => {
      this.#holdingCalls = true;
      try {
        return await work(signal);
      } finally {
        this.#holdingCalls = false;
      }
    });
  }

  /** Resolves when a call can go to the container. However many ask at once, one container starts. */
  async ready(wake = this.parts.records.settings.autoWake): Promise<void> {
    for (let attempt = 0; !this.isReady; attempt++) {
      const { boot, state, id } = this.parts.records.current;
      if (this.#hooks.preparing) await this.#hooks.preparing;
      else if (state === "asleep" && boot > 0 && !wake) {
        throw new SandloftError("SANDBOX_ASLEEP", `Sandbox '${id}' is asleep and has "autoWake" off. Wake it first.`);
      } else if (attempt > START_ATTEMPTS && !this.#holdingCalls) {
        throw new SandloftError(
          "CONTAINER_UNAVAILABLE",
          "The container keeps ending as it starts. The events say how.",
        );
      } else {
        await this.#wakeOnce(wake);
      }
    }
  }

  /** Resolves once a container, if there is one, has the present settings. Wakes nothing. */
  async applySettings(): Promise<void> {
    const pending = (): boolean =>
      this.parts.records.live?.state !== "asleep" && Boolean(this.parts.records.live?.reconfigure);
    while (pending()) await this.exclusively(async (signal) => (pending() ? this.#wake(false, signal) : undefined));
  }

  /** Saves if there is a container. Call it under the lock. */
  async save(signal: AbortSignal): Promise<SaveResult & { leaving?: boolean }> {
    if (this.parts.records.current.state === "asleep") return headAsResult(this.parts);
    try {
      return await saveNow(this.parts, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (await isLost(this.parts, error)) {
        await this.lose("The container was gone when it was to be saved.");
        throw containerLost();
      }
      throw saveFailed(this.parts, error);
    }
  }

  /** Saves and stops, unless by then `stillWanted` says no. If the save fails, the container stays. */
  sleep(reason: string, stillWanted: () => boolean = () => true): Promise<void> {
    const { records } = this.parts;
    return this.exclusively(async (signal) => {
      if (records.current.state !== "running" || !stillWanted()) return;
      try {
        // Most of the work is done while calls are still served, and a save that cannot work ends no process.
        if (records.current.saveAt !== undefined) await this.save(signal);
      } catch (error) {
        if (!this.#shouldGiveUp()) throw error;
      }
      if (!stillWanted()) return;
      records.update({ state: "stopping", stopping: { reason } });
      await this.#finishSleep(signal);
    });
  }

  async destroy(reason = "It was asked to."): Promise<void> {
    const { records, machine, host, events, meter } = this.parts;
    if (!records.stored) throw notFound(records.id);
    await this.#saveVolumes();
    await meter.sample();
    if (records.live) events.add("destroyed", reason);
    records.update({ doomed: true });
    this.#preemption.abort(new SandloftError("OPERATION_INTERRUPTED", "The sandbox was destroyed during this call."));
    await this.#lock.run(async () => {
      if (!records.stored?.doomed || !machine.running) return;
      await machine.stop();
      this.#hooks.later(() => host.onStop({ exitCode: 137, reason: "runtime_signal" }));
    });
    // The hook comes before the wipe, so that whatever it stores goes too.
    await this.#hooks.runQueued();
    await this.exclusively(async () => {});
  }

  /** After a call to start `boot` failed: if that container is lost, records it and says so. */
  async recover(boot: number, error: unknown): Promise<boolean> {
    const { records } = this.parts;
    const same = (): boolean => records.live?.boot === boot && records.live.state === "running";
    if (same() && !(await isLost(this.parts, error))) return false;
    await this.exclusively(async () => {
      if (same())
        await this.lose(
          error instanceof Refused ? "The container restarted by itself." : "The container stopped answering.",
        );
    });
    return true;
  }

  /**
   * Brings a running container's disk in line with stores that have already moved. If that fails or is
   * cut short, the container goes and the next one begins from the stores. Call it under the lock.
   */
  async rewrite(work: () => Promise<void>): Promise<void> {
    const { records, activity } = this.parts;
    records.update({ rewriting: true, saveAt: undefined });
    try {
      await work();
      records.update({ rewriting: undefined });
      activity.use();
    } catch (error) {
      await this.lose(`Its files could not be changed in place (${messageOf(error)}), so the container was replaced.`);
    }
  }

  /** Gives up the container without saving it. Call it under the lock. */
  async lose(cause: string, exitCode?: number): Promise<void> {
    const { records, events } = this.parts;
    const record = records.current;
    const version = records.store.versions.head?.number;
    events.add(
      "lost",
      `${cause} The files are back at ${version ? `the last save, version ${version}` : "their start"}.`,
    );
    if (record.saveAt !== undefined) records.update({ lostChanges: true });
    await this.#stop(exitCode);
  }

  /** A volume outlives its writer. A failure stops one destroy, and since it is then on record, not the next. */
  async #saveVolumes(): Promise<void> {
    const { records, disk } = this.parts;
    const atStake = (): boolean => ["running", "stopping"].includes(records.live?.state ?? "");
    if (!atStake() || records.settings.volumes.every(({ readOnly }) => readOnly)) return;
    await this.undisturbed(async (signal) => {
      if (!atStake()) return;
      try {
        await disk.tell(SYNC_PATH.freeze, {}, signal);
        await disk.saveVolumes(signal);
      } catch (cause) {
        if (signal.aborted || records.live?.unsaved || (await isLost(this.parts, cause))) return;
        await disk.tell(SYNC_PATH.thaw, {}, signal).catch(console.error);
        const { code, message } = saveFailed(this.parts, cause);
        throw new SandloftError(code, `${message} Destroy it again to give up the volume's unsaved changes.`);
      }
    });
  }

  /** Callers share one start and its failure. The sharing ends with the lock, so that `onStart` can call in. */
  #wakeOnce(wake: boolean): Promise<void> {
    const over = (): void => {
      if (this.#waking === mine) this.#waking = undefined;
    };
    const mine: Promise<void> =
      this.#waking ?? this.exclusively((signal) => this.#wake(wake, signal).finally(over)).finally(over);
    this.#waking = mine;
    return mine;
  }

  async #settle(signal: AbortSignal): Promise<void> {
    const { records, machine } = this.parts;
    const record = records.stored;
    if (!record) return;
    if (record.doomed) {
      await machine.stop();
      this.#hooks.forget();
      await this.parts.reporter.farewell();
      await records.wipe();
    } else if (record.state === "stopping") {
      // A failure is on record, and is not the concern of whoever came next.
      await this.#finishSleep(signal).catch(() => signal.throwIfAborted());
    } else if (record.state === "running") {
      const code = this.#exitCode;
      if (!machine.running)
        await this.lose(`The container ${code === undefined ? "stopped" : `exited with code ${code}`}.`, code);
      else if (record.rewriting) await this.lose("A restore was interrupted, so the container was replaced.");
    } else if (record.state === "starting" || machine.running) {
      await machine.stop();
      records.update({ state: "asleep" });
    }
  }

  async #wake(wake: boolean, signal: AbortSignal): Promise<void> {
    const { records, machine, events, host, meter, reporter } = this.parts;
    const { refusal } = meter;
    if (refusal && (wake || records.current.state === "asleep")) throw refusal;
    if (records.current.state === "running") {
      // It is still running only because its save has failed.
      if (wake && reporter.overBudget) throw new SandloftError("BUDGET_EXCEEDED", OVER_MONTHLY_BUDGET);
      if (Boolean(records.current.sealed) === this.parts.egress.sealed) return this.#reconfigure(signal);
      records.update({
        state: "stopping",
        stopping: { reason: 'Its "network" changed, which needs a new container.' },
      });
      await this.#finishSleep(signal);
      if (refusal) return;
    } else if (!wake && records.current.boot > 0) return;
    const startedAt = Date.now();
    // An expiry that has put the sandbox to sleep is spent. Otherwise it could never run again.
    const { expiresAt, onExpire } = records.settings;
    if (onExpire === "sleep" && expiresAt !== null && Date.parse(expiresAt) <= startedAt) {
      records.update({ settings: { ...records.current.settings, expiresAt: null } });
    }
    await reporter.acquire(() => records.update({ state: "starting", reconfigure: undefined, exitCode: undefined }));
    try {
      const { ended } = await boot(this.parts, signal);
      // The image's CMD may already be writing.
      records.update({ state: "running", saveAt: Date.now() + toMs(records.settings.saveEvery) });
      this.#watch(ended);
    } catch (cause) {
      signal.throwIfAborted();
      const message = `The container did not start: ${messageOf(cause)}`;
      const error =
        cause instanceof SandloftError
          ? cause
          : new SandloftError("CONTAINER_UNAVAILABLE", message, { retryable: true });
      events.add("start-failed", error.message);
      await machine.stop();
      records.update({ state: "asleep" });
      this.#hooks.later(() => host.onError(error));
      throw error;
    }
    const version = records.store.versions.head?.number;
    events.add(
      "started",
      `Ready in ${Date.now() - startedAt} ms${version ? `, with version ${version} restored` : ""}.`,
    );
    this.#hooks.prepare(() => host.onStart());
  }

  async #reconfigure(signal: AbortSignal): Promise<void> {
    const { records } = this.parts;
    const { reconfigurations } = records;
    if (!records.current.reconfigure) return;
    try {
      await configure(this.parts, false, signal);
      if (records.reconfigurations === reconfigurations) records.update({ reconfigure: undefined });
    } catch (error) {
      if (signal.aborted || !(await isLost(this.parts, error))) throw error;
      await this.lose("The container stopped answering.");
    }
  }

  async #finishSleep(signal: AbortSignal): Promise<void> {
    const { records, disk, events, machine } = this.parts;
    const { reason = "", saved } = records.current.stopping ?? {};
    if (!saved) {
      try {
        // If this fails, so will the save, which knows what to do about it.
        await disk.tell(SYNC_PATH.freeze, {}, signal).catch(() => signal.throwIfAborted());
        await this.save(signal);
        if (records.settings.keepSystem) await takeSnapshot(this.parts, "system", signal);
      } catch (error) {
        if (signal.aborted || records.current.state === "asleep") throw error;
        if (!this.#shouldGiveUp()) {
          await disk.tell(SYNC_PATH.thaw, {}, signal).catch(console.error);
          records.update({ state: "running", stopping: undefined });
          throw error;
        }
        if (!(await takeSnapshot(this.parts, "rescue", signal))) return this.lose("Saves failed for an hour.");
      }
      await this.parts.meter.sample();
      records.update({ stopping: { reason, saved: true } });
    }
    await machine.stop();
    const rescued = records.current.unsaved ? " Saves failed for an hour, so a platform snapshot holds the files." : "";
    events.add("slept", reason + rescued);
    await this.#stop(undefined, { collectAt: Date.now() });
  }

  #shouldGiveUp(): boolean {
    const record = this.parts.records.live;
    return record?.state !== "asleep" && Date.now() - (record?.unsaved?.since ?? Date.now()) >= GIVE_UP_MS;
  }

  async #stop(exitCode: number | undefined, also: { collectAt?: number } = {}): Promise<void> {
    const { records, machine, host } = this.parts;
    const { rescue, unsaved } = records.current;
    await machine.stop();
    const over = { stopping: undefined, rewriting: undefined, saveAt: undefined, token: undefined };
    records.update({ ...over, ...also, state: "asleep", exitCode, unsaved: rescue && unsaved });
    this.#hooks.forget();
    const params =
      exitCode === undefined
        ? ({ exitCode: 0, reason: "runtime_signal" } as const)
        : ({ exitCode, reason: "exit" } as const);
    this.#hooks.later(() => host.onStop(params));
  }

  #watch(ended: Promise<Ending>): void {
    const boot = this.parts.records.stored?.boot;
    this.#exitCode = undefined;
    ended
      .then(async ({ exitCode }) => {
        const record = this.parts.records.live;
        if (record?.boot !== boot || record?.state !== "running") return;
        this.#exitCode = exitCode;
        await this.exclusively(async () => {});
      })
      .catch(console.error);
  }
}
