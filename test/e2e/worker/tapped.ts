import { blobsOf } from "../../../src/cloudflare/blobs.ts";
import { systemClock } from "../../../src/cloudflare/clock.ts";
import { ContainerMachine } from "../../../src/cloudflare/machine.ts";
import { core } from "../../../src/cloudflare/object.ts";
import { Sandbox } from "../../../src/index.ts";
import { keepsBlobsContract } from "../../contract/blobs.ts";
import { MACHINE_CONTRACT } from "../../contract/machine.ts";

/** The real class, with ways to look inside it and to inject faults. */
export class Tapped extends Sandbox {
  #hold;
  #trips = [];

  reset() {
    this.ctx.abort("The test reset the object.");
  }

  async storage() {
    const tables = this.query(
      "SELECT name FROM sqlite_master WHERE name NOT LIKE '_cf_%' AND name NOT LIKE '__miniflare%'",
    );
    return {
      tables: tables.map(({ name }) => name),
      keys: [...this.ctx.storage.kv.list()],
      alarm: await this.ctx.storage.getAlarm(),
    };
  }

  query(sql, ...values) {
    return this.ctx.storage.sql.exec(sql, ...values).toArray();
  }

  /** As if the class had this field. */
  setClassSettings(settings) {
    this.sandboxSettings = settings;
  }

  rowsWritten() {
    return this.query("SELECT total_changes() AS n")[0].n;
  }

  /** The stored record. With `sections`, it replaces those and resets the object, which then reads them. */
  async record(sections) {
    const stored = this[core].records.stored;
    if (!sections) return stored;
    this.query("UPDATE sandloft_meta SET value = ? WHERE key = 'sandbox'", JSON.stringify({ ...stored, ...sections }));
    await this.ctx.storage.sync();
    this.reset();
  }

  /** Runs a case of the contract that the simulated machine is held to, on this object's container. */
  async contract(name) {
    const machine = new ContainerMachine(this.ctx);
    try {
      await MACHINE_CONTRACT[name]({ machine, clock: systemClock, database: this.ctx.storage });
      return "passed";
    } finally {
      await machine.stop();
      await this.ctx.storage.deleteAll();
    }
  }

  blobsContract() {
    return keepsBlobsContract(blobsOf(this.env)).then(() => "passed");
  }

  /** The keys of its packs, once nothing is left to move. */
  async packs() {
    const { packs } = this[core].records.store;
    return this[core].records.store.mover.dueAt <= Date.now() ? [] : Array.from(packs.all().values(), ({ key }) => key);
  }

  async inBucket(key) {
    return (await this.env.SANDLOFT_BUCKET.head(key)) !== null;
  }

  deleteFromBucket(key) {
    return this.env.SANDLOFT_BUCKET.delete(key);
  }

  /** The next `count` calls of a method of the platform's container fail. */
  sabotage(method, count, message) {
    const { container } = this.ctx;
    container[method] = () => {
      if (--count === 0) delete container[method];
      throw new Error(message);
    };
  }

  /** Stalls the next transfer on `path` that passes `bytes`, or every request there if `bytes` is 0. */
  hold(path, bytes = 0) {
    const hold = { reached: false, ...Promise.withResolvers() };
    const stall = () => {
      hold.reached = true;
      return hold.promise;
    };
    const stalling = (stream) => {
      const { readable, writable } = new IdentityTransformStream();
      let passed = 0;
      const transform = async (piece, controller) => {
        passed += piece.length;
        if (passed > bytes) await stall();
        controller.enqueue(piece);
      };
      stream
        .pipeThrough(new TransformStream({ transform }))
        .pipeTo(writable)
        .catch(() => {});
      return readable;
    };
    this.#hold = hold;
    this.#intercept(async (to, request, real) => {
      if (to !== path) return real();
      if (bytes === 0) return stall().then(() => real());
      if (request.body instanceof ReadableStream) return real({ body: stalling(request.body) });
      const response = await real();
      return new Response(stalling(response.body), response);
    });
  }

  /** Puts the container `ms` away in each direction, and notes each request that goes there. */
  moveAway(ms) {
    this.#intercept(async (to, _request, real) => {
      this.#trips.push(to);
      await scheduler.wait(ms);
      const response = await real();
      await scheduler.wait(ms);
      return response;
    });
  }

  /** Stands between the object and its container. */
  #intercept(between) {
    const { container } = this.ctx;
    container.getTcpPort = (port) => ({
      fetch: (url, request) =>
        between(new URL(url).pathname, request, (changes) =>
          Object.getPrototypeOf(container)
            .getTcpPort.call(container, port)
            .fetch(url, { ...request, ...changes }),
        ),
    });
  }

  takeTrips() {
    return this.#trips.splice(0);
  }

  held() {
    return this.#hold?.reached ?? false;
  }

  release() {
    delete this.ctx.container.getTcpPort;
    this.#hold?.resolve();
  }
}

/** `POST /tap/<id>/<method>` calls a method of `Tapped`. */
export async function serveTap(request, env) {
  const [, , id, method] = new URL(request.url).pathname.split("/");
  try {
    return Response.json((await env.Sandbox.getByName(id)[method](...(await request.json()))) ?? null);
  } catch (error) {
    return new Response(String(error), { status: 500 });
  }
}
