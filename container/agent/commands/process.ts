import { type Captured, keptOf, type Tail } from "../../../src/protocol/capture.ts";
import type { CommandInput, Outcome, ProcessInfo, StreamName } from "../../../src/protocol/commands.ts";
import { lineOf } from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { endAll, signalAll } from "../linux/signals.ts";
import { SHOWN_LENGTH } from "./census.ts";
import { OpenStdin, Pty } from "./input.ts";
import { Job } from "./job.ts";
import { ownProcess } from "./launch.ts";
import { newLog, noteLogged } from "./logs.ts";
import type { Place } from "./sessions.ts";
import type { Sink, Stdin } from "./stdio.ts";

export const KILL_GRACE_MS = 5000;
const KILLED_CODES = [137, 143];
const COMMAND_SHOWN = 16_384;

/** A job that no call waits for, with a name and a bounded log. */
export class BackgroundProcess {
  readonly done: Promise<Outcome>;
  /** What later calls can write to, if anything. */
  readonly input: OpenStdin | Pty | undefined;
  readonly #job: Job;
  readonly log: Tail;
  readonly #followers = new Set<Sink>();
  readonly #facts: Pick<ProcessInfo, "command" | "session" | "startedAt" | "pty" | "annotation">;
  #end: { outcome: Outcome; at: number } | undefined;
  #signalled = false;

  constructor(
    readonly id: string,
    input: CommandInput & { label?: string },
    place: Place,
    stdin: Stdin | undefined,
    /** An earlier run, whose log this one continues. */
    previous?: BackgroundProcess,
  ) {
    this.log = previous ? previous.log : newLog();
    const command = lineOf(input).slice(0, COMMAND_SHOWN);
    this.#facts = {
      command,
      session: input.session,
      pty: input.pty && true,
      annotation: input.annotation,
      startedAt: new Date().toISOString(),
    };
    const sink: Sink = (stream, bytes) => this.#record(stream, bytes);
    const pty = input.pty && new Pty(input.pty);
    const open = input.openStdin && !pty ? new OpenStdin() : undefined;
    if (stdin && (pty || open)) {
      throw new SandloftError(
        "VALIDATION_FAILED",
        'With "pty" or "openStdin", send the input once the process has started.',
      );
    }
    this.input = pty ?? open;
    const options = {
      scope: place.scope,
      stdin: open?.source ?? stdin,
      sink,
      lateSink: sink,
      timeoutMs: input.timeoutMs,
      label: input.label ?? `process ${id} (\`${command.slice(0, SHOWN_LENGTH)}\`)`,
    };
    const launcher =
      pty?.launcher(input, place.origin, (bytes) => sink("stdout", bytes)) ?? ownProcess(input, place.origin);
    try {
      this.#job = new Job(launcher, options);
    } catch (error) {
      open?.close();
      throw error;
    }
    this.done = this.#job.done.then((ended) => {
      const outcome = { ...ended, signalled: (this.#signalled && ended.exitCode > 128) || undefined };
      open?.close();
      this.#end = { outcome, at: Date.now() };
      return outcome;
    });
  }

  get running(): boolean {
    return this.#end === undefined;
  }

  /** Infinity while it runs. */
  get endedAt(): number {
    return this.#end?.at ?? Number.POSITIVE_INFINITY;
  }

  get hasSurvivors(): boolean {
    return signalAll(this.#job.owns, 0) > 0;
  }

  get fed(): Promise<unknown> | undefined {
    return this.#job.fed;
  }

  get info(): ProcessInfo {
    const known = { id: this.id, pid: this.#job.pid, ...this.#facts };
    if (!this.#end) return { ...known, status: "running" };
    const { exitCode, timedOut, outOfMemory } = this.#end.outcome;
    const killed = timedOut || KILLED_CODES.includes(exitCode) || this.#end.outcome.signalled;
    const status = exitCode === 0 ? "completed" : killed ? "killed" : "failed";
    return { ...known, status, exitCode, timedOut, outOfMemory, endedAt: new Date(this.#end.at).toISOString() };
  }

  get logs(): Captured {
    return {
      stdout: keptOf(this.log.bytes("stdout")),
      stderr: keptOf(this.log.bytes("stderr")),
      truncated: this.log.truncated,
    };
  }

  /** Replays the log to `sink`, and then gives it all that follows until `signal` aborts. */
  follow(sink: Sink, signal: AbortSignal, replay = true): void {
    for (const { stream, bytes } of replay ? this.log.pieces() : []) void sink(stream, bytes);
    if (signal.aborted) return;
    this.#followers.add(sink);
    signal.addEventListener("abort", () => this.#followers.delete(sink));
  }

  signal(signal: number): void {
    this.#signalled = true;
    signalAll(this.#job.owns, signal);
  }

  /** Also ends what a finished process left behind. */
  async kill(): Promise<void> {
    this.#signalled = true;
    await endAll(this.#job.owns, KILL_GRACE_MS);
    await this.settled();
  }

  /** Waits for the end to be recorded, but not for a follower that has stopped reading. */
  async settled(): Promise<void> {
    await Promise.race([this.done, Bun.sleep(250)]);
  }

  #record(stream: StreamName, bytes: Uint8Array): ReturnType<Sink> {
    this.log.push(stream, bytes);
    noteLogged(bytes.length);
    const waits = Array.from(this.#followers, (follower) => follower(stream, bytes)).filter(Boolean);
    return waits.length > 0 ? Promise.all(waits) : undefined;
  }
}
