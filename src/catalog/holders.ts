import type { Blobs } from "../contracts/blobs.ts";
import type { Sql, SqlValue } from "../contracts/database.ts";
import type { HeldPacks, HoldersPeer, Holding, Pack } from "../contracts/packs.ts";
import type { Platform } from "../contracts/platform.ts";
import { randomName } from "../protocol/bytes.ts";
import { interrupted } from "../protocol/errors.ts";
import { within } from "../protocol/waiting.ts";
import type { Schema } from "../store/migrations.ts";
import { applySchema } from "../store/migrations.ts";
import type { Duty } from "./scheduler.ts";
import { Scheduler } from "./scheduler.ts";

/** Time for a copy that is on its way to take hold, and for a read that is under way to end. */
const GRACE_MS = 60_000;
/** A message that is older than this has been lost. */
const REMEMBER_MS = 24 * 3_600_000;
/** A pack whose writer has gone can still land, after it was deleted. The sweep comes long after any could. */
const SWEEP_AFTER_MS = 6 * 3_600_000;
const ANSWER_MS = 60_000;

const SCHEMA: Schema = {
  steps: [
    [
      `CREATE TABLE packs (key TEXT PRIMARY KEY, size INTEGER NOT NULL, unheld_at INTEGER,
        condemned INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID`,
      "CREATE INDEX packs_unheld ON packs (unheld_at) WHERE unheld_at IS NOT NULL",
      "CREATE TABLE holds (seq INTEGER PRIMARY KEY, holder TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (holder, key))",
      "CREATE INDEX holds_by_pack ON holds (key, seq)",
      "CREATE TABLE holders (id TEXT PRIMARY KEY, serial INTEGER NOT NULL, released_at INTEGER) WITHOUT ROWID",
      "CREATE INDEX holders_released ON holders (released_at) WHERE released_at IS NOT NULL",
    ],
  ],
  versionOf: ({ kv }) => kv.get<number>("schema") ?? 0,
  setVersion: ({ kv }, version) => kv.put("schema", version),
};

/** `again`: a pack was deleted since this was planned. `after`: the key at which it goes on. */
type Sweep = { at: number; after: string; again?: true };

/** The one object that knows who holds each pack, and that deletes those which nobody does. */
export class Holders implements HoldersPeer {
  readonly #scheduler: Scheduler;
  readonly #sql: Sql;

  constructor(private readonly platform: Pick<Platform, "database" | "clock" | "alarm" | "blobs">) {
    const { database, blobs } = platform;
    applySchema(database, SCHEMA);
    this.#sql = database.sql;
    const duties: Duty[] = [
      { dueAt: () => this.#soonest("holders", "released_at", REMEMBER_MS), run: () => this.#forget() },
    ];
    if (blobs) {
      duties.push(
        { dueAt: () => this.#soonest("packs", "unheld_at", GRACE_MS), run: () => this.#deleteUnheld(blobs) },
        { dueAt: () => database.kv.get<Sweep>("sweep")?.at, run: () => this.#sweep(blobs) },
      );
    }
    this.#scheduler = new Scheduler(duties, () => true, platform);
  }

  ring(): Promise<void> {
    return this.#scheduler.ring();
  }

  /** "_" stands for the operator, and begins no tenant's ID. */
  async prefix(tenant = "_"): Promise<string> {
    return `${this.#ownPrefix}${tenant}/`;
  }

  /** It is chosen once, so that deployments can share a bucket. */
  get #ownPrefix(): string {
    const { kv } = this.platform.database;
    if (!kv.get("deployment")) kv.put("deployment", randomName(12));
    return `sandloft/${kv.get("deployment")}/`;
  }

  async declare({ holder, tenant, serial, packs, writing }: Holding): Promise<HeldPacks> {
    const keys = [...packs, ...(writing ? [writing] : [])].map(({ key }) => key);
    const latest = `INSERT INTO holders VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET serial = excluded.serial
      WHERE serial < excluded.serial AND released_at IS NULL RETURNING id`;
    if (this.#sql.exec(latest, holder, serial).toArray().length > 0) {
      if (writing) this.#sql.exec("INSERT OR IGNORE INTO packs (key, size) VALUES (?, ?)", writing.key, writing.size);
      this.#hold(holder, keys);
    }
    const query = `SELECT key, size, seq = (SELECT min(seq) FROM holds WHERE key = mine.key) AS oldest,
        seq = (SELECT max(seq) FROM holds WHERE key = mine.key) AS newest
      FROM holds AS mine JOIN packs USING (key) WHERE holder = ?`;
    const rows = this.#sql
      .exec<Pack & { oldest: number; newest: number } & Record<string, SqlValue>>(query, holder)
      .toArray();
    const own = tenant === undefined ? "" : `${this.#ownPrefix}${tenant}/`;
    const held = new Set(rows.map(({ key }) => key));
    return {
      refused: keys.filter((key) => !held.has(key)),
      shared: rows.flatMap(({ key, oldest, newest }) => (oldest && newest ? [] : key)),
      billedBytes: rows.reduce((sum, { key, size, oldest }) => sum + (key.startsWith(own) ? size * oldest : 0), 0),
    };
  }

  async release(holder: string): Promise<void> {
    this.#sql.exec("INSERT OR REPLACE INTO holders VALUES (?, 0, ?)", holder, this.platform.clock.now());
    this.#hold(holder, []);
  }

  #hold(holder: string, keys: string[]): void {
    const rows = this.#sql.exec<{ key: string }>("SELECT key FROM holds WHERE holder = ?", holder);
    const [before, wanted] = [new Set(Array.from(rows, ({ key }) => key)), new Set(keys)];
    for (const key of wanted.difference(before)) {
      const query = "INSERT INTO holds SELECT NULL, ?, key FROM packs WHERE key = ? AND NOT condemned";
      this.#sql.exec(query, holder, key);
      this.#sql.exec(
        "UPDATE packs SET unheld_at = NULL WHERE key = ? AND unheld_at IS NOT NULL AND NOT condemned",
        key,
      );
    }
    for (const key of before.difference(wanted)) {
      this.#sql.exec("DELETE FROM holds WHERE holder = ? AND key = ?", holder, key);
      const query =
        "UPDATE packs SET unheld_at = ?1 WHERE key = ?2 AND NOT EXISTS (SELECT 1 FROM holds WHERE key = ?2)";
      this.#sql.exec(query, this.platform.clock.now(), key);
    }
    this.#scheduler.arm();
  }

  #soonest(table: string, column: string, afterMs: number): number | undefined {
    const query = `SELECT min(${column}) AS at FROM ${table} WHERE ${column} IS NOT NULL`;
    const { at } = this.#sql.exec<{ at: number | null }>(query).one();
    return at === null ? undefined : at + afterMs;
  }

  #forget(): void {
    this.#sql.exec("DELETE FROM holders WHERE released_at <= ?", this.platform.clock.now() - REMEMBER_MS);
  }

  /** A pack is condemned before it is deleted, since a delete that seems to fail may work. */
  async #deleteUnheld(blobs: Blobs): Promise<void> {
    const { clock, database } = this.platform;
    const query = `UPDATE packs SET condemned = 1
      WHERE key IN (SELECT key FROM packs WHERE unheld_at <= ? LIMIT 1000) RETURNING key`;
    const keys = Array.from(this.#sql.exec<{ key: string }>(query, clock.now() - GRACE_MS), ({ key }) => key);
    await this.#ask(() => blobs.delete(keys));
    for (const key of keys) this.#sql.exec("DELETE FROM packs WHERE key = ?", key);
    const planned = database.kv.get<Sweep>("sweep");
    database.kv.put("sweep", planned ? { ...planned, again: true } : { at: clock.now() + SWEEP_AFTER_MS, after: "" });
  }

  /** A pack is on record before it is written, so a blob under our prefix that is not on record is garbage. */
  async #sweep(blobs: Blobs): Promise<void> {
    const { clock, database } = this.platform;
    const planned = (): Sweep => database.kv.get<Sweep>("sweep") as Sweep;
    const prefix = this.#ownPrefix;
    const keys = await this.#ask(() => blobs.list(prefix, planned().after));
    const orphans = keys.filter(
      (key) => this.#sql.exec("SELECT 1 FROM packs WHERE key = ?", key).toArray().length === 0,
    );
    if (orphans.length > 0) await this.#ask(() => blobs.delete(orphans));
    if (keys.length > 0) database.kv.put("sweep", { ...planned(), after: keys.at(-1) });
    else if (planned().again) database.kv.put("sweep", { at: clock.now() + SWEEP_AFTER_MS, after: "" });
    else database.kv.delete("sweep");
  }

  #ask<T>(call: () => Promise<T>): Promise<T> {
    return within(this.platform.clock, { ms: ANSWER_MS, error: () => interrupted("The bucket gave no answer") }, call);
  }
}
