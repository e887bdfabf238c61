import * as z from "zod";
import type { Clock } from "../../contracts/clock.ts";
import type { CommandOutput } from "../../protocol/commands.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { Input } from "../../protocol/operation.ts";
import { blamingOldAgent, misbehaved } from "../../protocol/reply.ts";
import type { ServiceSpec, ServiceState } from "../../protocol/services.ts";
import {
  orderProblem,
  processOfService,
  type ServiceInfo,
  type serviceOperations,
  serviceState,
} from "../../protocol/services.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import { within } from "../../protocol/waiting.ts";
import type { Agent } from "../lifecycle/agent.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Activity } from "../state/activity.ts";
import type { Collection } from "../state/collection.ts";
import type { KeptLogs } from "../state/kept-logs.ts";
import type { AskForLog } from "./logs.ts";
import { outputOf } from "./logs.ts";
import type { Previews } from "./previews.ts";
import type { PrivatePorts } from "./private-ports.ts";

/** A listing does not wait longer than this for the agent. */
const ASK_MS = 10_000;
const POLL_MS = 200;
const SETTLED: ServiceState["status"][] = ["running", "failing", "stopped"];

interface Needs {
  services: Collection<ServiceSpec>;
  activity: Activity;
  runtime: Runtime;
  agent: Agent;
  previews: Previews;
  privatePorts: PrivatePorts;
  logs: KeptLogs;
  askForLog: AskForLog;
}

function requireOrder(specs: ServiceSpec[]): void {
  const problem = orderProblem(specs);
  if (problem) throw new SandloftError("VALIDATION_FAILED", `after: ${problem}.`);
}

/** Commands that are to be running whenever the sandbox is. The agent hears of them as it hears of settings. */
export class Services {
  constructor(
    private readonly needs: Needs,
    private readonly clock: Clock,
  ) {}

  async start({ hostname, hostHeader, ...spec }: Input<typeof serviceOperations.startService>): Promise<ServiceInfo> {
    const { services, activity, runtime, previews, privatePorts } = this.needs;
    const { name, port } = spec;
    if ((hostHeader || spec.access) && port === undefined)
      throw new SandloftError("VALIDATION_FAILED", `${hostHeader ? "hostHeader" : "access"}: it needs a "port".`);
    if (port !== undefined) await previews.registerAlias();
    // An agent that knows no logs of services would ignore these two.
    if ((spec.after || spec.ready) && runtime.isReady)
      await this.needs.askForLog({ of: { service: name } }).catch(blamingOldAgent);
    const others = services.values().filter((each) => each.name !== name);
    if (others.length >= LIMITS.services) {
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `A sandbox has at most ${LIMITS.services} services. Delete some first.`,
      );
    }
    requireOrder([...others, spec]);
    const holder = others.find((each) => port !== undefined && each.port === port);
    if (holder) throw new SandloftError("VALIDATION_FAILED", `port: service '${holder.name}' already has ${port}.`);
    // A service that is reached by tunnel needs no preview, so only a caller who names a host is refused.
    const previewed =
      port !== undefined && (hostname !== undefined || hostHeader !== undefined || previews.isPossible(port));
    if (previewed) previews.check({ port, hostname });

    const before = services.get(name)?.port;
    // A private service that moves to another port stays private.
    const access =
      spec.access ?? ([before, port].some((each) => each && privatePorts.has(each)) ? "private" : undefined);
    if (port !== undefined) privatePorts.set(port, access);
    if (before !== undefined && before !== port) previews.unexpose(before);
    services.set(name, { ...spec, access: port === undefined ? undefined : access });
    if (previewed) previews.grant({ port, hostname, hostHeader, name });
    activity.touch();
    await runtime.ready({ wake: true });
    return this.get(name, hostname);
  }

  /** For a sandbox that is being created with services. Call what it gives as soon as the sandbox is served. */
  async prepare(specs: ServiceSpec[]): Promise<() => void> {
    const { services, previews } = this.needs;
    if (specs.some(({ port }) => port !== undefined)) await previews.registerAlias();
    return () => {
      for (const spec of specs) {
        const { name, port } = spec;
        services.set(name, spec);
        if (port !== undefined && spec.access === "private") this.needs.privatePorts.set(port, spec.access);
        if (port !== undefined && previews.isPossible(port)) previews.grant({ port, name });
      }
    };
  }

  async list(hostname: string | undefined): Promise<ServiceInfo[]> {
    const { services, runtime, agent, previews } = this.needs;
    const ask = (signal: AbortSignal): Promise<Record<string, ServiceState>> =>
      agent.ask(SYNC_PATH.services, {}, z.record(z.string(), serviceState), signal);
    const limit = { ms: ASK_MS, error: () => misbehaved("did not list its services") };
    const states = runtime.isReady ? await within(this.clock, limit, ask).catch(() => undefined) : undefined;
    return services.values().map((spec) => ({
      ...spec,
      status: "stopped",
      restarts: 0,
      ...states?.[spec.name],
      process: processOfService(spec.name),
      access: spec.port === undefined ? undefined : previews.accessOf(spec.port),
      url: spec.port === undefined ? undefined : previews.urlOf(spec.port, hostname),
    }));
  }

  async get(name: string, hostname?: string, waitMs = 0): Promise<ServiceInfo> {
    for (const giveUpAt = this.clock.now() + waitMs; ; await this.clock.sleep(POLL_MS)) {
      this.#find(name);
      const info = (await this.list(hostname)).find((each) => each.name === name);
      if (info && (SETTLED.includes(info.status) || this.clock.now() >= giveUpAt)) return info;
    }
  }

  /** A stop wakes nothing. */
  async setStopped(name: string, stopped: boolean): Promise<ServiceInfo> {
    const { services, activity, runtime } = this.needs;
    services.set(name, { ...this.#find(name), stopped: stopped || undefined });
    activity.touch();
    await (stopped ? runtime.applySettings() : runtime.ready({ wake: true }));
    return this.get(name);
  }

  /** From the container if the service has run there, and otherwise as the last sleep kept it. */
  async logs(name: string): Promise<CommandOutput> {
    const { runtime, logs, askForLog } = this.needs;
    this.#find(name);
    const of = { service: name };
    const reply = runtime.isReady ? await askForLog({ of }).catch(blamingOldAgent) : undefined;
    return outputOf(reply?.log ?? logs.get(of));
  }

  /** For a container that is about to be stopped. */
  async keepLogs(signal: AbortSignal): Promise<void> {
    const { services, logs, askForLog } = this.needs;
    for (const { name } of services.values()) {
      const { log } = await askForLog({ of: { service: name } }, signal);
      if (log && services.get(name)) logs.set({ service: name }, log);
    }
  }

  #find(name: string): ServiceSpec {
    const service = this.needs.services.get(name);
    if (!service) throw new SandloftError("SERVICE_NOT_FOUND", `There is no service '${name}'.`);
    return service;
  }

  async delete(name: string): Promise<void> {
    const { services, activity, runtime, previews, logs } = this.needs;
    const service = this.#find(name);
    const follower = services.values().find(({ after }) => after?.includes(name));
    if (follower) {
      throw new SandloftError(
        "VALIDATION_FAILED",
        `Service '${follower.name}' comes after '${name}'. Delete or replace it first.`,
      );
    }
    services.delete(name);
    logs.delete({ service: name });
    if (service.port !== undefined) previews.unexpose(service.port);
    activity.touch();
    await runtime.applySettings();
  }
}
