import type { Host } from "../../contracts/host.ts";
import type { Ending } from "../../contracts/machine.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { hungUp, interrupted, messageOf, SandloftError, unavailable } from "../../protocol/errors.ts";
import { unlessAborted } from "../../protocol/waiting.ts";
import { EditRefused } from "../../store/conversations.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Reporter } from "../accounting/reporter.ts";
import type { Activity } from "../state/activity.ts";
import { expiryOf } from "../state/deadlines.ts";
import type { Events } from "../state/events.ts";
import { OWN_STORE, startOf } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import { notFound } from "../state/records.ts";
import type { StoredSettings } from "../state/settings.ts";
import { Refused } from "./agent.ts";
import type { Boot } from "./boot.ts";
import type { SaveManner } from "./disk.ts";
import type { Filling } from "./filling.ts";
import { PromiseBroken } from "./filling.ts";
import type { Hooks } from "./hooks.ts";
import type { Pulse } from "./pulse.ts";
import type { Run } from "./run.ts";
import { destroyedMeanwhile } from "./run.ts";
import type { Fate, Runtime } from "./runtime.ts";
import type { Saved, Saves } from "./saves.ts";
import { writableVolumes } from "./saves.ts";
import type { Setup } from "./setup.ts";
import type { Shutdown, StopRequest } from "./shutdown.ts";
import { VOLUME_CHANGES_LOST } from "./shutdown.ts";
import type { Held } from "./turns.ts";
import { Turns } from "./turns.ts";
import type { Watcher } from "./watcher.ts";

/** How many containers one call sees end as they start, before it gives up. */
const START_ATTEMPTS = 4;

interface Needs {
  records: RecordView;
  settings: StoredSettings;
  events: Events;
  activity: Activity;
  meter: Meter;
  reporter: Reporter;
  run: Run;
  pulse: Pulse;
  saves: Saves;
  setup: Setup;
  boot: Boot;
  filling: Filling;
  shutdown: Shutdown;
  watcher: Watcher;
  hooks: Hooks;
  host: Host;
  /** Leaves what is to outlast the sandbox with the audit log. It throws if that fails. */
  bequeath(): Promise<void>;
  /** Deletes the record and the store. */
  wipe(): Promise<void>;
}

/**
 * The state machine. Transitions run one at a time, and each begins by settling whatever a crash or an eviction left,
 * from storage and the platform alone.
 */
export class Lifecycle implements Runtime {
  readonly #turns = new Turns();
  #waking: Promise<void> | undefined;
  #preparing: { container: string | undefined; done: Promise<void> } | undefined;
  #holdingCalls = false;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock" | "config">,
  ) {}

  get container(): string | undefined {
    return this.needs.run.container;
  }

  get isReady(): boolean {
    return this.#isUp && !this.#awaitsOnStart;
  }

  /** Why no container may run now, if a budget says so. */
  get overBudget(): SandloftError | undefined {
    return this.needs.meter.refusal ?? this.needs.reporter.refusal;
  }

  async exclusively<T>(work: (held: Held) => Promise<T>): Promise<T> {
    try {
      return await this.#turns.take(async (held) => {
        try {
          await this.#settle(held);
          return await work(held);
        } catch (error) {
          // Whatever a pre-empted turn then tripped over, the cause is the destroy.
          held.signal.throwIfAborted();
          throw error;
        }
      });
    } finally {
      await this.needs.hooks.runQueued();
    }
  }

  undisturbed<T>(work: (held: Held) => Promise<T>): Promise<T> {
    return this.exclusively(async (held) => {
      this.#holdingCalls = true;
      try {
        return await work(held);
      } finally {
        this.#holdingCalls = false;
      }
    });
  }

  /** Resolves once no transition is under way or left over. */
  settled(): Promise<void> {
    return this.exclusively(async () => {});
  }

  async ready({ wake, signal }: { wake?: boolean; signal?: AbortSignal } = {}): Promise<void> {
    const { records, activity } = this.needs;
    if (this.isReady) return;
    const { identity, starts } = records.current;
    await activity.during(async () => {
      while (!this.isReady) {
        const record = records.current;
        const mayWake = (wake ?? records.settings.autoWake) || record.starts.count === 0;
        if (record.run.state === "asleep" && !mayWake) {
          const message = `Sandbox '${record.id}' is asleep and has "autoWake" off. Wake it first.`;
          throw new SandloftError("SANDBOX_ASLEEP", message);
        }
        if (!this.#isUp && record.starts.count - starts.count >= START_ATTEMPTS) {
          throw new SandloftError(
            "CONTAINER_UNAVAILABLE",
            "The container keeps ending as it starts. The events say how.",
          );
        }
        await unlessAborted(this.#isUp ? this.#prepare() : this.#wakeOnce(mayWake), signal).catch((error) => {
          throw signal?.aborted ? hungUp() : error;
        });
        if (records.current.identity.incarnation !== identity.incarnation) throw destroyedMeanwhile();
      }
    });
  }

  async applySettings(): Promise<void> {
    const { run, setup } = this.needs;
    const before = run.container;
    while (setup.pending) await this.exclusively(async (held) => (setup.pending ? this.#bringInLine(held) : undefined));
    if (run.container !== before && this.#isUp && this.#awaitsOnStart) await this.#prepare();
  }

  save(held: Held, manner?: SaveManner): Promise<Saved> {
    return this.needs.shutdown.save(held, manner);
  }

  sleep(request: StopRequest): Promise<void> {
    const { shutdown } = this.needs;
    return shutdown.hurried(request, () => this.exclusively((held) => shutdown.sleep(held, request)));
  }

  async destroy({ reason, wanted = () => true }: Omit<StopRequest, "by">): Promise<void> {
    const { records, run, saves, pulse, shutdown, hooks, host } = this.needs;
    const { machine } = this.platform;
    if (!records.stored) throw notFound(records.id);
    const { incarnation } = records.stored.identity;
    // Nothing is awaited between the last look at `wanted` and the change of state, so an extension either holds or fails.
    const begin = (note: string): boolean => {
      if (records.stored?.identity.incarnation !== incarnation || (records.live && !wanted())) return false;
      const rescued = Object.keys(saves.state.rescue?.heads ?? {}).some((store) => store !== OWN_STORE);
      if (records.live) this.needs.events.add("destroyed", reason + (rescued ? VOLUME_CHANGES_LOST : note));
      run.beginDestroy();
      return true;
    };
    const changesAtStake = (): boolean =>
      (run.state === "running" || run.state === "rewriting" || run.state === "saving") &&
      (writableVolumes(records.settings).length > 0 || records.settings.mounts.some(({ readOnly }) => !readOnly));

    await pulse.readMeter();
    const begun = !changesAtStake()
      ? begin("")
      : await shutdown.hurried({ by: "caller", wanted }, () =>
          this.undisturbed(async (held) => {
            if (!changesAtStake() || !wanted()) return begin("");
            if (begin(await shutdown.secureShared(held))) return true;
            await shutdown.thaw(held);
            return false;
          }),
        );
    if (!begun) return;
    if (run.state === "destroying") this.#turns.preempt(destroyedMeanwhile());
    await this.#turns.take(async (held) => {
      if (run.state !== "destroying" || !machine.running) return;
      await machine.stop();
      run.enter(held, { state: "destroyed" });
      hooks.later(() => host.onStop({ exitCode: 137, reason: "runtime_signal" }));
    });
    // The hook comes before the wipe, so that whatever it stores goes too.
    await hooks.runQueued();
    await this.settled();
  }

  async recover(container: string | undefined, failure: unknown): Promise<Fate> {
    const { run, pulse, shutdown } = this.needs;
    const same = (): boolean => run.container === container && run.state === "running";
    if (failure instanceof Refused && failure.reason === "stopping") {
      // If the sandbox is running once the lock is free, a sleep was called off and the agent missed the news.
      await this.exclusively(async (held) => (same() ? shutdown.thaw(held) : undefined));
    } else if (!same() || (await pulse.isLost(failure))) {
      const restarted = this.platform.machine.running;
      await this.exclusively(async (held) => {
        if (same() && restarted && (await pulse.isLost(failure)))
          await shutdown.lose(held, "The container restarted by itself.");
      });
    }
    return run.container === container ? "there" : shutdown.lastSlept === container ? "slept" : "lost";
  }

  async rewrite<T>(held: Held, work: (begin: () => void) => Promise<T>): Promise<T | undefined> {
    const { run, saves, shutdown } = this.needs;
    let over = false;
    const begin = (): void => {
      // Work that was given up on may still be running, and must not change a state that is no longer its own.
      if (over) throw interrupted("The restore was given up");
      run.enter(held, { state: "rewriting", start: run.start });
    };
    try {
      const result = await work(begin);
      run.enter(held, { state: "running", start: run.start });
      saves.noteUse();
      return result;
    } catch (error) {
      over = true;
      if (run.state !== "rewriting" && error instanceof EditRefused) {
        // Services were stopped and have started again, and may write.
        saves.noteUse();
        throw error.cause;
      }
      if (run.state !== "rewriting") return shutdown.saveFailed(held, error);
      const cause = `Its files could not be changed in place (${messageOf(error)}), so the container was replaced.`;
      await shutdown.lose(held, cause);
      return undefined;
    }
  }

  finishCreation(held: Held): void {
    this.needs.run.enter(held, { state: "asleep" });
  }

  /** The container runs with the present settings, and nothing has asked calls to wait. */
  get #isUp(): boolean {
    const { run, setup } = this.needs;
    const running = run.state === "running" && this.platform.machine.running;
    return running && !this.#holdingCalls && !setup.pending && !this.overBudget;
  }

  /** A hook's own calls do not wait for it. */
  get #awaitsOnStart(): boolean {
    const { records, hooks } = this.needs;
    return startOf(records.stored)?.awaitsOnStart === true && !(this.#preparing && hooks.inside);
  }

  /** Callers share one run of `onStart` for each container, and its failure. The next call after a failure runs it again. */
  #prepare(): Promise<void> {
    const { run, events, hooks, host } = this.needs;
    const { container } = run;
    if (this.#preparing && this.#preparing.container === container) return this.#preparing.done;
    const done: Promise<void> = Promise.resolve()
      .then(() => hooks.run(() => host.onStart()))
      .then(
        () => {
          if (run.container === container) run.amend({ awaitsOnStart: undefined });
        },
        (cause) => {
          const message = `The class's onStart failed, and runs again before the next call: ${messageOf(cause)}`;
          if (run.container === container) events.add("start-failed", message);
          throw new SandloftError("ON_START_FAILED", message);
        },
      )
      .finally(() => {
        if (this.#preparing?.done === done) this.#preparing = undefined;
      });
    this.#preparing = { container, done };
    return done;
  }

  /** Callers share one start and its failure. The sharing ends with the lock, so that a hook can call in. */
  #wakeOnce(mayWake: boolean): Promise<void> {
    const over = (): void => {
      if (this.#waking === mine) this.#waking = undefined;
    };
    const mine: Promise<void> =
      this.#waking ?? this.exclusively((held) => this.#wake(held, mayWake).finally(over)).finally(over);
    this.#waking = mine;
    return mine;
  }

  async #settle(held: Held): Promise<void> {
    const { run, reporter, boot, shutdown, watcher } = this.needs;
    const { machine } = this.platform;
    switch (run.state) {
      case "creating":
      case "destroying":
      case "destroyed":
        await machine.stop();
        run.enter(held, { state: "destroyed" });
        await this.needs.bequeath();
        await reporter.farewell();
        return this.needs.wipe();
      case "saving":
      case "stopping":
        // A failed save is on record, and is not the concern of whoever came next.
        return shutdown.finishSleep(held).catch((error) => {
          if (held.signal.aborted || run.state === "saving" || run.state === "stopping") throw error;
        });
      case "rewriting":
        return shutdown.lose(held, "A restore was interrupted, so the container was replaced.");
      case "running": {
        const code = watcher.exitCode;
        const how = code === undefined ? "stopped" : `exited with code ${code}`;
        return machine.running ? undefined : shutdown.lose(held, `The container ${how}.`, code);
      }
      case "starting": {
        const launched = await boot.findInterrupted(held);
        // A failure is on record, and is not the concern of whoever came next.
        if (launched)
          await this.#boot(held, () => boot.resume(held, launched)).catch(() => held.signal.throwIfAborted());
        if (run.state !== "starting") return;
        await machine.stop();
        return run.enter(held, { state: "asleep" });
      }
      default:
        if (machine.running) await machine.stop();
    }
  }

  async #wake(held: Held, mayWake: boolean): Promise<void> {
    const { records, meter } = this.needs;
    const running = records.current.run.state === "running";
    // A sleeper asks the Registry about the monthly budget afresh.
    const refusal = running ? this.overBudget : meter.refusal;
    if (refusal) throw refusal;
    if (running) await this.#bringInLine(held);
    else if (mayWake) await this.#start(held);
  }

  async #bringInLine(held: Held): Promise<void> {
    const { run, setup, saves, pulse, shutdown } = this.needs;
    if (!setup.pending) return;
    if (run.start.sealed !== setup.sealed) {
      const reason = 'Its "network" changed, which needs a new container.';
      run.enter(held, { state: "saving", start: run.start, reason, by: "caller" });
      await shutdown.finishSleep(held);
      return this.overBudget ? undefined : this.#start(held);
    }
    // A service that this starts may write at once.
    saves.noteUse();
    try {
      await setup.apply(held);
    } catch (error) {
      held.signal.throwIfAborted();
      if (await pulse.isLost(error)) return shutdown.lose(held, "The container stopped answering.");
      throw error instanceof SandloftError
        ? error
        : unavailable(`The container missed its settings: ${messageOf(error)}`);
    }
  }

  async #start(held: Held): Promise<void> {
    await this.#startOnce(held).catch(async (error) => {
      if (!(error instanceof PromiseBroken)) throw error;
      // Asleep meanwhile, so that the build can have its running place.
      await this.needs.filling.copyAnew(held, error);
      await this.#startOnce(held);
    });
  }

  async #startOnce(held: Held): Promise<void> {
    const { records, settings, reporter, run, setup, boot, host } = this.needs;
    const { clock, config } = this.platform;
    // Both throw if a variable of the Worker is wrong, which is to be said before anything is begun.
    const [options] = [host.startOptions(), config.fleet];
    records.store.requireBucket();
    const at = clock.now();
    // An expiry that has put the sandbox to sleep is spent. Otherwise it could never run again.
    if ((expiryOf(records.settings, "sleep") ?? Number.POSITIVE_INFINITY) <= at) settings.change({ expiresAt: null });
    await reporter.acquire(() => {
      const awaitsOnStart = host.hasOnStart() || undefined;
      run.beginStart(held, { at, sealed: setup.sealed, internet: options.enableInternet, awaitsOnStart });
    });
    await this.#boot(held, () => boot.run(held, options));
  }

  /** From "starting" to "running", or back to "asleep". */
  async #boot(held: Held, bringUp: () => Promise<{ ended: Promise<Ending> }>): Promise<void> {
    const { records, events, run, saves, watcher, hooks, host } = this.needs;
    const { machine, clock } = this.platform;
    const { at } = run.start;
    try {
      const { ended } = await bringUp();
      run.enter(held, { state: "running", start: run.start });
      // The image's CMD may already be writing.
      saves.noteUse();
      watcher.follow(ended);
    } catch (cause) {
      held.signal.throwIfAborted();
      const error =
        cause instanceof SandloftError ? cause : unavailable(`The container did not start: ${messageOf(cause)}`);
      events.add("start-failed", error.message);
      await machine.stop();
      run.enter(held, { state: "asleep" });
      hooks.later(() => host.onError(error));
      throw error;
    }
    const version = records.store.versions.head?.number;
    events.add("started", `Ready in ${clock.now() - at} ms${version ? `, with version ${version} restored` : ""}.`);
  }
}
