import { Database } from "bun:sqlite";

/** A Durable Object's storage, over real SQLite. It outlasts the object's instances. */
export class Storage {
  #sqlite;
  #statements = new Map();
  keys = new Map();
  rowsWritten = 0;
  /** Hears each statement that writes, once it has run. */
  onWrite = () => {};

  get sqlite() {
    this.#sqlite ??= new Database(":memory:");
    return this.#sqlite;
  }

  get tables() {
    return this.#sqlite
      ? this.query("SELECT name FROM sqlite_master WHERE type = 'table'").map(({ name }) => name)
      : [];
  }

  query(text, ...values) {
    let statement = this.#statements.get(text);
    if (!statement) {
      statement = this.sqlite.prepare(text);
      this.#statements.set(text, statement);
    }
    return statement.all(...values);
  }

  close() {
    for (const statement of this.#statements.values()) statement.finalize();
    this.#statements.clear();
    this.#sqlite?.close();
    this.#sqlite = undefined;
    this.keys.clear();
  }

  /** The `Database` contract, for one instance. `check` throws once that has been evicted. */
  open(check, wait) {
    const exec = (text, ...values) => {
      check();
      const rows = this.query(text, ...values);
      for (const row of rows)
        for (const key in row) if (row[key] instanceof Uint8Array) row[key] = row[key].slice().buffer;
      if (!text.startsWith("SELECT")) {
        this.rowsWritten++;
        this.onWrite(text, values);
      }
      return Object.assign(rows, { toArray: () => [...rows], one: () => rows[0] });
    };
    const checked =
      (work) =>
      (...args) => {
        check();
        return work(...args);
      };
    const list = ({ prefix, startAfter, limit }) =>
      [...this.keys]
        .filter(([key]) => key.startsWith(prefix) && key > startAfter)
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .slice(0, limit);
    return {
      sql: { exec },
      kv: {
        get: checked((key) => this.keys.get(key)),
        put: checked((key, value) => this.keys.set(key, value)),
        delete: checked((key) => this.keys.delete(key)),
        list: checked(list),
      },
      transactionSync: checked((work) => this.sqlite.transaction(work)()),
      sync: wait,
      deleteAll: checked(() => {
        this.close();
        this.onWrite("DELETE ALL", []);
        return wait();
      }),
    };
  }
}
