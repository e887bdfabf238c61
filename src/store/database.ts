import type { Database } from "../contracts/database.ts";
import { applySchema } from "./migrations.ts";

/**
 * The prefix keeps clear of a subclass's own tables. No table has an index, since each would
 * double the rows that a write is billed for.
 */
const STEPS = [
  [
    "CREATE TABLE sandloft_meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE sandloft_chunks (id INTEGER PRIMARY KEY, hash TEXT NOT NULL, size INTEGER NOT NULL, stored BLOB NOT NULL)",
    `CREATE TABLE sandloft_versions (number INTEGER PRIMARY KEY, created_at INTEGER NOT NULL, format INTEGER NOT NULL,
       digest TEXT NOT NULL, selection TEXT NOT NULL, manifest BLOB NOT NULL, data BLOB NOT NULL)`,
    `CREATE TABLE sandloft_checkpoints (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, name TEXT, kind TEXT NOT NULL,
       version INTEGER NOT NULL, created_at INTEGER NOT NULL)`,
    "CREATE TABLE sandloft_events (seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, type TEXT NOT NULL, message TEXT NOT NULL)",
    "CREATE TABLE sandloft_schedules (id TEXT PRIMARY KEY, at INTEGER NOT NULL, callback TEXT NOT NULL, task TEXT NOT NULL) WITHOUT ROWID",
  ],
  ["CREATE TABLE sandloft_egress (slot INTEGER PRIMARY KEY, seq INTEGER NOT NULL, entry TEXT NOT NULL)"],
  // No table changes. The step makes release 0.1.0 refuse a record of format 2, which it would misread.
  [],
  [
    "ALTER TABLE sandloft_chunks ADD COLUMN pack INTEGER",
    "ALTER TABLE sandloft_chunks ADD COLUMN pack_offset INTEGER",
    "CREATE TABLE sandloft_packs (id INTEGER PRIMARY KEY, key TEXT NOT NULL, size INTEGER NOT NULL)",
    `INSERT INTO sandloft_meta SELECT 'packs', '{"moveAt":0}' WHERE EXISTS (SELECT 1 FROM sandloft_chunks)`,
  ],
  [
    "ALTER TABLE sandloft_checkpoints ADD COLUMN note TEXT",
    "ALTER TABLE sandloft_events ADD COLUMN job TEXT",
    `CREATE TABLE sandloft_merges (seq INTEGER PRIMARY KEY, version INTEGER NOT NULL, previous INTEGER,
      fork TEXT, life TEXT, fork_version INTEGER)`,
  ],
];

/** Asks without writing, so that an object which was only probed has no storage. */
export function hasSchema(db: Database): boolean {
  return db.sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'sandloft_meta'").toArray().length > 0;
}

export function readMeta<T>(db: Database, key: string): T | undefined {
  const [row] = db.sql.exec<{ value: string }>("SELECT value FROM sandloft_meta WHERE key = ?", key).toArray();
  return row && JSON.parse(row.value);
}

export function writeMeta(db: Database, key: string, value: unknown): void {
  db.sql.exec("INSERT OR REPLACE INTO sandloft_meta VALUES (?, ?)", key, JSON.stringify(value));
}

/** Creates the schema, or brings it up to date. */
export function migrate(db: Database): void {
  applySchema(db, {
    steps: STEPS,
    versionOf: () => (hasSchema(db) ? (readMeta<number>(db, "schema") ?? 0) : 0),
    setVersion: (_db, version) => writeMeta(db, "schema", version),
  });
}

export function deleteMeta(db: Database, key: string): void {
  db.sql.exec("DELETE FROM sandloft_meta WHERE key = ?", key);
}
