// Child processes, and how a request to stop reaches them while clean-up still gets to finish.
import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { onStopRequest, reportingErrors, SetupError } from "./common.mjs";

export type Command = [program: string, ...args: string[]];
export type Env = Record<string, string | undefined>;

export interface Options {
  cwd?: string;
  env?: Env;
  stdio?: StdioOptions;
}

/** One Ctrl-C arrives several times: from the terminal, and again from each launcher above this process. */
const SAME_KEYPRESS_MS = 700;

const first = new AbortController();
const second = new AbortController();

/** Aborted by the first request to stop: end the work and clean up. */
export const stopRequested: AbortSignal = first.signal;
/** Aborted by a further request: skip whatever clean-up is optional. */
export const hurryRequested: AbortSignal = second.signal;

/** Runs a task whose `finally` blocks must run on Ctrl-C, and returns its exit code. */
export async function interruptible(task: () => Promise<number>): Promise<number> {
  let stop: { at: number; signal: NodeJS.Signals } | undefined;
  const stopListening = onStopRequest((signal) => {
    stop ??= { at: Date.now(), signal };
    first.abort();
    if (signal === "SIGINT" && Date.now() - stop.at > SAME_KEYPRESS_MS) second.abort();
  });
  // After a hang-up the terminal is gone, and a failed write must not cut the clean-up short.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  try {
    return await reportingErrors(() =>
      task().catch((error: unknown) => {
        if (stop) return 128 + constants.signals[stop.signal];
        throw error;
      }),
    );
  } finally {
    stopListening();
  }
}

export function exitCode(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    child.on("error", (error) => reject(new SetupError(`Could not run ${child.spawnfile}: ${error.message}`)));
    child.on("close", (code, signal) => resolve(code ?? 128 + (signal ? constants.signals[signal] : 0)));
  });
}

/** Runs a command in the user's view and returns its exit code. A request to stop ends it, and then throws. */
export async function run([program, ...args]: Command, options: Options = {}): Promise<number> {
  stopRequested.throwIfAborted();
  const child = spawn(program, args, { stdio: ["ignore", "inherit", "inherit"], ...options });
  const stop = () => child.kill("SIGTERM");
  stopRequested.addEventListener("abort", stop);
  const code = await exitCode(child).finally(() => stopRequested.removeEventListener("abort", stop));
  stopRequested.throwIfAborted();
  return code;
}

/** Like `run`, for a step that must succeed. */
export async function runOrFail(command: Command, failure: string, options: Options = {}): Promise<void> {
  if ((await run(command, options)) !== 0) throw new SetupError(failure);
}

/** Runs a short command out of sight and out of the terminal's reach, so it is safe during clean-up. */
export async function attempt(
  [program, ...args]: Command,
  options: Options & { timeout?: number } = {},
): Promise<{ ok: boolean; stdout: string; stderr: string }> {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], detached: true, ...options });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name]?.setEncoding("utf8").on("data", (text: string) => {
      output[name] += text;
    });
  }
  try {
    const code = await exitCode(child);
    return { ok: code === 0, ...output };
  } catch (error) {
    return { ok: false, stdout: "", stderr: (error as Error).message };
  }
}

/** Like `attempt`, for a command that must succeed. Returns its output. */
export async function capture(command: Command, options: Options = {}): Promise<string> {
  const { ok, stdout, stderr } = await attempt(command, options);
  if (!ok) throw new SetupError(`\`${command.join(" ")}\` failed: ${stderr.trim()}`);
  return stdout.trim();
}

export function lines(text: string): string[] {
  return text.split("\n").filter(Boolean);
}

/** Sends a signal to a process, or with a negative ID to a group. False if there is no such thing. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Polls until `done` holds. False if the time runs out first. */
export async function waitFor(done: () => boolean | Promise<boolean>, timeoutMs: number): Promise<boolean> {
  const deadline = Date.now() + timeoutMs;
  while (!(await done())) {
    if (Date.now() > deadline) return false;
    await sleep(50);
  }
  return true;
}
