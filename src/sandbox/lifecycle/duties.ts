// All that a sandbox does by itself, and when.

import type { Duty } from "../../catalog/scheduler.ts";
import type { Host } from "../../contracts/host.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import type { Duration } from "../../protocol/duration.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Reporter } from "../accounting/reporter.ts";
import type { Activity } from "../state/activity.ts";
import type { Deadlines } from "../state/deadlines.ts";
import { afterFailedSave, deadlinesOf, expiryOf } from "../state/deadlines.ts";
import type { Events } from "../state/events.ts";
import { shownState } from "../state/record.ts";
import type { RecordView } from "../state/records.ts";
import { Refused } from "./agent.ts";
import type { Hooks } from "./hooks.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Pulse } from "./pulse.ts";
import type { Saves } from "./saves.ts";
import type { Setup } from "./setup.ts";
import type { StopRequest } from "./shutdown.ts";
import type { Upkeep } from "./upkeep.ts";
import type { Watcher } from "./watcher.ts";

/** While there is a container, the alarm comes at least this often, and finds it if it has been lost. */
const HEARTBEAT_MS = 5 * 60_000;
/** How soon the alarm takes up a transition, or a change of settings, that an eviction cut short. */
const RESUME_MS = 5000;
/** How often a silent agent is asked again, and how long it has before its sandbox is stopped. */
const SILENCE = { askEveryMs: 10_000, mostMs: 2 * 60_000 };

export const PLATFORM_STOP: StopRequest = { by: "platform", reason: "The platform asked the container to stop." };

interface Needs {
  records: RecordView;
  events: Events;
  activity: Activity;
  meter: Meter;
  reporter: Reporter;
  pulse: Pulse;
  saves: Saves;
  setup: Setup;
  watcher: Watcher;
  hooks: Hooks;
  lifecycle: Lifecycle;
  upkeep: Upkeep;
  host: Host;
}

function idleFor(duration: Duration): string {
  return `It was idle for ${duration}${typeof duration === "number" ? "s" : ""}.`;
}

export class Duties {
  /** The container that a budget has already tried to stop. */
  #overBudgetIn: string | undefined;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "clock" | "machine">,
  ) {}

  get all(): Duty[] {
    const { records, saves, upkeep, host } = this.needs;
    const whileLive = (dueAt: Duty["dueAt"], run: Duty["run"]): Duty => ({ dueAt: () => records.live && dueAt(), run });
    const whileRunning = (dueAt: Duty["dueAt"], run: Duty["run"]): Duty =>
      whileLive(() => (this.#running ? dueAt() : undefined), run);
    return [
      { dueAt: () => this.#checkUpAt, run: () => this.#checkUp(), atEveryRing: true },
      whileLive(
        () => this.#deadlines.destroyAt,
        () => this.#destroy(),
      ),
      whileLive(
        () => this.needs.reporter.orphanedAt,
        () => this.needs.lifecycle.destroy({ reason: "Its tenant does not exist." }),
      ),
      whileLive(
        () => this.#budgetAt,
        () => this.#enforceBudget(),
      ),
      whileRunning(
        () => this.#silenceAt,
        () => this.#endSilence(),
      ),
      whileRunning(
        () => this.#deadlines.sleepAt,
        () => this.#sleep(),
      ),
      whileRunning(
        () => saves.state.dueAt,
        () => this.#save(),
      ),
      whileLive(
        () => records.current.report.dueAt,
        () => this.#report(),
      ),
      whileLive(
        () => saves.collectAt,
        () => saves.collect(),
      ),
      whileLive(
        () => records.store.mover.dueAt,
        () => records.store.mover.run(),
      ),
      whileLive(
        () => upkeep.renewAt,
        () => upkeep.renew(),
      ),
      whileLive(
        () => host.nextAlarm(),
        () => host.onAlarm(),
      ),
    ];
  }

  /** Sleeps for idleness, unless a call comes first. */
  sleepIfIdle(): Promise<void> {
    const { records, activity, lifecycle } = this.needs;
    const since = activity.lastActiveAt;
    const wanted = (): boolean => !activity.busy && activity.lastActiveAt === since && !records.settings.keepAlive;
    return lifecycle.sleep({ by: "deadline", reason: idleFor(records.settings.sleepAfter), wanted });
  }

  get #running(): boolean {
    return this.needs.records.stored?.run.state === "running" && this.platform.machine.running;
  }

  get #deadlines(): Deadlines {
    const { records, activity } = this.needs;
    return records.live ? deadlinesOf(records.live, records.settings, activity.lastActiveAt) : {};
  }

  #isDue(time: number | undefined): boolean {
    return time !== undefined && time <= this.platform.clock.now();
  }

  get #checkUpAt(): number | undefined {
    const state = this.needs.records.stored?.run.state;
    if (state === "asleep" && !this.platform.machine.running) return undefined;
    return this.platform.clock.now() + (state === "running" && !this.#setupIsDue ? HEARTBEAT_MS : RESUME_MS);
  }

  /** While saves fail, a change that needs a new container would fail too, and end the processes each time. */
  get #setupIsDue(): boolean {
    const { saves, setup, pulse } = this.needs;
    try {
      return !saves.state.failing && pulse.silentSince === undefined && setup.pending;
    } catch {
      // The class's host lists are wrong, which every call says. The heartbeat has to go on.
      return false;
    }
  }

  async #checkUp(): Promise<void> {
    const { activity, watcher, lifecycle } = this.needs;
    activity.flush();
    await lifecycle.settled();
    watcher.listen();
    if (this.#setupIsDue) await lifecycle.applySettings();
  }

  async #destroy(): Promise<void> {
    const { records, lifecycle } = this.needs;
    const wanted = (): boolean => this.#isDue(this.#deadlines.destroyAt);
    await this.#countTraffic();
    if (!wanted()) return;
    const { settings } = records;
    const expired = this.#isDue(expiryOf(settings, "destroy"));
    const reason = expired ? `It reached "expiresAt", ${settings.expiresAt}.` : idleFor(settings.destroyAfter);
    await lifecycle.destroy({ reason, wanted });
  }

  async #sleep(): Promise<void> {
    const { records, activity, hooks, host, lifecycle } = this.needs;
    const expired = (): boolean => this.#isDue(expiryOf(records.settings, "sleep"));
    if (expired()) {
      const reason = `It reached "expiresAt", ${records.settings.expiresAt}.`;
      return lifecycle.sleep({ by: "deadline", reason, wanted: expired });
    }
    await this.#countTraffic();
    if (!this.#isDue(this.#deadlines.sleepAt)) return;
    await hooks.run(() => host.onIdle());
    // A hook that kept the sandbox awake is asked again after another idle period.
    if (this.#isDue(this.#deadlines.sleepAt)) activity.touch();
  }

  /** Data on a WebSocket or in a large download does not pass through the object, so the agent is asked about it. */
  async #countTraffic(): Promise<void> {
    const { activity, pulse } = this.needs;
    if (!this.#running || !activity.hasUnseenTraffic) return;
    const probe = await pulse.probe();
    if (typeof probe === "object" && probe.socketIdleMs !== null) {
      activity.touch(this.platform.clock.now() - probe.socketIdleMs);
    }
  }

  async #save(): Promise<void> {
    const { saves, lifecycle } = this.needs;
    // A caller's save may have come first in the queue.
    const saved = await lifecycle.exclusively(async (held) =>
      this.#isDue(saves.state.dueAt) ? lifecycle.save(held, { periodic: true }) : undefined,
    );
    if (saved?.leaving) await lifecycle.sleep(PLATFORM_STOP);
  }

  async #report(): Promise<void> {
    await this.needs.pulse.readMeter();
    await this.needs.reporter.renew();
  }

  get #budgetAt(): number | undefined {
    const { records, meter, saves, lifecycle } = this.needs;
    if (shownState(records.current.run) === "asleep") return undefined;
    if (!lifecycle.overBudget) return meter.checkAt;
    const now = this.platform.clock.now();
    return this.#overBudgetIn === lifecycle.container ? afterFailedSave(now, saves.state) : now;
  }

  async #enforceBudget(): Promise<void> {
    const { events, pulse, lifecycle } = this.needs;
    await pulse.readMeter();
    const refusal = lifecycle.overBudget;
    if (!refusal || lifecycle.container === undefined) return;
    if (this.#overBudgetIn !== lifecycle.container) events.add("over-budget", refusal.message);
    this.#overBudgetIn = lifecycle.container;
    await lifecycle.sleep({
      by: "budget",
      reason: "It passed a budget.",
      wanted: () => lifecycle.overBudget !== undefined,
    });
  }

  get #silenceAt(): number | undefined {
    const { pulse, saves } = this.needs;
    if (pulse.silentSince === undefined) return undefined;
    const askAt = pulse.probedAt + SILENCE.askEveryMs;
    return saves.state.stopFailingSince === undefined ? askAt : afterFailedSave(askAt, saves.state);
  }

  async #endSilence(): Promise<void> {
    const { pulse, lifecycle } = this.needs;
    const { container } = lifecycle;
    const probe = await pulse.probe();
    if (typeof probe === "object" && !probe.opened) await lifecycle.recover(container, new Refused("not-restored"));
    const wanted = (): boolean => this.#isDue((pulse.silentSince ?? Number.POSITIVE_INFINITY) + SILENCE.mostMs);
    if (wanted()) await lifecycle.sleep({ by: "silence", reason: "Its agent had stopped answering.", wanted });
  }
}
