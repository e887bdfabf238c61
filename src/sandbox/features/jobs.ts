import type { Clock } from "../../contracts/clock.ts";
import { encodeText, randomName, streamOf } from "../../protocol/bytes.ts";
import type { CommandOutput, ExecInput, JobInput, OutputEvent } from "../../protocol/commands.ts";
import { execOperations, lineOf } from "../../protocol/commands.ts";
import { errorBody, SandloftError } from "../../protocol/errors.ts";
import type { JobEvent, JobInfo } from "../../protocol/jobs.ts";
import { jobRunnerOperations, LONGEST_WAIT_MS } from "../../protocol/jobs.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { OutputEvents } from "../../protocol/output-events.ts";
import { blamingOldAgent, misbehaved, succeeded } from "../../protocol/reply.ts";
import { EVENT_HEADERS, encodeEvent, HEARTBEAT } from "../../protocol/sse.ts";
import type { Log, LogRequest } from "../../protocol/sync.ts";
import { iso } from "../../protocol/time.ts";
import { within } from "../../protocol/waiting.ts";
import { EVENT_STREAM } from "../../protocol/wire.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { JobRecords, StoredJob } from "../state/jobs.ts";
import type { KeptLogs } from "../state/kept-logs.ts";
import type { Call } from "./call.ts";
import type { Forwarder } from "./forwarding.ts";
import type { History } from "./history.ts";
import type { JobKeeper } from "./job-keeper.ts";
import type { AskForLog } from "./logs.ts";
import { outputOf, piecesAfter } from "./logs.ts";

const COMMAND_SHOWN = 1000;
/** The agent has this long to keep a job's timeout before the object does. */
const AGENT_FIRST_MS = 5000;
/** Until its start is answered, nothing keeps a job to its timeout. */
const START_MS = 2 * 60_000;
const HEARTBEAT_MS = 5000;
/** A job that prints without rest is asked for its output no more often than this. */
const GATHER_MS = 50;

interface Needs {
  jobs: JobRecords;
  logs: KeptLogs;
  keeper: JobKeeper;
  runtime: Runtime;
  forwarder: Forwarder;
  history: History;
  askForLog: AskForLog;
}

/** What callers ask of jobs. */
export class Jobs {
  /** Commands under way that may yet become jobs, and hold their IDs and places meanwhile. */
  readonly #undecided = new Set<string>();

  constructor(
    private readonly needs: Needs,
    private readonly clock: Clock,
  ) {}

  /** The job is on record before the agent hears of it, so no reset of the object can leave it running unknown. */
  async start({ checkpoint: wantsCheckpoint, ...given }: JobInput, call: Call): Promise<JobInfo> {
    const { jobs, keeper, runtime, forwarder, history } = this.needs;
    const input = withDefaults(given);
    const { id } = input;
    this.#checkRoom(id);
    await runtime.ready(call);
    const checkpoint = wantsCheckpoint ? (await history.checkpointQuietly({ kind: "exec" }, call)).id : undefined;
    this.#checkRoom(id);
    keeper.starting.add(id);
    const { info } = this.#add(id, lineOf(input), input.timeoutMs, this.clock.now(), checkpoint);
    try {
      // From here on, the caller's hanging up changes nothing.
      const limit = { ms: START_MS, error: () => misbehaved("did not start the job") };
      const response = await within(this.clock, limit, (signal) =>
        forwarder.forward(jobRunnerOperations.runJob, input, { headers: {}, signal }),
      );
      const job = jobs.get(id);
      if (!response.ok) jobs.delete(id);
      // The call may have had to wait for a new container.
      else if (job?.info.status === "running") jobs.set({ ...job, container: runtime.container });
      await succeeded(response).catch(blamingOldAgent);
      return info;
    } finally {
      keeper.starting.delete(id);
      keeper.follow();
    }
  }

  /** `exec` with `jobAfterMs`. */
  async exec(given: ExecInput, call: Call): Promise<Response> {
    const { forwarder } = this.needs;
    if (call.body !== undefined || call.headers.accept?.includes(EVENT_STREAM)) {
      throw new SandloftError("VALIDATION_FAILED", '"jobAfterMs" cannot be used with a raw body, or with events.');
    }
    const input = withDefaults(given);
    const { id, timeoutMs, jobAfterMs = 0 } = input;
    const command = lineOf(input).slice(0, COMMAND_SHOWN);
    this.#checkRoom(id);
    this.#undecided.add(id);
    const response = await forwarder
      .forward(execOperations.exec, input, call)
      .finally(() => this.#undecided.delete(id));
    if (response.status === 202 && !this.needs.jobs.get(id)) {
      this.#add(id, command, timeoutMs, this.clock.now() - Math.min(jobAfterMs, timeoutMs));
    }
    return response;
  }

  list(): JobInfo[] {
    this.needs.keeper.follow();
    return this.needs.jobs.all.map(({ info }) => info);
  }

  async get(id: string, waitMs = 0): Promise<JobInfo> {
    if (this.#find(id).info.status === "running") await this.needs.keeper.waitFor(id, waitMs);
    return this.#find(id).info;
  }

  cancel(id: string): Promise<JobInfo> {
    const job = this.#find(id);
    if (job.info.status === "running") this.needs.keeper.stop(job, "cancelled");
    return this.get(id, LONGEST_WAIT_MS);
  }

  async logs(id: string): Promise<CommandOutput> {
    return outputOf((await this.#read(this.#find(id), {})).log);
  }

  /** The log so far, what follows, and the job's end. */
  follow(id: string): Response {
    this.#find(id);
    const left = new AbortController();
    return new Response(
      streamOf(this.#events(id, left.signal), () => left.abort()),
      { headers: EVENT_HEADERS },
    );
  }

  async *#events(id: string, left: AbortSignal): AsyncGenerator<Uint8Array> {
    const ready: OutputEvent[] = [];
    const output = new OutputEvents((event) => void ready.push(event));
    try {
      for (let from = 0; ; ) {
        const job = this.#find(id);
        const { log, isLive } = await this.#read(job, { from, waitMs: HEARTBEAT_MS, forOutput: true }, left);
        for (const { stream, bytes } of piecesAfter(log, from)) void output.sink(stream, bytes);
        from = Math.max(from, log.end);
        if (job.info.status !== "running") {
          output.flush();
          yield* [...ready, { type: "end", job: job.info } satisfies JobEvent].map(encodeEvent);
          return;
        }
        yield* ready.length > 0 ? ready.splice(0).map(encodeEvent) : [encodeText(HEARTBEAT)];
        await this.needs.keeper.waitFor(id, isLive ? GATHER_MS : HEARTBEAT_MS);
      }
    } catch (error) {
      if (!left.aborted) yield encodeEvent({ type: "error", error: errorBody(error) });
    }
  }

  /** From the agent while the command runs and the agent answers, and otherwise what the object has kept. */
  async #read(
    { info, container }: StoredJob,
    manner: Partial<LogRequest>,
    signal?: AbortSignal,
  ): Promise<{ log: Log; isLive: boolean }> {
    const { logs, keeper, runtime, askForLog } = this.needs;
    const of = { job: info.id };
    const mayAsk = info.status === "running" && container === runtime.container && !keeper.starting.has(info.id);
    const reply = mayAsk ? await askForLog({ ...manner, of }, signal).catch(() => undefined) : undefined;
    return { log: reply?.log ?? logs.get(of), isLive: reply?.log !== undefined && !reply.outcome };
  }

  #find(id: string): StoredJob {
    const job = this.needs.jobs.get(id);
    if (job) return job;
    const isFull = this.needs.jobs.all.length >= LIMITS.finishedJobs;
    const why = isFull ? ` Only the last ${LIMITS.finishedJobs} that have ended are kept.` : "";
    throw new SandloftError("JOB_NOT_FOUND", `There is no job '${id}'.${why}`);
  }

  #checkRoom(id: string): void {
    const { jobs } = this.needs;
    const existing = jobs.get(id);
    if (existing) throw new SandloftError("JOB_EXISTS", `Job '${id}' already exists, and is ${existing.info.status}.`);
    if (this.#undecided.has(id))
      throw new SandloftError("JOB_EXISTS", `A command with the ID '${id}' is still running.`);
    if (jobs.running.length + this.#undecided.size < LIMITS.runningJobs) return;
    throw new SandloftError(
      "LIMIT_EXCEEDED",
      `At most ${LIMITS.runningJobs} jobs run at once. Wait for one, or cancel one.`,
    );
  }

  #add(id: string, command: string, timeoutMs: number, startedAt: number, checkpoint?: string): StoredJob {
    const { jobs, runtime, keeper } = this.needs;
    const times = { startedAt: iso(startedAt), timeoutAt: iso(startedAt + timeoutMs) };
    const job: StoredJob = {
      info: { id, command: command.slice(0, COMMAND_SHOWN).toWellFormed(), status: "running", checkpoint, ...times },
      seq: (jobs.all.at(-1)?.seq ?? 0) + 1,
      container: runtime.container,
      deadline: startedAt + timeoutMs + AGENT_FIRST_MS,
    };
    jobs.set(job);
    keeper.follow();
    return job;
  }
}

function withDefaults<Given extends { id?: string; timeoutMs?: number }>(
  given: Given,
): Given & { id: string; timeoutMs: number } {
  return { ...given, id: given.id ?? `job-${randomName(10)}`, timeoutMs: given.timeoutMs ?? LIMITS.jobMs };
}
