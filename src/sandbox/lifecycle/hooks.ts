import { AsyncLocalStorage } from "node:async_hooks";
import type { Clock } from "../../contracts/clock.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { within } from "../../protocol/waiting.ts";

/** Holds the hooks of whichever object's hook the current call came from. */
const caller = new AsyncLocalStorage<Hooks>();

/** Runs users' hooks outside the lock, so that they can call the sandbox. */
export class Hooks {
  #queued: (() => Promise<void>)[] = [];

  constructor(private readonly clock: Clock) {}

  /** The current call is a hook's own. */
  get inside(): boolean {
    return caller.getStore() === this;
  }

  run(hook: () => Promise<void>): Promise<void> {
    const error = (): Error => new Error(`The hook did not end in ${LIMITS.hookMs / 60_000} minutes.`);
    return within(this.clock, { ms: LIMITS.hookMs, error }, () => caller.run(this, hook));
  }

  /** For when the lock has been released. A failure is logged, and fails nothing else. */
  later(hook: () => Promise<void>): void {
    this.#queued.push(hook);
  }

  async runQueued(): Promise<void> {
    for (const hook of this.#queued.splice(0)) await this.run(hook).catch(console.error);
  }
}
