import type { Platform } from "../../contracts/platform.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { GiB, LIMITS } from "../../protocol/limits.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { Metrics, Prices, Quantities, Sample, SandboxUsage } from "../../protocol/usage.ts";
import { billOf, costOf, INSTANCES, NOTHING, plus } from "../../protocol/usage.ts";
import type { Reading } from "../state/reading.ts";
import { advance, firstReading, rateOf, totalAt, withCpu } from "../state/reading.ts";
import type { RecordView, Writer } from "../state/records.ts";

const SHORTEST_CHECK_MS = 1000;

/** What this sandbox has cost, and whether it may cost more. */
export class Meter {
  constructor(
    private readonly records: RecordView,
    private readonly write: Writer<"meter">,
    private readonly platform: Pick<Platform, "clock" | "config">,
  ) {}

  /** The error for a call that would need a container, once the sandbox's own budget is used. */
  get refusal(): SandloftError | undefined {
    const { budgetUsd } = this.records.settings;
    if (budgetUsd === null || this.#costUsd(this.#reading, this.platform.clock.now()) < budgetUsd) return undefined;
    const message = `Sandbox '${this.records.id}' has used its budget of $${budgetUsd}. Its saved files can still be read. Raise "budgetUsd" to go on.`;
    return new SandloftError("BUDGET_EXCEEDED", message);
  }

  /** A wrong price in the Worker must not keep a sandbox from being described. */
  get overBudget(): true | undefined {
    try {
      return this.refusal && true;
    } catch {
      return undefined;
    }
  }

  /** The soonest that a sandbox with a container could reach its budget. */
  get checkAt(): number | undefined {
    const { budgetUsd } = this.records.settings;
    const reading = this.#reading;
    if (budgetUsd === null || !reading.cpu) return undefined;
    return reading.cpu.at + this.msToSpend(budgetUsd - this.#costUsd(reading, reading.cpu.at));
  }

  /** With every core busy. */
  msToSpend(usd: number): number {
    const size = this.#size;
    const dearest = costOf({ ...rateOf({ ...this.#reading, size }), cpu: INSTANCES[size].vcpu }, this.#prices);
    return Math.min(Math.max(SHORTEST_CHECK_MS, (usd / dearest) * 1000 || 0), LIMITS.timeoutMs);
  }

  /** Takes the agent's word for the container's CPU seconds. One that has not said is taken to be using every core. */
  noteCpu(seconds: number | undefined): void {
    const [reading, now] = [this.#reading, this.platform.clock.now()];
    if (!reading.cpu) return;
    const most = reading.cpu.seconds + ((now - reading.cpu.at) / 1000) * INSTANCES[this.#size].vcpu;
    this.write(withCpu(reading, seconds ?? most, now));
  }

  /** Call it when chunks may have moved, or packs have passed to another bill. */
  noteStorage(): void {
    const [reading, billed] = [this.#reading, this.records.store.billed];
    if (reading.storedBytes === billed.objectBytes && (reading.bucketBytes ?? 0) === billed.bucketBytes) return;
    this.write(advance(reading, this.platform.clock.now(), billed, reading.size));
  }

  /** What a warm sandbox has used until it is claimed is the deployment's cost, and not its own. */
  noteClaimed(): void {
    this.write({ ...this.#reading, unclaimed: totalAt(this.#reading, this.platform.clock.now()) });
  }

  usage(): SandboxUsage {
    const { store, settings } = this.records;
    const bill = billOf(ownTotalAt(this.#reading, this.platform.clock.now()), this.#prices);
    return { ...bill, storedBytes: store.storedBytes, ...store.billed, budgetUsd: settings.budgetUsd };
  }

  /** The agent's samples, or the `last` few, each with what the sandbox had cost by then. */
  metrics(samples: Sample[], last = samples.length): Metrics {
    const { vcpu, memoryGiB, diskGB } = INSTANCES[this.#size];
    const now = this.platform.clock.now();
    const reading = withCpu(this.#reading, samples.at(-1)?.cpuSeconds ?? 0, now);
    const costNow = this.#costUsd(reading, now);
    const priced = samples.slice(-last).map((each) => {
      const seconds = Math.max(0, now - Date.parse(each.at)) / 1000;
      const cpu = Math.min((reading.cpu?.seconds ?? 0) - each.cpuSeconds, seconds * vcpu);
      const since = plus({ ...NOTHING, cpu }, rateOf(reading), seconds);
      return { ...each, costUsd: Math.max(0, costNow - costOf(since, this.#prices)) };
    });
    return { vcpu, memoryTotalBytes: memoryGiB * GiB, diskTotalBytes: diskGB * 1e9, samples: priced };
  }

  get #reading(): Reading {
    return this.records.stored?.meter ?? firstReading(this.platform.clock.now());
  }

  get #size(): Settings["size"] {
    return this.#reading.size ?? this.records.settings.size;
  }

  get #prices(): Prices {
    return this.platform.config.fleet.prices;
  }

  #costUsd(reading: Reading, time: number): number {
    return costOf(ownTotalAt(reading, time), this.#prices);
  }
}

/** `time` may be a little before the reading. */
function ownTotalAt(reading: Reading, time: number): Quantities {
  return plus(plus(reading.total, rateOf(reading), (time - reading.at) / 1000), reading.unclaimed ?? NOTHING, -1);
}
