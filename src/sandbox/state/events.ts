import type { Platform } from "../../contracts/platform.ts";
import type { SandboxEvent } from "../../protocol/control.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { iso } from "../../protocol/time.ts";
import type { RecordView } from "./records.ts";

type Row = { seq: number; at: number; type: SandboxEvent["type"]; message: string; job: string | null };

/** These can come every few seconds, and would push out the events that matter. A run keeps only its latest. */
const COALESCED: SandboxEvent["type"][] = ["saved", "save-failed"];

function fromRow({ at, type, message, job }: Row): SandboxEvent {
  return { at: iso(at), type, message, ...(job && { job: JSON.parse(job) }) };
}

/** A bounded timeline of what happened to a sandbox, and why. */
export class Events {
  /** Goes up with each event that the Registry is to hear of. */
  news = 0;

  constructor(
    private readonly records: RecordView,
    private readonly platform: Pick<Platform, "database" | "clock">,
    private readonly onNews: () => void,
  ) {}

  add(type: SandboxEvent["type"], message: string, job?: SandboxEvent["job"]): void {
    if (!this.records.stored) return;
    const [last] = this.platform.database.sql
      .exec<Row>("SELECT * FROM sandloft_events ORDER BY seq DESC LIMIT 1")
      .toArray();
    const seq = last?.type === type && COALESCED.includes(type) ? last.seq : (last?.seq ?? 0) + 1;
    this.platform.database.sql.exec(
      "INSERT OR REPLACE INTO sandloft_events VALUES (?, ?, ?, ?, ?)",
      seq,
      this.platform.clock.now(),
      type,
      message.slice(0, 2048),
      job ? JSON.stringify(job) : null,
    );
    this.platform.database.sql.exec("DELETE FROM sandloft_events WHERE seq <= ?", seq - LIMITS.events);
    if (type === "saved" || seq === last?.seq) return;
    console.log(
      JSON.stringify({
        sandbox: this.records.id,
        tenant: this.records.stored.tenant,
        event: type,
        message: message.slice(0, 2048),
      }),
    );
    this.news++;
    this.onNews();
  }

  /** Those that came after event `seq`, saves apart. */
  since(seq: number): (SandboxEvent & { seq: number })[] {
    const rows = this.platform.database.sql.exec<Row>(
      "SELECT * FROM sandloft_events WHERE seq > ? AND type != 'saved' ORDER BY seq",
      seq,
    );
    return rows.toArray().map((row) => ({ ...fromRow(row), seq: row.seq }));
  }

  clear(): void {
    this.platform.database.sql.exec("DELETE FROM sandloft_events");
  }

  list(): SandboxEvent[] {
    return this.records.live ? this.all() : [];
  }

  /** Also of a sandbox that is being destroyed. */
  all(): SandboxEvent[] {
    const rows = this.platform.database.sql.exec<Row>("SELECT * FROM sandloft_events ORDER BY seq").toArray();
    return rows.map(fromRow);
  }
}
