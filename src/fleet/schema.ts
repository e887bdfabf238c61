import type { SandboxReport } from "../contracts/fleet.ts";
import type { Schema } from "../store/migrations.ts";

const FIRST = [
  `CREATE TABLE sandboxes (seq INTEGER PRIMARY KEY AUTOINCREMENT, object_id TEXT NOT NULL UNIQUE, shown TEXT NOT NULL,
     running INTEGER NOT NULL, due_at INTEGER NOT NULL, entry TEXT NOT NULL)`,
  "CREATE INDEX sandboxes_by_state ON sandboxes (shown)",
  "CREATE INDEX sandboxes_of_e2b ON sandboxes (shown) WHERE entry ->> '$.e2b' IS NOT NULL",
  "CREATE INDEX sandboxes_by_due ON sandboxes (running, due_at)",
  "CREATE TABLE labels (key TEXT NOT NULL, value TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (key, value, seq)) WITHOUT ROWID",
  `CREATE TABLE ledger (key TEXT NOT NULL, day TEXT NOT NULL, value TEXT NOT NULL, cpu REAL, memory REAL, disk REAL,
     object REAL, storage REAL, running REAL, PRIMARY KEY (key, day, value)) WITHOUT ROWID`,
  "CREATE TABLE pool (id TEXT PRIMARY KEY, fit TEXT NOT NULL, fresh_until INTEGER NOT NULL) WITHOUT ROWID",
  "CREATE TABLE assigned (key TEXT PRIMARY KEY, id TEXT NOT NULL, warm INTEGER NOT NULL, at INTEGER NOT NULL) WITHOUT ROWID",
  "CREATE INDEX assigned_by_time ON assigned (at)",
  "CREATE TABLE outbox (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL, tries INTEGER NOT NULL, due_at INTEGER NOT NULL)",
  "CREATE INDEX outbox_by_due ON outbox (due_at)",
];

/** Moves E2B's facts into the slot that any face can have, and adds what tells late and changed requests. */
const FACES = [
  "DROP INDEX sandboxes_of_e2b",
  `UPDATE sandboxes SET entry = json_remove(json_set(entry, '$.face', json_object('name', 'e2b',
     'group', entry ->> '$.e2b.templateID', 'facts', json_remove(entry -> '$.e2b', '$.token'),
     'token', json_object('value', entry ->> '$.e2b.token'))), '$.e2b') WHERE entry ->> '$.e2b' IS NOT NULL`,
  "CREATE INDEX sandboxes_of_faces ON sandboxes (shown) WHERE entry ->> '$.face' IS NOT NULL",
  "ALTER TABLE assigned ADD COLUMN body TEXT",
  "CREATE TABLE departed (at INTEGER NOT NULL, incarnation TEXT PRIMARY KEY) WITHOUT ROWID",
  "CREATE INDEX departed_by_time ON departed (at)",
];

const BUCKET = ["ALTER TABLE ledger ADD COLUMN bucket REAL NOT NULL DEFAULT 0"];

/** `ordinal` counts within a tenant, whose cursors would otherwise tell how many sandboxes the others have made. */
const TENANTS = [
  "ALTER TABLE sandboxes ADD COLUMN tenant TEXT",
  "ALTER TABLE sandboxes ADD COLUMN ordinal INTEGER",
  "CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, seq) WHERE tenant IS NOT NULL",
  "CREATE INDEX sandboxes_by_ordinal ON sandboxes (tenant, ordinal) WHERE tenant IS NOT NULL",
  `CREATE TABLE tenants (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, max_running INTEGER, budget_usd REAL,
    deleted_at INTEGER, sweep_at INTEGER) WITHOUT ROWID`,
  "CREATE INDEX tenants_to_sweep ON tenants (sweep_at) WHERE sweep_at IS NOT NULL",
  "CREATE TABLE keys (tenant TEXT NOT NULL, id TEXT NOT NULL, hash TEXT NOT NULL, info TEXT NOT NULL, PRIMARY KEY (tenant, id)) WITHOUT ROWID",
  `CREATE TABLE tenant_ledger (tenant TEXT NOT NULL, key TEXT NOT NULL, day TEXT NOT NULL, value TEXT NOT NULL, cpu REAL, memory REAL,
    disk REAL, object REAL, storage REAL, bucket REAL, running REAL, PRIMARY KEY (tenant, key, day, value)) WITHOUT ROWID`,
];

export const FLEET_SCHEMA: Schema = {
  steps: [FIRST, FACES, BUCKET, TENANTS],
  versionOf: ({ kv }) => kv.get<number>("schema") ?? 0,
  setVersion: ({ kv }, version) => kv.put("schema", version),
};

/** A report as release 0.1.0 sends it. A deploy reaches its sandboxes up to five minutes after the Registry. */
type FirstReport = Omit<SandboxReport, "serial"> & { serial?: number; e2b?: { templateID: string; token: string } };

export function upgradeReport({ e2b, ...report }: FirstReport, now: number): SandboxReport {
  const { token, ...facts } = e2b ?? {};
  const face = e2b ? { name: "e2b", group: e2b.templateID, facts, token } : report.face;
  return { ...report, face, serial: report.serial ?? now * 1000 };
}
