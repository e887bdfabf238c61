import type { FaceSlot } from "../contracts/host.ts";
import type { Copy, Creation, FaceView, Life, Merged, Offer, SandboxPeer } from "../contracts/peers.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import type { Frames } from "../contracts/vault.ts";
import { execOperations } from "../protocol/commands.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { failedWith, logUnexpected, messageOf, SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import { validate } from "../protocol/operation.ts";
import { operations } from "../protocol/operations.ts";
import { misbehaved } from "../protocol/reply.ts";
import { asIfSent } from "../protocol/request.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { Caller } from "../protocol/tokens.ts";
import { within } from "../protocol/waiting.ts";
import type { Call } from "./features/call.ts";
import { callInProcess } from "./features/call.ts";
import { sandboxExists } from "./features/exports.ts";
import { reported } from "./handlers.ts";
import { perform } from "./routes.ts";
import type { Wired } from "./wiring.ts";

const WARM_UP_MS = 5000;
const OWN_CALL: Call = { headers: {} };

export function keyReused(): SandloftError {
  const message = "This Idempotency-Key came before with a different request. Use a new key for a new sandbox.";
  return new SandloftError("IDEMPOTENCY_KEY_REUSED", message);
}

/** What the gateway, the Registry, templates, volumes and other sandboxes ask of a sandbox. */
export class SandboxAsPeer implements SandboxPeer {
  #starting: Promise<void> | undefined;

  constructor(
    private readonly sandbox: Wired,
    private readonly platform: Pick<SandboxPlatform, "machine" | "clock">,
  ) {}

  create(creation: Creation, warm = false): Promise<SandboxInfo> {
    return this.#create(creation, warm).catch((error) => {
      this.sandbox.audit.noteCreate(creation, error);
      throw error;
    });
  }

  /** A sandbox that cannot start is not left behind. */
  async #create(creation: Creation, warm: boolean): Promise<SandboxInfo> {
    const { records, configuration, lifecycle } = this.sandbox;
    if ((warm && (await this.#claim(creation))) || (await configuration.create(creation))) {
      const started = lifecycle
        .ready({ wake: true })
        .then(() => this.sandbox.mounts.requireMounted(creation.settings.mounts ?? []));
      this.#starting = started.catch(async (error) => {
        const unusable = records.live?.run.state === "asleep" || failedWith(error, "ON_START_FAILED", "MOUNT_FAILED");
        if (unusable) await lifecycle.destroy({ reason: `It could not start: ${messageOf(error)}` });
        throw error;
      });
    } else {
      const { idempotencyKey, requestDigest = creation.requestDigest } = records.current.identity;
      if (idempotencyKey === undefined || idempotencyKey !== creation.idempotencyKey)
        throw sandboxExists(this.sandbox.records.id);
      if (requestDigest !== creation.requestDigest) throw keyReused();
    }
    // For a repeated request, the first may still be starting it, and may yet fail.
    const starting = this.#starting;
    await starting?.finally(() => {
      if (this.#starting === starting) this.#starting = undefined;
    });
    return reported(this.sandbox);
  }

  async createAsleep(creation: Creation): Promise<SandboxInfo> {
    if (await this.sandbox.configuration.create(creation)) return reported(this.sandbox);
    throw sandboxExists(this.sandbox.records.id);
  }

  async createWarm(settings: SettingsPatch): Promise<void> {
    await this.create({ settings, pooled: true });
    // An agent's first command takes several times as long as its second. If this one fails, the next call finds out why.
    await within(this.platform.clock, { ms: WARM_UP_MS, error: () => misbehaved("was slow to warm up") }, (signal) =>
      this.sandbox.forwarder.call(execOperations.exec, { command: "true" }, { headers: {}, signal }),
    ).catch(logUnexpected);
  }

  async discardWarm(): Promise<void> {
    const { records, lifecycle } = this.sandbox;
    const wanted = (): boolean => records.live?.identity.pooled === true;
    if (wanted()) await lifecycle.destroy({ reason: "The warm pool no longer needs it.", wanted });
  }

  async evict(): Promise<void> {
    const { records, lifecycle } = this.sandbox;
    const destroy = async (): Promise<void> =>
      records.stored && lifecycle.destroy({ reason: "Its tenant was deleted." });
    await destroy().catch(destroy);
  }

  async reportNow(): Promise<boolean> {
    const { records, reporter, scheduler } = this.sandbox;
    // The alarm settles whatever an eviction left. Waiting for the lock here could hold up the Registry's own alarm.
    scheduler.arm();
    await reporter.renew();
    return records.stored !== undefined;
  }

  async describeFor(face: string): Promise<FaceView | undefined> {
    const { records, tokens, describe } = this.sandbox;
    const slot = records.live?.face;
    return slot?.name === face ? { info: describe(), facts: slot.facts, tokens: tokens.lasting } : undefined;
  }

  async keepFacts(slot: FaceSlot): Promise<void> {
    this.sandbox.configuration.keepFacts(slot);
  }

  forkFor(slot: FaceSlot, settings: SettingsPatch, by?: Caller): Promise<SandboxInfo> {
    return this.sandbox.forks.fork(settings, { ...OWN_CALL, caller: by }, slot);
  }

  async images(): Promise<string[]> {
    return this.platform.machine.imageNames;
  }

  copy(checkpoint: string | undefined): Promise<Copy> {
    return this.sandbox.forks.copy(checkpoint, OWN_CALL, LIMITS.leastPackBytes);
  }

  offer(source: Life, merged: Merged | undefined): Promise<Offer> {
    return this.sandbox.merges.offer(source, merged);
  }

  async lend(source: Life, chunks: string[]): Promise<Frames> {
    return this.sandbox.merges.lend(source, chunks);
  }

  async noteMerged(source: Life, merged: Merged): Promise<void> {
    this.sandbox.merges.noteMerged(source, merged);
  }

  async perform(...[name, input, options]: Parameters<SandboxPeer["perform"]>): Promise<Response> {
    return perform(
      this.sandbox,
      name,
      validate(operations[name].input, asIfSent(operations[name], input)),
      callInProcess(options),
    );
  }

  async writesVolume(name: string): Promise<boolean> {
    return this.sandbox.attachments.writes(name);
  }

  /** The pool has already let go of it, so one that is refused would hold a running place for nobody. */
  async #claim(creation: Creation): Promise<boolean> {
    try {
      return this.sandbox.configuration.claim(creation);
    } catch (error) {
      await this.discardWarm();
      throw error;
    }
  }
}
