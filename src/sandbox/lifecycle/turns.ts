import { Lock } from "../../protocol/lock.ts";

declare const byTheLock: unique symbol;

/** Proof that the sandbox's lock is held. Only `Turns` makes one, so what takes it cannot be called without the lock. */
export interface Held {
  /** A destroy aborts it. */
  readonly signal: AbortSignal;
  readonly [byTheLock]: true;
}

/** The sandbox's lock. Every change of the run state, the disk or the head takes a turn. */
export class Turns {
  readonly #lock = new Lock();
  #current = new AbortController();

  take<T>(work: (held: Held) => Promise<T>): Promise<T> {
    return this.#lock.run(() => {
      this.#current = new AbortController();
      return work({ signal: this.#current.signal } as Held);
    });
  }

  /** Aborts the signal of whoever has the turn now. */
  preempt(reason: Error): void {
    this.#current.abort(reason);
  }
}
