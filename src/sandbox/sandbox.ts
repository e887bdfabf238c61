import type { Host } from "../contracts/host.ts";
import type { Routing } from "../contracts/machine.ts";
import type { Creation, SandboxPeer } from "../contracts/peers.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { validate } from "../protocol/operation.ts";
import type { Operations } from "../protocol/operations.ts";
import { operations } from "../protocol/operations.ts";
import { asIfSent } from "../protocol/request.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { Caller } from "../protocol/tokens.ts";
import type { CallOptions } from "../sdk/routes.ts";
import { WORKER } from "./accounting/audit.ts";
import { callInProcess } from "./features/call.ts";
import type { Contexts } from "./features/contexts.ts";
import type { Jobs } from "./features/jobs.ts";
import type { Previews } from "./features/previews.ts";
import type { Services } from "./features/services.ts";
import { ON_REQUEST } from "./handlers.ts";
import { SandboxAsPeer } from "./peer.ts";
import { perform, sandboxRoutes } from "./routes.ts";
import type { EgressLog } from "./state/egress-log.ts";
import type { Events } from "./state/events.ts";
import type { RecordView } from "./state/records.ts";
import type { Wired } from "./wiring.ts";
import { wire } from "./wiring.ts";

/**
 * One sandbox, as the object that hosts it sees it. Everything from outside comes in here: requests, other objects'
 * calls, the alarm, and the hosting class's own methods.
 */
export class SandboxCore {
  readonly peer: SandboxPeer;
  readonly #parts: Wired;

  constructor(platform: SandboxPlatform, host: Host) {
    this.#parts = wire(platform, host);
    this.peer = new SandboxAsPeer(this.#parts, platform);
  }

  get records(): RecordView {
    return this.#parts.records;
  }

  /** Nothing if the sandbox has not been created. */
  get info(): SandboxInfo | undefined {
    return this.records.live && this.#parts.describe();
  }

  /** What can be asked of a sandbox that may not exist, without creating it. */
  get views(): Views {
    return this.#parts;
  }

  /** The class's outbound routing, as the proxy has been given it. */
  get routing(): Routing | undefined {
    return this.#parts.setup.rules?.routing;
  }

  /** Serves a request for one of the routes under `/v1/sandboxes/:id`. */
  async serve(request: Request, caller: Caller): Promise<Response> {
    return sandboxRoutes.fetch(request, { sandbox: this.#parts, caller });
  }

  /** Serves a visitor's request to a preview host. Its headers are changed in place. */
  preview(request: Request): Promise<Response> {
    return this.#parts.previews.serve(request);
  }

  ring(): Promise<void> {
    return this.#parts.scheduler.ring();
  }

  /** Performs an operation with no request, and first creates the sandbox if there is none. */
  async perform(
    name: keyof Operations,
    given: object,
    options: CallOptions,
    creation: () => Creation,
  ): Promise<Response> {
    // First, so that bad input creates nothing.
    const input = validate(operations[name].input, asIfSent(operations[name], given));
    if (!this.records.live) await this.ensure(creation());
    return perform(this.#parts, name, input, { ...callInProcess(options), caller: WORKER });
  }

  /** Creates the sandbox, asleep, unless there is one. */
  async ensure(creation: Creation): Promise<void> {
    await this.#parts.configuration.create({ ...creation, by: WORKER });
  }

  /** Resolves once any creation or other transition that is under way has ended. */
  settled(): Promise<void> {
    return this.#parts.lifecycle.settled();
  }

  async update(settings: SettingsPatch): Promise<void> {
    const { records, configuration, audit } = this.#parts;
    const before = records.stored?.settings;
    await configuration.update(settings);
    // Every handle brings its options, and most change nothing.
    if (records.stored?.settings !== before) audit.note(WORKER, "update", settings);
  }

  /** Stores the hosting class's own facts. If they change its routing, call `applySettings`. */
  keepForHost(facts: unknown): void {
    this.#parts.configuration.keepForHost(facts);
  }

  applySettings(): Promise<void> {
    return this.#parts.lifecycle.applySettings();
  }

  /** Call it when `Host.nextAlarm` has moved. */
  rearm(): void {
    this.#parts.scheduler.arm();
  }

  touch(): void {
    this.#parts.activity.touch();
  }

  sleepIfIdle(): Promise<void> {
    return this.#parts.duties.sleepIfIdle();
  }

  /** Does nothing if there is no sandbox. */
  async destroy(): Promise<void> {
    if (this.records.live) this.#parts.audit.note(WORKER, "destroy", {});
    if (this.records.stored) await this.#parts.lifecycle.destroy(ON_REQUEST);
  }

  /** Does nothing if there is no sandbox. */
  unexpose(port: number): void {
    if (this.records.live?.ports[port]) this.#parts.audit.note(WORKER, "unexposePort", { port });
    this.#parts.previews.unexpose(port);
  }

  waitForPort(port: number, waitMs: number): Promise<void> {
    return this.#parts.ports.waitFor(port, waitMs);
  }

  /** Sends a request to a port. If the sandbox has to wake, its server has `startMs` to begin listening. */
  async fetchPort(port: number, request: Request, startMs: number): Promise<Response> {
    const { lifecycle, ports } = this.#parts;
    if (lifecycle.isReady) return ports.fetch(port, request);
    await lifecycle.ready({ signal: request.signal });
    return ports.fetch(port, request, startMs);
  }
}

interface Views {
  events: Pick<Events, "list">;
  egressLog: EgressLog;
  contexts: Pick<Contexts, "list">;
  services: Pick<Services, "list">;
  jobs: Pick<Jobs, "list">;
  previews: Pick<Previews, "check" | "list" | "isLive" | "hasToken">;
}
