// How long a transfer of files may take. An agent can claim progress for ever, so its word alone buys little time.

import type { Clock } from "../../contracts/clock.ts";
import type { SandloftError } from "../../protocol/errors.ts";
import { misbehaved } from "../../protocol/reply.ts";
import { INSTANCES } from "../../protocol/usage.ts";
import { abortable } from "../../protocol/waiting.ts";
import type { RecordView } from "../state/records.ts";

export type Urgency = "usual" | "sleep" | "urgent";

/** `baseMs` is for an instance with a whole core, and a smaller one gets more. Work that is done adds to it. */
const ALLOWED: Record<Urgency, { baseMs: number; mostMs: number }> = {
  usual: { baseMs: 5 * 60_000, mostMs: 60 * 60_000 },
  sleep: { baseMs: 15_000, mostMs: 15 * 60_000 },
  urgent: { baseMs: 15_000, mostMs: 2 * 60_000 },
};
/** A link of 250 kB/s keeps up with this. */
const MS_PER_BYTE = 0.004;
/** For a file or a block that the agent says it has dealt with. */
const MS_PER_STEP = 1;
const MOST_LEEWAY = 8;
const SILENT_MS = 90_000;
/** What a transfer that was already under way still gets, once something begins to wait for it. */
const GRACE_MS = 5000;

export interface Hurry {
  urgency: Exclude<Urgency, "usual">;
  wanted?(): boolean;
}

export interface Transfer {
  signal: AbortSignal;
  /** The bytes that have just moved, or how many steps the agent says that it has made in all. */
  progress(done: { bytes?: number; steps?: number }): void;
}

export class Patience {
  readonly #hurries = new Map<Hurry, number>();
  readonly #reviews = new Set<() => void>();
  #outOfTime: SandloftError | undefined;
  /** Doubles with each hurried transfer in a row that is cut short, so that an honest, slow one gets through at last. */
  #leeway = 1;

  constructor(
    private readonly records: RecordView,
    private readonly clock: Clock,
  ) {}

  /** Set from when a hurried transfer is cut short until nothing waits any more. No other transfer begins meanwhile. */
  get outOfTime(): SandloftError | undefined {
    return this.#outOfTime;
  }

  /** Shortens every transfer, the one under way too, for as long as `work` takes. That is how a stop pre-empts them. */
  async hurried<T>(hurry: Hurry, work: () => Promise<T>): Promise<T> {
    this.#hurries.set(hurry, this.clock.now());
    for (const review of [...this.#reviews]) review();
    try {
      return await work();
    } finally {
      this.#hurries.delete(hurry);
      if (this.#hurries.size === 0) this.#outOfTime = undefined;
    }
  }

  async transfer<T>(outer: AbortSignal, work: (transfer: Transfer) => Promise<T>): Promise<T> {
    if (this.#outOfTime) throw this.#outOfTime;
    const { clock } = this;
    const slowness = 1 / Math.min(1, INSTANCES[this.records.settings.size].vcpu);
    const beganAt = clock.now();
    let [heardAt, bytes, steps] = [beganAt, 0, 0];
    let [review, cancel] = [(): void => {}, (): void => {}];

    const endAt = (urgency: Urgency): number => {
      const { baseMs, mostMs } = ALLOWED[urgency];
      const leeway = urgency === "usual" ? 1 : this.#leeway;
      return beganAt + Math.min((baseMs * leeway + steps * MS_PER_STEP) * slowness + bytes * MS_PER_BYTE, mostMs);
    };
    try {
      const result = await abortable(outer, (controller) => {
        review = () => {
          cancel();
          const hurriedAt = Math.min(
            ...Array.from(this.#hurries, ([{ urgency, wanted }, since]) =>
              wanted?.() === false ? Number.POSITIVE_INFINITY : Math.max(endAt(urgency), since + GRACE_MS),
            ),
          );
          const leftMs = Math.min(hurriedAt, endAt("usual"), heardAt + SILENT_MS) - clock.now();
          if (leftMs > 0) {
            cancel = clock.after(leftMs, review);
            return;
          }
          const error =
            clock.now() >= heardAt + SILENT_MS
              ? misbehaved(`was silent for ${SILENT_MS / 1000} s`)
              : misbehaved(`did not finish moving files in ${Math.round((clock.now() - beganAt) / 1000)} s`);
          if (this.#hurries.size > 0)
            [this.#outOfTime, this.#leeway] = [error, Math.min(this.#leeway * 2, MOST_LEEWAY)];
          controller.abort(error);
        };
        this.#reviews.add(review);
        review();
        const progress: Transfer["progress"] = (done) => {
          if (done.bytes || (done.steps ?? 0) > steps) heardAt = clock.now();
          bytes += done.bytes ?? 0;
          steps = Math.max(steps, done.steps ?? 0);
        };
        return work({ signal: controller.signal, progress });
      });
      this.#leeway = 1;
      return result;
    } finally {
      cancel();
      this.#reviews.delete(review);
    }
  }
}
