import { SandloftError } from "../protocol/errors.ts";
import { type Deadlines, deadlinesOf, earliest } from "./deadlines.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { BACKSTOP_MS } from "./machine.ts";
import type { Parts } from "./parts.ts";
import { OVER_MONTHLY_BUDGET } from "./reporter.ts";

/** While there is a container, the alarm comes at least this often, and finds it if it has been lost. */
const HEARTBEAT_MS = BACKSTOP_MS / 6;
/** How soon the alarm takes up a transition that an eviction cut short, or tries again after a failure. */
const RETRY_MS = 5000;

/** For how long after a WebSocket was opened the agent is believed about it. A bill must not run on its word for ever. */
const SOCKET_TRUST_MS = 24 * 3_600_000;

function idleFor(duration: string | number): string {
  return `It was idle for ${duration}${typeof duration === "number" ? "s" : ""}.`;
}

/** Keeps every deadline on the object's one alarm. */
export class Clock {
  /** Unknown after an eviction, when the first change sets the alarm again. */
  #armedAt: number | undefined;
  #ringing = false;

  constructor(
    private readonly storage: DurableObjectStorage,
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
  ) {}

  get deadlines(): Deadlines {
    const { records, activity, meter } = this.parts;
    const record = records.live;
    if (!record) return {};
    // While saves fail, stopping is tried again no sooner than the save is.
    const checkAt = record.state === "running" ? meter.checkAt : undefined;
    const budgetAt = checkAt && Math.max(checkAt, (record.unsaved && meter.refusal && record.saveAt) || 0);
    return { ...deadlinesOf(record, records.settings, activity.lastActiveAt), budgetAt };
  }

  /** Only ever brings the alarm forward. One that comes early finds nothing due and sets the next. */
  arm(notBefore = 0): void {
    const next = this.#next();
    if (!this.parts.records.stored) this.#armedAt = undefined;
    if (next === undefined) return;
    const at = Math.max(next, notBefore);
    const stillAhead = this.#armedAt !== undefined && this.#armedAt > Date.now() - RETRY_MS;
    if (this.#ringing || (stillAhead && at >= (this.#armedAt as number))) return;
    this.#armedAt = at;
    this.storage.setAlarm(at).catch(console.error);
  }

  /** Safe to run at any time, and more than once. It never throws, since the platform would soon stop retrying. */
  async ring(): Promise<void> {
    let notBefore = 0;
    this.#ringing = true;
    try {
      await this.#doWhatIsDue();
    } catch (error) {
      // Ours are on record as events.
      if (!(error instanceof SandloftError)) console.error(error);
      notBefore = Date.now() + RETRY_MS;
    } finally {
      this.#ringing = false;
      this.#armedAt = undefined;
    }
    if (this.parts.records.live) this.parts.host.onAlarm();
    this.arm(notBefore);
  }

  #next(): number | undefined {
    const record = this.parts.records.stored;
    if (!record) return undefined;
    const inTransition =
      record.doomed ||
      record.rewriting ||
      (record.reconfigure && record.state === "running" && !record.unsaved) ||
      record.state === "starting" ||
      record.state === "stopping";
    const checkIn = inTransition ? RETRY_MS : record.state === "running" ? HEARTBEAT_MS : undefined;
    const hostAt = record.doomed ? undefined : this.parts.host.nextAlarm();
    return earliest(...Object.values(this.deadlines), checkIn && Date.now() + checkIn, hostAt);
  }

  #isDue(name: keyof Deadlines): boolean {
    return (this.deadlines[name] ?? Number.POSITIVE_INFINITY) <= Date.now();
  }

  async #doWhatIsDue(): Promise<void> {
    const { records, activity } = this.parts;
    if (this.#isDue("sleepAt") || this.#isDue("destroyAt")) await this.#countTraffic();
    if (this.#isDue("destroyAt")) return this.#destroy();
    await this.lifecycle.exclusively(async () => {});
    if (this.#isDue("destroyAt")) return this.#destroy();
    activity.flush();
    this.parts.egress.noticeDeploy();
    if (!records.live?.unsaved) await this.lifecycle.applySettings();
    if (this.#isDue("collectAt")) records.update({ collectAt: records.store.collect().nextAt });
    if (this.#isDue("reportAt") || this.#isDue("budgetAt") || this.parts.reporter.overBudget) await this.#account();
    if (this.#isDue("sleepAt")) await this.#sleep();
    if (!this.#isDue("saveAt")) return;
    const { leaving } = await this.lifecycle.exclusively((signal) => this.lifecycle.save(signal));
    if (leaving) await this.lifecycle.sleep("The platform asked the container to stop.");
  }

  #destroy(): Promise<void> {
    const { expiresAt, destroyAfter } = this.parts.records.settings;
    const expired = expiresAt !== null && Date.parse(expiresAt) === this.deadlines.destroyAt;
    return this.lifecycle.destroy(expired ? `It reached "expiresAt", ${expiresAt}.` : idleFor(destroyAfter));
  }

  /** Reads the meter, tells the Registry, and stops a sandbox that has passed a budget. */
  async #account(): Promise<void> {
    const { records, meter, reporter, events } = this.parts;
    await meter.sample();
    if (this.#isDue("reportAt")) {
      // Without a Registry, nothing sets it again.
      records.update({ reportAt: undefined });
      await reporter.flush(true);
    }
    const reason = meter.refusal?.message ?? (reporter.overBudget && OVER_MONTHLY_BUDGET);
    if (!reason || records.live?.state !== "running") return;
    if (!records.live.unsaved) events.add("over-budget", reason);
    // From now on a call finds the sandbox not ready, and is told why.
    records.update({ reconfigure: true });
    await this.lifecycle.sleep("It passed a budget.");
  }

  /** Data on a WebSocket or in a large download does not pass through the object, so the agent is asked about it. */
  async #countTraffic(): Promise<void> {
    const { records, agent, activity } = this.parts;
    const { socketAt = 0, state } = records.current;
    if (state !== "running" || (activity.downloads === 0 && Date.now() - socketAt > SOCKET_TRUST_MS)) return;
    const idleMs = (await agent.status(AbortSignal.timeout(RETRY_MS)).catch(() => undefined))?.socketIdleMs;
    if (typeof idleMs === "number") activity.touch(Date.now() - idleMs);
  }

  async #sleep(): Promise<void> {
    const { records, host, activity } = this.parts;
    const { expiresAt } = records.settings;
    if (expiresAt === null || Date.parse(expiresAt) > Date.now()) {
      await host.onIdle();
      // A hook that kept the sandbox awake is asked again after another idle period.
      if (this.#isDue("sleepAt")) activity.touch();
      return;
    }
    await this.lifecycle.sleep(`It reached "expiresAt", ${expiresAt}.`);
  }

  /** Sleeps for idleness, unless a call comes first. */
  sleepIfIdle(): Promise<void> {
    const { records, activity } = this.parts;
    const since = activity.lastActiveAt;
    const stillIdle = (): boolean => !activity.busy && activity.lastActiveAt === since && !records.settings.keepAlive;
    return this.lifecycle.sleep(idleFor(records.settings.sleepAfter), stillIdle);
  }
}
