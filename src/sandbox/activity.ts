import { toMs } from "../protocol/duration.ts";
import type { Records } from "./record.ts";

/** The stored time may lag by this share of `sleepAfter`, and by this much at most. A row per call would cost more. */
const LAG = { share: 0.05, mostMs: 5000 };

/** When the sandbox was last used, and whether its disk may have changed. */
export class Activity {
  /** Goes up with every use of the container, so that a save can tell whether one came while it ran. */
  uses = 0;
  /** How many are open whose progress only the agent can see. */
  downloads = 0;
  #holds = 0;
  #calls = 0;
  #lastAt = 0;

  constructor(private readonly records: Records) {}

  get busy(): boolean {
    return this.#holds > 0;
  }

  get lastActiveAt(): number {
    return this.busy ? Date.now() : Math.max(this.#lastAt, this.records.stored?.lastActiveAt ?? 0);
  }

  /** Puts off sleep and destruction. */
  touch(at = Date.now()): void {
    this.#lastAt = Math.max(this.#lastAt, at);
    const record = this.records.live;
    if (!record) return;
    const allowed = Math.min(toMs(this.records.settings.sleepAfter) * LAG.share, LAG.mostMs);
    if (this.#lastAt - record.lastActiveAt > allowed) this.flush();
  }

  flush(): void {
    const { lastActiveAt } = this;
    if (lastActiveAt > (this.records.live?.lastActiveAt ?? lastActiveAt)) this.records.update({ lastActiveAt });
  }

  /** Touches, and makes sure that a save is due. Call it before the container hears anything. */
  use(): void {
    this.uses++;
    this.touch();
    const record = this.records.live;
    if (record?.state !== "running" || record.saveAt !== undefined) return;
    this.records.update({ saveAt: Date.now() + toMs(this.records.settings.saveEvery) });
  }

  /** A call may be on its way to the container, or at work in it. */
  get using(): boolean {
    return this.#calls > 0;
  }

  /** Counts as a use of the container for as long as `call` takes. */
  async whileUsing<T>(call: () => Promise<T>): Promise<T> {
    this.#calls++;
    this.use();
    try {
      return await this.during(call);
    } finally {
      this.#calls--;
    }
  }

  /** Counts as active for as long as `work` takes. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    this.#holds++;
    try {
      return await work();
    } finally {
      this.#holds--;
      this.touch();
    }
  }
}
