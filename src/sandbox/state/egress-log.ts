import type { Sql } from "../../contracts/database.ts";
import { LIMITS } from "../../protocol/limits.ts";
import type { EgressEntry } from "../../protocol/network.ts";
import type { RecordView } from "./records.ts";

/** The latest outbound requests. The table is a ring, so that an entry costs one row and no delete. */
export class EgressLog {
  #lastSeq: number | undefined;

  constructor(
    private readonly records: RecordView,
    private readonly sql: Sql,
  ) {}

  /** Adds an entry and gives its number, or completes entry `seq`. */
  record(entry: EgressEntry, seq?: number): number {
    if (!this.records.live) return 0;
    const { sql } = this;
    const text = JSON.stringify(entry);
    if (seq !== undefined) {
      sql.exec(
        "UPDATE sandloft_egress SET entry = ? WHERE slot = ? AND seq = ?",
        text,
        seq % LIMITS.egressEntries,
        seq,
      );
      return seq;
    }
    this.#lastSeq ??= sql.exec<{ seq: number | null }>("SELECT max(seq) AS seq FROM sandloft_egress").one().seq ?? 0;
    const next = ++this.#lastSeq;
    sql.exec("INSERT OR REPLACE INTO sandloft_egress VALUES (?, ?, ?)", next % LIMITS.egressEntries, next, text);
    return next;
  }

  list(): EgressEntry[] {
    if (!this.records.live) return [];
    const rows = this.sql.exec<{ entry: string }>("SELECT entry FROM sandloft_egress ORDER BY seq");
    return Array.from(rows, ({ entry }) => JSON.parse(entry));
  }
}
