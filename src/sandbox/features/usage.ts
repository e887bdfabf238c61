import * as z from "zod";
import type { Clock } from "../../contracts/clock.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { misbehaved } from "../../protocol/reply.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import type { Metrics, Sample, SandboxUsage } from "../../protocol/usage.ts";
import { sample } from "../../protocol/usage.ts";
import { within } from "../../protocol/waiting.ts";
import type { Meter } from "../accounting/meter.ts";
import type { Agent } from "../lifecycle/agent.ts";
import type { Pulse } from "../lifecycle/pulse.ts";
import type { RecordView } from "../state/records.ts";

/** A caller does not wait longer than this for the agent's samples. */
const ASK_MS = 2000;

const samples = z.array(sample).max(LIMITS.metricSamples + 1);

/** What a sandbox has used, with the agent's latest word if it gives one soon. It wakes nothing. */
export class Usage {
  constructor(
    private readonly needs: { records: RecordView; meter: Meter; agent: Agent; pulse: Pulse },
    private readonly clock: Clock,
  ) {}

  async bill(): Promise<SandboxUsage> {
    await this.needs.pulse.readMeter();
    return this.needs.meter.usage();
  }

  async metrics(last: number | undefined): Promise<Metrics> {
    const { records, meter, agent } = this.needs;
    const limit = { ms: ASK_MS, error: () => misbehaved("sent no samples") };
    const ask = (signal: AbortSignal): Promise<Sample[]> => agent.ask(SYNC_PATH.metrics, {}, samples, signal);
    const running = records.current.run.state === "running";
    return meter.metrics(running ? await within(this.clock, limit, ask).catch(() => []) : [], last);
  }
}
