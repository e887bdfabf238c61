import type { Copy, SandboxPeer } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import type { ErrorCode } from "../protocol/errors.ts";
import { ignoring, interrupted, logUnexpected, SandloftError, unavailable } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { describeStep } from "../protocol/recipe.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import { iso } from "../protocol/time.ts";
import { unlessAborted, within } from "../protocol/waiting.ts";
import { SandboxApi } from "../sdk/sandbox.ts";
import { StepFailed, Steps } from "./steps.ts";

/** Says which template a system is. Writing it also makes sure that the sleep takes a snapshot. */
const STAMP_FILE = "/etc/sandloft-template";
const WAIT_FOR_ROOM_MS = 5000;

/** These are not the recipe's fault, so the build may begin again. */
const PASSING: ErrorCode[] = [
  "OPERATION_INTERRUPTED",
  "OVERLOADED",
  "CONTAINER_LOST",
  "CONTAINER_UNAVAILABLE",
  "SANDBOX_ASLEEP",
  "BUCKET_UNAVAILABLE",
  "MEMORY_BUSY",
  "AGENT_MISBEHAVED",
];

export function isPassing(error: unknown): boolean {
  // An error that is not ours is that of a stream from an object which was reset.
  return error instanceof SandloftError ? PASSING.includes(error.code) : !(error instanceof StepFailed);
}

interface Job {
  template: string;
  version: number;
  recipe: Recipe;
  storageQuota: number;
  print(text: string): void;
  /** Aborts when the build's time is up, or the template is deleted. */
  signal: AbortSignal;
}

/** The sandbox in which one try of a build runs. It is listed, capped and billed as any other is. */
export class Builder {
  /** What it is at, for an error. */
  doing = "Starting the build's sandbox";
  readonly #api: SandboxApi;

  constructor(
    private readonly id: string,
    private readonly platform: Pick<Platform, "peers" | "clock">,
  ) {
    this.#api = new SandboxApi({
      send: (name, input, options) => this.#peer.perform(name, input, options as Parameters<SandboxPeer["perform"]>[2]),
    });
  }

  /** Gives the sandbox as the recipe has left it. `before` is what `start` gave. */
  async build(job: Job, before: SandboxInfo): Promise<Copy> {
    const { recipe, print, signal } = job;
    const steps = new Steps(this.#api, print);
    for (const [i, step] of recipe.steps.entries()) {
      signal.throwIfAborted();
      this.doing = `Step ${i + 1} of ${recipe.steps.length} (${describeStep(step)})`;
      print(`==> ${this.doing}\n`);
      await steps.take(step);
    }
    this.doing = "Keeping the result";
    print(`==> ${this.doing}\n`);
    await this.#api.call("writeFile", { path: STAMP_FILE }, { body: `${job.template} ${job.version}\n` });
    const { system } = await this.#api.call("sleep", {});
    if (!system || system.takenAt === before.system?.takenAt) {
      const { events } = await this.#api.call("events", {});
      const failed = events.findLast(({ type }) => ["snapshot-failed", "save-failed", "lost"].includes(type));
      throw unavailable(failed?.message ?? "The platform took no snapshot.");
    }
    return this.#peer.copy(undefined);
  }

  /** It never throws: a sandbox that is left behind expires. */
  async destroy(): Promise<void> {
    const limit = { ms: 60_000, error: () => interrupted("A build's sandbox gave no answer") };
    await within(this.platform.clock, limit, () => this.#api.call("destroy", {})).catch(logUnexpected);
  }

  get #peer(): SandboxPeer {
    return this.platform.peers.sandbox(this.id);
  }

  async start({ template, recipe, storageQuota, print, signal }: Job): Promise<SandboxInfo> {
    const { clock } = this.platform;
    const { steps: _steps, services: _services, from, ...given } = recipe;
    const settings: SettingsPatch = {
      ...given,
      keepSystem: true,
      keepAlive: true,
      // A container that is lost must fail the next step, and not come back without the earlier ones.
      autoWake: false,
      storageQuota,
      expiresAt: iso(clock.now() + LIMITS.buildMs),
      onExpire: "destroy",
      labels: { "sandloft:template": template },
    };
    for (let waited = false; ; waited = true) {
      const info = await this.#peer.create({ settings, from, services: [] }).catch(ignoring("TOO_MANY_RUNNING"));
      if (info) return info;
      if (!waited) print("==> Waiting, since as many sandboxes are running as the cap allows\n");
      await unlessAborted(clock.sleep(WAIT_FOR_ROOM_MS), signal);
    }
  }
}
