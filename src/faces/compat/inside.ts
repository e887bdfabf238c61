// What stands between the 0.x class and the core: the class's fields and hooks as a `Host`, the options with which the
// first call creates the sandbox, and the class's own stored facts. None of it can collide with a user's subclass.

import { ContainerMachine } from "../../cloudflare/machine.ts";
import type { Bindings } from "../../cloudflare/namespace.ts";
import type { Host, StartOptions, StopParams } from "../../contracts/host.ts";
import type { Routing } from "../../contracts/machine.ts";
import type { Creation } from "../../contracts/peers.ts";
import { isDuration } from "../../protocol/duration.ts";
import { errorResponse, SandloftError } from "../../protocol/errors.ts";
import { validate } from "../../protocol/operation.ts";
import type { Operations } from "../../protocol/operations.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import { settingsPatch } from "../../protocol/settings.ts";
import type { SandboxCore } from "../../sandbox/sandbox.ts";
import type { Direct } from "../../sdk/routes.ts";
import { SandboxApi } from "../../sdk/sandbox.ts";
import { FACETS } from "../facets.ts";
import type { StoredOptions } from "./options.ts";
import { timeoutsOf } from "./options.ts";
import type { Overrides } from "./outbound.ts";
import { Outbound } from "./outbound.ts";
import { Schedules } from "./schedules.ts";
import { renamed, translate, translating } from "./translate.ts";
import type { ContainerTimeouts } from "./types.ts";

export interface StartConfig {
  envVars?: Record<string, string>;
  entrypoint?: string[];
  enableInternet?: boolean;
}

/** The fields and hooks that a subclass may set. They are set after our constructor, so each is read when it is needed. */
export interface Subclassed extends Required<Pick<StartConfig, "envVars" | "enableInternet">> {
  entrypoint?: string[];
  sleepAfter: string | number;
  sandboxSettings: SettingsPatch;
  labels?: Record<string, string>;
  allowedHosts?: string[];
  deniedHosts?: string[];
  onStart(): void | Promise<void>;
  onStop(params: StopParams): void | Promise<void>;
  onError(error: unknown): unknown;
  onActivityExpired(): Promise<void>;
}

/** What the class keeps with its sandbox. */
interface Facts {
  outbound?: Overrides;
  containerTimeouts?: ContainerTimeouts;
}

interface Surroundings {
  ctx: DurableObjectState;
  env: Bindings;
  object(): Subclassed;
  core(): SandboxCore;
  /** The class's own `onStart`, which does nothing. */
  emptyOnStart: unknown;
}

export class Inside implements Host {
  readonly facets = FACETS;
  /** Creates the sandbox when a call needs one. */
  readonly api: SandboxApi;
  readonly schedules: Schedules;
  readonly #send: Direct<Operations>["send"];
  #expected: StoredOptions = {};
  #expectedOfOld = false;
  #nextStart: StartConfig = {};
  #defaults: { from: unknown[]; settings: SettingsPatch } | undefined;

  constructor(private readonly around: Surroundings) {
    this.schedules = new Schedules(around.ctx.storage.sql, () => this.exists);
    this.#send = (name, input, options) =>
      around
        .core()
        .perform(name, input, options, () => this.#creation)
        .catch(errorResponse);
    this.api = new SandboxApi({ send: this.#send }, translate);
  }

  /** The same as `api`, for a method whose options have other names than the operation's fields. */
  naming(names: Record<string, string>): SandboxApi {
    return new SandboxApi({ send: this.#send }, (error) => translate(renamed(error, names)));
  }

  get exists(): boolean {
    return this.around.core().records.live !== undefined;
  }

  get outbound(): Outbound {
    const { core, object, ctx } = this.around;
    return new Outbound({
      fields: object(),
      overrides: () => this.#facts.outbound ?? {},
      store: async (change) => {
        await translating(() => new ContainerMachine(ctx).requireProxy());
        await this.ensure();
        core().keepForHost({ ...this.#facts, outbound: change(this.#facts.outbound ?? {}) } satisfies Facts);
        await translating(() => core().applySettings());
      },
    });
  }

  get timeouts(): ReturnType<typeof timeoutsOf> {
    return timeoutsOf(this.#facts.containerTimeouts, this.around.env);
  }

  /** Remembers options for the creation, and says whether the sandbox exists already. */
  expect(options: StoredOptions): boolean {
    const { exists } = this;
    // The latest are kept even for a sandbox that exists, in case this very call destroys it and goes on.
    this.#expected = exists || this.#expectedOfOld ? options : { ...this.#expected, ...options };
    this.#expectedOfOld = exists;
    return exists;
  }

  ensure(): Promise<void> {
    return translating(() => this.around.core().ensure(this.#creation));
  }

  /** Gives a handle's options to a sandbox that exists. */
  async apply({ from: _, filesOnly: __, containerTimeouts, ...settings }: StoredOptions): Promise<void> {
    const core = this.around.core();
    const facts = this.#facts;
    if (containerTimeouts)
      core.keepForHost({ ...facts, containerTimeouts: { ...facts.containerTimeouts, ...containerTimeouts } });
    // What `setEnvVars` added stays.
    const env = settings.env && { ...core.records.settings.env, ...settings.env };
    // Every handle brings its options, so a duration would move the deadline with each request.
    const isRelative = isDuration(settings.expiresAt ?? 0) && core.records.settings.expiresAt !== null;
    await translating(() => core.update({ ...settings, env, expiresAt: isRelative ? undefined : settings.expiresAt }));
  }

  /** Wakes the sandbox. If that starts a container, it is with `config`. */
  async start(config: StartConfig): Promise<void> {
    this.#nextStart = config;
    try {
      await this.api.call("wake", {});
    } finally {
      this.#nextStart = {};
    }
  }

  defaults(): SettingsPatch {
    const { sleepAfter, labels, sandboxSettings } = this.around.object();
    const from = [sleepAfter, labels, sandboxSettings];
    if (!this.#defaults || from.some((each, i) => each !== this.#defaults?.from[i])) {
      const { locationHint: _, ...settings } = validate(settingsPatch, {
        sleepAfter,
        ...(labels && { labels }),
        ...sandboxSettings,
      });
      this.#defaults = { from, settings };
    }
    return this.#defaults.settings;
  }

  checkClass(): void {
    if (!this.around.object().sandboxSettings.locationHint) return;
    const message =
      "sandboxSettings.locationHint: an object has been placed before its class runs. Pass it to getSandbox, or with the create.";
    throw new SandloftError("VALIDATION_FAILED", message);
  }

  startOptions(): StartOptions {
    const object = this.around.object();
    const {
      envVars = object.envVars,
      entrypoint = object.entrypoint,
      enableInternet = object.enableInternet,
    } = this.#nextStart;
    return { env: envVars, entrypoint, enableInternet, ...this.timeouts };
  }

  routing(): Routing | undefined {
    return this.outbound.routing;
  }

  hasOnStart(): boolean {
    return this.around.object().onStart !== this.around.emptyOnStart;
  }

  async onStart(): Promise<void> {
    await this.around.object().onStart();
  }

  async onStop(params: StopParams): Promise<void> {
    await this.around.object().onStop(params);
  }

  async onError(error: unknown): Promise<void> {
    await this.around.object().onError(error instanceof SandloftError ? translate(error) : error);
  }

  onIdle(): Promise<void> {
    return this.around.object().onActivityExpired();
  }

  nextAlarm(): number | undefined {
    return this.schedules.nextAt;
  }

  onAlarm(): void {
    const object = this.around.object();
    this.schedules.startDue(async (task) =>
      Reflect.apply(Reflect.get(object, task.callback), object, [task.payload, task]),
    );
  }

  get #facts(): Facts {
    return (this.around.core().records.live?.host as Facts | undefined) ?? {};
  }

  get #creation(): Creation {
    const { from, filesOnly, containerTimeouts, ...settings } = this.#expected;
    return { settings, from, filesOnly, host: { containerTimeouts } satisfies Facts };
  }
}
