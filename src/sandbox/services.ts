import * as z from "zod";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Input } from "../protocol/operation.ts";
import { processOfService, type ServiceInfo, type serviceOperations, serviceState } from "../protocol/services.ts";
import { SYNC_PATH } from "../protocol/sync.ts";
import type { Lifecycle } from "./lifecycle.ts";
import type { Parts } from "./parts.ts";
import type { Previews } from "./previews.ts";

/** Commands that are to be running whenever the sandbox is. The agent hears of them as it hears of settings. */
export class Services {
  constructor(
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
    private readonly previews: Previews,
  ) {}

  async start({ hostname, ...spec }: Input<typeof serviceOperations.startService>): Promise<ServiceInfo> {
    const { records, activity } = this.parts;
    const { name, port } = spec;
    const others = records.services.values().filter((each) => each.name !== name);
    if (others.length >= LIMITS.services) {
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `A sandbox has at most ${LIMITS.services} services. Delete some first.`,
      );
    }
    const holder = others.find((each) => port !== undefined && each.port === port);
    if (holder) throw new SandloftError("VALIDATION_FAILED", `port: service '${holder.name}' already has ${port}.`);
    // A service that is reached by tunnel needs no preview, so only a caller who names a host is refused.
    const previewed = port !== undefined && (hostname !== undefined || this.previews.isPossible(port));
    if (previewed) this.previews.check({ port, hostname });

    const before = records.services.get(name)?.port;
    if (before !== undefined && before !== port) this.previews.unexpose(before);
    records.services.set(name, spec);
    if (previewed) this.previews.grant({ port, hostname, name });
    this.#changed();
    await activity.during(() => this.lifecycle.ready(true));
    return (await this.list(hostname)).find((each) => each.name === name) as ServiceInfo;
  }

  async list(hostname: string | undefined): Promise<ServiceInfo[]> {
    const { records, agent } = this.parts;
    const states = this.lifecycle.isReady
      ? await agent
          .ask(SYNC_PATH.services, {}, z.record(z.string(), serviceState), AbortSignal.timeout(10_000))
          .catch(() => undefined)
      : undefined;
    return records.services.values().map((spec) => ({
      ...spec,
      status: "stopped",
      restarts: 0,
      ...states?.[spec.name],
      process: processOfService(spec.name),
      url: spec.port === undefined ? undefined : this.previews.urlOf(spec.port, hostname),
    }));
  }

  async delete(name: string): Promise<void> {
    const { records } = this.parts;
    const service = records.services.get(name);
    if (!service) throw new SandloftError("SERVICE_NOT_FOUND", `There is no service '${name}'.`);
    records.services.delete(name);
    if (service.port !== undefined) this.previews.unexpose(service.port);
    this.#changed();
    await this.lifecycle.applySettings();
  }

  #changed(): void {
    const { records, activity } = this.parts;
    if (records.current.state !== "asleep") records.update({ reconfigure: true });
    activity.use();
  }
}
