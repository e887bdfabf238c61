import type { Clock } from "../contracts/clock.ts";
import type { Sql } from "../contracts/database.ts";
import type { Assignment, Idempotency } from "../contracts/fleet.ts";

const KEY_LIFE_MS = 24 * 3_600_000;

/** What each Idempotency-Key of the last day was given, so that a repeated create leads to the same sandbox. */
export class Assignments {
  constructor(
    private readonly sql: Sql,
    private readonly clock: Clock,
  ) {}

  /** `assign` is asked only the first time that a key comes. */
  once({ key, body }: Idempotency, assign: () => Assignment): Assignment {
    const now = this.clock.now();
    this.sql.exec("DELETE FROM assigned WHERE at < ?", now - KEY_LIFE_MS);
    const query = "SELECT id, warm, body FROM assigned WHERE key = ?";
    const [before] = this.sql.exec<{ id: string; warm: number; body: string | null }>(query, key).toArray();
    if (before) return { id: before.id, warm: before.warm === 1, reused: (before.body ?? body) !== body || undefined };
    const { id, warm } = assign();
    this.sql.exec("INSERT INTO assigned VALUES (?, ?, ?, ?, ?)", key, id, Number(warm), now, body);
    return { id, warm };
  }
}
