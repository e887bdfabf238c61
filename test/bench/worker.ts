import { systemClock } from "../../src/cloudflare/clock.ts";
import { ContainerMachine } from "../../src/cloudflare/machine.ts";
import { core } from "../../src/cloudflare/object.ts";
import { getSandbox, Sandbox as Real } from "../../src/index.ts";
import { Agent } from "../../src/sandbox/lifecycle/agent.ts";
import { Disk } from "../../src/sandbox/lifecycle/disk.ts";
import worker from "../../src/worker.ts";
import * as calls from "./calls.ts";
import * as fleet from "./fleet.ts";
import { layers } from "./layers.ts";
import { sharing } from "./sharing.ts";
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
    const agent = new Agent(this[core].records, { machine: new ContainerMachine(this.ctx), clock: systemClock });
    return (await agent.post(path, body)).text();
  }

  nothing() {}

  /** What its rows hold of the head, and whether anything has yet to move. */
  rows() {
    const { chunks, headVersion, mover } = this[core].records.store;
    const inRows = (hashes) =>
      hashes.map((hash) => chunks.placeOf(hash)).reduce((sum, { pack, size }) => sum + (pack ? 0 : size), 0);
    const dataBytes = headVersion.data.reduce((sum, hash) => sum + chunks.sizeOf(hash), 0);
    return {
      dataBytes,
      data: inRows(headVersion.data),
      manifest: inRows(headVersion.manifest),
      moving: mover.dueAt <= Date.now(),
    };
  }

  /** As `timedWake`, with each read of the bucket that much slower. */
  async slowWake(delayMs) {
    const { blobs } = this[core].records.store.packs;
    const { get } = blobs;
    blobs.get = (...args) => scheduler.wait(delayMs).then(() => get(...args));
    return this.timedWake().finally(() => Object.assign(blobs, { get }));
  }

  /** Wakes the sandbox, and gives how long its files took, apart from the container's start. */
  async timedWake() {
    const { load } = Disk.prototype;
    let ms = Number.NaN;
    Disk.prototype.load = async function (...args) {
      const began = performance.now();
      const loaded = await load.apply(this, args);
      ms = performance.now() - began;
      return loaded;
    };
    await this.start().finally(() => Object.assign(Disk.prototype, { load }));
    return ms;
  }
}

/** Calls a method of a handle, as a user's Worker would, and lets go of the result. */
async function invoke(env, { id }, request) {
  const [method, ...args] = await request.json();
  await getSandbox(env.Sandbox, id)[method](...args);
}

async function bare(env, { id }, request) {
  const [method, ...args] = await request.json();
  return env.Bare.getByName(id)[method](...args);
}

export default {
  async fetch(request, env, ctx) {
    const { pathname, searchParams } = new URL(request.url);
    const step = { ...calls, ...fleet, ...store, sharing, layers, invoke, bare }[pathname.slice(1)];
    if (!step) return worker.fetch(request, env, ctx);
    return step(env, Object.fromEntries(searchParams), request).then(
      (result) => Response.json(result ?? null),
      (error) => new Response(error.stack, { status: 500 }),
    );
  },
};
