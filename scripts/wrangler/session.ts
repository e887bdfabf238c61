// Gives a project's port to the front, and follows wrangler's reloads to tell the front where the Worker is.
import { type IncomingMessage, STATUS_CODES } from "node:http";
import { say } from "../common.mjs";
import type { DevConfig, DevEvent, ProxyController, ProxyData } from "./dev-events.ts";
import { type Address, type Backend, startFront } from "./front.ts";

const LOOPBACK = "127.0.0.1";

export class Session implements Backend {
  reloads = 0;
  readonly #proxy: ProxyController;
  #worker = Promise.withResolvers<ProxyData>();
  #workerPort: number | undefined;

  private constructor(proxy: ProxyController) {
    this.#proxy = proxy;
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
    const session = new Session(proxy);
    startFront({ host: hostname, port }, session).catch((error: Error) => {
      say(`Cannot listen on port ${port}: ${error.message}`);
      process.exit(1);
    });
    return session;
  }

  hear(event: DevEvent): void {
    if (event.type === "reloadComplete") {
      // Replaced as well as resolved, since wrangler may complete twice with no start between.
      this.#worker.resolve(event.proxyData);
      this.#worker = { ...this.#worker, promise: Promise.resolve(event.proxyData) };
      this.#workerPort = Number(event.proxyData.userWorkerUrl.port);
    } else if (["configUpdate", "bundleStart", "reloadStart"].includes(event.type) && this.#workerPort !== undefined) {
      this.reloads++;
      this.#worker = Promise.withResolvers();
      this.#workerPort = undefined;
    }
  }

  async addressFor(path: string): Promise<Address> {
    const { userWorkerUrl, userWorkerInnerUrlOverrides: origin, liveReload } = await this.#worker.promise;
    // wrangler's proxy has routes of its own, and some options have it rewrite URLs or pages.
    if (path.startsWith("/cdn-cgi/") || liveReload || origin?.hostname || origin?.protocol === "https:") {
      return { host: LOOPBACK, port: Number((await this.#proxy.ready.promise).url.port) };
    }
    return { host: userWorkerUrl.hostname, port: Number(userWorkerUrl.port) };
  }

  /** wrangler's proxy logs only the requests that pass through it. */
  log({ method, url = "" }: IncomingMessage, reply: IncomingMessage, to: Address, ms: number): void {
    if (to.port !== this.#workerPort) return;
    const line = `${method} ${url.split("?")[0]} ${reply.statusCode} ${STATUS_CODES[reply.statusCode ?? 0] ?? ""} (${Math.round(ms)}ms)`;
    this.#proxy.proxyWorkerOptions?.log?.info(line);
  }
}
