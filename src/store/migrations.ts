import type { Database } from "../contracts/database.ts";
import { SandloftError } from "../protocol/errors.ts";

export interface Schema {
  /** Step n takes the schema from version n to n + 1. A released step never changes: add one. */
  steps: string[][];
  /** How many steps have been applied. */
  versionOf(db: Database): number;
  setVersion(db: Database, version: number): void;
}

export function fromNewerRelease(known: string): SandloftError {
  const message = `A newer Sandloft wrote this storage, and this one knows ${known}. Upgrade.`;
  return new SandloftError("STORE_DAMAGED", message);
}

/** Creates a schema, or brings it up to date, in one transaction. */
export function applySchema(db: Database, { steps, versionOf, setVersion }: Schema): void {
  const version = versionOf(db);
  if (version > steps.length) throw fromNewerRelease(`schema ${steps.length}`);
  if (version === steps.length) return;
  db.transactionSync(() => {
    for (const statement of steps.slice(version).flat()) db.sql.exec(statement);
    setVersion(db, steps.length);
  });
}
