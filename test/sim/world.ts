// One deployment in one process: the real core, store and fleet, over doubles of everything that they wait for.

import { Alias } from "../../src/catalog/alias.ts";
import { AuditLog } from "../../src/catalog/audit-log.ts";
import { Catalog } from "../../src/catalog/catalog.ts";
import { Holders } from "../../src/catalog/holders.ts";
import { Key } from "../../src/catalog/key.ts";
import { createSandbox } from "../../src/fleet/creation.ts";
import { RegistryCore } from "../../src/fleet/registry.ts";
import { serveFleet } from "../../src/fleet/routes.ts";
import { auditOperations } from "../../src/protocol/audit.ts";
import { piecesIn } from "../../src/protocol/bytes.ts";
import { catalogOperations } from "../../src/protocol/catalog.ts";
import { interrupted, SandloftError } from "../../src/protocol/errors.ts";
import { EXPORT_TYPE, wholeExport } from "../../src/protocol/export.ts";
import { fleetOperations } from "../../src/protocol/fleet.ts";
import { importOperation } from "../../src/protocol/history.ts";
import { LIMITS } from "../../src/protocol/limits.ts";
import { scoped } from "../../src/protocol/tenancy.ts";
import { tenantOperations } from "../../src/protocol/tenants.ts";
import { LIST_PRICES } from "../../src/protocol/usage.ts";
import { SandboxCore } from "../../src/sandbox/sandbox.ts";
import { Routes } from "../../src/sdk/routes.ts";
import { SandboxApi } from "../../src/sdk/sandbox.ts";
import { Template } from "../../src/templates/template.ts";
import { Volume } from "../../src/volumes/volume.ts";
import { SimBucket } from "./bucket.ts";
import { SimMachine } from "./machine.ts";
import { Fault, Network } from "./network.ts";
import { carried, SimObject } from "./objects.ts";
import { Random } from "./random.ts";
import { MINUTE, Time } from "./time.ts";

const START_OPTIONS = { enableInternet: true, env: {}, instanceTimeoutMs: 30_000, agentTimeoutMs: 90_000, pollMs: 300 };

/** As the `Peers` contract has it, and as the Worker answers. */
function asOurs(error) {
  throw error instanceof Fault ? interrupted(`Another object was reset (${error.message})`) : error;
}

export class World {
  time = new Time();
  network = new Network(this);
  objects = new Map();
  snapshots = new Map();
  snapshotCount = 0;
  /** Without it, objects that begin from now on have no binding. */
  bucket = new SimBucket(this);
  /** How a start from a snapshot that does not exist fails. Locally it is this, which proves nothing. */
  missingSnapshot = "start-refused";
  /** What a deploy changes. */
  release = { agent: "first", image: "first" };
  /** What the webhook has received, and how many deliveries are yet to fail. */
  webhook = { heard: [], failures: 0 };
  /** What a user's subclass would give: `defaults` and hooks. */
  subclass = { defaults: {} };
  /** Each object as it comes into being. */
  onObject = () => {};
  failure;

  constructor(seed, fleet = {}) {
    this.random = new Random(seed);
    const pool = { size: 0, idleMs: 10 * MINUTE, settings: {} };
    const settings = { prices: LIST_PRICES, maxRunning: 20, pool, ...fleet };
    this.config = { fleet: settings, previewHostname: "preview.test", secretsKeys: ["the key"] };
    const post = async (_url, { body, headers }) => {
      if (this.webhook.failures-- > 0) return new Response(null, { status: 500 });
      this.webhook.heard.push({ id: headers["webhook-id"], ...JSON.parse(body) });
      return new Response();
    };
    this.registry = new SimObject(this, "registry", (platform) => new RegistryCore(platform, post));
    this.objects
      .set("registry", this.registry)
      .set("-catalog", new SimObject(this, "-catalog", (platform) => new Catalog(platform)));
    Object.assign(this, this.as({}));
  }

  /** `/v1`, for one caller. */
  as(caller) {
    const via = (objectOf, serve) => (path, init) =>
      objectOf()
        .call(undefined, (built) => serve(built, new Request(`http://sim${path}`, init)))
        .catch(asOurs);
    const serve = (built, request) => built.serve(request, caller);
    return {
      catalog: new Routes(
        catalogOperations,
        via(() => this.#catalog(caller.tenant), serve),
      ),
      audit: new Routes(auditOperations, via(this.#audit, serve)),
      fleet: new Routes(
        { ...fleetOperations, ...tenantOperations },
        via(
          () => this.registry,
          (built, request) => serveFleet(request, built, caller),
        ),
      ),
    };
  }

  fail(message) {
    this.failure ??= new Error(message);
  }

  #object(name, build, more) {
    if (!this.objects.has(name)) {
      const object = Object.assign(new SimObject(this, name, build), more?.());
      this.objects.set(name, object);
      this.onObject(object);
    }
    return this.objects.get(name);
  }

  sandbox(id) {
    const build = (platform, instance) => {
      const { subclass } = this;
      const host = {
        defaults: () => subclass.defaults,
        checkClass() {},
        startOptions: () => START_OPTIONS,
        routing() {},
        facets: subclass.facets ?? {},
        hasOnStart: () => subclass.onStart !== undefined,
        onStart: async () => subclass.onStart(core),
        onStop: async (params) => subclass.onStop?.(params),
        async onError() {},
        onIdle: () => (subclass.onIdle ? subclass.onIdle(core) : core.sleepIfIdle()),
        nextAlarm() {},
        onAlarm() {},
      };
      const machine = instance.object.machine.open(instance);
      const core = new SandboxCore({ ...platform, machine }, host);
      return core;
    };
    return this.#object(id, build, () => ({ machine: new SimMachine(this, id) }));
  }

  #images = { imageNames: ["default", "other"], originOf: () => this.release };
  #catalog = (tenant) => this.#object(scoped(tenant, "-catalog"), (platform) => new Catalog(platform));
  #audit = () => this.#object("-audit", (platform) => new AuditLog(platform));
  volume = (name, tenant) => this.#object(scoped(tenant, `-volume:${name}`), (platform) => new Volume(name, platform));
  template = (name, tenant) =>
    this.#object(
      scoped(tenant, `-template:${name}`),
      (platform) => new Template(name, { ...platform, machine: this.#images }),
    );

  #reach(caller, object, peerOf, { repeatable, onFailure }) {
    const method =
      (name) =>
      (...given) => {
        const work = (built) => peerOf(built)[name](...carried(given, caller?.life.signal));
        return object.call(caller, work, { repeatable }).catch(onFailure);
      };
    return new Proxy({}, { get: (_target, name) => method(name) });
  }

  fleetOf = (caller) => this.#reach(caller, this.registry, (built) => built, { repeatable: true });

  peersOf(caller, tenant) {
    const reach = (object, peerOf = (built) => built) => this.#reach(caller, object, peerOf, { onFailure: asOurs });
    const sandbox = (id) => reach(this.sandbox(id), (core) => core.peer);
    return {
      of: (other) => this.peersOf(caller, other),
      sandbox: (id) => sandbox(scoped(tenant, id)),
      sandboxByObjectId: sandbox,
      objectIdOf: (id) => scoped(tenant, id),
      template: (name) => reach(this.template(name, tenant)),
      volume: (name) => reach(this.volume(name, tenant)),
      catalog: () => reach(this.#catalog(tenant)),
      key: (hash) => reach(this.#object(`-key:${hash}`, ({ database }) => new Key(database))),
      audit: () => reach(this.#audit()),
      holders: () =>
        this.#reach(
          caller,
          this.#object("-holders", (platform) => new Holders(platform)),
          (built) => built,
          { repeatable: true, onFailure: asOurs },
        ),
      alias: (name) => reach(this.#object(name, ({ database }) => new Alias(database))),
    };
  }

  /** `POST /v1/sandboxes`. */
  create({ id, from, filesOnly, face, by, ...settings } = {}, key = undefined) {
    const reach = { peers: this.peersOf(), fleet: this.fleetOf(), config: this.config };
    return createSandbox(
      reach,
      id,
      { settings, from, filesOnly, face, by },
      { key, body: { id, from, ...settings } },
    ).catch(asOurs);
  }

  /** A client of one sandbox. `onReply` sees each reply as the object sends it, though it may never arrive. */
  api(id, { caller = {}, signal, onReply } = {}) {
    return new SandboxApi((path, { body, headers, ...init }) => {
      const length = typeof body === "string" && { "content-length": String(Buffer.byteLength(body)) };
      const request = new Request(`http://sim${path}`, { ...init, body, headers: { ...headers, ...length }, signal });
      const serve = async (core) => {
        const response = await core.serve(request, caller);
        if (response.headers.get("content-type") === EXPORT_TYPE) return response;
        const text = await response.text();
        onReply?.(text);
        const headers = {
          "content-type": response.headers.get("content-type") ?? "",
          "content-length": Buffer.byteLength(text),
        };
        return new Response(response.status === 204 ? null : text, { status: response.status, headers });
      };
      return this.sandbox(id).call(undefined, serve).catch(asOurs);
    });
  }

  /** A sandbox's export, as a whole. */
  async export(id) {
    const { life } = this.sandbox(id).instance;
    const { body } = await this.api(id).send("export", {});
    const pieces = wholeExport(piecesIn(carried(body, life.signal)));
    return Buffer.concat(await Array.fromAsync(pieces).catch(asOurs));
  }

  import(id, body, part = {}) {
    const serve = (path, init) => (core) => core.serve(new Request(`http://sim${path}`, init), {});
    const routes = new Routes({ importOperation }, (...args) =>
      this.sandbox(id)
        .call(undefined, serve(...args))
        .catch(asOurs),
    );
    return routes.call("importOperation", part, { body });
  }

  get containers() {
    let count = 0;
    for (const { machine } of this.objects.values()) if (machine?.container) count++;
    return count;
  }

  /** Runs `script` in simulated time. The process's sources of chance, and its log, are this world's meanwhile. */
  async run(script, check = () => {}) {
    const { random } = this;
    const real = { random: Math.random, values: crypto.getRandomValues, log: console.log, error: console.error };
    const onRejection = (error) => error instanceof Fault || this.fail(`Nothing handled: ${error?.stack ?? error}`);
    Math.random = () => random.next();
    crypto.getRandomValues = (bytes) => bytes.map(() => random.below(256));
    console.log = () => {};
    console.error = (error) => {
      this.lastLogged = error;
      const expected = typeof error === "string" || error instanceof Fault || error instanceof SandloftError;
      if (!expected) this.fail(`The core logged a bug: ${error?.stack ?? error}`);
    };
    process.on("unhandledRejection", onRejection);
    try {
      return await this.time.run(script(this), () => {
        check();
        if (this.failure) throw this.failure;
      });
    } finally {
      for (const object of this.objects.values()) {
        object.evict();
        object.storage.close();
      }
      await new Promise(setImmediate);
      process.off("unhandledRejection", onRejection);
      [Math.random, crypto.getRandomValues, console.log, console.error] = Object.values(real);
    }
  }
}

/** Runs `work` under other thresholds. */
export async function withLimits(limits, work) {
  const usual = { ...LIMITS };
  Object.assign(LIMITS, limits);
  try {
    return await work();
  } finally {
    Object.assign(LIMITS, usual);
  }
}
