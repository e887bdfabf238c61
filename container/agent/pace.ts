import { limitGarbage } from "./memory.ts";

const SLICE_MS = 4;

/** Lets long synchronous work give way now and then, so that calls are answered meanwhile. */
export class Pace {
  #restAt = performance.now() + SLICE_MS;
  #overdue: (() => Error) | undefined;

  constructor(
    private readonly signal?: AbortSignal,
    /** Called after each slice of work. */
    private readonly onProgress?: () => void,
  ) {}

  get due(): boolean {
    return performance.now() > this.#restAt;
  }

  async rest(): Promise<void> {
    if (this.#overdue) throw this.#overdue();
    this.onProgress?.();
    limitGarbage();
    await new Promise(setImmediate);
    this.signal?.throwIfAborted();
    this.#restAt = performance.now() + SLICE_MS;
  }

  /** Runs `work` without giving way, so that no call runs meanwhile. After `ms` its next rest throws instead. */
  async withoutRest<T>(ms: number, overdue: () => Error, work: () => Promise<T>): Promise<T> {
    this.#restAt = performance.now() + ms;
    this.#overdue = overdue;
    try {
      return await work();
    } finally {
      this.#restAt = 0;
      this.#overdue = undefined;
    }
  }
}
