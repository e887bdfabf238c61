// R2's double. test/contract/blobs.ts holds it to the real one.
import { Fault } from "./network.ts";
import { MINUTE } from "./time.ts";

export class SimBucket {
  blobs = new Map();
  /** While true, every call fails. With "replies", each takes effect and its answer is lost. */
  failing = false;
  delayMs = 0;
  reads = 0;
  /** Hears of each key before its blob is deleted. */
  onDelete = () => {};

  constructor(world) {
    this.world = world;
  }

  get bytes() {
    return this.blobs.values().reduce((sum, { length }) => sum + length, 0);
  }

  /** The `Blobs` contract, for one instance of an object. An evicted instance hears nothing more. */
  open(instance) {
    const { network, time } = this.world;
    const hop = (what) => network.hop({ from: instance?.object, bucket: this, what }, this.delayMs);
    const call = (work) => {
      instance?.check();
      const outcome = async () => {
        const fate = await hop("request to the bucket");
        if (fate === "drop" || this.failing === true) throw new Fault("unknown", "The bucket failed.");
        const result = await work(fate === "repeat");
        if ((await hop("reply of the bucket")) === "drop" || this.failing)
          throw new Fault("unknown", "Its reply was lost.");
        return result;
      };
      return outcome().finally(() => (instance?.life.signal.aborted ? new Promise(() => {}) : undefined));
    };
    return {
      put: (key, body, length) =>
        call(async (repeated) => {
          const pieces = await Array.fromAsync(body).catch(() => []);
          const bytes = Buffer.concat(pieces);
          if (bytes.length !== length) throw new Fault("unknown", "The body was not of the stated length.");
          this.blobs.set(key, bytes);
          if (repeated) time.after(5 * MINUTE, () => this.blobs.set(key, bytes));
        }),
      get: (key, { offset, length }) =>
        call(async () => {
          this.reads++;
          const bytes = this.blobs.get(key)?.subarray(offset, offset + length);
          async function* pieces() {
            const half = Math.ceil(bytes.length / 2);
            yield bytes.subarray(0, half);
            const fate = await hop("piece from the bucket");
            if (instance?.life.signal.aborted) await new Promise(() => {});
            if (fate === "drop") throw new Fault("unknown", "A body broke off.");
            yield bytes.subarray(half);
          }
          return bytes && pieces();
        }),
      delete: (keys) =>
        call(async () => {
          for (const key of keys) this.onDelete(key);
          for (const key of keys) this.blobs.delete(key);
        }),
      list: (prefix, after) =>
        call(async () =>
          [...this.blobs.keys()]
            .filter((key) => key.startsWith(prefix) && key > after)
            .sort()
            .slice(0, 1000),
        ),
    };
  }
}
