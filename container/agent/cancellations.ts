/** A cancel can overtake the command that it is for, so it is remembered for this long. */
const EARLY_CANCEL_MS = 60_000;

/** Lets a later call cancel a command or a cell that was given an ID. */
export class Cancellations {
  readonly #byId = new Map<string, AbortController>();

  async guard<T>(id: string | undefined, hangUp: AbortSignal, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (id === undefined) return run(hangUp);
    const controller = this.#byId.get(id) ?? new AbortController();
    this.#byId.set(id, controller);
    try {
      return await run(AbortSignal.any([hangUp, controller.signal]));
    } finally {
      this.#byId.delete(id);
    }
  }

  cancel(id: string): void {
    if (!this.#byId.has(id)) {
      const early = new AbortController();
      this.#byId.set(id, early);
      setTimeout(() => this.#byId.get(id) === early && this.#byId.delete(id), EARLY_CANCEL_MS).unref();
    }
    this.#byId.get(id)?.abort();
  }
}
