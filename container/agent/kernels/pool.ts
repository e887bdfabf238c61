import type { Environment, Variables } from "../environment.ts";
import { Kernel } from "./kernel.ts";
import { NODE, PYTHON, type Runtime } from "./runtimes.ts";

/** A kernel takes a core for a moment, so warming waits for the call at hand, and the first command, to pass. */
const WARM_AFTER_MS = 1000;
const MOST_SPARES = 16;

const SIZE_VARIABLES = new Map([
  // TypeScript is JavaScript by the time that a kernel sees it.
  [NODE, ["JAVASCRIPT_POOL_MIN_SIZE", "TYPESCRIPT_POOL_MIN_SIZE"]],
  [PYTHON, ["PYTHON_POOL_MIN_SIZE"]],
]);

/** Kernels that have started and belong to no context yet. */
export class Pool {
  readonly #used = new Set<Runtime>();
  #spares: Kernel[] = [];
  #warming = false;

  constructor(private readonly environment: Environment) {
    environment.onChange(() => this.#warmSoon());
  }

  /** Some variables are read only as a program starts, so a context with its own gets no spare. */
  take(runtime: Runtime, own: Variables | undefined): Kernel {
    this.#dropStale();
    const spare = own ? undefined : this.#spares.find((each) => each.runtime === runtime);
    const kernel = spare ?? new Kernel(runtime, own ?? this.environment.variables);
    this.#spares = this.#spares.filter((each) => each !== kernel);
    this.#used.add(runtime);
    kernel.ready.then(
      () => this.#warmSoon(),
      () => this.#used.delete(runtime),
    );
    return kernel;
  }

  #wanted(runtime: Runtime): number {
    const sizes = (SIZE_VARIABLES.get(runtime) ?? [])
      .flatMap((name) => this.environment.variables[name] || [])
      .map(Number);
    if (sizes.length === 0) return this.#used.has(runtime) ? 1 : 0;
    return Math.min(
      sizes.reduce((sum, size) => sum + size),
      MOST_SPARES,
    );
  }

  #dropStale(): void {
    const fresh = (kernel: Kernel): boolean =>
      !kernel.death && Bun.deepEquals(kernel.variables, this.environment.variables);
    for (const kernel of this.#spares) if (!fresh(kernel)) void kernel.end("the variables changed");
    this.#spares = this.#spares.filter(fresh);
  }

  #lacking(): Runtime | undefined {
    this.#dropStale();
    const count = (runtime: Runtime): number => this.#spares.filter((each) => each.runtime === runtime).length;
    return SIZE_VARIABLES.keys().find((runtime) => count(runtime) < this.#wanted(runtime));
  }

  #warmSoon(): void {
    if (this.#warming || !this.#lacking()) return;
    this.#warming = true;
    this.#warm()
      // The context that asks for this kernel will be told why there is none.
      .catch(() => {})
      .finally(() => {
        this.#warming = false;
      });
  }

  async #warm(): Promise<void> {
    await Bun.sleep(WARM_AFTER_MS);
    for (let runtime = this.#lacking(); runtime; runtime = this.#lacking()) {
      const kernel = new Kernel(runtime, this.environment.variables);
      this.#spares.push(kernel);
      await kernel.ready;
    }
  }
}
