import type { Duty } from "../../catalog/scheduler.ts";
import type { Clock } from "../../contracts/clock.ts";
import { TIMED_OUT_EXIT_CODE } from "../../protocol/commands.ts";
import { logUnexpected, messageOf } from "../../protocol/errors.ts";
import type { JobInfo } from "../../protocol/jobs.ts";
import { noteAfterJob } from "../../protocol/jobs.ts";
import type { LogReply } from "../../protocol/sync.ts";
import { earliest, iso } from "../../protocol/time.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Activity } from "../state/activity.ts";
import type { Events } from "../state/events.ts";
import type { JobRecords, StoredJob } from "../state/jobs.ts";
import type { KeptLogs } from "../state/kept-logs.ts";
import type { RecordView } from "../state/records.ts";
import type { AskForLog } from "./logs.ts";

/** How often a running job's log is stored, and so how soon a new instance of the object takes the job up. */
const LOOK_EVERY_MS = 20_000;
const RETRY_MS = 2000;
/** How long a job that has been told to end is waited for. */
const STOP_MS = 10_000;

const REASONS = {
  timedOut: "It reached its timeout.",
  cancelled: "It was cancelled.",
  slept: "It was ended for the sandbox to sleep.",
  lost: "Its container was lost before its files were saved. It may have done all, some or none of its work.",
};

type Ending = Pick<JobInfo, "status" | "exitCode" | "reason" | "outOfMemory" | "saveError">;

interface Needs {
  records: RecordView;
  jobs: JobRecords;
  logs: KeptLogs;
  events: Events;
  activity: Activity;
  runtime: Runtime;
  askForLog: AskForLog;
  /** The duty's time may have moved. */
  onChange(): void;
}

function endingOf({ stop }: StoredJob, { outcome, frozen }: LogReply): Ending {
  const { exitCode, outOfMemory } = outcome ?? {};
  if (outcome?.timedOut || (stop === "timedOut" && (!outcome || outcome.cancelled)))
    return { status: "timedOut", exitCode: TIMED_OUT_EXIT_CODE, reason: REASONS.timedOut };
  if (outcome?.cancelled || (stop && !outcome)) return { status: "cancelled", exitCode, reason: REASONS.cancelled };
  // A program may well exit with 0 when it is asked to end.
  if (frozen) return { status: "cancelled", reason: REASONS.slept };
  return outcome ? { status: "exited", exitCode, outOfMemory } : { status: "lost", reason: REASONS.lost };
}

/** Sees each running job to its end, whoever is or is not waiting for it. It never starts one. */
export class JobKeeper {
  /** Jobs whose start is on its way to the agent, which must not be asked about them yet. */
  readonly starting = new Set<string>();
  /** Each ends the wait of one job's follower. */
  readonly #following = new Map<string, AbortController>();
  readonly #waiters = new Set<() => void>();
  #lookAt = 0;

  constructor(
    private readonly needs: Needs,
    private readonly clock: Clock,
  ) {}

  get duty(): Duty {
    const { jobs } = this.needs;
    return {
      dueAt: () => earliest(...jobs.running.flatMap(({ deadline }) => [deadline, this.#lookAt])),
      run: () => {
        this.#lookAt = this.clock.now() + LOOK_EVERY_MS;
        for (const job of jobs.running) {
          if (job.deadline > this.clock.now()) continue;
          if (!job.stop) this.stop(job, "timedOut");
          else this.#following.get(job.info.id)?.abort();
        }
        this.follow();
      },
    };
  }

  /** Makes sure that every running job has a follower. */
  follow(): void {
    for (const { info } of this.needs.jobs.running) {
      const { id } = info;
      if (this.#following.has(id) || this.starting.has(id)) continue;
      const patience = new AbortController();
      this.#following.set(id, patience);
      this.#follow(id, patience.signal)
        .catch(logUnexpected)
        .finally(() => this.#following.delete(id));
    }
    this.needs.onChange();
  }

  stop(job: StoredJob, stop: NonNullable<StoredJob["stop"]>): void {
    const { jobs, runtime, askForLog, onChange } = this.needs;
    if (job.stop) return;
    jobs.set({ ...job, stop, deadline: this.clock.now() + STOP_MS });
    if (job.container === runtime.container) askForLog({ of: { job: job.info.id }, cancel: true }).catch(() => {});
    onChange();
  }

  /** Resolves when the job is no longer running, or the time is up. */
  async waitFor(id: string, ms: number): Promise<void> {
    this.follow();
    const over = Promise.withResolvers<void>();
    const check = (): void => void (this.#running(id) || over.resolve());
    const cancel = this.clock.after(ms, over.resolve);
    this.#waiters.add(check);
    check();
    await over.promise;
    this.#waiters.delete(check);
    cancel();
  }

  /** For a container that is frozen and has been saved, just before it is stopped. */
  async closeAll(signal: AbortSignal): Promise<void> {
    const { jobs, runtime } = this.needs;
    for (const { info, container } of jobs.running) {
      if (container !== runtime.container) continue;
      const reply = await this.#look(info.id, 0, signal);
      // Its start will go to the next container.
      if (!reply.log && this.starting.has(info.id)) continue;
      const job = this.#running(info.id);
      if (job) this.#end(job, endingOf(job, { ...reply, frozen: reply.frozen ?? !reply.outcome }));
    }
  }

  #running(id: string): StoredJob | undefined {
    const job = this.needs.jobs.get(id);
    return job?.info.status === "running" ? job : undefined;
  }

  async #look(id: string, waitMs: number, signal: AbortSignal): Promise<LogReply> {
    const { logs, askForLog } = this.needs;
    const of = { job: id };
    const reply = await askForLog({ of, waitMs, cancel: this.#running(id)?.stop !== undefined }, signal);
    if (reply.log && this.#running(id) && reply.log.end !== logs.get(of).end) logs.set(of, reply.log);
    return reply;
  }

  async #follow(id: string, givenUp: AbortSignal): Promise<void> {
    const { runtime } = this.needs;
    let reply: LogReply = {};
    for (let job = this.#running(id); job && job.container === runtime.container; job = this.#running(id)) {
      const askedAt = this.clock.now();
      try {
        reply = await this.#look(id, LOOK_EVERY_MS, givenUp);
        if (reply.outcome || !reply.log) break;
      } catch (error) {
        if (givenUp.aborted) break;
        if ((await runtime.recover(job.container, error)) !== "there") continue;
      }
      // An agent that answers at once must not keep the object busy.
      await this.clock.sleep(Math.max(0, askedAt + RETRY_MS - this.clock.now()));
    }
    await this.#finish(id, reply);
  }

  /** Only a save of the container that it ran in lets a job count as having ended. */
  #finish(id: string, reply: LogReply): Promise<void> {
    const { runtime } = this.needs;
    return runtime.exclusively(async (held) => {
      const isThere = (): boolean =>
        this.#running(id)?.container === runtime.container && runtime.container !== undefined;
      const saveError = isThere() ? await runtime.save(held).then(() => undefined, messageOf) : undefined;
      const job = this.#running(id);
      if (job)
        this.#end(job, isThere() ? { ...endingOf(job, reply), saveError } : endingOf({ ...job, stop: undefined }, {}));
    });
  }

  #end(job: StoredJob, ending: Ending): void {
    const { records, jobs, events, activity, onChange } = this.needs;
    const { id } = job.info;
    // Idleness counts from here, if it was the job that kept the sandbox awake.
    activity.flush();
    const { versions, checkpoints } = records.store;
    if (versions.head) checkpoints.add(versions.head.number, "exec", undefined, noteAfterJob(id));
    jobs.set({ ...job, info: { ...job.info, ...ending, endedAt: iso(this.clock.now()) } });
    const { status, exitCode, reason, saveError } = ending;
    const how = status === "exited" ? `exited with code ${exitCode}.` : `is ${status}. ${reason}`;
    const unsaved = saveError ? ` Its files could not be saved: ${saveError}` : "";
    events.add("job-ended", `Job '${id}' ${how}${unsaved}`, { id, status, exitCode });
    for (const check of this.#waiters) check();
    onChange();
  }
}
