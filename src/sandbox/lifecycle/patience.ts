// How long a transfer of files may take. An agent can claim progress for ever, so every allowance has a ceiling.

import type { Clock } from "../../contracts/clock.ts";
import type { SandloftError } from "../../protocol/errors.ts";
import { misbehaved } from "../../protocol/reply.ts";
import { INSTANCES } from "../../protocol/usage.ts";
import { abortable } from "../../protocol/waiting.ts";
import type { RecordView } from "../state/records.ts";

export type Urgency = "usual" | "sleep" | "urgent";

/** `baseMs` is for an instance with a whole core, and a smaller one gets more. It counts from the agent's latest work. */
const ALLOWED: Record<Urgency, { baseMs: number; mostMs: number }> = {
  usual: { baseMs: 5 * 60_000, mostMs: 60 * 60_000 },
  sleep: { baseMs: 15_000, mostMs: 15 * 60_000 },
  urgent: { baseMs: 15_000, mostMs: 2 * 60_000 },
};
/** A link of 250 kB/s keeps up with this. */
const MS_PER_BYTE = 0.004;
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
  /** The bytes that have just moved, or that the agent's count of its work has grown. */
  progress(done: { bytes: number } | "work"): void;
}

export class Patience {
  readonly #hurries = new Map<Hurry, number>();
  readonly #reviews = new Set<() => void>();
  readonly #outOfTime = new Map<string, SandloftError>();
  /** Doubles with each stop in a row that cuts a transfer short, so that an honest, slow one gets through at last. */
  #leeway = 1;

  constructor(
    private readonly records: RecordView,
    private readonly clock: Clock,
  ) {}

  /** Set from when a store's hurried transfer is cut short until nothing waits. That store gets no other meanwhile. */
  outOfTime(store: string): SandloftError | undefined {
    return this.#outOfTime.get(store);
  }

  /** Shortens every transfer, the one under way too, for as long as `work` takes. That is how a stop pre-empts them. */
  async hurried<T>(hurry: Hurry, work: () => Promise<T>): Promise<T> {
    this.#hurries.set(hurry, this.clock.now());
    for (const review of [...this.#reviews]) review();
    try {
      return await work();
    } finally {
      this.#hurries.delete(hurry);
      if (this.#hurries.size === 0) {
        this.#leeway = this.#outOfTime.size > 0 ? Math.min(this.#leeway * 2, MOST_LEEWAY) : 1;
        this.#outOfTime.clear();
      }
    }
  }

  async transfer<T>(store: string, outer: AbortSignal, work: (transfer: Transfer) => Promise<T>): Promise<T> {
    if (this.#outOfTime.has(store)) throw this.#outOfTime.get(store);
    const { clock } = this;
    const slowness = 1 / Math.min(1, INSTANCES[this.records.settings.size].vcpu);
    const beganAt = clock.now();
    let [heardAt, workedAt, bytes] = [beganAt, beganAt, 0];
    let [review, cancel] = [(): void => {}, (): void => {}];

    const endAt = (urgency: Urgency): number => {
      const { baseMs, mostMs } = ALLOWED[urgency];
      const leeway = urgency === "usual" ? 1 : this.#leeway;
      return Math.min(workedAt + baseMs * leeway * slowness + bytes * MS_PER_BYTE, beganAt + mostMs);
    };
    try {
      return await abortable(outer, (controller) => {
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
          if (this.#hurries.size > 0) this.#outOfTime.set(store, error);
          controller.abort(error);
        };
        this.#reviews.add(review);
        review();
        const progress: Transfer["progress"] = (done) => {
          heardAt = clock.now();
          if (done === "work") workedAt = heardAt;
          else bytes += done.bytes;
        };
        return work({ signal: controller.signal, progress });
      });
    } finally {
      cancel();
      this.#reviews.delete(review);
    }
  }
}
