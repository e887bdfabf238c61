import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";

const UUID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
/** Room for any value of an object's key-value storage that a Worker would keep an ID in. Larger blobs are files. */
const LONGEST_BLOB = 16 * 1024;

const quoted = (name: unknown): string => `"${String(name).replaceAll('"', '""')}"`;

/**
 * Every UUID in the SQLite databases under a folder. No table is named, so this also finds the snapshots that a user's
 * own code keeps. It reads rows and not the files' bytes, in which deleted rows linger.
 */
export async function storedIds(dir: string): Promise<Set<string>> {
  // Loaded late, because some versions of Node print a warning when it is.
  const { DatabaseSync } = await import("node:sqlite");
  const ids = new Set<string>();
  const files = existsSync(dir) ? readdirSync(dir, { recursive: true, encoding: "utf8" }) : [];
  for (const file of files.filter((name) => name.endsWith(".sqlite"))) {
    const db = new DatabaseSync(join(dir, file), { readOnly: true });
    try {
      const columns = db.prepare(
        `SELECT t.name AS owner, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'`,
      );
      for (const { owner, name } of columns.all()) {
        const column = quoted(name);
        const values = db.prepare(
          `SELECT CAST(${column} AS BLOB) AS bytes FROM ${quoted(owner)} WHERE typeof(${column}) = 'text'
            OR (typeof(${column}) = 'blob' AND length(${column}) <= ${LONGEST_BLOB})`,
        );
        for (const { bytes } of values.iterate()) {
          const text = Buffer.from(bytes as Uint8Array).toString("latin1");
          for (const [id] of text.matchAll(UUID)) ids.add(id);
        }
      }
    } finally {
      db.close();
    }
  }
  return ids;
}
