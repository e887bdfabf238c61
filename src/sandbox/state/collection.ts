import { deleteMeta, writeMeta } from "../../store/database.ts";
import type { Store } from "../../store/store.ts";
import type { RecordView } from "./records.ts";

/** Values by name, a row each, for what could outgrow the record's one row. They go with the sandbox. */
export class Collection<T> {
  /** Every cell and preview request asks, so the rows are read once for each life of the sandbox. */
  #cache: { store: Store; values: Map<string, T> } | undefined;
  /** Goes up with each change. */
  revision = 0;

  constructor(
    private readonly records: RecordView,
    private readonly kind: string,
  ) {}

  get size(): number {
    return this.#all.size;
  }

  /** By name. */
  values(): T[] {
    return [...this.#all].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, value]) => value);
  }

  get(name: string): T | undefined {
    return this.#all.get(name);
  }

  set(name: string, value: T): void {
    if (!this.records.live) return;
    writeMeta(this.records.store.db, `${this.kind}:${name}`, value);
    this.#all.set(name, value);
    this.revision++;
  }

  delete(name: string): void {
    if (!this.records.live) return;
    deleteMeta(this.records.store.db, `${this.kind}:${name}`);
    this.#all.delete(name);
    this.revision++;
  }

  get #all(): Map<string, T> {
    const { live, store } = this.records;
    if (!live) return new Map();
    // A wipe replaces the store.
    if (this.#cache?.store !== store) {
      // ";" follows ":".
      const query = "SELECT key, value FROM sandloft_meta WHERE key > ? AND key < ?";
      const rows = this.records.store.db.sql.exec<{ key: string; value: string }>(
        query,
        `${this.kind}:`,
        `${this.kind};`,
      );
      const values = new Map<string, T>(
        Array.from(rows, ({ key, value }) => [key.slice(this.kind.length + 1), JSON.parse(value)]),
      );
      this.#cache = { store, values };
    }
    return this.#cache.values;
  }
}
