/** Runs work one piece at a time, in order. */
export class Lock {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    const mine = this.#last.then(work);
    // Without the result, which may be large, and would stay in memory until the next turn.
    const forget = (): void => {};
    this.#last = mine.then(forget, forget);
    return mine;
  }

  /** The same, but if `signal` aborts before the turn comes, it gives nothing at once and never runs `work`. */
  runUnlessAborted<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => resolve(undefined);
      if (signal?.aborted) return giveUp();
      signal?.addEventListener("abort", giveUp);
      this.run(async () => {
        signal?.removeEventListener("abort", giveUp);
        return signal?.aborted ? undefined : work();
      }).then(resolve, reject);
    });
  }
}
