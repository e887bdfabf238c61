import { encodeText } from "../../../src/protocol/bytes.ts";
import type { JobInput, Outcome } from "../../../src/protocol/commands.ts";
import { messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import type { LogReply, LogRequest } from "../../../src/protocol/sync.ts";
import { Job } from "./job.ts";
import { ownProcess } from "./launch.ts";
import { logAfter, newLog, noteLogged } from "./logs.ts";
import type { Sessions } from "./sessions.ts";
import type { Sink } from "./stdio.ts";

/** For how long a job is not begun, once the object has been told that there is no such job. */
const DENIED_MS = 3 * 60_000;

/** A command's log and outcome, for the object to fetch. */
export class Tracked {
  readonly log = newLog();
  readonly stop = new AbortController();
  outcome: Outcome | undefined;
  frozen: true | undefined;
  readonly #listeners = new Set<() => void>();

  readonly sink: Sink = (stream, bytes) => {
    this.log.push(stream, bytes);
    noteLogged(bytes.length);
    for (const listener of this.#listeners) listener();
    return undefined;
  };

  follow(done: Promise<Outcome>): void {
    void done
      .catch((error): Outcome => {
        void this.sink("stderr", encodeText(`${messageOf(error)}\n`));
        return { exitCode: 1, durationMs: 0, timedOut: false };
      })
      .then((outcome) => {
        this.outcome = outcome;
        for (const listener of this.#listeners) listener();
      });
  }

  async waitFor({ from, waitMs, forOutput }: LogRequest): Promise<void> {
    const over = Promise.withResolvers<void>();
    const { log } = this;
    const check = (): void => {
      if (this.outcome || (forOutput && log.dropped.stdout + log.dropped.stderr + log.size > from)) over.resolve();
    };
    const timer = setTimeout(over.resolve, waitMs);
    this.#listeners.add(check);
    check();
    await over.promise;
    this.#listeners.delete(check);
    clearTimeout(timer);
  }
}

/** The commands of the object's jobs. They are apart from background processes, which a caller can have forgotten. */
export class Jobs {
  readonly #all = new Map<string, Tracked>();
  readonly #denied = new Set<string>();

  constructor(private readonly sessions: Sessions) {}

  start({ id = "", stdin, timeoutMs, ...program }: JobInput): void {
    if (this.#denied.delete(id)) return;
    this.checkFree(id);
    const tracked = new Tracked();
    const { scope, origin } = this.sessions.place(program.session);
    const io = { sink: tracked.sink, stdin: stdin ? [encodeText(stdin)] : undefined, signal: tracked.stop.signal };
    const job = new Job(ownProcess(program, origin), { ...io, scope, timeoutMs });
    this.adopt(id, tracked, Promise.resolve(job), job.done);
  }

  checkFree(id: string): void {
    const existing = this.#all.get(id);
    if (existing && !existing.outcome) throw new SandloftError("JOB_EXISTS", `Job '${id}' is still running.`);
  }

  adopt(id: string, tracked: Tracked, started: Promise<Job>, done: Promise<Outcome>): void {
    void started.then((job) => job.relabel(`job ${id}`));
    tracked.follow(done);
    this.#all.delete(id);
    this.#all.set(id, tracked);
    // The object may not have fetched the outcome of any that it still counts as running.
    const finished = [...this.#all].filter(([, { outcome }]) => outcome);
    for (const [old] of finished.slice(0, -LIMITS.finishedProcesses)) this.#all.delete(old);
  }

  /** Call it before a freeze ends them. */
  noteFreeze(): void {
    for (const tracked of this.#all.values()) if (!tracked.outcome) tracked.frozen = true;
  }

  async report(id: string, request: LogRequest): Promise<LogReply> {
    const tracked = this.#all.get(id);
    if (!tracked) {
      this.#denied.add(id);
      setTimeout(() => this.#denied.delete(id), DENIED_MS).unref();
      return {};
    }
    if (request.cancel) tracked.stop.abort();
    await tracked.waitFor(request);
    return { log: logAfter(tracked.log, request.from), outcome: tracked.outcome, frozen: tracked.frozen };
  }
}
