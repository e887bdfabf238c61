// Durable Objects: storage and an alarm that last, and an instance that can be evicted at any moment.

import { piecesIn, streamOf } from "../../src/protocol/bytes.ts";
import { errorBody, SandloftError } from "../../src/protocol/errors.ts";
import { addressOf } from "../../src/protocol/tenancy.ts";
import { unlessAborted } from "../../src/protocol/waiting.ts";
import { Storage } from "./database.ts";
import { Fault } from "./network.ts";
import { MINUTE, SECOND } from "./time.ts";

const bodies = {
  async *piecesOf(body, signal) {
    const reader = body.getReader();
    try {
      for (;;) {
        const { done, value } = await unlessAborted(reader.read(), signal);
        if (done) return;
        yield value;
      }
    } finally {
      reader.cancel().catch(() => {});
    }
  },
  withLength: (stream) => stream,
  verbatim: (body, init) => new Response(body, init),
};

export class SimObject {
  storage = new Storage();
  alarmAt;
  /** While true, no other object can reach it. With "replies", calls arrive and their answers do not. */
  cutOff = false;
  #instance;
  #cancelAlarm;
  isRinging = false;

  /** `build` makes what the object is, from a `Platform`. */
  constructor(world, name, build) {
    Object.assign(this, { world, name, build });
  }

  get instance() {
    if (this.#instance) return this.#instance;
    const { time, network, config } = this.world;
    const life = new AbortController();
    const check = () => life.signal.throwIfAborted();
    const after = (ms, callback) => time.after(ms, () => life.signal.aborted || callback());
    const wait = () =>
      new Promise((resolve) => network.hop({ from: this, what: "write" }).then(() => life.signal.aborted || resolve()));
    const instance = { object: this, life, check };
    this.#instance = instance;
    instance.built = this.build(
      {
        name: addressOf(this.name).name,
        objectId: this.name,
        database: this.storage.open(check, wait),
        clock: { now: () => time.now, after, sleep: (ms) => new Promise((resolve) => after(ms, resolve)) },
        alarm: {
          set: (at) => life.signal.aborted || this.#setAlarm(at),
          clear: async () => void (life.signal.aborted || this.#setAlarm(undefined)),
        },
        config,
        tenant: addressOf(this.name).tenant,
        peers: this.world.peersOf(instance, addressOf(this.name).tenant),
        bodies,
        blobs: this.world.bucket?.open(instance),
        fleet: this.world.fleetOf(instance),
      },
      instance,
    );
    return instance;
  }

  evict() {
    this.#instance?.life.abort(new Fault("unknown", `Object ${this.name} was reset.`));
    this.#instance = undefined;
  }

  /** Runs `work` on the present instance. It fails if that is evicted first. */
  enter(work) {
    const { built, life } = this.instance;
    return unlessAborted((async () => work(built))(), life.signal);
  }

  /** A call from `caller`, an instance, or from the Worker. Only plain data and byte streams pass. */
  async call(caller, work, { repeatable = false } = {}) {
    const { network, time } = this.world;
    caller?.check();
    const where = { from: caller?.object, to: this };
    const fate = await network.hop({ ...where, what: "call" });
    const deliver = () => this.enter(work);
    const outcome = async () => {
      if (fate === "drop" || this.cutOff === true) throw new Fault("unknown", "A call was lost.");
      if (fate === "repeat" && repeatable)
        time.after(this.world.random.below(30 * SECOND), () => deliver().catch(() => {}));
      const { life } = this.instance;
      const [result] = await Promise.allSettled([deliver()]);
      if ((await network.hop({ ...where, what: "answer" })) === "drop" || this.cutOff) {
        throw new Fault("unknown", "An answer was lost.");
      }
      if (result.status === "fulfilled") return carried(result.value, life.signal);
      throw result.reason instanceof Fault ? result.reason : SandloftError.from(errorBody(result.reason));
    };
    return outcome().finally(() => (caller?.life.signal.aborted ? new Promise(() => {}) : undefined));
  }

  #setAlarm(at) {
    this.#cancelAlarm?.();
    this.alarmAt = at;
    if (at === undefined || this.isRinging) return;
    this.#cancelAlarm = this.world.time.after(at - this.world.time.now, () => void this.#ring());
  }

  async #ring() {
    const { time } = this.world;
    [this.isRinging, this.alarmAt] = [true, undefined];
    const cancel = time.after(15 * MINUTE, () => this.world.fail(`The alarm of ${this.name} ran for 15 minutes.`));
    await this.enter((built) => built.ring()).catch((error) => {
      if (!(error instanceof Fault)) this.world.fail(`The alarm of ${this.name} threw: ${error.stack}`);
      this.alarmAt ??= time.now + 2 * SECOND;
    });
    cancel();
    this.isRinging = false;
    this.#setAlarm(this.alarmAt);
  }
}

/** A value as it arrives by RPC: a copy, whose streams break when the instance that feeds them is evicted. */
export function carried(value, life) {
  if (value instanceof ReadableStream) {
    const pieces = piecesIn(value);
    const next = () => unlessAborted(pieces.next(), life);
    return streamOf(
      { [Symbol.asyncIterator]: () => ({ next }) },
      () => void (value.locked ? pieces.return() : value.cancel()).catch(() => {}),
    );
  }
  if (Array.isArray(value)) return value.map((each) => carried(each, life));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, carried(each, life)]));
}
