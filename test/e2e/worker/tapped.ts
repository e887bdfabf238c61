import { core } from "../../../src/cloudflare/object.ts";
import { Registry, Sandbox } from "../../../src/index.ts";

/** The real class, with ways to look inside it and to inject faults. */
export class Tapped extends Sandbox {
  #hold;
  #cut = false;
  #trips = [];

  constructor(ctx, env) {
    const getByName = (name) => {
      const registry = env.Registry.getByName(name);
      const report = async (...args) => {
        if (this.#cut === "replies") await registry.report(...args);
        throw new Error("Cut.");
      };
      return this.#cut ? { report } : registry;
    };
    super(ctx, { ...env, Registry: { getByName } });
    this.env = env;
  }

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

  rowsWritten() {
    return this.query("SELECT total_changes() AS n")[0].n;
  }

  record(changes) {
    if (changes) this[core].parts.records.update(changes);
    return this[core].parts.records.stored;
  }

  addEvents(count) {
    for (let i = 1; i <= count; i++) this[core].parts.events.add("restored", String(i));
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
    const { agent } = this[core].parts;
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
    agent.fetch = async (to, request) => {
      const real = (changes) => Object.getPrototypeOf(agent).fetch.call(agent, to, { ...request, ...changes });
      if (to !== path) return real();
      if (bytes === 0) return stall().then(() => real());
      if (request.body instanceof ReadableStream) return real({ body: stalling(request.body) });
      const response = await real();
      return new Response(stalling(response.body), response);
    };
  }

  /** Puts the container `ms` away in each direction, and notes each request that goes there. */
  moveAway(ms) {
    const { container } = this.ctx;
    container.getTcpPort = (port) => ({
      fetch: async (url, init) => {
        this.#trips.push(new URL(url.url ?? url).pathname);
        await scheduler.wait(ms);
        const response = await Object.getPrototypeOf(container).getTcpPort.call(container, port).fetch(url, init);
        await scheduler.wait(ms);
        return response;
      },
    });
  }

  takeTrips() {
    return this.#trips.splice(0);
  }

  /** With "replies", reports still arrive. */
  cutRegistry(cut) {
    this.#cut = cut;
  }

  /** Goes without a word to the Registry. */
  async vanish() {
    this.#cut = true;
    await this[core].parts.records.wipe();
    await this.ctx.container.destroy();
  }

  lapseLease() {
    return this.env.Registry.getByName("registry").lapse(this.ctx.id.toString());
  }

  held() {
    return this.#hold?.reached ?? false;
  }

  release() {
    delete this[core].parts.agent.fetch;
    this.#hold?.resolve();
  }
}

export class TappedRegistry extends Registry {
  lapse(objectId) {
    this.ctx.storage.sql.exec("UPDATE sandboxes SET due_at = 0 WHERE object_id = ?", objectId);
    return this.ctx.storage.setAlarm(Date.now());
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
