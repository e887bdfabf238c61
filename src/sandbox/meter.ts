import * as z from "zod";
import { variablesOf } from "../platform/variables.ts";
import { within } from "../platform/waiting.ts";
import { SandloftError } from "../protocol/errors.ts";
import { GiB, LIMITS } from "../protocol/limits.ts";
import { SYNC_PATH } from "../protocol/sync.ts";
import {
  billOf,
  costOf,
  INSTANCES,
  type Metrics,
  NOTHING,
  type Prices,
  plus,
  type Quantities,
  type SandboxUsage,
  sample,
} from "../protocol/usage.ts";
import type { Agent } from "./agent.ts";
import type { Machine } from "./machine.ts";
import type { Records } from "./record.ts";
import { type Reading, rateOf, totalAt, withCpu } from "./usage.ts";

/** An agent that is this slow about its CPU is not waited for. */
const ASK_MS = 2000;
const SHORTEST_CHECK_MS = 1000;

/** What this sandbox has cost, and whether it may cost more. */
export class Meter {
  constructor(
    private readonly env: unknown,
    private readonly records: Records,
    private readonly agent: Agent,
    private readonly machine: Machine,
  ) {}

  get reading(): Reading {
    return this.records.stored?.meter ?? { at: Date.now(), total: NOTHING, storedBytes: 0 };
  }

  /** The error for a call that would need a container. */
  get refusal(): SandloftError | undefined {
    const { budgetUsd } = this.records.settings;
    if (budgetUsd === null || this.#costUsd < budgetUsd) return undefined;
    const message = `Sandbox '${this.records.id}' has used its budget of $${budgetUsd}. Its saved files can still be read. Raise "budgetUsd" to go on.`;
    return new SandloftError("BUDGET_EXCEEDED", message);
  }

  /** The soonest that a running sandbox could reach its budget. */
  get checkAt(): number | undefined {
    const { budgetUsd } = this.records.settings;
    const { size, cpu } = this.reading;
    if (budgetUsd === null || !size || !cpu) return undefined;
    return cpu.at + this.msToSpend(budgetUsd - costOf(this.#ownAt(cpu.at), this.#prices));
  }

  /** With every core busy. */
  msToSpend(usd: number): number {
    const size = this.reading.size ?? this.records.settings.size;
    const dearest = costOf({ ...rateOf({ ...this.reading, size }), cpu: INSTANCES[size].vcpu }, this.#prices);
    return Math.min(Math.max(SHORTEST_CHECK_MS, (usd / dearest) * 1000 || 0), LIMITS.timeoutMs);
  }

  /** Asks the agent for its CPU time. An agent that does not say is taken to be using every core. */
  async sample(): Promise<void> {
    const { state, boot } = this.records.stored ?? {};
    if ((state !== "running" && state !== "stopping") || !this.machine.running) return;
    const status = await this.#briefly((signal) => this.agent.status(signal));
    if (this.records.stored?.boot !== boot) return;
    const { cpu, size = "lite" } = this.reading;
    const most = cpu ? cpu.seconds + ((Date.now() - cpu.at) / 1000) * INSTANCES[size].vcpu : 0;
    this.records.update({ meter: withCpu(this.reading, status?.cpuSeconds ?? most, Date.now()) });
  }

  async usage(): Promise<SandboxUsage> {
    await this.sample();
    const { store, settings } = this.records;
    const bill = billOf(this.#ownAt(Date.now()), this.#prices);
    return { ...bill, storedBytes: store.storedBytes, budgetUsd: settings.budgetUsd };
  }

  async metrics(last: number | undefined): Promise<Metrics> {
    const ask = (signal: AbortSignal): Promise<z.infer<typeof sample>[]> =>
      this.agent.ask(SYNC_PATH.metrics, {}, z.array(sample).max(LIMITS.metricSamples + 1), signal);
    const samples = (this.records.current.state === "running" && (await this.#briefly(ask))) || [];
    const { vcpu, memoryGiB, diskGB } = INSTANCES[this.reading.size ?? this.records.settings.size];
    const now = Date.now();
    const reading = withCpu(this.reading, samples.at(-1)?.cpuSeconds ?? 0, now);
    const costNow = costOf(plus(totalAt(reading, now), reading.unclaimed ?? NOTHING, -1), this.#prices);
    const priced = samples.slice(-(last ?? samples.length)).map((each) => {
      const seconds = Math.max(0, now - Date.parse(each.at)) / 1000;
      const cpu = Math.min((reading.cpu?.seconds ?? 0) - each.cpuSeconds, seconds * vcpu);
      const since = plus({ ...NOTHING, cpu }, rateOf(reading), seconds);
      return { ...each, costUsd: Math.max(0, costNow - costOf(since, this.#prices)) };
    });
    return { vcpu, memoryTotalBytes: memoryGiB * GiB, diskTotalBytes: diskGB * 1e9, samples: priced };
  }

  get #prices(): Prices {
    return variablesOf(this.env).SANDLOFT_PRICES;
  }

  get #costUsd(): number {
    return costOf(this.#ownAt(Date.now()), this.#prices);
  }

  #ownAt(time: number): Quantities {
    const { reading } = this;
    return plus(plus(reading.total, rateOf(reading), (time - reading.at) / 1000), reading.unclaimed ?? NOTHING, -1);
  }

  #briefly<T>(ask: (signal: AbortSignal) => Promise<T>): Promise<T | undefined> {
    return within({ ms: ASK_MS, error: () => new Error("Too slow.") }, ({ signal }) => ask(signal)).catch(
      () => undefined,
    );
  }
}
