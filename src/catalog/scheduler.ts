import type { Platform } from "../contracts/platform.ts";
import { logUnexpected } from "../protocol/errors.ts";
import { earliest } from "../protocol/time.ts";

/** How soon a duty is tried again: after a failure, and after a run that left it due. */
const AGAIN_MS = { failed: 5000, done: 1000 };
/** Duties go on past this, under the next ringing. So none depends on how long the platform lets an alarm run. */
const RING_MS = 10_000;

export interface Duty {
  /** Nothing while it is not pending. */
  dueAt(): number | undefined;
  run(): Promise<void> | void;
  /** It runs once at each ringing, whatever its time, since the ringing may be the first event after an eviction. */
  atEveryRing?: true;
}

/** Keeps every duty on the object's one alarm. Duties run side by side, so a slow save puts off no deadline. */
export class Scheduler {
  readonly #running = new Set<Duty>();
  readonly #notBefore = new Map<Duty, number>();
  /** Unknown after an eviction, when the first change sets the alarm again. */
  #armedAt: number | undefined;
  /** Set while the alarm rings: has the ringing look at the duties again. */
  #review: (() => void) | undefined;

  constructor(
    /** Those that are due together begin in this order. */
    private readonly duties: Duty[],
    /** An object that keeps nothing must not have an alarm. */
    private readonly exists: () => boolean,
    private readonly platform: Pick<Platform, "alarm" | "clock">,
  ) {}

  /** Call it when a duty's time may have changed. It only brings the alarm forward: an early one sets the next. */
  arm(): void {
    const { alarm, clock } = this.platform;
    if (!this.exists()) this.#armedAt = undefined;
    this.#review?.();
    if (this.#review) return;
    const at = this.#nextAt(this.duties);
    const stillAhead = this.#armedAt !== undefined && this.#armedAt > clock.now() - AGAIN_MS.failed;
    if (at === undefined || (stillAhead && at >= (this.#armedAt as number))) return;
    this.#armedAt = at;
    alarm.set(at);
  }

  /** Safe to run at any time, and more than once. It never throws, since the platform would soon stop retrying. */
  async ring(): Promise<void> {
    const { clock } = this.platform;
    const leaveAt = clock.now() + RING_MS;
    const timed = this.duties.filter((duty) => !duty.atEveryRing);
    this.#review = () => {};
    for (const duty of this.duties) if (duty.atEveryRing && !this.#running.has(duty)) this.#begin(duty);
    while (clock.now() < leaveAt) {
      const changed = Promise.withResolvers<void>();
      this.#review = changed.resolve;
      for (const duty of timed)
        if ((this.#nextAt([duty]) ?? Number.POSITIVE_INFINITY) <= clock.now()) this.#begin(duty);
      if (this.#running.size === 0) break;
      const cancel = clock.after(Math.min(this.#nextAt(timed) ?? leaveAt, leaveAt) - clock.now(), changed.resolve);
      await changed.promise;
      cancel();
    }
    this.#review = undefined;
    this.#armedAt = undefined;
    if (this.#running.size > 0 && this.exists()) this.platform.alarm.set(clock.now());
    else this.arm();
  }

  #begin(duty: Duty): void {
    const again = (ms: number): void => {
      this.#running.delete(duty);
      this.#notBefore.set(duty, this.platform.clock.now() + ms);
      this.arm();
    };
    this.#running.add(duty);
    (async () => duty.run())().then(
      () => again(AGAIN_MS.done),
      (error) => {
        logUnexpected(error);
        again(AGAIN_MS.failed);
      },
    );
  }

  #nextAt(duties: Duty[]): number | undefined {
    if (!this.exists()) return undefined;
    return earliest(
      ...duties.map((duty) => {
        const at = this.#running.has(duty) ? undefined : dueAtOf(duty);
        return at === undefined ? undefined : Math.max(at, this.#notBefore.get(duty) ?? 0);
      }),
    );
  }
}

/** A wrong price or host list in the Worker fails the calls that need it, and must not keep a sandbox from sleeping. */
function dueAtOf(duty: Duty): number | undefined {
  try {
    return duty.dueAt();
  } catch {
    return undefined;
  }
}
