/** Runs work one piece at a time, in order. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  /** Gives nothing, and runs nothing, if `signal` aborts before the turn comes. */
  async run<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T | undefined> {
    const before = this.#last;
    const mine = Promise.withResolvers<void>();
    this.#last = before.then(() => mine.promise);
    try {
      await new Promise((resolve) => {
        if (signal?.aborted) resolve(undefined);
        signal?.addEventListener("abort", resolve);
        void before.then(resolve);
      });
      return signal?.aborted ? undefined : await work();
    } finally {
      mine.resolve();
    }
  }
}
