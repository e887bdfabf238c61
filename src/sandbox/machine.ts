import { pause, within } from "../platform/waiting.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { Settings, SettingsPatch } from "../protocol/settings.ts";
import { AGENT_PATH, AGENT_PORT } from "../protocol/wire.ts";
import type { StartOptions } from "./host.ts";
import type { SystemSnapshot } from "./record.ts";

/** The platform's own idle stop, which saves nothing. Our alarm comes well inside it. */
export const BACKSTOP_MS = 30 * 60_000;
export const SNAPSHOT_LIFE_MS = 30 * 86_400_000;
const STOP_MS = 60_000;
const SNAPSHOT_MS = 10 * 60_000;
/** An agent answers long before this, so then it is worth asking whether there is one. */
const SUSPECT_AFTER_MS = 4000;

/** Failures that come before a request has left. */
export const NOT_LISTENING = /not listening|not running|connection refused/i;
const NO_CAPACITY = /no container instance|too many containers per second|network connection lost/i;

export interface Boot extends StartOptions, Pick<Settings, "image" | "size" | "labels"> {
  snapshot?: string;
}

function agentMissing(symptom: string): SandloftError {
  const message = `${symptom} The image needs Sandloft's agent as its entrypoint. Use the Dockerfile that \`sandloft init\` writes, or build that one as a stage named "sandloft" and end yours with:
  COPY --from=sandloft /usr/bin/tini /usr/bin/tini
  COPY --from=sandloft ${AGENT_PATH} ${AGENT_PATH}
  ENTRYPOINT ["/usr/bin/tini", "--", "${AGENT_PATH}"]`;
  return new SandloftError("AGENT_MISSING", message);
}

function unavailable(message: string, reason: string): SandloftError {
  return new SandloftError("CONTAINER_UNAVAILABLE", message, { reason, retryable: true });
}

/** The container, as the platform offers it. Nothing else touches `ctx.container`. */
export class Machine {
  constructor(private readonly available: Container | undefined) {}

  get running(): boolean {
    return this.available?.running ?? false;
  }

  get #container(): Container {
    if (this.available) return this.available;
    const message = "This class has no container. Add a [[containers]] entry with its class_name to wrangler.toml.";
    throw new SandloftError("NOT_SUPPORTED", message);
  }

  /** Empty under the `default` scheduling policy, which fixes the image and the size in its configuration. */
  get #images(): Record<string, string> {
    return this.available?.images ?? {};
  }

  get imageNames(): string[] {
    return Object.keys(this.#images);
  }

  /** Refuses settings that this deployment cannot honour. */
  check({ image, size, keepSystem }: SettingsPatch): void {
    const names = this.imageNames;
    if (names.length === 0 && (image || size || keepSystem)) {
      const message = '"image", "size" and "keepSystem" need scheduling_policy = "durable_object" in wrangler.toml.';
      throw new SandloftError("VALIDATION_FAILED", message);
    }
    if (image && !names.includes(image)) {
      const message = `image: ${JSON.stringify(image)} is not in wrangler.toml, which has ${names.join(", ")}.`;
      throw new SandloftError("VALIDATION_FAILED", message);
    }
  }

  /** Asked for each time: the platform replaces its pool of connections after a failure, and a kept one goes stale. */
  get agentPort(): Fetcher {
    return this.#container.getTcpPort(AGENT_PORT);
  }

  /**
   * Starts the container and waits until `answers` resolves, retrying while the platform has no room.
   * Gives what `answers` gave, and the container's end.
   */
  async start<T>(
    boot: Boot,
    answers: (signal: AbortSignal) => Promise<T>,
    signal: AbortSignal,
  ): Promise<{ answer: T; ended: Promise<Ending> }> {
    const giveUpAt = Date.now() + boot.instanceTimeoutMs;
    for (let wait = 100; ; wait = Math.min(wait * 2, 3000)) {
      try {
        return await this.#startOnce(boot, answers, signal);
      } catch (error) {
        if (error instanceof SandloftError || !NO_CAPACITY.test(messageOf(error))) throw error;
        if (Date.now() + wait > giveUpAt) {
          throw unavailable(
            `The platform gave no container in ${boot.instanceTimeoutMs} ms: ${messageOf(error)}`,
            "no_container_instance",
          );
        }
        await this.stop();
        await pause(wait * (0.5 + Math.random()));
        signal.throwIfAborted();
      }
    }
  }

  /** For an object that finds its container already running. */
  adopt(): Promise<Ending> {
    this.#container.setInactivityTimeout(BACKSTOP_MS).catch(console.error);
    return this.#watch();
  }

  async stop(): Promise<void> {
    const error = (): Error =>
      unavailable(`The container did not stop in ${STOP_MS / 1000} s. Try again.`, "stop_timeout");
    await within({ ms: STOP_MS, error }, async ({ signal }) => {
      if (this.running) await this.#container.destroy();
      while (this.running && !signal.aborted) await pause(10);
    });
  }

  /** Sends the container's HTTP and HTTPS to `proxy`, in place of any earlier one, until the container ends. */
  async intercept(proxy: Fetcher): Promise<void> {
    await this.#container.interceptOutboundHttps("*", proxy);
    await this.#container.interceptAllOutboundHttp(proxy);
  }

  async snapshot(image: string | null, outer: AbortSignal): Promise<SystemSnapshot> {
    const error = (): Error => new Error(`It took over ${SNAPSHOT_MS / 1000} s.`);
    const { id } = await within({ ms: SNAPSHOT_MS, error, outer }, () => this.#container.snapshotContainer({}));
    const takenAt = Date.now();
    return { id, image, takenAt, expiresAt: takenAt + SNAPSHOT_LIFE_MS };
  }

  async #startOnce<T>(
    boot: Boot,
    answers: (signal: AbortSignal) => Promise<T>,
    outer: AbortSignal,
  ): Promise<{ answer: T; ended: Promise<Ending> }> {
    this.#container.start(this.#options(boot));
    const ended = this.adopt();
    const error = (): Error =>
      unavailable(`The container's agent did not answer in ${boot.agentTimeoutMs} ms.`, "agent_timeout");
    const answer = await within({ ms: boot.agentTimeoutMs, error, outer }, async ({ signal }) => {
      const startedAt = Date.now();
      let suspected = false;
      for (;;) {
        try {
          return await answers(signal);
        } catch (failure) {
          if (failure instanceof SandloftError || signal.aborted) throw failure;
        }
        if (!this.running) throw explain(await ended);
        const waited = Date.now() - startedAt;
        if (!suspected && waited > SUSPECT_AFTER_MS) {
          suspected = true;
          if (await this.#lacksAgent()) throw agentMissing(`The container has no ${AGENT_PATH}.`);
        }
        await pause(Math.min(Math.max(5, waited / 100), boot.pollMs));
      }
    });
    return { answer, ended };
  }

  #options({ enableInternet, entrypoint, env, labels, image, size, snapshot }: Boot): ContainerStartupOptions {
    // The platform takes only a few short labels. All of them stay in the sandbox's info.
    const short = Object.entries(labels).filter(
      ([key, value]) => /^[!-~]{1,16}$/.test(key) && /^[ -~]{0,64}$/.test(value),
    );
    const common = { enableInternet, entrypoint, env, labels: Object.fromEntries(short.slice(0, 10)) };
    const [first] = Object.values(this.#images);
    if (first === undefined) return common;
    this.check({ image });
    if (snapshot) return { ...common, instance: size, containerSnapshot: { id: snapshot } };
    return { ...common, instance: size, image: this.#images[image ?? "default"] ?? first };
  }

  #watch(): Promise<Ending> {
    return this.#container.monitor().then(
      () => ({ exitCode: 0 }),
      (error) => ({ exitCode: typeof error?.exitCode === "number" ? error.exitCode : undefined, error }),
    );
  }

  async #lacksAgent(): Promise<boolean> {
    try {
      return (await (await this.#container.exec(["test", "-e", AGENT_PATH])).exitCode) === 1;
    } catch {
      return false;
    }
  }
}

export interface Ending {
  /** Absent if the container never ran, or the platform took it away. */
  exitCode: number | undefined;
  error?: unknown;
}

function explain({ exitCode, error }: Ending): unknown {
  // 128 + SIGKILL or SIGTERM, which says nothing about the image.
  if (exitCode === 137 || exitCode === 143) {
    return unavailable("The container was killed while it started, perhaps for lack of memory. Try again.", "killed");
  }
  return exitCode === undefined
    ? error
    : agentMissing(`The container exited with code ${exitCode} before its agent answered.`);
}
