import { core } from "../../src/cloudflare/object.ts";
import { Sandbox as Real } from "../../src/index.ts";
import worker from "../../src/worker.ts";
import * as calls from "./calls.ts";
import * as fleet from "./fleet.ts";
import { layers } from "./layers.ts";
import * as store from "./store.ts";

export * from "../../src/worker.ts";
export { Bare } from "./bare.ts";
export { Crowded as Registry } from "./crowded.ts";

export class Sandbox extends Real {
  rowsWritten() {
    return this.ctx.storage.sql.exec("SELECT total_changes() AS n").one().n;
  }

  /** A request straight to the agent, past the SDK and the object's routes. */
  async direct(path, body) {
    return (await this[core].parts.agent.post(path, body)).text();
  }

  nothing() {}

  /** Wakes the sandbox, and gives how long its files took, apart from the container's start. */
  async timedWake() {
    const { disk } = this[core].parts;
    let ms = Number.NaN;
    disk.load = async (...args) => {
      const began = performance.now();
      await Object.getPrototypeOf(disk).load.apply(disk, args);
      ms = performance.now() - began;
    };
    await this.start();
    return ms;
  }
}

export default {
  async fetch(request, env, ctx) {
    const { pathname, searchParams } = new URL(request.url);
    const step = { ...calls, ...fleet, ...store, layers }[pathname.slice(1)];
    if (!step) return worker.fetch(request, env, ctx);
    return step(env, Object.fromEntries(searchParams), request).then(
      (result) => Response.json(result ?? null),
      (error) => new Response(error.stack, { status: 500 }),
    );
  },
};
