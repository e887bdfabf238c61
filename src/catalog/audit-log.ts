import { Hono } from "hono";
import type { Sql } from "../contracts/database.ts";
import type { AuditPeer } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { AuditEntry, Destroyed } from "../protocol/audit.ts";
import { auditOperations } from "../protocol/audit.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Input, Output } from "../protocol/operation.ts";
import { answerErrors, serve } from "../protocol/serve.ts";
import type { Caller } from "../protocol/tokens.ts";
import type { Schema } from "../store/migrations.ts";
import { applySchema } from "../store/migrations.ts";
import { Scheduler } from "./scheduler.ts";

const DAY_MS = 86_400_000;
/** What has lapsed is never shown, so deleting it can wait until there is more. */
const PRUNE_AFTER_MS = 3_600_000;
const BATCH = 5000;
/** The operator, in the column `tenant`. */
const OPERATOR = "";

/** A destroyed sandbox is a row like any other, whose `id` begins so, and lapses as they do. */
const DESTROYED = "_";

const SCHEMA: Schema = {
  steps: [
    [
      `CREATE TABLE entries (at INTEGER NOT NULL, id TEXT NOT NULL, tenant TEXT NOT NULL, sandbox TEXT, entry TEXT NOT NULL,
        PRIMARY KEY (at, id)) WITHOUT ROWID`,
      "CREATE INDEX entries_of_tenant ON entries (tenant, at, id)",
      "CREATE INDEX entries_of_sandbox ON entries (sandbox, at, id)",
      "CREATE TABLE counts (tenant TEXT PRIMARY KEY, n INTEGER NOT NULL) WITHOUT ROWID",
    ],
  ],
  versionOf: ({ kv }) => kv.get<number>("schema") ?? 0,
  setVersion: ({ kv }, version) => kv.put("schema", version),
};

type Row = { at: number; id: string; entry: string };

/** The one object that holds the audit trail, and what is left of destroyed sandboxes. No call waits to write here. */
export class AuditLog implements AuditPeer {
  readonly #sql: Sql;
  readonly #scheduler: Scheduler;
  #total: number | undefined;

  constructor(private readonly platform: Pick<Platform, "database" | "clock" | "alarm" | "config">) {
    applySchema(platform.database, SCHEMA);
    this.#sql = platform.database.sql;
    this.#scheduler = new Scheduler([{ dueAt: () => this.#pruneAt, run: () => this.#prune() }], () => true, platform);
  }

  ring(): Promise<void> {
    return this.#scheduler.ring();
  }

  /** Serves `/audit` and `/destroyed`, as they stand under `/v1`. */
  async serve(request: Request, caller: Caller): Promise<Response> {
    return routes.fetch(request, { log: this, caller });
  }

  async append(...[entries, destroyed]: Parameters<AuditPeer["append"]>): Promise<void> {
    const rows = entries.map(({ id, ...entry }) => ({ ...entry, id, json: JSON.stringify(entry) }));
    const last = destroyed && {
      at: destroyed.destroyedAt,
      id: `${DESTROYED}${destroyed.tenant ?? OPERATOR}/${destroyed.id}`,
      tenant: destroyed.tenant,
      sandbox: destroyed.id,
      json: JSON.stringify(destroyed),
    };
    const added = new Map<string, number>();
    for (const { at, id, tenant = OPERATOR, sandbox, json } of last ? [...rows, last] : rows) {
      const update = "UPDATE entries SET entry = ? WHERE at = ? AND id = ? RETURNING id";
      if (this.#sql.exec(update, json, Date.parse(at), id).toArray().length > 0) continue;
      this.#sql.exec("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", Date.parse(at), id, tenant, sandbox, json);
      added.set(tenant, (added.get(tenant) ?? 0) + 1);
    }
    for (const [tenant, count] of added) this.#count(tenant, count);
    this.#scheduler.arm();
  }

  async forget(tenant: string): Promise<boolean> {
    return this.#delete("tenant = ?", tenant) < BATCH;
  }

  /** The operator sees every tenant's entries, unless it acts for one. */
  list(
    { sandbox, keyId, cursor, limit = 100 }: Input<typeof auditOperations.audit>,
    { tenant }: Caller,
  ): Output<typeof auditOperations.audit> {
    const [at, id = ""] = cursor?.split("-") ?? [];
    const conditions: [sql: string, ...values: (string | number)[]][] = [
      ["at >= ? AND substr(id, 1, 1) != ?", this.#oldest, DESTROYED],
    ];
    if (tenant !== undefined) conditions.push(["tenant = ?", tenant]);
    if (sandbox !== undefined) conditions.push(["sandbox = ?", sandbox]);
    if (keyId !== undefined) conditions.push(["entry ->> '$.keyId' = ?", keyId]);
    if (at !== undefined) conditions.push(["(at, id) < (?, ?)", Number(at), id]);
    const query = `SELECT at, id, entry FROM entries WHERE ${conditions.map(([sql]) => sql).join(" AND ")} ORDER BY at DESC, id DESC LIMIT ?`;
    const rows = this.#sql.exec<Row>(query, ...conditions.flatMap(([, ...values]) => values), limit + 1).toArray();
    const last = rows.length > limit ? rows[limit - 1] : undefined;
    const entries: AuditEntry[] = rows.slice(0, limit).map(({ entry }) => JSON.parse(entry));
    return { entries, cursor: last ? `${last.at}-${last.id}` : null };
  }

  destroyed(id: string, { tenant = OPERATOR }: Caller): Destroyed {
    const query = "SELECT entry FROM entries WHERE sandbox = ? AND id = ? AND at >= ? ORDER BY at DESC LIMIT 1";
    const [row] = this.#sql.exec<Row>(query, id, `${DESTROYED}${tenant}/${id}`, this.#oldest).toArray();
    if (row) return JSON.parse(row.entry);
    throw new SandloftError("SANDBOX_NOT_FOUND", `No sandbox '${id}' was destroyed in the last ${this.#days} days.`);
  }

  get #days(): number {
    return this.platform.config.fleet.auditDays ?? 0;
  }

  get #oldest(): number {
    return this.platform.clock.now() - this.#days * DAY_MS;
  }

  get #isFull(): boolean {
    this.#total ??= this.#sql.exec<{ n: number }>("SELECT total(n) AS n FROM counts").one().n;
    return this.#total > LIMITS.auditEntries;
  }

  get #pruneAt(): number | undefined {
    const { at } = this.#sql.exec<{ at: number | null }>("SELECT min(at) AS at FROM entries").one();
    return at === null ? undefined : this.#isFull ? 0 : at + this.#days * DAY_MS + PRUNE_AFTER_MS;
  }

  /** So that no tenant can push another's entries out. */
  #prune(): void {
    this.#delete("at < ?", this.#oldest);
    if (!this.#isFull) return;
    const { tenant } = this.#sql.exec<{ tenant: string }>("SELECT tenant FROM counts ORDER BY n DESC LIMIT 1").one();
    this.#delete("tenant = ?", tenant, Math.min(BATCH, (this.#total ?? 0) - LIMITS.auditEntries));
  }

  /** The oldest that meet the condition. Says how many. */
  #delete(condition: string, value: string | number, most = BATCH): number {
    const oldest = `SELECT at, id FROM entries WHERE ${condition} ORDER BY at, id LIMIT ?`;
    const query = `DELETE FROM entries WHERE (at, id) IN (${oldest}) RETURNING tenant`;
    const rows = this.#sql.exec<{ tenant: string }>(query, value, most).toArray();
    for (const [tenant, own] of Map.groupBy(rows, (row) => row.tenant)) this.#count(tenant, -own.length);
    return rows.length;
  }

  #count(tenant: string, more: number): void {
    this.#sql.exec("INSERT INTO counts VALUES (?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n", tenant, more);
    if (more < 0) this.#sql.exec("DELETE FROM counts WHERE tenant = ? AND n <= 0", tenant);
    if (this.#total !== undefined) this.#total += more;
  }
}

const routes = new Hono<{ Bindings: { log: AuditLog; caller: Caller } }>();
answerErrors(routes);
serve(routes, auditOperations, {
  audit: (input, _request, { log, caller }) => log.list(input, caller),
  getDestroyed: ({ id }, _request, { log, caller }) => log.destroyed(id, caller),
});
