import type { Clock } from "../../contracts/clock.ts";
import { toMs } from "../../protocol/duration.ts";
import { startOf } from "./record.ts";
import type { RecordView, Writer } from "./records.ts";

/** The stored time may lag by this share of `sleepAfter`, and by this much at most. A row per call would cost more. */
const LAG = { share: 0.05, mostMs: 5000 };

/** For how long after a WebSocket was opened the agent is believed about it. A bill must not run on its word for ever. */
const SOCKET_TRUST_MS = 24 * 3_600_000;

/** Wraps a wait for the caller, such as for the next piece of an upload. A caller who has stalled keeps nothing awake. */
export type OnCaller = <T>(wait: Promise<T>) => Promise<T>;

/** When the sandbox was last used, which is what sleep and destruction count from. */
export class Activity {
  #holds = 0;
  #downloads = 0;
  #lastAt = 0;

  constructor(
    private readonly records: RecordView,
    private readonly write: Writer<"activity">,
    private readonly clock: Clock,
    private readonly jobs: { readonly keepAwake: boolean },
  ) {}

  get busy(): boolean {
    return this.#holds > 0 || this.jobs.keepAwake;
  }

  get lastActiveAt(): number {
    return this.busy ? this.clock.now() : Math.max(this.#lastAt, this.records.stored?.activity.lastAt ?? 0);
  }

  /** A WebSocket or a large download may be open, whose bytes only the agent sees. */
  get hasUnseenTraffic(): boolean {
    const { socketAt = Number.NEGATIVE_INFINITY } = this.records.current.activity;
    const ofThisStart = socketAt >= (startOf(this.records.current)?.at ?? Number.POSITIVE_INFINITY);
    return this.#downloads > 0 || (ofThisStart && this.clock.now() - socketAt <= SOCKET_TRUST_MS);
  }

  /** Puts off sleep and destruction. */
  touch(at = this.clock.now()): void {
    this.#lastAt = Math.max(this.#lastAt, at);
    const record = this.records.live;
    if (!record) return;
    const allowed = Math.min(toMs(this.records.settings.sleepAfter) * LAG.share, LAG.mostMs);
    if (this.#lastAt - record.activity.lastAt > allowed) this.flush();
  }

  flush(): void {
    const stored = this.records.live?.activity;
    if (stored) this.write({ ...stored, lastAt: this.lastActiveAt });
  }

  /** Counts as active for as long as `work` takes, less the time for which it says that it waits for its caller. */
  async during<T>(work: (onCaller: OnCaller) => Promise<T>): Promise<T> {
    let [working, waiting, held] = [true, false, false];
    const update = (): void => {
      const wanted = working && !waiting;
      this.#holds += Number(wanted) - Number(held);
      held = wanted;
      this.touch();
    };
    update();
    try {
      return await work((wait) => {
        waiting = true;
        update();
        return wait.finally(() => {
          waiting = false;
          update();
        });
      });
    } finally {
      working = false;
      update();
    }
  }

  socketOpened(): void {
    if (this.records.live) this.write({ lastAt: this.lastActiveAt, socketAt: this.clock.now() });
  }

  /** Gives what to call when the download has ended. */
  downloadBegan(): () => void {
    this.#downloads++;
    return () => {
      this.#downloads--;
      this.touch();
    };
  }
}
