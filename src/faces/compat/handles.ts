// Process and session objects. They are plain, and call back into whatever stands for the sandbox:
// the object itself, or the caller's handle. So none holds an RPC session open.
import type { WaitInput, WaitResult } from "../../protocol/commands.ts";
import type { Result, ResultData } from "./interpreter-types.ts";
import { parseSSEStream } from "./streams.ts";
import type {
  ExecOptions,
  ExecResult,
  LogEvent,
  Process,
  ProcessOptions,
  ProcessSnapshot,
  Variables,
} from "./types.ts";

/** The methods that run in a session, and where each takes its options. */
export const OPTIONS_AT = {
  exec: 1,
  execStream: 1,
  startProcess: 1,
  writeFile: 2,
  readFile: 1,
  readFileStream: 1,
  mkdir: 1,
  deleteFile: 1,
  renameFile: 2,
  moveFile: 2,
  exists: 1,
  listFiles: 1,
  watch: 1,
  checkChanges: 1,
  gitCheckout: 1,
  terminal: 1,
} as const;

/** The methods that a session has too, and that no session affects. */
const SHARED = [
  "listProcesses",
  "getProcess",
  "killProcess",
  "killAllProcesses",
  "cleanupCompletedProcesses",
  "getProcessLogs",
  "streamProcessLogs",
  "createBackup",
  "restoreBackup",
  "mountBucket",
  "unmountBucket",
  "createCodeContext",
  "runCode",
  "runCodeStream",
  "listCodeContexts",
  "deleteCodeContext",
] as const;

type SessionMethod = keyof typeof OPTIONS_AT | (typeof SHARED)[number];

/** What handles call back into. */
export interface HandleOwner extends Record<SessionMethod, unknown> {
  setEnvVars(variables: Variables, sessionId?: string): Promise<void>;
  getProcess(id: string): Promise<Process | null>;
  killProcess(id: string, signal?: string | number): Promise<void>;
  getProcessLogs(id: string): Promise<{ stdout: string; stderr: string }>;
  streamProcessLogs(id: string): Promise<ReadableStream<Uint8Array>>;
  waitForProcess(input: WaitInput): Promise<WaitResult>;
}

export type SessionOf<Owner extends Record<SessionMethod, unknown>> = Pick<Owner, SessionMethod> & {
  readonly id: string;
  setEnvVars(variables: Variables): Promise<void>;
};

export type Blueprint = { kind: "process"; snapshot: ProcessSnapshot } | { kind: "session"; id: string };

/** What each handle was made from, so that it can be made again on the other side of RPC. */
export const blueprints = new WeakMap<object, Blueprint>();

/** The arguments of a method in OPTIONS_AT, with `sessionId` filled in unless they name a session. */
export function inSession(method: keyof typeof OPTIONS_AT, args: unknown[], sessionId: string | null): unknown[] {
  const given = args[OPTIONS_AT[method]];
  if (Array.isArray(given)) return args;
  const options = typeof given === "string" ? { sessionId: given } : { ...(given as { sessionId?: string | null }) };
  if (options.sessionId === undefined) options.sessionId = sessionId;
  return Object.assign([...args], { [OPTIONS_AT[method]]: options });
}

export function sessionHandle<Owner extends HandleOwner>(sandbox: Owner, id: string): SessionOf<Owner> {
  const call = (method: string, args: unknown[]): unknown =>
    Reflect.apply(Reflect.get(sandbox as object, method), sandbox, args);
  const scoped = Object.keys(OPTIONS_AT) as (keyof typeof OPTIONS_AT)[];
  const session = {
    id,
    setEnvVars: (variables: Variables) => sandbox.setEnvVars(variables, id),
    ...Object.fromEntries(
      scoped.map((method) => [method, (...args: unknown[]) => call(method, inSession(method, args, id))]),
    ),
    ...Object.fromEntries(SHARED.map((method) => [method, (...args: unknown[]) => call(method, args)])),
  };
  blueprints.set(session, { kind: "session", id });
  return session as SessionOf<Owner>;
}

export function processHandle(sandbox: HandleOwner, snapshot: ProcessSnapshot): Process {
  const { id } = snapshot;
  const process: Process = {
    ...snapshot,
    kill: (signal) => sandbox.killProcess(id, signal),
    getStatus: async () => (await sandbox.getProcess(id))?.status ?? "error",
    async getLogs() {
      const { stdout, stderr } = await sandbox.getProcessLogs(id);
      return { stdout, stderr };
    },
    async waitForLog(pattern, timeout) {
      const log = typeof pattern === "string" ? pattern : { source: pattern.source, flags: pattern.flags };
      const { line = "", match } = await sandbox.waitForProcess({ id, log, timeoutMs: timeout || undefined });
      if (!match) return { line };
      const captures = match.captures.map((text) => text ?? undefined) as RegExpMatchArray;
      return { line, match: Object.assign(captures, { index: match.index, input: line, groups: match.groups }) };
    },
    async waitForPort(port, { mode, path, status, interval, timeout } = {}) {
      const range = typeof status === "number" ? { min: status, max: status } : status;
      await sandbox.waitForProcess({
        id,
        port: { port, mode, path, status: range, intervalMs: interval },
        timeoutMs: timeout || undefined,
      });
    },
    async waitForExit(timeout) {
      const { process } = await sandbox.waitForProcess({ id, timeoutMs: timeout || undefined });
      return { exitCode: process.exitCode as number };
    },
  };
  blueprints.set(process, { kind: "process", snapshot });
  return process;
}

const FORMATS = [
  "text",
  "html",
  "png",
  "jpeg",
  "svg",
  "latex",
  "markdown",
  "javascript",
  "json",
  "data",
  "pdf",
] as const;

/** The method is not enumerable, so that RPC sends the data alone. */
export function withFormats(data: ResultData): Result {
  const value = (): string[] => FORMATS.filter((format) => data[format] !== undefined);
  return Object.defineProperty(data, "formats", { value }) as Result;
}

/** Runs `exec` with its `onComplete` and `onError`, on whichever side of RPC they were given. */
export async function withExecCallbacks(
  options: ExecOptions,
  run: (options: ExecOptions) => Promise<ExecResult>,
): Promise<ExecResult> {
  if (!options.onComplete && !options.onError) return run(options);
  const { onComplete, onError, ...rest } = options;
  const result = await run(rest).catch(async (error) => {
    await onError?.(error);
    throw error;
  });
  await onComplete?.(result);
  return result;
}

/** Starts a process and feeds its callbacks, likewise. They go on after the call has returned. */
export async function withProcessCallbacks(
  sandbox: HandleOwner,
  options: ProcessOptions,
  start: (options: ProcessOptions) => Promise<Process>,
): Promise<Process> {
  // A function that came by RPC would be disposed of when the call returns.
  const keep = <F>(callback: F): F => (callback as { dup?: () => F } | undefined)?.dup?.() ?? callback;
  const { onStart, onOutput: output, onExit: exit, onError: error, ...rest } = options;
  const [onOutput, onExit, onError] = [keep(output), keep(exit), keep(error)];
  const process = await start(rest).catch(async (failure) => {
    await onError?.(failure);
    throw failure;
  });
  await onStart?.(process);
  async function follow(): Promise<void> {
    for await (const event of parseSSEStream<LogEvent>(await sandbox.streamProcessLogs(process.id))) {
      if (event.type === "stdout" || event.type === "stderr") await onOutput?.(event.type, event.data);
      if (event.type === "exit") await onExit?.(event.exitCode ?? null);
      if (event.type === "error") throw new Error(event.data);
    }
  }
  if (onOutput || onExit)
    follow()
      .catch(onError ?? console.error)
      .catch(console.error);
  return process;
}
