import type { SandboxInfo } from "../protocol/control.ts";
import { SandloftError } from "../protocol/errors.ts";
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

/** What other objects ask of a sandbox. */
export interface SandboxPeer {
  createAsleep(creation: Creation): Promise<SandboxInfo>;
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
    this.parts.records.onChange = () => this.clock.arm();
    this.lifecycle.resume();
  }

  get info(): SandboxInfo {
    return describeSandbox(this.parts, this.clock.deadlines);
  }

  async wake(): Promise<void> {
    await this.parts.activity.during(() => this.lifecycle.ready(true));
  }

  /** Creates and starts. A sandbox that cannot start is not left behind. */
  async create(creation: Creation): Promise<SandboxInfo> {
    const key = creation.idempotencyKey;
    if (!(await this.configuration.create(creation))) {
      if (key === undefined || key !== this.parts.records.current.idempotencyKey) throw this.#exists();
      await this.lifecycle.exclusively(async () => {});
      return this.info;
    }
    try {
      await this.wake();
    } catch (error) {
      if (this.parts.records.live?.state === "asleep") await this.lifecycle.destroy();
      throw error;
    }
    return this.info;
  }

  async createAsleep(creation: Creation): Promise<SandboxInfo> {
    if (await this.configuration.create(creation)) return this.info;
    await creation.seed?.files?.frames.cancel();
    throw this.#exists();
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
