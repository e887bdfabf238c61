import { toBase64 } from "../protocol/bytes.ts";
import type { Env } from "../protocol/fields.ts";
import type { CopyStep, Recipe, Step } from "../protocol/recipe.ts";
import type { ServiceSpec } from "../protocol/services.ts";

type Base = Omit<Recipe, "steps" | "services">;
type CopyOptions = Pick<CopyStep, "mode" | "owner">;

/** A recipe, step by step. Each method gives a new builder, so one can be the start of several. */
export class RecipeBuilder {
  readonly #recipe: Recipe;

  constructor(start: Recipe) {
    this.#recipe = start;
  }

  /** A string is run by bash. An array is a program and its arguments. */
  run(command: string | string[]): RecipeBuilder {
    return this.#with({ run: command });
  }

  /** Writes one file. */
  copy(to: string, content: string | Uint8Array, options: CopyOptions = {}): RecipeBuilder {
    const body = typeof content === "string" ? { text: content } : { base64: toBase64(content) };
    return this.#with({ copy: { to, ...body, ...options } });
  }

  /** Unpacks a tar file, plain or gzipped, into a directory. */
  unpack(to: string, tar: Uint8Array, options: Pick<CopyOptions, "owner"> = {}): RecipeBuilder {
    return this.#with({ copy: { to, archive: toBase64(tar), ...options } });
  }

  /** For the later steps, and for every sandbox. With `expand`, `$PATH` stands for that variable's value so far. */
  env(variables: Env, { expand }: Pick<Step, "expand"> = {}): RecipeBuilder {
    return this.#with({ env: variables, expand });
  }

  /** For the later steps. */
  workdir(directory: string): RecipeBuilder {
    return this.#with({ workdir: directory });
  }

  /** For the later steps. */
  user(name: string): RecipeBuilder {
    return this.#with({ user: name });
  }

  /** Every sandbox runs it. */
  service(spec: ServiceSpec): RecipeBuilder {
    return new RecipeBuilder({ ...this.#recipe, services: [...(this.#recipe.services ?? []), spec] });
  }

  toJSON(): Recipe {
    return this.#recipe;
  }

  #with(step: Step): RecipeBuilder {
    return new RecipeBuilder({ ...this.#recipe, steps: [...this.#recipe.steps, step] });
  }
}

/**
 * Begins a recipe, on the default image unless `base` names an `image` or a template to build `from`.
 *
 * @example
 * await sandloft.buildTemplate("tools", recipe().run("apt-get update && apt-get install -y jq"));
 */
export function recipe(base: Base = {}): RecipeBuilder {
  return new RecipeBuilder({ ...base, steps: [] });
}
