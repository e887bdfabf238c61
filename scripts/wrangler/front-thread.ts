// The front has a thread of its own. On wrangler's, each burst of data would set off a collection of wrangler's large
// heap, and each rebuild would hold up every stream.
import { STATUS_CODES } from "node:http";
import { parentPort, workerData } from "node:worker_threads";
import { type Address, startFront } from "./front.ts";

/** What this thread is told after each reload. `null` says that one has begun. It answers with lines for the log. */
export interface Routes {
  /** Absent if every request must pass through wrangler's proxy. */
  worker?: Address;
  proxy: Address;
}

let current: Routes | null = null;
let next = Promise.withResolvers<Routes>();
let reloads = 0;

parentPort?.on("message", (routes: Routes | null) => {
  current = routes;
  if (routes) {
    next.resolve(routes);
    next = Promise.withResolvers();
  } else {
    reloads++;
  }
});

await startFront(workerData as Address, {
  get reloads() {
    return reloads;
  },
  async addressFor(path) {
    const { worker, proxy } = current ?? (await next.promise);
    // wrangler's proxy has routes of its own there.
    return worker && !path.startsWith("/cdn-cgi/") ? worker : proxy;
  },
  log({ method, url = "" }, { statusCode = 0 }, to, ms) {
    // wrangler's proxy logs what passes through it.
    if (to.port === current?.proxy.port) return;
    const status = `${statusCode} ${STATUS_CODES[statusCode] ?? ""}`;
    parentPort?.postMessage(`${method} ${url.split("?")[0]} ${status} (${Math.round(ms)}ms)`);
  },
});
