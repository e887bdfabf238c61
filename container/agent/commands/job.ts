import { type Outcome, TIMED_OUT_EXIT_CODE } from "../../../src/protocol/commands.ts";
import type { Env } from "../../../src/protocol/fields.ts";
import { type Mark, newMark } from "../linux/marks.ts";
import { killsForMemory } from "../linux/out-of-memory.ts";
import { endAll, type Selector } from "../linux/signals.ts";
import { Stdio, type StdioOptions } from "./stdio.ts";

export interface Program {
  command?: string;
  argv?: string[];
  cwd?: string;
  env?: Env;
  user?: string;
}

export interface Launched {
  pid: number;
  ended: Promise<{ exitCode: number; shellExited?: boolean; cpuMs?: number }>;
}

export type Launcher = (mark: Mark, fds: Stdio["fds"]) => Launched;

export interface JobOptions extends StdioOptions {
  scope: number;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** What a user calls it, if it has a name. */
  label?: string;
}

/** Long enough to remove a lock file, and short enough that a timeout means what it says. */
const GRACE_MS = 500;
/** As if by Ctrl-C. */
const CANCELLED_EXIT_CODE = 130;
/** The outcome of a command that was cancelled before it began. */
export const NEVER_RAN: Outcome = { exitCode: CANCELLED_EXIT_CODE, durationMs: 0, timedOut: false, cancelled: true };

/** The marks of what is meant to be running, with their labels. Any other mark is on something left over. */
const running = new Map<Mark, string | undefined>();

/** Counts `mark` as running until `ended`, for a process that is no job. */
export function holdMark(mark: Mark, ended: Promise<unknown>, label?: string): void {
  running.set(mark, label);
  void ended.finally(() => running.delete(mark));
}

export function labelOf(mark: Mark | undefined): string | undefined {
  return running.get(mark ?? 0);
}

export function isRunning(mark: Mark): boolean {
  return running.has(mark);
}

/** One command, from its start until its last output, with every process that it started. */
export class Job {
  readonly pid: number;
  readonly mark: Mark;
  readonly done: Promise<Outcome>;
  /** Settles once all of stdin has been passed on. */
  readonly fed: Promise<unknown> | undefined;
  readonly #killsBefore = killsForMemory();
  #interruption: { kind: "timeout" | "cancel"; ended: Promise<void> } | undefined;

  constructor(launch: Launcher, options: JobOptions) {
    const startedAt = performance.now();
    this.mark = newMark(options.scope);
    const stdio = new Stdio(options);
    // Half of a command's input must not pass for all of it.
    this.fed = stdio.fed?.catch(() => running.has(this.mark) && this.#interrupt("cancel"));
    try {
      const launched = launch(this.mark, stdio.fds);
      this.pid = launched.pid;
      this.done = this.#follow(launched, stdio, options, startedAt);
    } catch (error) {
      void stdio.close();
      throw error;
    }
  }

  readonly owns: Selector = ({ mark, pid }) => mark === this.mark || (pid === this.pid && running.has(this.mark));

  relabel(label: string): void {
    if (running.has(this.mark)) running.set(this.mark, label);
  }

  #interrupt(kind: "timeout" | "cancel"): void {
    this.#interruption ??= { kind, ended: endAll(this.owns, GRACE_MS) };
  }

  async #follow(launched: Launched, stdio: Stdio, options: JobOptions, startedAt: number): Promise<Outcome> {
    const { timeoutMs, signal } = options;
    const cancel = (): void => this.#interrupt("cancel");
    const timer = timeoutMs ? setTimeout(() => this.#interrupt("timeout"), timeoutMs) : undefined;
    running.set(this.mark, options.label);
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);

    const { exitCode, shellExited, cpuMs } = await launched.ended;
    clearTimeout(timer);
    signal?.removeEventListener("abort", cancel);
    const durationMs = Math.round((performance.now() - startedAt) * 10) / 10;
    await this.#interruption?.ended;
    running.delete(this.mark);
    await stdio.close();

    const kind = this.#interruption?.kind;
    if (kind === "timeout") return { exitCode: TIMED_OUT_EXIT_CODE, durationMs, cpuMs, timedOut: true, timeoutMs };
    if (kind === "cancel")
      return { exitCode: CANCELLED_EXIT_CODE, durationMs, cpuMs, timedOut: false, cancelled: true };
    const outOfMemory = (exitCode !== 0 && killsForMemory() > this.#killsBefore) || undefined;
    return { exitCode, durationMs, cpuMs, timedOut: false, shellExited, outOfMemory };
  }
}
