export type SqlValue = ArrayBuffer | string | number | null;

export interface Rows<Row> extends Iterable<Row> {
  toArray(): Row[];
  /** Throws unless there is exactly one. */
  one(): Row;
}

export interface Sql {
  /** Runs one statement at once. A row holds up to 2 MB, and a statement takes up to 100 values. */
  exec<Row extends Record<string, SqlValue>>(query: string, ...values: (SqlValue | Uint8Array)[]): Rows<Row>;
}

export interface KeyValues {
  get<T>(key: string): T | undefined;
  put(key: string, value: unknown): void;
  delete(key: string): unknown;
  /** In the order of the keys. */
  list(range: { prefix: string; startAfter: string; limit: number }): Iterable<[string, unknown]>;
}

/**
 * One object's own storage. Writes with no `await` between them are kept or lost together, and no message leaves the
 * object before the writes that came before it are durable. A write that fails ends the instance, as an eviction does.
 */
export interface Database {
  sql: Sql;
  kv: KeyValues;
  /** Undoes the writes of `work` if it throws. */
  transactionSync<T>(work: () => T): T;
  /** Resolves once earlier writes are durable, and so no longer held in memory. */
  sync(): Promise<void>;
  /** Drops every table and key. */
  deleteAll(): Promise<void>;
}
