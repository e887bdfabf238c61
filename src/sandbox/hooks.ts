import { AsyncLocalStorage } from "node:async_hooks";

/** Holds the hooks of whichever object's hook the current call came from. */
const caller = new AsyncLocalStorage<Hooks>();

/** Runs users' hooks after the lock is released, so that they can call the sandbox. */
export class Hooks {
  #queued: (() => Promise<void>)[] = [];
  #preparing: Promise<void> | undefined;

  /** `onStart` is still running, and the current call is not one of its own. */
  get preparing(): Promise<void> | undefined {
    return this.#preparing && caller.getStore() !== this ? this.#preparing : undefined;
  }

  /** A hook's failure is logged, and fails nothing else. */
  later(hook: () => Promise<void>): void {
    this.#queued.push(() => caller.run(this, hook).catch(console.error));
  }

  /** Calls from elsewhere wait for this hook, and fail with it. */
  prepare(hook: () => Promise<void>): void {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    promise.catch(() => {});
    this.#preparing = promise;
    this.#queued.push(async () => {
      await caller.run(this, hook).then(resolve, reject);
      if (this.#preparing === promise) this.#preparing = undefined;
      await promise;
    });
  }

  /** The container that `onStart` was preparing is gone. */
  forget(): void {
    this.#preparing = undefined;
  }

  async runQueued(): Promise<void> {
    const failures: unknown[] = [];
    for (const hook of this.#queued.splice(0)) await hook().catch((error) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  }
}
