// The platform's double: one sandbox's container. test/contract/machine.ts holds it to the real one.
import { streamOf } from "../../src/protocol/bytes.ts";
import { unlessAborted } from "../../src/protocol/waiting.ts";
import { HEADER, PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { SimAgent } from "./agent.ts";
import { Fault } from "./network.ts";
import { MINUTE } from "./time.ts";

const NOBODY = { opened() {}, changed() {}, isRestoring: () => false, harmed() {}, stopping() {} };
const SNAPSHOT_MS = 30 * 24 * 60 * MINUTE;
const never = () => new Promise(() => {});

export class SimMachine {
  /** The container, while there is one. */
  container;
  observer = NOBODY;
  /** The kinds of failure that the next starts meet. */
  startFailures = [];
  snapshotsFail = false;
  /** New containers get the agent of release 0.1.0. */
  oldAgent = false;
  /** How much longer each message to the agent takes. */
  delayMs = 0;
  /** The paths of all requests, and the specs of all starts. */
  trips = [];
  starts = [];
  runningMs = 0;
  #ended = Promise.resolve({ exitCode: 0 });

  constructor(world, name) {
    Object.assign(this, { world, name });
  }

  get agent() {
    return this.container?.agent;
  }

  /** The platform takes the container away. */
  kill(ending = { exitCode: 137 }) {
    if (this.container) this.observer.harmed();
    this.#end(ending);
  }

  /** It comes back by itself on the disk that it began with, and still counts as running. */
  restartEmpty() {
    if (!this.container) return;
    // The agent of release 0.1.0 cannot tell that it has missed the restore before its opening.
    if (this.agent.old && !this.agent.opened) return this.kill();
    this.observer.harmed();
    this.#runAgent(this.container);
  }

  signal(name) {
    const { container } = this;
    if (!container) return;
    if (name === "STOP") container.stopped ??= Promise.withResolvers();
    if (name !== "TERM") return;
    if (container.agent.old) this.observer.harmed();
    container.agent.leave();
    this.world.time.after(
      container.agent.opened ? 14 * MINUTE : 0,
      () => this.container === container && this.#end({ exitCode: 143 }),
    );
  }

  /** Unlike SIGSTOP, nothing mends this. */
  hang() {
    this.signal("STOP");
    if (this.container) this.container.hung = true;
  }

  #end(ending) {
    const { container } = this;
    if (!container) return;
    this.container = undefined;
    this.runningMs += this.world.time.now - container.startedAt;
    container.life.abort(new Fault("unknown", "The container ended."));
    container.ended.resolve(ending);
  }

  #runAgent(container) {
    const { time } = this.world;
    container.life?.abort(new Fault("broken-connection", "The connection closed unexpectedly."));
    const life = new AbortController();
    const after = (ms, callback) => time.after(ms, () => life.signal.aborted || callback());
    const clock = { after, sleep: (ms) => new Promise((resolve) => after(ms, resolve)) };
    const { env } = container.spec;
    const signal = (name) => after(1, () => this.signal(name));
    const agent = new SimAgent({
      disk: new Map(container.base),
      env,
      clock,
      old: this.oldAgent && !container.spec.loader,
      loading: container.spec.loader === true,
      observer: this.observer,
      signal,
    });
    Object.assign(container, { life, agent, listensAt: time.now + 4, stopped: undefined, hung: false });
  }

  async #fetch(instance, path, request) {
    const hop = (what) => this.world.network.hop({ from: instance.object, machine: this, what }, this.delayMs);
    this.trips.push(path.split("?")[0]);
    const fate = await hop("request");
    const { container } = this;
    if (!container) throw new Fault("unsent", "The container is not running.");
    if (this.world.time.now < container.listensAt) throw new Fault("unsent", "The container is not listening.");
    if (fate === "drop")
      throw new Fault(this.world.random.pick(["broken-connection", "unknown"]), "A request was lost.");
    const { agent } = container;
    const signal = AbortSignal.any([container.life.signal, instance.life.signal, request.signal].filter(Boolean));
    const whenRunning = async () => {
      while (container.stopped) await container.stopped.promise;
      signal.throwIfAborted();
    };
    const answer = async () => {
      await whenRunning();
      const reply = await agent.handle(path, { ...request, signal });
      if (fate === "repeat" && !(request.body instanceof ReadableStream))
        await agent.handle(path, { ...request, signal });
      await whenRunning();
      if ((await hop("reply")) === "drop") throw new Fault("broken-connection", "A reply was lost.");
      return reply;
    };
    const reply = await unlessAborted(answer(), signal);
    if (reply instanceof Response) return reply;
    const piece = async () => {
      const next = await reply.frames.next();
      await whenRunning();
      if (!next.done && (await hop("piece")) === "drop") throw new Fault("unknown", "A stream broke off.");
      return next;
    };
    const pieces = { [Symbol.asyncIterator]: () => ({ next: () => unlessAborted(piece(), signal) }) };
    return new Response(streamOf(pieces), { headers: { [HEADER.protocol]: String(PROTOCOL_VERSION) } });
  }

  #start(spec) {
    const { time, snapshots } = this.world;
    if (this.container) throw new Error("start() cannot be called on a container that is already running.");
    this.starts.push(spec);
    const kept = snapshots.get(spec.snapshot);
    const expired = kept?.expiresAt <= time.now;
    const base = spec.snapshot ? kept?.disk : new Map();
    const failure =
      this.startFailures.shift() ?? (expired ? "snapshot-gone" : base ? undefined : this.world.missingSnapshot);
    if (kept && !failure) kept.expiresAt = time.now + SNAPSHOT_MS;
    if (failure) {
      this.#ended = Promise.resolve({
        exitCode: undefined,
        error: new Fault(failure, `The start failed: ${failure}.`),
      });
      return;
    }
    this.container = { spec, base, startedAt: time.now, ended: Promise.withResolvers() };
    this.#ended = this.container.ended.promise;
    this.#runAgent(this.container);
  }

  /** The `Machine` contract, for one instance of the object. An evicted instance hears nothing more. */
  open(instance) {
    const machine = this;
    const { world } = this;
    const hop = (what) => world.network.hop({ from: instance.object, machine, what });
    const whileAlive =
      (work) =>
      (...args) => {
        instance.check();
        return work(...args).finally(() => (instance.life.signal.aborted ? never() : undefined));
      };
    return {
      get running() {
        return machine.container !== undefined;
      },
      imageNames: ["default", "other"],
      program: "the agent",
      originOf: () => world.release,
      hasProxy: true,
      requireProxy() {},
      start: whileAlive(async (spec) => this.#start(spec)),
      watch: whileAlive(() => this.#ended),
      stop: whileAlive(async () => {
        if (!this.container) return;
        this.observer.stopping();
        const { container } = this;
        await hop("stop");
        if (this.container === container) this.#end({ exitCode: 137 });
      }),
      resume() {
        const { container } = machine;
        if (!container?.stopped || container.hung) return;
        container.stopped.resolve();
        container.stopped = undefined;
      },
      lacksAgent: async () => false,
      fetch: whileAlive((path, request) => this.#fetch(instance, path, request)),
      intercept: whileAlive(async (rules) => {
        if (this.container) this.container.rules = rules;
        await hop("intercept");
      }),
      snapshot: whileAlive(async () => {
        const fate = await hop("snapshot");
        if (!this.container || this.snapshotsFail || fate === "drop") {
          this.observer.harmed();
          throw new Fault("unknown", "No snapshot was taken.");
        }
        // If it then falls silent, nothing can vouch for the disk of an agent of release 0.1.0.
        if (this.oldAgent || this.agent.old) this.observer.harmed();
        const id = `snapshot-${world.snapshotCount++}`;
        world.snapshots.set(id, { disk: new Map(this.agent.disk), expiresAt: world.time.now + SNAPSHOT_MS });
        await hop("snapshot");
        return id;
      }),
      kindOf: (failure) => (failure instanceof Fault ? failure.kind : "unknown"),
    };
  }
}
