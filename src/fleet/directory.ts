import type { Sql } from "../contracts/database.ts";
import type { FaceListing, ListQuery, SandboxReport } from "../contracts/fleet.ts";
import type { AtRest } from "../egress/secrets.ts";
import type { Sort } from "../protocol/fleet.ts";
import type { Prices } from "../protocol/usage.ts";

/** A sandbox's latest report, with a face's token as it is stored. */
export type Listing = Omit<SandboxReport, "events" | "gone" | "face"> & {
  face?: Omit<FaceListing, "token"> & { token: AtRest };
};

/** A message is never on its way for this long. */
const DEPARTED_MS = 24 * 3_600_000;
const HAS_FACE = "entry ->> '$.face' IS NOT NULL";

/** The pool's sandboxes are not listed, so each row's `shown` is its state or, for those, this. */
const POOLED = "pooled";

type Condition = [sql: string, ...values: (string | number)[]];
type Page = { entries: Listing[]; cursor: string | null };

const HAS_TEXT = `(instr(lower(s.entry ->> '$.summary.id'), lower(?)) OR EXISTS
  (SELECT 1 FROM json_each(s.entry, '$.summary.labels') WHERE instr(lower(key || '=' || value), lower(?))))`;

function orderOf(sort: Sort, prices: Prices): string {
  if (sort !== "costUsd") return `s.entry ->> '$.summary.${sort}' ${sort === "id" ? "COLLATE NOCASE" : "DESC"}`;
  const amount = (of: string, item: string): string => `coalesce(s.entry ->> '$.${of}.${item}', 0)`;
  const costs = Object.entries(prices).map(
    ([item, price]) => `(${amount("usage", item)} - ${amount("unclaimed", item)}) * ${price}`,
  );
  return `${costs.join(" + ")} DESC`;
}

/** Every sandbox, as it last reported itself, in the order of creation. */
export class Directory {
  constructor(private readonly sql: Sql) {}

  /** How many hold one of the running places. */
  get running(): number {
    return this.sql.exec<{ n: number }>("SELECT count(*) AS n FROM sandboxes WHERE running = 1").one().n;
  }

  runningOf(tenant: string): number {
    const query = "SELECT count(*) AS n FROM sandboxes INDEXED BY sandboxes_by_due WHERE running = 1 AND tenant = ?";
    return this.sql.exec<{ n: number }>(query, tenant).one().n;
  }

  objectIdsOf(tenant: string, limit: number): string[] {
    const query = "SELECT object_id AS id FROM sandboxes WHERE tenant = ? ORDER BY running DESC LIMIT ?";
    return Array.from(this.sql.exec<{ id: string }>(query, tenant, limit), ({ id }) => id);
  }

  get nextDueAt(): number | undefined {
    const firsts = [0, 1].flatMap((running) => {
      const query = "SELECT due_at AS at FROM sandboxes WHERE running = ? ORDER BY due_at LIMIT 1";
      return this.sql.exec<{ at: number }>(query, running).toArray();
    });
    return firsts.length > 0 ? Math.min(...firsts.map(({ at }) => at)) : undefined;
  }

  get(objectId: string): Listing | undefined {
    return this.#row(objectId)?.entry;
  }

  /** `dueAt` is when to go and ask, if no other report has come by then. */
  put(entry: Listing, dueAt: number): void {
    const old = this.#row(entry.objectId);
    const { state, labels, createdAt } = entry.summary;
    // A new life, or a claim from the pool, goes to the end of the order.
    const kept = old?.entry.summary.createdAt === createdAt ? old : undefined;
    if (!kept) this.remove(entry.objectId);
    const values = [entry.pooled ? POOLED : state, Number(state !== "asleep"), dueAt, JSON.stringify(entry)];
    const upsert = `INSERT INTO sandboxes
      VALUES (?5, ?6, ?1, ?2, ?3, ?4, ?7, (SELECT coalesce(max(ordinal), 0) + 1 FROM sandboxes WHERE tenant = ?7))
      ON CONFLICT (seq) DO UPDATE SET shown = ?1, running = ?2, due_at = ?3, entry = ?4 RETURNING seq`;
    const { seq } = this.sql
      .exec<{ seq: number }>(upsert, ...values, kept?.seq ?? null, entry.objectId, entry.summary.tenant ?? null)
      .one();
    if (JSON.stringify(kept?.entry.summary.labels) === JSON.stringify(labels)) return;
    if (kept) this.#unlabel(kept);
    for (const pair of Object.entries(labels)) this.sql.exec("INSERT INTO labels VALUES (?, ?, ?)", ...pair, seq);
  }

  remove(objectId: string): void {
    const row = this.#row(objectId);
    if (!row) return;
    this.#unlabel(row);
    this.sql.exec("DELETE FROM sandboxes WHERE seq = ?", row.seq);
  }

  /** Remembers that a life has made its last report, so that one which comes late or twice does not bring it back. */
  depart(incarnation: string, now: number): void {
    this.sql.exec("DELETE FROM departed WHERE at < ?", now - DEPARTED_MS);
    this.sql.exec("INSERT INTO departed VALUES (?, ?)", now, incarnation);
  }

  hasDeparted(incarnation: string): boolean {
    return this.sql.exec("SELECT 1 FROM departed WHERE incarnation = ?", incarnation).toArray().length > 0;
  }

  /** Seals every token that was stored while there was no key. */
  sealTokens(sealed: (token: string) => AtRest): void {
    const path = "entry ->> '$.face.token.value'";
    const query = `SELECT seq, ${path} AS token FROM sandboxes WHERE ${HAS_FACE} AND ${path} IS NOT NULL`;
    for (const { seq, token } of this.sql.exec<{ seq: number; token: string }>(query).toArray()) {
      const update = "UPDATE sandboxes SET entry = json_set(entry, '$.face.token', json(?)) WHERE seq = ?";
      this.sql.exec(update, JSON.stringify(sealed(token)), seq);
    }
  }

  /** Those that should have reported by now. Each is put off until `retryAt`, in case asking it fails. */
  takeOverdue(now: number, retryAt: number, limit: number): string[] {
    const due = "SELECT seq FROM sandboxes WHERE running IN (0, 1) AND due_at <= ? LIMIT ?";
    const query = `UPDATE sandboxes SET due_at = ? WHERE seq IN (${due}) RETURNING object_id AS id`;
    return this.sql
      .exec<{ id: string }>(query, retryAt, now, limit)
      .toArray()
      .map(({ id }) => id);
  }

  list(query: ListQuery, prices: Prices): Page {
    const { tenant, states, labels = [], search, sort, cursor, limit, oldestFirst, createdFrom, face } = query;
    const conditions: Condition[] = [["s.shown != ?", POOLED]];
    // The first whole label leads the search, so that a rare one costs no more than its matches.
    const lead = labels.find(([, value]) => value !== undefined);
    const order = lead ? "l.seq" : "s.seq";
    if (lead) conditions.push(["l.key = ? AND l.value = ?", ...(lead as [string, string])]);
    for (const [key, value] of labels.filter((each) => each !== lead)) {
      const has = "EXISTS (SELECT 1 FROM json_each(s.entry, '$.summary.labels') WHERE key = ?";
      conditions.push(value === undefined ? [`${has})`, key] : [`${has} AND value = ?)`, key, value]);
    }
    if (tenant !== undefined) conditions.push(tenant === null ? ["s.tenant IS NULL"] : ["s.tenant = ?", tenant]);
    if (search) conditions.push([HAS_TEXT, search, search]);
    if (cursor && !sort)
      conditions.push([
        `${order} ${oldestFirst ? ">" : "<"} ?`,
        tenant ? this.#seqAt(tenant, Number(cursor), oldestFirst) : Number(cursor),
      ]);
    if (face) conditions.push([`s.${HAS_FACE} AND s.entry ->> '$.face.name' = ?`, face.name]);
    if (face?.group) conditions.push(["s.entry ->> '$.face.group' = ?", face.group]);
    if (createdFrom) conditions.push(["s.entry ->> '$.summary.createdAt' >= ?", createdFrom]);

    const from = lead
      ? "labels l CROSS JOIN sandboxes s ON s.seq = l.seq"
      : `sandboxes s${face ? " INDEXED BY sandboxes_of_faces" : ""}`;
    if (sort) {
      if (states) conditions.push([`s.shown IN (SELECT value FROM json_each(?))`, JSON.stringify(states)]);
      return this.#sorted(from, conditions, orderOf(sort, prices), Number(cursor ?? 0), limit);
    }
    const direction = oldestFirst ? 1 : -1;
    // One search for each state, since only then does the index give them in order.
    const rows = (states ? [...new Set(states)] : [undefined]).flatMap((state) => {
      const all = state ? [...conditions, ["s.shown = ?", state]] : conditions;
      const query = `SELECT s.seq, s.ordinal, s.entry FROM ${from} WHERE ${all.map(([sql]) => sql).join(" AND ")}
        ORDER BY ${order} ${oldestFirst ? "ASC" : "DESC"} LIMIT ?`;
      const values = all.flatMap(([, ...rest]) => rest);
      return this.sql.exec<{ seq: number; ordinal: number; entry: string }>(query, ...values, limit + 1).toArray();
    });
    const page = rows.sort((a, b) => (a.seq - b.seq) * direction).slice(0, limit);
    return {
      entries: page.map(({ entry }) => JSON.parse(entry)),
      cursor: rows.length > limit ? String(page.at(-1)?.[tenant ? "ordinal" : "seq"]) : null,
    };
  }

  /** No index has these orders, so it reads every row that matches. The cursor counts rows. */
  #sorted(from: string, conditions: Condition[], order: string, offset: number, limit: number): Page {
    const query = `SELECT s.entry FROM ${from} WHERE ${conditions.map(([sql]) => sql).join(" AND ")}
      ORDER BY ${order}, s.seq DESC LIMIT ? OFFSET ?`;
    const values = conditions.flatMap(([, ...rest]) => rest);
    const rows = this.sql.exec<{ entry: string }>(query, ...values, limit + 1, offset).toArray();
    const entries = rows.slice(0, limit).map(({ entry }) => JSON.parse(entry));
    return { entries, cursor: rows.length > limit ? String(offset + limit) : null };
  }

  /** The place in the whole order from which a tenant's page goes on. The sandbox that ended the last may be gone. */
  #seqAt(tenant: string, ordinal: number, oldestFirst = false): number {
    const nearest = oldestFirst ? "<= ? ORDER BY ordinal DESC" : ">= ? ORDER BY ordinal";
    const query = `SELECT seq FROM sandboxes WHERE tenant = ? AND ordinal ${nearest} LIMIT 1`;
    const [row] = this.sql.exec<{ seq: number }>(query, tenant, ordinal).toArray();
    return row?.seq ?? (oldestFirst ? 0 : Number.MAX_SAFE_INTEGER);
  }

  #row(objectId: string): { seq: number; entry: Listing } | undefined {
    const query = "SELECT seq, entry FROM sandboxes WHERE object_id = ?";
    const [row] = this.sql.exec<{ seq: number; entry: string }>(query, objectId).toArray();
    return row && { seq: row.seq, entry: JSON.parse(row.entry) };
  }

  #unlabel({ seq, entry }: { seq: number; entry: Listing }): void {
    for (const pair of Object.entries(entry.summary.labels)) {
      this.sql.exec("DELETE FROM labels WHERE key = ? AND value = ? AND seq = ?", ...pair, seq);
    }
  }
}
