import { encodeText } from "../../protocol/bytes.ts";
import { Capture, textIn } from "../../protocol/capture.ts";
import type { CommandEvent, CommandInput, ExecResult as CoreResult, Outcome } from "../../protocol/commands.ts";
import { KiB, LIMITS } from "../../protocol/limits.ts";
import type { Body, Subscription } from "../../sdk/routes.ts";
import { CommandError, SessionTerminatedError } from "./errors.ts";
import { definedOnly, now, type Scope } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { hasCode, invalid, makeError } from "./translate.ts";
import type { BaseExecOptions, ExecEvent, ExecOptions, ExecResult, StreamOptions } from "./types.ts";

/** A string is run by bash. An array is a program and its arguments, with no shell. */
export type Command = string | string[];

type Event = Exclude<CommandEvent, { type: "error" }>;

/** Longer text goes as a raw body, since JSON has a limit. */
const INLINE_STDIN = 256 * KiB;

export function commandInput(
  { session }: Scope,
  command: Command,
  options: BaseExecOptions,
): { input: CommandInput; body?: Body } {
  const { cwd, timeout, stdin, encoding } = options;
  if (Array.isArray(options))
    throw invalid("The second argument is options. For arguments, pass [program, ...args] first.");
  if (encoding !== undefined && !/^utf-?8$/i.test(encoding)) {
    throw invalid(`encoding: output is UTF-8, not "${encoding}". Other bytes come as stdoutBase64 and stderrBase64.`);
  }
  const inline = typeof stdin === "string" && stdin.length <= INLINE_STDIN;
  const program = Array.isArray(command) ? { argv: command } : { command };
  return {
    input: {
      ...program,
      cwd,
      env: definedOnly(options.env),
      timeoutMs: timeout || undefined,
      session,
      stdin: inline ? stdin : undefined,
    },
    body: inline ? undefined : stdin instanceof ArrayBuffer ? new Uint8Array(stdin) : stdin,
  };
}

function textOf(command: Command): string {
  return Array.isArray(command) ? command.join(" ") : command;
}

function timeoutNote({ timeoutMs }: Outcome, stderr: string): string {
  return `${stderr === "" || stderr.endsWith("\n") ? "" : "\n"}Command timed out after ${timeoutMs}ms`;
}

/** Starts a background process and follows it from its first byte. The signal kills it; hanging up does not. */
async function* streamed(
  scope: Scope,
  command: Command,
  options: StreamOptions,
  onOpen?: (events: Subscription<Event>) => void,
): AsyncGenerator<Event | undefined> {
  const { input, body } = commandInput(scope, command, options);
  const { signal } = options;
  let id: string | undefined;
  const kill = (): void => {
    if (id && signal?.aborted) scope.api.call("killProcess", { id, signal: "SIGKILL" }).catch(() => {});
  };
  if (signal?.aborted) return yield { type: "exit", exitCode: 130, durationMs: 0, timedOut: false, cancelled: true };
  signal?.addEventListener("abort", kill);
  try {
    const events = await scope.api.subscribe("startProcess", input, body);
    onOpen?.(events);
    for await (const event of events) {
      if (event?.type === "exit")
        return yield { ...event, cancelled: event.cancelled || (signal?.aborted && event.exitCode !== 0) };
      if (event?.type === "start") {
        id = event.process?.id;
        kill();
      }
      yield event;
    }
  } catch (error) {
    if (!hasCode(error, "INVALID_CWD")) throw error;
    yield { type: "start", pid: 0 };
    yield { type: "stderr", data: `${error.message}\n` };
    return yield { type: "exit", exitCode: 1, durationMs: 0, timedOut: false };
  }
  throw scope.api.cutShort();
}

async function withLiveOutput(scope: Scope, command: Command, options: ExecOptions): Promise<CoreResult> {
  if (options.checkpoint)
    throw invalid('"checkpoint" cannot be used with "stream". Call createCheckpoint() and diff().');
  const capture = new Capture(options.maxOutputBytes ?? LIMITS.outputBytes);
  let outcome!: Outcome;
  for await (const event of streamed(scope, command, options)) {
    if (event?.type === "exit") outcome = event;
    if (event?.type !== "stdout" && event?.type !== "stderr") continue;
    capture.sink(event.type, encodeText(event.data));
    await options.onOutput?.(event.type, event.data);
  }
  const { stdout, stderr, truncated } = capture.result();
  return { ...outcome, stdout: textIn(stdout), stderr: textIn(stderr), truncated };
}

async function buffered(scope: Scope, command: Command, options: ExecOptions): Promise<CoreResult> {
  const { input, body } = commandInput(scope, command, options);
  const { signal, maxOutputBytes, checkpoint } = options;
  const nothing = { stdout: "", stderr: "", durationMs: 0, timedOut: false, truncated: false };
  if (signal?.aborted) return { ...nothing, exitCode: 130, cancelled: true };
  let result: CoreResult;
  try {
    result = await scope.api.exec(
      { ...input, maxOutputBytes, checkpoint, onShellExit: "reset" },
      { stdin: body, signal },
    );
  } catch (error) {
    if (!hasCode(error, "INVALID_CWD")) throw error;
    return { ...nothing, exitCode: 1, stderr: error.message };
  }
  if (scope.session === undefined) return result;
  const trimmed = (text: string): string => (text.endsWith("\n") ? text.slice(0, -1) : text);
  return { ...result, stdout: trimmed(result.stdout), stderr: trimmed(result.stderr) };
}

export async function exec(scope: Scope, command: Command, options: ExecOptions): Promise<ExecResult> {
  const timestamp = now();
  const core = await (options.stream && options.onOutput ? withLiveOutput : buffered)(scope, command, options);
  const { exitCode, stdout, durationMs, timedOut, timeoutMs, cancelled, shellExited, ...more } = core as CoreResult & {
    type?: string;
  };
  const { session: sessionId } = scope;
  const { stderr, checkpoint, changes } = core;
  const context = { command: textOf(command), sessionId, exitCode, stdout, stderr, checkpoint, changes };
  if (cancelled)
    throw makeError(CommandError, "COMMAND_EXECUTION_ERROR", 500, "Operation was aborted", {
      ...context,
      aborted: true,
    });
  if (timedOut && sessionId !== undefined) {
    throw makeError(CommandError, "COMMAND_EXECUTION_ERROR", 500, `Command timeout after ${timeoutMs}ms`, {
      ...context,
      timedOut,
    });
  }
  if (shellExited) {
    const message = `Session '${sessionId}' ended because its shell exited (exit code: ${exitCode}). The next call gets a fresh shell.`;
    throw makeError(SessionTerminatedError, "SESSION_TERMINATED", 410, message, context);
  }
  delete more.type;
  const note = timedOut ? timeoutNote(core, stderr) : "";
  return {
    ...more,
    success: exitCode === 0,
    exitCode,
    stdout,
    stderr: stderr + note,
    command: textOf(command),
    duration: durationMs,
    timestamp,
    sessionId,
  };
}

export async function execStream(
  scope: Scope,
  command: Command,
  options: StreamOptions,
): Promise<ReadableStream<Uint8Array>> {
  let subscription: Subscription<Event> | undefined;
  const source = streamed(scope, command, options, (events) => {
    subscription = events;
  });
  // The command starts now, whether or not the stream is ever read, and bad input rejects.
  const first = await source.next();
  async function* events(): AsyncGenerator<ExecEvent | undefined> {
    for (let next = first; !next.done; next = await source.next()) {
      const event = next.value;
      const timestamp = now();
      if (!event || event.type === "changes") yield undefined;
      else if (event.type === "start")
        yield { type: "start", timestamp, command: textOf(command), pid: event.pid, sessionId: scope.session };
      else if (event.type !== "exit") yield { ...event, timestamp };
      else if (event.cancelled) throw new Error("Operation was aborted");
      else if (event.timedOut && scope.session !== undefined)
        throw new Error(`Command timeout after ${event.timeoutMs}ms`);
      else {
        if (event.timedOut) yield { type: "stderr", timestamp, data: timeoutNote(event, "") };
        yield { type: "complete", timestamp, exitCode: event.exitCode };
      }
    }
  }
  return eventStream<ExecEvent>(
    events(),
    (error) => ({ type: "error", timestamp: now(), error }),
    () => subscription?.close(),
  );
}
