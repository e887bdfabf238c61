const SLICE_MS = 4;

/** Lets long synchronous work give way now and then, so that calls are answered meanwhile. */
export class Pace {
  #since = performance.now();

  constructor(private readonly signal?: AbortSignal) {}

  get due(): boolean {
    return performance.now() - this.#since > SLICE_MS;
  }

  async rest(): Promise<void> {
    await new Promise(setImmediate);
    this.signal?.throwIfAborted();
    this.#since = performance.now();
  }
}
