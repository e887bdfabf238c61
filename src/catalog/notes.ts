import { createHmac } from "node:crypto";
import type { KeyValues } from "../contracts/database.ts";
import { randomName, secretsEqual } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";

const PREFIX = "note:";
const COUNT = "note count";
const SECRET = "note secret";

/** What a face keeps about a tenant's templates and volumes. Only that face reads it. */
export class Notes {
  constructor(private readonly kv: KeyValues) {}

  get(key: string): unknown {
    return this.kv.get(PREFIX + key);
  }

  list(prefix: string): [string, unknown][] {
    const rows = this.kv.list({ prefix: PREFIX + prefix, startAfter: PREFIX + prefix, limit: LIMITS.notes });
    return Array.from(rows, ([key, value]) => [key.slice(PREFIX.length + prefix.length), value]);
  }

  /** All or none. Undefined deletes one. */
  write(changes: Record<string, unknown>): void {
    const entries = Object.entries(changes);
    const added = entries.reduce(
      (sum, [key, value]) => sum + Number(value !== undefined) - Number(this.get(key) !== undefined),
      0,
    );
    const count = (this.kv.get<number>(COUNT) ?? 0) + added;
    if (added > 0 && count > LIMITS.notes)
      throw new SandloftError(
        "LIMIT_EXCEEDED",
        `At most ${LIMITS.notes} builds, tags and uploads are kept. Delete some templates.`,
      );
    for (const [key, value] of entries) {
      if (value === undefined) this.kv.delete(PREFIX + key);
      else this.kv.put(PREFIX + key, value);
    }
    this.kv.put(COUNT, count);
  }

  sign(text: string): string {
    if (!this.kv.get(SECRET)) this.kv.put(SECRET, randomName(52));
    return createHmac("sha256", this.kv.get(SECRET) as string)
      .update(text)
      .digest("hex");
  }

  /** Anybody may ask, so it stores nothing. */
  isSigned(text: string, signature: string): boolean {
    return this.kv.get(SECRET) !== undefined && secretsEqual(signature, this.sign(text));
  }
}
