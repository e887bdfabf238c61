import { Scheduler } from "../catalog/scheduler.ts";
import type { Sql } from "../contracts/database.ts";
import type { Platform } from "../contracts/platform.ts";
import { SandloftError } from "../protocol/errors.ts";

/** Anyone may register a client, so there is a bound on how many. */
const MOST_CLIENTS = 20_000;
const PRUNE_AFTER_MS = 3_600_000;

export interface Page {
  keys: { name: string; metadata: unknown }[];
  list_complete: boolean;
  cursor?: string;
}

/**
 * What the OAuth library keeps: clients, grants, and hashes of codes and tokens. It asks for Workers KV, which would be
 * one more binding, and in which a code could be used twice in two places. So it gets as much of that as it uses, here.
 */
export class OAuthStore {
  readonly #sql: Sql;
  readonly #scheduler: Scheduler;

  constructor(private readonly platform: Pick<Platform, "database" | "clock" | "alarm">) {
    this.#sql = platform.database.sql;
    this.#sql.exec(
      "CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value TEXT, metadata TEXT, expires REAL) WITHOUT ROWID",
    );
    this.#sql.exec("CREATE INDEX IF NOT EXISTS items_by_expiry ON items (expires)");
    const dueAt = (): number | undefined => {
      const { at } = this.#sql.exec<{ at: number | null }>("SELECT min(expires) AS at FROM items").one();
      return at === null || at === Number.MAX_SAFE_INTEGER ? undefined : at + PRUNE_AFTER_MS;
    };
    const run = (): void => void this.#sql.exec("DELETE FROM items WHERE expires <= ?", platform.clock.now());
    this.#scheduler = new Scheduler([{ dueAt, run }], () => true, platform);
  }

  ring(): Promise<void> {
    return this.#scheduler.ring();
  }

  async get(key: string, options?: { type?: string }): Promise<unknown> {
    const query = "SELECT value FROM items WHERE key = ? AND expires > ?";
    const [row] = this.#sql.exec<{ value: string }>(query, key, this.platform.clock.now()).toArray();
    return row && options?.type === "json" ? JSON.parse(row.value) : (row?.value ?? null);
  }

  async put(
    key: string,
    value: string,
    options: { expiration?: number; expirationTtl?: number; metadata?: unknown } = {},
  ): Promise<void> {
    const { expirationTtl, expiration, metadata = null } = options;
    const clients = "SELECT count(*) AS n FROM items WHERE key > 'client:' AND key < 'client;' AND key != ?";
    if (key.startsWith("client:") && this.#sql.exec<{ n: number }>(clients, key).one().n >= MOST_CLIENTS) {
      throw new SandloftError("LIMIT_EXCEEDED", `${MOST_CLIENTS} OAuth clients are registered, which is the most.`);
    }
    const after = expirationTtl && this.platform.clock.now() + expirationTtl * 1000;
    const expires = after ?? (expiration ? expiration * 1000 : Number.MAX_SAFE_INTEGER);
    this.#sql.exec("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", key, value, JSON.stringify(metadata), expires);
    this.#scheduler.arm();
  }

  async delete(key: string): Promise<void> {
    this.#sql.exec("DELETE FROM items WHERE key = ?", key);
  }

  async list({
    prefix = "",
    cursor = "",
    limit = 1000,
  }: {
    prefix?: string;
    cursor?: string;
    limit?: number;
  } = {}): Promise<Page> {
    const query =
      "SELECT key, metadata FROM items WHERE key >= ?1 AND key < ?1 || char(1114111) AND key > ?2 AND expires > ?3 ORDER BY key LIMIT ?4";
    const rows = this.#sql
      .exec<{ key: string; metadata: string }>(query, prefix, cursor, this.platform.clock.now(), limit)
      .toArray();
    const keys = rows.map(({ key, metadata }) => ({ name: key, metadata: JSON.parse(metadata) ?? undefined }));
    return { keys, list_complete: keys.length < limit, cursor: keys[limit - 1]?.name };
  }
}
