import type { Routing } from "../egress/proxy.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { validate } from "../protocol/operation.ts";
import { type SettingsPatch, settingsPatch } from "../protocol/settings.ts";
import type { Creation } from "../sandbox/configuration.ts";
import type { Host, StartOptions, StopParams } from "../sandbox/host.ts";
import { core, SandboxObject } from "../sandbox/object.ts";
import { fetchPort, waitForPort } from "../sandbox/ports.ts";
import { apiInProcess } from "../sandbox/routes.ts";
import type { SandboxApi } from "../sdk/sandbox.ts";
import { type StoredOptions, timeoutsOf } from "./options.ts";
import { Schedules } from "./schedules.ts";
import { invalid, translate, translating } from "./translate.ts";
import type { ContainerState, ContainerTimeouts, Schedule } from "./types.ts";

export const inside = Symbol("inside");
export const routing = Symbol("routing");

/** What the classes that extend this one share, out of the way of a user's subclass. */
export interface Inside {
  /** Creates the sandbox when a call needs one. */
  api: SandboxApi;
  /** Remembers options for the creation, and says whether the sandbox exists already. */
  expect(options: StoredOptions): boolean;
  ensure(): Promise<void>;
}

interface StartConfig {
  envVars?: Record<string, string>;
  entrypoint?: string[];
  enableInternet?: boolean;
}

export interface HostRecord {
  /** The host lists and handlers that were set at run time. */
  outbound?: Pick<Routing, "allowedHosts" | "deniedHosts" | "outboundHandlerOverride" | "outboundByHostOverrides">;
  containerTimeouts?: ContainerTimeouts;
}

/** What 0.x's Sandbox inherited from the Container class: fields, hooks, timers and requests to ports. */
export class ContainerBase<Env = unknown> extends SandboxObject<Env> {
  defaultPort = 3000;
  requiredPorts?: number[];
  sleepAfter: string | number = "10m";
  envVars: Record<string, string> = {};
  entrypoint?: string[];
  enableInternet = true;
  /** Defaults for the other settings of this class's sandboxes, such as `persist` and `destroyAfter`. */
  sandboxSettings: SettingsPatch = {};

  readonly [inside]: Inside;
  readonly #schedules: Schedules;
  #expected: StoredOptions = {};
  #expectedOfOld = false;
  #nextStart: StartConfig = {};
  #defaults: { from: [unknown, unknown]; settings: SettingsPatch } | undefined;

  constructor(ctx: DurableObjectState, env: Env) {
    // A subclass's fields are set after this constructor, so each is read only when it is needed.
    const host: Host = {
      defaults: () => this.#classDefaults(),
      startOptions: () => this.#startOptions(),
      routing: () => this[routing](),
      onStart: async () => this.onStart(),
      onStop: async (params) => this.onStop(params),
      onError: async (error) => void (await this.onError(error instanceof SandloftError ? translate(error) : error)),
      onIdle: () => this.onActivityExpired(),
      nextAlarm: () => this.#schedules.nextAt,
      onAlarm: () =>
        this.#schedules.startDue(
          async (task) => Reflect.apply(Object(this)[task.callback], this, [task.payload, task]),
          () => this.#exists,
        ),
    };
    super(ctx, env, host);
    this.#schedules = new Schedules(ctx.storage.sql);
    this[inside] = {
      api: apiInProcess(this[core], () => this.#creation(), translate),
      expect: (options) => {
        // The latest are kept even for a sandbox that exists, in case this very call destroys it and goes on.
        this.#expected = this.#exists || this.#expectedOfOld ? options : { ...this.#expected, ...options };
        this.#expectedOfOld = this.#exists;
        return this.#exists;
      },
      ensure: async () => void (await translating(() => this[core].configuration.create(this.#creation()))),
    };
  }

  [routing](): Routing | undefined {
    return undefined;
  }

  /** Runs after each start, with the files restored. It may call the sandbox, and other calls wait for it. */
  onStart(): void | Promise<void> {}

  onStop(_params: StopParams): void | Promise<void> {}

  /** Runs when the container fails to start. */
  onError(error: unknown): unknown {
    return console.error(`The container did not start: ${messageOf(error)}`);
  }

  /** Runs when the idle time is up. An override that does not stop the sandbox keeps it awake. */
  onActivityExpired(): Promise<void> {
    return this[core].clock.sleepIfIdle();
  }

  async start(config: StartConfig = {}): Promise<void> {
    this.#nextStart = config;
    try {
      await this[inside].api.call("wake", {});
    } finally {
      this.#nextStart = {};
    }
  }

  async startAndWaitForPorts(
    first?:
      | number
      | number[]
      | { ports?: number | number[]; cancellationOptions?: ContainerTimeouts; startOptions?: StartConfig },
    cancellationOptions?: ContainerTimeouts,
    startOptions?: StartConfig,
  ): Promise<void> {
    const all =
      typeof first === "object" && !Array.isArray(first) ? first : { ports: first, cancellationOptions, startOptions };
    await this.start(all.startOptions);
    const timeoutMs = all.cancellationOptions?.portReadyTimeoutMS ?? this.#timeouts.agentTimeoutMs;
    for (const port of [all.ports ?? this.requiredPorts ?? []].flat()) {
      await translating(() => waitForPort(this[core].parts, port, timeoutMs));
    }
  }

  /** Saves and stops. Whatever the signal, processes get SIGTERM and a short grace. */
  async stop(_signal?: string | number): Promise<void> {
    if (this.#exists) await this[inside].api.call("sleep", {});
  }

  /** Deletes the sandbox and all of this object's storage. The ID can be used again. */
  async destroy(): Promise<void> {
    if (this[core].parts.records.stored) await translating(() => this[core].lifecycle.destroy());
  }

  renewActivityTimeout(): void {
    this[core].parts.activity.touch();
  }

  async getState(): Promise<ContainerState> {
    const record = this[core].parts.records.live;
    if (!record) return { status: "stopped", lastChange: Date.now() };
    const { exitCode, stateSince: lastChange } = record;
    const { state } = this[core].info;
    if (state === "asleep" && exitCode !== undefined) return { status: "stopped_with_code", lastChange, exitCode };
    return {
      status: ({ starting: "running", running: "healthy", stopping: "stopping", asleep: "stopped" } as const)[state],
      lastChange,
    };
  }

  async getContainerPlacementId(): Promise<string | null | undefined> {
    return this[core].parts.records.live?.placementId;
  }

  /** Sends a request to a port, waking the sandbox first. */
  async containerFetch(
    input: Request | string | URL,
    portOrInit?: number | RequestInit,
    laterPort?: number,
  ): Promise<Response> {
    const port = (typeof portOrInit === "number" ? portOrInit : laterPort) ?? this.defaultPort;
    const init = typeof portOrInit === "object" ? portOrInit : undefined;
    const request =
      input instanceof Request && !init
        ? input
        : new Request(input instanceof Request ? input : new URL(input, "http://container"), init);
    const { parts, lifecycle } = this[core];
    await this[inside].ensure();
    return translating(async () => {
      if (lifecycle.isReady) return fetchPort(parts, port, request);
      await parts.activity.during(() => lifecycle.ready());
      // The image's CMD or onStart may have only just begun the server.
      return fetchPort(parts, port, request, this.#timeouts.agentTimeoutMs);
    });
  }

  /** Calls this object's method `callback` with `payload`: at a time, or after a number of seconds. */
  async schedule<T = string>(when: Date | number, callback: string, payload?: T): Promise<Schedule<T>> {
    if (!Number.isFinite(Number(when))) throw invalid("The time to schedule must be a Date or a number of seconds.");
    if (typeof Reflect.get(this, callback) !== "function") throw invalid(`this.${callback} is not a function.`);
    await this[inside].ensure();
    const task = this.#schedules.add(when, callback, payload as T);
    this[core].clock.arm();
    return task;
  }

  async listSchedules<T = string>(callback: string): Promise<Schedule<T>[]> {
    return this.#exists ? this.#schedules.where("callback", callback) : [];
  }

  async getSchedule<T = string>(taskId: string): Promise<Schedule<T> | undefined> {
    return this.#exists ? this.#schedules.where<T>("id", taskId)[0] : undefined;
  }

  deleteSchedules(callback: string): void {
    if (this.#exists) this.#schedules.delete("callback", callback);
  }

  get #exists(): boolean {
    return this[core].parts.records.live !== undefined;
  }

  get #timeouts(): ReturnType<typeof timeoutsOf> {
    return timeoutsOf((this[core].parts.records.live?.host as HostRecord | undefined)?.containerTimeouts, this.env);
  }

  #creation(): Creation {
    const { from, containerTimeouts, ...settings } = this.#expected;
    return { settings, from, host: { containerTimeouts } satisfies HostRecord };
  }

  #classDefaults(): SettingsPatch {
    const { sleepAfter, sandboxSettings } = this;
    if (this.#defaults?.from[0] !== sleepAfter || this.#defaults.from[1] !== sandboxSettings) {
      this.#defaults = {
        from: [sleepAfter, sandboxSettings],
        settings: validate(settingsPatch, { sleepAfter, ...sandboxSettings }),
      };
    }
    return this.#defaults.settings;
  }

  #startOptions(): StartOptions {
    const {
      envVars = this.envVars,
      entrypoint = this.entrypoint,
      enableInternet = this.enableInternet,
    } = this.#nextStart;
    return { env: envVars, entrypoint, enableInternet, ...this.#timeouts };
  }
}
