import { execOperations } from "../protocol/commands.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { E2bFacts, E2bSandbox } from "../protocol/fleet.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import { Clock } from "./clock.ts";
import { Configuration, type Creation } from "./configuration.ts";
import { Contexts } from "./contexts.ts";
import { Forwarder } from "./forward.ts";
import { History } from "./history.ts";
import type { Host } from "./host.ts";
import { describeSandbox } from "./info.ts";
import { Lifecycle } from "./lifecycle.ts";
import { assemble, type Parts } from "./parts.ts";
import { Previews } from "./previews.ts";
import { notFound } from "./record.ts";
import type { Seed } from "./seed.ts";
import { Services } from "./services.ts";

const WARM_UP_MS = 5000;

/** What other objects ask of a sandbox. */
export interface SandboxPeer {
  /** With `warm`, the Registry has handed out this ID from its pool. */
  create(creation: Creation, warm?: boolean): Promise<SandboxInfo>;
  createAsleep(creation: Creation): Promise<SandboxInfo>;
  createWarm(settings: SettingsPatch): Promise<void>;
  discardWarm(): Promise<void>;
  /** Says false if there is no sandbox to report. */
  reportNow(): Promise<boolean>;
  /** Nothing unless the sandbox was made through E2B's API. */
  describeE2b(): Promise<E2bSandbox | undefined>;
  updateE2b(facts: E2bFacts): Promise<void>;
  forkE2b(settings: SettingsPatch, facts: E2bFacts): Promise<SandboxInfo>;
  /** The names in wrangler.toml. Any object can say. */
  images(): Promise<string[]>;
  seed(checkpoint: string | undefined): Promise<Seed>;
  writesVolume(name: string): Promise<boolean>;
}

/** One sandbox: its parts, wired together. */
export class Core implements SandboxPeer {
  readonly parts: Parts;
  readonly lifecycle: Lifecycle;
  readonly clock: Clock;
  readonly configuration: Configuration;
  readonly forwarder: Forwarder;
  readonly contexts: Contexts;
  readonly history: History;
  readonly previews: Previews;
  readonly services: Services;
  #creating: Promise<void> | undefined;

  constructor(ctx: DurableObjectState, env: unknown, host: Host) {
    this.parts = assemble(ctx, env, host);
    this.lifecycle = new Lifecycle(this.parts);
    this.clock = new Clock(ctx.storage, this.parts, this.lifecycle);
    this.configuration = new Configuration(this.parts, this.lifecycle);
    this.forwarder = new Forwarder(this.parts, this.lifecycle);
    this.contexts = new Contexts(this.parts.records, this.forwarder);
    this.history = new History(this.parts, this.lifecycle);
    this.previews = new Previews(this.parts, this.lifecycle, (env as { PREVIEW_HOSTNAME?: string }).PREVIEW_HOSTNAME);
    this.services = new Services(this.parts, this.lifecycle, this.previews);
    this.parts.records.onChange = () => {
      this.clock.arm();
      this.parts.reporter.notice();
    };
    this.lifecycle.resume();
  }

  get info(): SandboxInfo {
    return describeSandbox(this.parts);
  }

  async wake(): Promise<void> {
    await this.parts.activity.during(() => this.lifecycle.ready(true));
  }

  /** Creates and starts. A sandbox that cannot start is not left behind. */
  async create(creation: Creation, warm = false): Promise<SandboxInfo> {
    const { records } = this.parts;
    const key = creation.idempotencyKey;
    if (!(warm && (await this.#claim(creation))) && !(await this.configuration.create(creation))) {
      if (key === undefined || key !== records.current.idempotencyKey) throw this.#exists();
      // The first request may still be starting it, and may yet fail.
      await this.#creating;
      return this.reported();
    }
    this.#creating = this.wake().catch(async (error) => {
      if (records.live?.state === "asleep") await this.lifecycle.destroy(`It could not start: ${messageOf(error)}`);
      throw error;
    });
    await this.#creating;
    return this.reported();
  }

  /** The pool has already let go of it, so one that is refused would hold a running place for nobody. */
  async #claim(creation: Creation): Promise<boolean> {
    try {
      return this.configuration.claim(creation);
    } catch (error) {
      await this.discardWarm();
      throw error;
    }
  }

  async createAsleep(creation: Creation): Promise<SandboxInfo> {
    if (await this.configuration.create(creation)) return this.reported();
    await creation.seed?.files?.frames.cancel();
    throw this.#exists();
  }

  async createWarm(settings: SettingsPatch): Promise<void> {
    await this.create({ settings, pooled: true });
    // An agent's first command takes several times as long as its second. If this one fails, the next call finds out why.
    const warmUp = { headers: {}, signal: AbortSignal.timeout(WARM_UP_MS) };
    await this.forwarder.call(execOperations.exec, { command: "true" }, warmUp).catch(console.error);
  }

  async discardWarm(): Promise<void> {
    if (this.parts.records.live?.pooled) await this.lifecycle.destroy("The warm pool no longer needs it.");
  }

  async reportNow(): Promise<boolean> {
    await this.lifecycle.exclusively(async () => {});
    await this.parts.reporter.flush(true);
    return this.parts.records.stored !== undefined;
  }

  /** The sandbox's info, once a listing would agree with it. */
  async reported(): Promise<SandboxInfo> {
    await this.parts.reporter.flush();
    return this.info;
  }

  async describeE2b(): Promise<E2bSandbox | undefined> {
    const facts = this.parts.records.live?.e2b;
    return facts && { info: this.info, facts, ...this.parts.tokens.forE2b };
  }

  async updateE2b(facts: E2bFacts): Promise<void> {
    this.parts.records.update({ e2b: facts });
  }

  forkE2b(settings: SettingsPatch, facts: E2bFacts): Promise<SandboxInfo> {
    return this.history.fork(undefined, undefined, settings, facts);
  }

  async images(): Promise<string[]> {
    return this.parts.machine.imageNames;
  }

  async seed(checkpoint: string | undefined): Promise<Seed> {
    if (!this.parts.records.live) throw notFound(this.parts.records.id);
    return this.history.seed(checkpoint);
  }

  async writesVolume(name: string): Promise<boolean> {
    return this.configuration.writesVolume(name);
  }

  #exists(): SandloftError {
    return new SandloftError(
      "SANDBOX_EXISTS",
      `Sandbox '${this.parts.records.id}' already exists. Use it, or choose another ID.`,
    );
  }
}
