import type { ContextSpec } from "../../../src/protocol/code.ts";
import { KiB, LIMITS } from "../../../src/protocol/limits.ts";
import type { Environment } from "../environment.ts";
import { Context } from "./context.ts";
import { Pool } from "./pool.ts";

/** For the names of the variables that do not fit. */
const SPARE_BYTES = 256 * KiB;

/** The contexts that have been used in this container. */
export class Contexts {
  readonly #all = new Map<string, Context>();
  readonly #pool: Pool;

  constructor(private readonly environment: Environment) {
    this.#pool = new Pool(environment);
  }

  get(id: string): Context | undefined {
    return this.#all.get(id);
  }

  /** `used`: it has run a cell before, perhaps in another container. */
  open(spec: ContextSpec, used: boolean): Context {
    const loss = used ? "The sandbox slept or restarted since this context's previous cell." : undefined;
    const context = this.#all.get(spec.id) ?? new Context(spec, this.#pool, this.environment, loss);
    context.keepsVariables = spec.keepVariables ?? false;
    this.#all.set(spec.id, context);
    return context;
  }

  async end(id: string): Promise<void> {
    const context = this.#all.get(id);
    this.#all.delete(id);
    await context?.end();
  }

  /** Before a sleep. They share one size and one time, first come first served. */
  async keepVariables(bytes = LIMITS.keptVariableBytes): Promise<void> {
    const deadline = performance.now() + LIMITS.keepVariablesMs;
    let room = bytes - SPARE_BYTES;
    for (const context of this.#all.values()) room -= await context.keep(room, deadline);
  }
}
