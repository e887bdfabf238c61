// For tests that lay out one history by hand.

import { test } from "bun:test";
import { scoped } from "../../src/protocol/tenancy.ts";
import { World } from "./world.ts";

/** One sandbox, as a caller and as the platform see it. */
class Box {
  constructor(world, id) {
    Object.assign(this, { world, id, object: world.sandbox(id), machine: world.sandbox(id).machine });
  }

  call = (name, input = {}, { body, ...client } = {}) => this.world.api(this.id, client).call(name, input, { body });
  info = () => this.call("info");
  state = async () => (await this.info()).state;
  patch = (settings) => this.call("update", settings);
  exec = (command, more, client) => this.call("exec", { command, ...more }, client);
  write = (path, body) => this.call("writeFile", { path }, { body });
  read = async (path) => (await this.world.api(this.id).send("readFile", { path })).text();
  events = async () => (await this.call("events")).events;
  eventTypes = async () => (await this.events()).map(({ type }) => type);

  /** Resolves as the next request to `path` is on its way to the agent, having run `strike`. */
  at(path, strike = () => {}) {
    return new Promise((resolve) =>
      this.world.network.trap(
        ({ machine, what }) => machine === this.machine && what === "request" && machine.trips.at(-1) === path,
        () => resolve(strike()),
      ),
    );
  }

  /** All that is left of it: tables, a container and an alarm. */
  get remains() {
    return [
      ...this.object.storage.tables,
      this.machine.container && "container",
      this.object.alarmAt && "alarm",
    ].filter(Boolean);
  }
}

/** A call's error, or else its result. Bun's own `rejects` would wait for it with the simulated clock standing still. */
export const outcome = (call) => call.catch((error) => error);

/** Some scenarios play a hundred mishaps, which on a busy machine takes longer than Bun allows a test. */
const REAL_MS = 120_000;

/** A test in simulated time. `fleet` is the deployment's configuration. */
export function scenario(title, script, fleet = {}) {
  test(
    title,
    () =>
      new World(1, fleet).run((world) => {
        let count = 0;
        const named = (id = `box-${++count}`) => new Box(world, id);
        const create = async (settings, key) => {
          const { id, tenant } = await world.create({ id: `box-${++count}`, ...settings }, key);
          return named(scoped(tenant, id));
        };
        const timed = async (work) => {
          const began = world.time.now;
          return [await outcome(work), world.time.now - began];
        };
        return script({ world, create, named, timed, wait: world.time.sleep });
      }),
    REAL_MS,
  );
}
