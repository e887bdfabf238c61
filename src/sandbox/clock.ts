import { SandloftError } from "../protocol/errors.ts";
import { type Deadlines, deadlinesOf, earliest } from "./deadlines.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { BACKSTOP_MS } from "./machine.ts";
import type { Parts } from "./parts.ts";

/** While there is a container, the alarm comes at least this often, and finds it if it has been lost. */
const HEARTBEAT_MS = BACKSTOP_MS / 6;
/** How soon the alarm takes up a transition that an eviction cut short, or tries again after a failure. */
const RETRY_MS = 5000;

/** For how long after a tunnel was opened the agent is believed about it. A bill must not run on its word for ever. */
const TUNNEL_TRUST_MS = 24 * 3_600_000;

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
    const { records, activity } = this.parts;
    return records.live ? deadlinesOf(records.live, records.settings, activity.lastActiveAt) : {};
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
      record.doomed || record.rewriting || record.state === "starting" || record.state === "stopping";
    const checkIn = inTransition ? RETRY_MS : record.state === "running" ? HEARTBEAT_MS : undefined;
    const hostAt = record.doomed ? undefined : this.parts.host.nextAlarm();
    return earliest(...Object.values(this.deadlines), checkIn && Date.now() + checkIn, hostAt);
  }

  #isDue(name: keyof Deadlines): boolean {
    return (this.deadlines[name] ?? Number.POSITIVE_INFINITY) <= Date.now();
  }

  async #doWhatIsDue(): Promise<void> {
    const { records, activity } = this.parts;
    if (this.#isDue("sleepAt") || this.#isDue("destroyAt")) await this.#countTunnels();
    if (this.#isDue("destroyAt")) return this.lifecycle.destroy();
    await this.lifecycle.exclusively(async () => {});
    if (this.#isDue("destroyAt")) return this.lifecycle.destroy();
    activity.flush();
    if (this.#isDue("collectAt")) records.update({ collectAt: records.store.collect().nextAt });
    if (this.#isDue("sleepAt")) await this.#sleep();
    if (!this.#isDue("saveAt")) return;
    const { leaving } = await this.lifecycle.exclusively((signal) => this.lifecycle.save(signal));
    if (leaving) await this.lifecycle.sleep("The platform asked the container to stop.");
  }

  /** Data in a tunnel does not pass through the object, so the agent is asked about it. */
  async #countTunnels(): Promise<void> {
    const { records, agent, activity } = this.parts;
    const { tunnelAt = 0, state } = records.current;
    if (state !== "running" || Date.now() - tunnelAt > TUNNEL_TRUST_MS) return;
    const idleMs = (await agent.status(AbortSignal.timeout(RETRY_MS)).catch(() => undefined))?.tunnelIdleMs;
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
    const { sleepAfter } = records.settings;
    return this.lifecycle.sleep(
      `It was idle for ${sleepAfter}${typeof sleepAfter === "number" ? "s" : ""}.`,
      stillIdle,
    );
  }
}
