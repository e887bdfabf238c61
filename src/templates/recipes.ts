import type { KeyValues } from "../contracts/database.ts";
import { concat, decodeText, encodeText } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { MiB } from "../protocol/limits.ts";
import type { Recipe } from "../protocol/recipe.ts";

/** A value may have 2 MB. */
const PART_BYTES = MiB;
const PREFIX = "recipe:";

export function digestOfRecipe(recipe: Recipe): string {
  return hashOf(encodeText(JSON.stringify(recipe)));
}

/** A template's recipes, by digest: that of its good version, and that of its latest build. */
export class Recipes {
  constructor(private readonly kv: KeyValues) {}

  add(recipe: Recipe): void {
    const bytes = encodeText(JSON.stringify(recipe));
    const digest = hashOf(bytes);
    for (let part = 0; part * PART_BYTES < bytes.length; part++) {
      this.kv.put(
        `${PREFIX}${digest}:${String(part).padStart(2, "0")}`,
        bytes.slice(part * PART_BYTES, (part + 1) * PART_BYTES),
      );
    }
  }

  get(digest: string): Recipe {
    const parts = Array.from(this.#list(`${PREFIX}${digest}:`), ([, bytes]) => bytes as Uint8Array);
    return JSON.parse(decodeText(concat(parts)));
  }

  keepOnly(digests: (string | undefined)[]): void {
    for (const key of Array.from(this.#list(PREFIX), ([key]) => key)) {
      if (!digests.includes(key.split(":")[1])) this.kv.delete(key);
    }
  }

  #list(prefix: string): Iterable<[string, unknown]> {
    return this.kv.list({ prefix, startAfter: prefix, limit: 100 });
  }
}
