import type { JobInfo } from "../../protocol/jobs.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { Collection } from "./collection.ts";
import type { KeptLogs } from "./kept-logs.ts";
import { startOf } from "./record.ts";
import type { RecordView } from "./records.ts";

export interface StoredJob {
  info: JobInfo;
  /** Orders the jobs, since several can start in one millisecond. */
  seq: number;
  /** The start that it runs in. */
  container: string | undefined;
  /** It has been told to end. */
  stop?: "cancelled" | "timedOut";
  /** When the object next acts without the agent's word: to stop it or, with `stop`, to give it up. */
  deadline: number;
}

/** The jobs that are on record. */
export class JobRecords {
  readonly #all: Collection<StoredJob>;
  #running: { revision: number; store: unknown; jobs: StoredJob[] } | undefined;

  constructor(
    private readonly records: RecordView,
    private readonly logs: KeptLogs,
  ) {
    this.#all = new Collection(records, "job");
  }

  /** Oldest first. */
  get all(): StoredJob[] {
    return this.#all.values().sort((a, b) => a.seq - b.seq);
  }

  /** Every change of the record asks, so it is worked out again only after a job has changed. */
  get running(): StoredJob[] {
    const [{ revision }, { store, live }] = [this.#all, this.records];
    if (!live) return [];
    if (this.#running?.revision !== revision || this.#running.store !== store) {
      this.#running = { revision, store, jobs: this.all.filter(({ info }) => info.status === "running") };
    }
    return this.#running.jobs;
  }

  /** A job runs in the present container. */
  get keepAwake(): boolean {
    return this.running.some(({ container }) => container === startOf(this.records.live)?.token);
  }

  get(id: string): StoredJob | undefined {
    return this.#all.get(id);
  }

  /** The finished jobs that ended longest ago give way. */
  set(job: StoredJob): void {
    this.#all.set(job.info.id, job);
    const finished = this.all.flatMap(({ info }) =>
      info.endedAt ? [{ id: info.id, at: Date.parse(info.endedAt) }] : [],
    );
    for (const { id } of finished.sort((a, b) => a.at - b.at).slice(0, -LIMITS.finishedJobs)) this.delete(id);
  }

  delete(id: string): void {
    this.#all.delete(id);
    this.logs.delete({ job: id });
  }
}
