// Runs inside the Worker, around each class of sandboxes: the platform's failures that no container engine can give.
import { IMPOSED } from "./limits.ts";

interface Container {
  start(options: unknown): void;
  monitor(): Promise<unknown>;
}

interface State {
  container?: Container;
  abort(reason: string): void;
}

type ObjectClass = new (ctx: State, env: unknown) => { alarm(...args: unknown[]): Promise<void> };

/** About one start in four has been seen to fail after an image was pushed. */
const FAIL_EVERY = 4;
const START_ERRORS = [
  "The container connection is temporarily unavailable, try again shortly",
  "internal error; reference = 0000000000000000",
];

let starts = 0;

function failSomeStarts(container: Container): void {
  const [start, monitor] = [container.start.bind(container), container.monitor.bind(container)];
  let failure: Error | undefined;
  container.start = (options) => {
    const fails = ++starts % FAIL_EVERY === 0;
    failure = fails ? new Error(START_ERRORS[(starts / FAIL_EVERY) % START_ERRORS.length]) : undefined;
    if (!failure) start(options);
  };
  container.monitor = () => (failure ? Promise.reject(failure) : monitor());
}

/** Any other export of the Worker is given back as it is. */
export function underLimits(exported: unknown): unknown {
  if (typeof exported !== "function" || !exported.prototype?.sandloftPeer) return exported;
  class Limited extends (exported as ObjectClass) {
    readonly #ctx: State;

    constructor(ctx: State, env: unknown) {
      super(ctx, env);
      this.#ctx = ctx;
      if (ctx.container) failSomeStarts(ctx.container);
    }

    override alarm(...args: unknown[]): Promise<void> {
      const timer = setTimeout(() => this.#ctx.abort("The alarm ran past its time limit."), IMPOSED.alarmMs);
      return super.alarm(...args).finally(() => clearTimeout(timer));
    }
  }
  return Object.defineProperty(Limited, "name", { value: exported.name });
}
