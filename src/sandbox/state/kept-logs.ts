import type { Log, LogRequest } from "../../protocol/sync.ts";
import { deleteMeta, readMeta, writeMeta } from "../../store/database.ts";
import type { RecordView } from "./records.ts";

type Source = LogRequest["of"];

const NO_LOG: Log = { start: 0, end: 0, pieces: [] };

function keyOf(source: Source): string {
  return "job" in source ? `log:job:${source.job}` : `log:service:${source.service}`;
}

/** The ends of jobs' and services' logs, which outlast their container. Each is a row, read only when it is asked for. */
export class KeptLogs {
  constructor(private readonly records: RecordView) {}

  get(source: Source): Log {
    return (this.records.live && readMeta<Log>(this.records.store.db, keyOf(source))) ?? NO_LOG;
  }

  set(source: Source, log: Log): void {
    if (this.records.live) writeMeta(this.records.store.db, keyOf(source), log);
  }

  delete(source: Source): void {
    if (this.records.live) deleteMeta(this.records.store.db, keyOf(source));
  }
}
