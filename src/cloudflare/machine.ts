import type {
  AgentRequest,
  ContainerSpec,
  EgressRules,
  Ending,
  FailureKind,
  Machine,
  Origin,
} from "../contracts/machine.ts";
import { messageOf, SandloftError, unavailable } from "../protocol/errors.ts";
import { MOUNT_HOST } from "../protocol/mounts.ts";
import type { Settings } from "../protocol/settings.ts";
import { within } from "../protocol/waiting.ts";
import { AGENT_PATH, AGENT_PORT, LOADER_VARIABLE } from "../protocol/wire.ts";
import { BUILD, LOADER, SOURCE } from "./built.ts";
import { systemClock } from "./clock.ts";
import { bindingsOf } from "./namespace.ts";
import type { EgressProps } from "./proxy.ts";

/** The platform's own idle stop, which saves nothing. The sandbox's alarm comes well inside it. */
const BACKSTOP_MS = 30 * 60_000;
const STOP_MS = 60_000;
const SIGCONT = 18;

/** The platform's errors have no codes. */
const KINDS: [FailureKind, RegExp][] = [
  ["unsent", /not listening|not running|connection refused/i],
  ["broken-connection", /closed unexpectedly|connection lost/i],
  [
    "no-capacity",
    /no container instance|too many containers per second|temporarily unavailable|internal error; reference/i,
  ],
  ["snapshot-gone", /snapshot.*(not found|not exist|expired)|no such snapshot/i],
  ["start-refused", /container failed to start/i],
];

/**
 * These make a compiled agent act as plain Bun, whatever entrypoint starts it. It must read no configuration from the
 * workspace, and the word after "--" keeps it from taking the image's CMD for a command of its own.
 */
const WITH_LOADER = {
  BUN_BE_BUN: "1",
  BUN_OPTIONS: `--no-env-file --no-install --config=/dev/null --eval=Function(process.env.${LOADER_VARIABLE})() -- agent`,
  [LOADER_VARIABLE]: LOADER,
};
/** Locally, a snapshot keeps the variables of the container that it was taken of. */
const WITHOUT_LOADER = { BUN_BE_BUN: "0", BUN_OPTIONS: "", [LOADER_VARIABLE]: "" };

type ProxyFactory = (options: { props: EgressProps }) => Fetcher;

/** A container of Cloudflare's. Nothing else touches `ctx.container`. */
export class ContainerMachine implements Machine {
  /** Locally the engine goes on deleting a dead container's files, for minutes if there are many. */
  #removal: Promise<unknown> | undefined;
  #ending: Promise<Ending> | undefined;

  readonly program = SOURCE;

  /** `revision` stands for the images' contents where their names do not, as under `wrangler dev`. */
  constructor(
    private readonly ctx: DurableObjectState,
    private readonly revision = "",
  ) {}

  originOf(image: Settings["image"]): Origin {
    return { agent: BUILD, image: /@(sha256:\w+)$/.exec(this.#imageNamed(image) ?? "")?.[1] ?? this.revision };
  }

  get running(): boolean {
    return this.ctx.container?.running ?? false;
  }

  get imageNames(): string[] {
    return Object.keys(this.#images);
  }

  get hasProxy(): boolean {
    return Boolean(bindingsOf(this.ctx.exports).ContainerProxy);
  }

  requireProxy(): ProxyFactory {
    if (this.hasProxy) return bindingsOf(this.ctx.exports).ContainerProxy as ProxyFactory;
    const remedy = this.ctx.exports
      ? 'Add `export { ContainerProxy } from "sandloft"` to the Worker.'
      : 'Add "enable_ctx_exports" to compatibility_flags in wrangler.toml, and export ContainerProxy from the Worker.';
    throw new SandloftError("NOT_SUPPORTED", `Network rules need an entrypoint to enforce them. ${remedy}`);
  }

  async start(spec: ContainerSpec, signal: AbortSignal): Promise<void> {
    await this.#removal;
    signal.throwIfAborted();
    this.#ending = undefined;
    this.#container.start(this.#options(spec));
  }

  watch(): Promise<Ending> {
    // An instance of the object begins with no timeout set.
    this.#container.setInactivityTimeout(BACKSTOP_MS).catch(console.error);
    this.#ending ??= this.#container.monitor().then(
      () => ({ exitCode: 0 }),
      (error) => ({ exitCode: typeof error?.exitCode === "number" ? error.exitCode : undefined, error }),
    );
    return this.#ending;
  }

  async stop(): Promise<void> {
    if (!this.running) return;
    const error = (): Error =>
      unavailable(`The container did not stop in ${STOP_MS / 1000} s. Try again.`, "stop_timeout");
    await within(systemClock, { ms: STOP_MS, error }, async (signal) => {
      const removal = this.#container.destroy();
      this.#removal = removal.catch(() => {});
      await Promise.race([removal, this.#ending ?? removal]);
      while (this.running && !signal.aborted) await systemClock.sleep(10);
    });
  }

  resume(): void {
    try {
      // The signal goes to tini, which passes it to the agent.
      if (this.running) this.#container.signal(SIGCONT);
    } catch {
      // It has just ended.
    }
  }

  async lacksAgent(): Promise<boolean> {
    try {
      return (await (await this.#container.exec(["test", "-e", AGENT_PATH])).exitCode) === 1;
    } catch {
      return false;
    }
  }

  async fetch(path: string, { verbatim, ...request }: AgentRequest): Promise<Response> {
    const encoding = verbatim && ({ encodeResponseBody: "manual" } as const);
    // Asked for each time: the platform replaces its pool of connections after a failure, and a kept port goes stale.
    return this.#container
      .getTcpPort(AGENT_PORT)
      .fetch(`http://agent${path}`, { ...request, ...encoding, redirect: "manual" });
  }

  async intercept(rules: EgressRules): Promise<void> {
    const proxy = this.requireProxy()({ props: { ...rules, objectId: this.ctx.id.toString() } });
    // Whichever of this and the catch-all came first gets the host's requests, so both have the same rules.
    if (rules.mounts) await this.#container.interceptOutboundHttp(MOUNT_HOST, proxy);
    if (rules.mountsOnly) return;
    await this.#container.interceptOutboundHttps("*", proxy);
    await this.#container.interceptAllOutboundHttp(proxy);
  }

  async snapshot(): Promise<string> {
    return (await this.#container.snapshotContainer({})).id;
  }

  kindOf(failure: unknown): FailureKind {
    return KINDS.find(([, pattern]) => pattern.test(messageOf(failure)))?.[0] ?? "unknown";
  }

  get #container(): Container {
    if (this.ctx.container) return this.ctx.container;
    const message = "This class has no container. Add a [[containers]] entry with its class_name to wrangler.toml.";
    throw new SandloftError("NOT_SUPPORTED", message);
  }

  /** Empty under the `default` scheduling policy, which fixes the image and the size in its configuration. */
  get #images(): Record<string, string> {
    return this.ctx.container?.images ?? {};
  }

  #imageNamed(image: Settings["image"]): string | undefined {
    return this.#images[image ?? "default"] ?? Object.values(this.#images)[0];
  }

  #options({
    enableInternet,
    entrypoint,
    labels,
    image,
    size,
    snapshot,
    ...spec
  }: ContainerSpec): ContainerStartupOptions {
    const env = { ...spec.env, ...(spec.loader !== undefined && (spec.loader ? WITH_LOADER : WITHOUT_LOADER)) };
    // The platform takes only a few short labels. All of them stay in the sandbox's info.
    const short = Object.entries(labels).filter(
      ([key, value]) => /^[!-~]{1,16}$/.test(key) && /^[ -~]{0,64}$/.test(value),
    );
    const common = { enableInternet, entrypoint, env, labels: Object.fromEntries(short.slice(0, 10)) };
    const named = this.#imageNamed(image);
    if (named === undefined) return common;
    if (snapshot) return { ...common, instance: size, containerSnapshot: { id: snapshot } };
    return { ...common, instance: size, image: named };
  }
}
