// Gives a project's port to the front, and follows wrangler's reloads to tell the front where the Worker is.
import { extname, join } from "node:path";
import { Worker } from "node:worker_threads";
import { say } from "../common.mjs";
import type { DevConfig, DevEvent, ProxyController, ProxyData } from "./dev-events.ts";
import type { Address } from "./front.ts";
import type { Routes } from "./front-thread.ts";

const LOOPBACK = "127.0.0.1";
// TypeScript in a checkout, and JavaScript in the package.
const THREAD = join(import.meta.dirname, `front-thread${extname(import.meta.filename)}`);

export class Session {
  readonly #proxy: ProxyController;
  readonly #front: Worker;
  /** Keeps the messages to the front in order. */
  #told: Promise<void> = Promise.resolve();

  private constructor(proxy: ProxyController, address: Address) {
    this.#proxy = proxy;
    this.#front = new Worker(THREAD, { workerData: address });
    this.#front.on("message", (line: string) => proxy.proxyWorkerOptions?.log?.info(line));
    this.#front.on("error", (error: Error) => {
      say(`Cannot serve port ${address.port}: ${error.message}`);
      process.exit(1);
    });
    // wrangler ends by itself after an error, which this thread must not prevent.
    this.#front.unref();
  }

  /** Undefined where wrangler keeps the port: for HTTPS, for a remote Worker, and if it is built otherwise inside. */
  static takeOver(proxy: ProxyController | undefined, { dev }: DevConfig): Session | undefined {
    const { hostname = "localhost", port, secure } = dev.server ?? {};
    if (!proxy?.onConfigUpdate || !proxy.ready || !port || secure || dev.remote) return undefined;

    const configure = proxy.onConfigUpdate.bind(proxy);
    const server = { hostname: LOOPBACK, port: 0 };
    proxy.onConfigUpdate = (event) => {
      configure({ ...event, config: { ...event.config, dev: { ...event.config.dev, server } } });
      const log = proxy.proxyWorkerOptions?.log;
      const logReady = log?.logReady.bind(log);
      const shown = `//${hostname.includes(":") ? `[${hostname}]` : hostname}:${port}`;
      if (log) log.logReady = (message) => logReady?.(message.replace(/\/\/127\.0\.0\.1:\d+/, shown));
    };
    return new Session(proxy, { host: hostname, port });
  }

  hear(event: DevEvent): void {
    if (!["configUpdate", "bundleStart", "reloadStart", "reloadComplete"].includes(event.type)) return;
    this.#told = this.#told
      .then(() => (event.type === "reloadComplete" ? this.#routesFor(event.proxyData) : null))
      .then((routes) => this.#front.postMessage(routes))
      // wrangler's proxy did not start, which wrangler reports.
      .catch(() => {});
  }

  async #routesFor({ userWorkerUrl, userWorkerInnerUrlOverrides: origin, liveReload }: ProxyData): Promise<Routes> {
    const proxy = { host: LOOPBACK, port: Number((await this.#proxy.ready.promise).url.port) };
    // Some options have wrangler's proxy rewrite URLs or pages.
    if (liveReload || origin?.hostname || origin?.protocol === "https:") return { proxy };
    return { proxy, worker: { host: userWorkerUrl.hostname, port: Number(userWorkerUrl.port) } };
  }
}
