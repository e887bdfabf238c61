import type { SandboxPlatform } from "../../contracts/platform.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { misbehaved } from "../../protocol/reply.ts";
import type { AgentStatus } from "../../protocol/sync.ts";
import { unlessAborted, within } from "../../protocol/waiting.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Agent } from "./agent.ts";
import { Refused } from "./agent.ts";
import type { Run } from "./run.ts";

/** How long an agent has to say that it is there. */
const PROBE_MS = 6000;
/** A wait this long with no word from the agent is reason to ask. */
const QUIET_MS = 5000;
const TICK_MS = 2500;
/** A call with no timeout of its own fails once the agent has been silent for this long. */
const CALL_SILENCE_MS = 60_000;
/** An agent that is this slow about its CPU is not waited for. */
const SAMPLE_MS = 2000;
/** How long to wait for a container that refuses connections to say whether it has restarted. */
const UNREACHABLE_MS = 15_000;

/** "silent": it takes the question and gives no sound answer. "unreachable": the wire fails. */
type Probe = AgentStatus | "silent" | "unreachable";

/** One call's waits for the agent. */
export interface Watch {
  /** Aborts when the caller's does, or when the agent has been silent for too long. */
  signal: AbortSignal;
  waitFor<T>(answer: Promise<T>): Promise<T>;
}

interface WatchOptions {
  /** The agent should have answered by then, so any silence after it ends the call. */
  timeoutMs?: number;
  /** Hears each answer to a probe that comes during a wait. */
  onStatus?(status: AgentStatus): void;
}

interface Waiter extends Pick<WatchOptions, "onStatus"> {
  since: number;
  overdueAt: number;
  controller: AbortController;
}

interface Needs {
  run: Run;
  agent: Agent;
  meter: Meter;
  /** `silentSince` has been set. */
  onSilence(): void;
}

/** Whether the agent is there. A long command and a stopped agent are both silent, so it asks while calls wait. */
export class Pulse {
  readonly #waiters = new Set<Waiter>();
  #ticking = false;
  #probing: { container: string | undefined; outcome: Promise<Probe> } | undefined;
  #silence: { container: string | undefined; since: number } | undefined;
  probedAt = 0;

  constructor(
    private readonly needs: Needs,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  /** Since when the present container's agent has answered no probe. */
  get silentSince(): number | undefined {
    return this.#silence?.container === this.needs.run.container ? this.#silence?.since : undefined;
  }

  watch(outer: AbortSignal | undefined, { timeoutMs = Number.POSITIVE_INFINITY, onStatus }: WatchOptions = {}): Watch {
    const { clock } = this.platform;
    const controller = new AbortController();
    const signal = outer ? AbortSignal.any([outer, controller.signal]) : controller.signal;
    const overdueAt = clock.now() + timeoutMs;
    const waitFor = <T>(answer: Promise<T>): Promise<T> => {
      const waiter = { since: clock.now(), overdueAt, controller, onStatus };
      this.#waiters.add(waiter);
      if (!this.#ticking) this.#tick().catch(console.error);
      return unlessAborted(answer, signal).finally(() => this.#waiters.delete(waiter));
    };
    return { signal, waitFor };
  }

  /** Those who ask together share one question. */
  probe(): Promise<Probe> {
    const { container } = this.needs.run;
    if (this.#probing && this.#probing.container === container) return this.#probing.outcome;
    const outcome = this.#ask(container).finally(() => {
      if (this.#probing?.outcome === outcome) this.#probing = undefined;
    });
    this.#probing = { container, outcome };
    return outcome;
  }

  /** The agent's status, if there is a container and it answers soon. */
  async glance(): Promise<AgentStatus | undefined> {
    const { machine, clock } = this.platform;
    if (!machine.running || this.needs.run.container === undefined) return undefined;
    const error = (): Error => new Error("Too slow.");
    const probe = await within(clock, { ms: SAMPLE_MS, error }, () => this.probe()).catch(() => undefined);
    return typeof probe === "object" ? probe : undefined;
  }

  /** Brings the meter up to date with the container's CPU time. */
  async readMeter(): Promise<void> {
    const { run, meter } = this.needs;
    const { container, state } = run;
    if (container === undefined || state === "starting" || !this.platform.machine.running) return;
    const status = await this.glance();
    if (run.container === container) meter.noteCpu(status?.cpuSeconds);
  }

  /** After a call has failed: is the container gone? Saying so throws its unsaved files away, so it takes proof. */
  async isLost(failure: unknown): Promise<boolean> {
    const { machine, clock } = this.platform;
    if (failure instanceof Refused) return failure.reason === "not-restored";
    if (machine.running && this.silentSince !== undefined && failure instanceof SandloftError) return false;
    const giveUpAt = clock.now() + UNREACHABLE_MS;
    for (let pauseMs = 50; machine.running; pauseMs = Math.min(pauseMs * 2, 1000)) {
      const probe = await this.probe();
      if (typeof probe === "object") return !probe.opened;
      if (probe === "silent" || clock.now() >= giveUpAt) break;
      await clock.sleep(pauseMs);
    }
    return !machine.running;
  }

  async #ask(container: string | undefined): Promise<Probe> {
    const { machine, clock } = this.platform;
    const askedAt = clock.now();
    const error = (): Error => misbehaved("gave no answer");
    const probe = await within(clock, { ms: PROBE_MS, error }, (signal) => this.needs.agent.status(signal)).catch(
      (failure): Probe => (failure instanceof SandloftError ? "silent" : "unreachable"),
    );
    this.probedAt = clock.now();
    if (container !== this.needs.run.container) return probe;
    if (typeof probe === "object") {
      this.#silence = undefined;
      for (const { onStatus } of this.#waiters) onStatus?.(probe);
    } else if (machine.running) this.#noteSilence(container, askedAt);
    return probe;
  }

  #noteSilence(container: string | undefined, askedAt: number): void {
    const now = this.platform.clock.now();
    const since = this.silentSince ?? askedAt;
    this.#silence = { container, since };
    for (const waiter of this.#waiters) {
      const silentMs = now - Math.max(since, waiter.since);
      if (silentMs < (now >= waiter.overdueAt ? PROBE_MS : CALL_SILENCE_MS)) continue;
      const remedy = "Check what the call did before you repeat it. If the silence lasts, the sandbox is put to sleep";
      waiter.controller.abort(misbehaved(`has not answered for ${Math.round(silentMs / 1000)} s. ${remedy}`));
    }
    this.platform.machine.resume();
    this.needs.onSilence();
  }

  async #tick(): Promise<void> {
    const { clock } = this.platform;
    this.#ticking = true;
    try {
      do {
        await clock.sleep(TICK_MS);
        const longAgo = clock.now() - QUIET_MS;
        const unheard = this.probedAt <= longAgo || this.silentSince !== undefined;
        if (unheard && [...this.#waiters].some(({ since }) => since <= longAgo)) await this.probe();
      } while (this.#waiters.size > 0);
    } finally {
      this.#ticking = false;
    }
  }
}
