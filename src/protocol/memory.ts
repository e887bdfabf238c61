// A Worker and its objects share 128 MB. Whatever must hold much of a call's data at once first waits here for room.
import { SandloftError } from "./errors.ts";
import { KiB } from "./limits.ts";

/**
 * Where a call has got to, in order. A call that waits at one stage may hold memory at an earlier one, so each stage
 * can always admit one call, whatever the others hold. Otherwise they could wait for each other for ever.
 *
 * - `request`: a face reads a request.
 * - `input`: an object reads one.
 * - `work`: an object makes a reply, or reads one of the agent's for itself.
 * - `reply`: a face, or a handle, reads a reply.
 */
export type Stage = "request" | "input" | "work" | "reply";

/** Less than this is not worth counting. */
export const UNCOUNTED_BYTES = 256 * KiB;
/** A call gives up once its queue has stood still for this long. */
export const MEMORY_WAIT_MS = 30_000;

const POLL_MS = 10;
const PULSE_MS = 1000;
/** A request that the runtime ends runs no `finally`. Its timers stop, and that is how its memory is found to be free. */
const DEAD_AFTER_MS = 5000;
/** How long a hold may make others wait: this, and a second for each MB. */
const HOLD_MS = 10_000;
/** The same for one whose data has been handed on. Whoever has it then cannot be told to let go. */
const HANDED_ON_MS = 20_000;

/** Keeps a call's holds until the call is over. */
export interface Claim {
  keep(stage: Stage, hold: Hold): void;
  release(stage: Stage): void;
}

export class Hold {
  admitted = false;
  seenAt = Date.now();
  /** When it was first found not to have been seen for too long. */
  doubtedAt: number | undefined;
  bytes: number;
  readonly stage: Stage | "transfer";
  #until = Number.POSITIVE_INFINITY;
  readonly #budget: MemoryBudget;
  readonly #revoked = new AbortController();
  readonly #pulse = setInterval(() => this.#review(), PULSE_MS);

  constructor(budget: MemoryBudget, stage: Hold["stage"], bytes: number) {
    [this.#budget, this.stage, this.bytes] = [budget, stage, bytes];
    budget.holds.add(this);
  }

  /** Aborts if it has kept others waiting for too long, as a sender or a reader that has stalled does. */
  get signal(): AbortSignal {
    return this.#revoked.signal;
  }

  admit(): void {
    this.admitted = true;
    if (this.stage !== "transfer") this.#until = Date.now() + HOLD_MS + this.bytes / 1000;
  }

  /** The data is now the caller's. It counts until the present call is over, if that can be told. */
  handOn(): void {
    const claim = this.#budget.claims?.getStore();
    this.#until = Date.now() + HANDED_ON_MS;
    if (claim && this.stage !== "transfer") claim.keep(this.stage, this);
    else this.release();
  }

  release(): void {
    clearInterval(this.#pulse);
    this.#budget.holds.delete(this);
  }

  /** An isolate that was too busy to run any timer makes every hold look dead, so it takes two looks. */
  isDead(): boolean {
    if (Date.now() - this.seenAt <= DEAD_AFTER_MS) return false;
    this.doubtedAt ??= Date.now();
    return Date.now() - this.doubtedAt > PULSE_MS;
  }

  #review(): void {
    [this.seenAt, this.doubtedAt] = [Date.now(), undefined];
    // It was taken for dead if the isolate was too busy to run timers.
    this.#budget.holds.add(this);
    if (this.seenAt < this.#until || ![...this.#budget.holds].some(({ admitted }) => !admitted)) return;
    this.release();
    this.#revoked.abort(
      new SandloftError(
        "OPERATION_INTERRUPTED",
        "The data came or was read too slowly, while other calls waited for memory.",
      ),
    );
  }
}

/** Waiters poll, since in a Worker one request must not run another's code. */
export class MemoryBudget {
  /** Only a Worker sets a limit. */
  bytes = Number.POSITIVE_INFINITY;
  claims: { getStore(): Claim | undefined } | undefined;
  /** In the order in which they were asked for. */
  readonly holds = new Set<Hold>();
  readonly #movedAt = new Map<Stage, number>();

  /** Waits until there is room. Gives nothing if there is nothing to count. */
  async hold(stage: Stage, bytes: number): Promise<Hold | undefined> {
    if (bytes <= UNCOUNTED_BYTES || this.bytes === Number.POSITIVE_INFINITY) return undefined;
    this.claims?.getStore()?.release(stage);
    const hold = new Hold(this, stage, bytes);
    for (
      const askedAt = Date.now();
      !this.#admits(hold);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS))
    ) {
      if (Date.now() - Math.max(askedAt, this.#movedAt.get(stage) ?? 0) < MEMORY_WAIT_MS) continue;
      hold.release();
      throw busy(stage);
    }
    this.#movedAt.set(stage, Date.now());
    hold.admit();
    return hold;
  }

  /** For a save or a restore, which makes calls wait and never waits itself. */
  count(bytes: number): Hold | undefined {
    if (this.bytes === Number.POSITIVE_INFINITY) return undefined;
    const hold = new Hold(this, "transfer", bytes);
    hold.admit();
    return hold;
  }

  #admits(mine: Hold): boolean {
    let [used, alone, ahead] = [0, true, true];
    [mine.seenAt, mine.doubtedAt] = [Date.now(), undefined];
    for (const hold of this.holds) {
      if (hold === mine) ahead = false;
      else if (hold.isDead()) this.holds.delete(hold);
      else if (hold.admitted) [used, alone] = [used + hold.bytes, alone && hold.stage !== mine.stage];
      else if (ahead && hold.stage === mine.stage) return false;
    }
    return alone || used + mine.bytes <= this.bytes;
  }
}

function busy(stage: Stage): SandloftError {
  const unbegun = stage === "request" || stage === "input";
  const advice = unbegun ? "Nothing was done. Try again." : "Check what the call did before you repeat it.";
  const message = `Other large calls have held the Worker's memory for ${MEMORY_WAIT_MS / 1000} s. ${advice}`;
  return new SandloftError("MEMORY_BUSY", message, unbegun ? { retryable: true, retryAfterSeconds: 1 } : undefined);
}

/** The one budget of this isolate. */
export const memory = new MemoryBudget();
