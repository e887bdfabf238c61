import * as z from "zod";
import {
  anyPort,
  argument,
  diff,
  env,
  flag,
  lostChanges,
  name,
  nothing,
  path,
  systemText,
  timeoutMs,
  timestamp,
} from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { SandboxOperation } from "./operation.ts";
import { terminalSize } from "./terminal.ts";
import { BYTES } from "./wire.ts";

/** GNU timeout's code, which scripts and models know. */
export const TIMED_OUT_EXIT_CODE = 124;

const commandFields = {
  command: systemText.optional().describe("Run by bash."),
  argv: z.array(argument).min(1).max(10_000).optional().describe("A program and its arguments, run with no shell."),
  cwd: path.optional(),
  env: env.optional(),
  stdin: z.string().optional().describe("Without it, or a raw body, stdin is empty."),
  timeoutMs: timeoutMs.optional().describe("Then the command's whole process tree is killed."),
  session: name.optional().describe("A lasting shell, made on first use. Without it, a fresh one."),
  user: name.optional().describe("Run as this user, from its home. Without it, as root. Not in a session."),
  id: name.optional(),
};

function hasOneProgram({ command, argv }: { command?: string; argv?: string[] }): boolean {
  return (command === undefined) !== (argv === undefined);
}
const ONE_PROGRAM = 'Give exactly one of "command" and "argv"';

function suitsUser({ user, session, command }: { user?: string; session?: string; command?: string }): boolean {
  return user === undefined || (session === undefined && argument.safeParse(command ?? "").success);
}
const USER_RULE = '"user" cannot be used in a session, or with a command of over 128 KiB';

const startInput = z
  .strictObject({
    ...commandFields,
    openStdin: z.boolean().optional().describe("Keep stdin open, for /processes/:id/stdin."),
    pty: z
      .strictObject({ cols: terminalSize, rows: terminalSize })
      .optional()
      .describe("Run on a terminal. All output is then stdout."),
    annotation: z.string().max(LIMITS.envBytes).optional().describe("Any text, given back with the process."),
  })
  .refine(hasOneProgram, ONE_PROGRAM)
  .refine(suitsUser, USER_RULE);
export type CommandInput = z.infer<typeof startInput>;

export const jobInput = z
  .strictObject({
    ...commandFields,
    id: name.optional().describe("One that is taken is refused, so a request with an ID can safely be sent again."),
    session: name.optional().describe("It sees this session's directory and variables, and does not change them."),
    stdin: z.string().optional(),
    timeoutMs: timeoutMs.optional().describe("An hour unless set. Then its whole process tree is killed."),
    checkpoint: z.boolean().optional().describe("Take a checkpoint first."),
  })
  .refine(hasOneProgram, ONE_PROGRAM)
  .refine(suitsUser, USER_RULE);
export type JobInput = z.infer<typeof jobInput>;

/** One word for a POSIX shell, in quotes unless it matches `plain`. */
export function shellWord(word: string, plain = /^[\w@%+:,./-]+$/): string {
  return plain.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** A program as one line. An argument with "=" stays bare, though bash would take a first such word for a variable. */
export function lineOf({ command, argv = [] }: Pick<CommandInput, "command" | "argv">): string {
  return command ?? argv.map((word) => shellWord(word, /^[\w@%+=:,./-]+$/)).join(" ");
}

const execInput = z
  .strictObject({
    ...commandFields,
    id: name.optional().describe("A name of your choice, by which the command can be cancelled."),
    maxOutputBytes: z.int().min(1).max(LIMITS.outputBytes).optional().describe("The cap of a buffered result."),
    checkpoint: z.boolean().optional().describe("Take a checkpoint first, and report what the command changed."),
    jobAfterMs: timeoutMs
      .optional()
      .describe(
        "If it still runs after this long, it goes on as a job, and the reply is a 202 with its output so far.",
      ),
    onShellExit: z
      .enum(["resume", "reset"])
      .optional()
      .describe("After `exit`, a session goes on with its state (the default) or begins again."),
  })
  .refine(hasOneProgram, ONE_PROGRAM)
  .refine(suitsUser, USER_RULE);
export type ExecInput = z.infer<typeof execInput>;

const outOfMemory = z
  .boolean()
  .optional()
  .describe("It failed, and a process was killed for lack of memory while it ran.");

export const outcome = z.object({
  exitCode: z.int().describe("128 + n after signal n; 124 after a timeout."),
  durationMs: z.number(),
  cpuMs: z.number().optional().describe("Of the command and the children that it waited for. In a session, to 10 ms."),
  timedOut: z.boolean(),
  timeoutMs: z.int().optional().describe("The timeout that ran out."),
  outOfMemory,
  cancelled: z.boolean().optional(),
  signalled: z.boolean().optional().describe("A background process was ended by a signal that a call sent."),
  shellExited: z.boolean().optional().describe("The command ended its session's shell."),
});
export type Outcome = z.infer<typeof outcome>;

const exactBytes = z.string().optional().describe("The exact bytes, present only where they are not UTF-8.");
export const output = z.object({
  stdout: z.string(),
  stderr: z.string(),
  stdoutBase64: exactBytes,
  stderrBase64: exactBytes,
  truncated: z.boolean(),
});
export type CommandOutput = z.infer<typeof output>;

const effects = z.object({
  checkpoint: z.string().optional().describe("The ID of the checkpoint from before the command."),
  changes: diff.optional(),
  changesError: z.string().optional().describe("Why the save after the command failed, leaving `changes` unknown."),
  lostChanges,
});
export type Effects = z.infer<typeof effects>;

const execResult = outcome.extend({
  ...output.shape,
  ...effects.shape,
  job: z.string().optional().describe("With `jobAfterMs`: the job that it has become. `exitCode` is then -1."),
});
export type ExecResult = z.infer<typeof execResult>;

/** The first line of a result in the RAW_RESULT form. */
export type RawResultHead = Outcome & Effects & { truncated: boolean; stdoutBytes: number };

const processInfo = z.object({
  id: z.string(),
  pid: z.int(),
  command: z.string(),
  session: z.string().optional(),
  pty: z.boolean().optional(),
  annotation: z.string().optional(),
  status: z.enum(["running", "completed", "failed", "killed"]),
  startedAt: timestamp,
  endedAt: timestamp.optional(),
  exitCode: z.int().optional(),
  timedOut: z.boolean().optional(),
  outOfMemory,
});
export type ProcessInfo = z.infer<typeof processInfo>;

export type StreamName = "stdout" | "stderr";
export const errorEvent = z.object({
  type: z.literal("error"),
  error: z.object({ code: z.string(), message: z.string() }),
});
export const outputEvent = z.object({ type: z.enum(["stdout", "stderr"]), data: z.string(), base64: exactBytes });
export type OutputEvent = z.infer<typeof outputEvent>;

const commandEvent = z.union([
  z.object({ type: z.literal("start"), pid: z.int(), process: processInfo.optional() }),
  outputEvent,
  outcome.extend({ type: z.literal("exit") }),
  effects.extend({ type: z.literal("changes") }).describe("Follows `exit`, if a checkpoint was asked for."),
  errorEvent,
]);
export type CommandEvent = z.infer<typeof commandEvent>;

const SIGNALS = `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN
  TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`.split(/\s+/);

/** Linux's number for "SIGTERM", "term", "15" or 15; 0 for what is no signal. */
export function signalNumber(signal: string | number): number {
  if (/^\d+$/.test(String(signal))) return Number(signal) <= 64 ? Number(signal) : 0;
  return SIGNALS.indexOf(String(signal).toUpperCase().replace(/^SIG/, "")) + 1;
}
const signal = z
  .union([z.string(), z.int()])
  .refine((value) => signalNumber(value) > 0, 'must be a signal name such as "SIGTERM", or a number from 1 to 64');

function compiles({ source, flags }: { source: string; flags?: string }): boolean {
  try {
    return Boolean(new RegExp(source, flags));
  } catch {
    return false;
  }
}
const httpStatus = z.int().min(100).max(599);

const waitInput = z
  .strictObject({
    id: name,
    timeoutMs: timeoutMs.optional(),
    log: z
      .union([
        z.string().min(1).max(4096),
        z
          .strictObject({ source: z.string().max(4096), flags: z.string().optional() })
          .refine(compiles, "must be a valid regular expression"),
      ])
      .optional()
      .describe("Wait for this text, or a JavaScript regular expression, in past or future output."),
    port: z
      .strictObject({
        port: anyPort,
        mode: z.enum(["http", "tcp"]).optional(),
        path: z.string().max(4096).optional(),
        status: z.strictObject({ min: httpStatus, max: httpStatus }).optional(),
        intervalMs: timeoutMs.optional(),
      })
      .optional()
      .describe("Wait until this port answers."),
  })
  .refine(({ log, port }) => log === undefined || port === undefined, 'Give at most one of "log" and "port"');
export type WaitInput = z.infer<typeof waitInput>;

const waitResult = z.object({
  process: processInfo,
  line: z.string().optional(),
  match: z
    .object({
      captures: z.array(z.string().nullable()),
      groups: z.record(z.string(), z.string()).optional(),
      index: z.int(),
    })
    .optional(),
});
export type WaitResult = z.infer<typeof waitResult>;

const sessionInfo = z.object({ id: z.string(), cwd: z.string() });
export type SessionInfo = z.infer<typeof sessionInfo>;
const byId = z.strictObject({ id: name });

export const execOperations = {
  exec: {
    method: "POST",
    path: "/exec",
    scope: "exec",
    summary: "Run a command to its end. One that fails is a 200 with its exit code. Hanging up kills it.",
    input: execInput,
    output: execResult,
    events: commandEvent,
    upload: BYTES,
  },
  cancelExec: {
    method: "POST",
    path: "/exec/:id/cancel",
    scope: "exec",
    summary: "Kill a command that was given an ID. Its own call then answers, with the output so far.",
    input: byId,
  },
  createSession: {
    method: "POST",
    path: "/sessions",
    scope: "exec",
    summary: "Create a lasting shell.",
    input: z.strictObject({
      id: name.optional(),
      cwd: path.optional(),
      env: env.optional(),
      timeoutMs: timeoutMs.optional().describe("For each command that sets none."),
    }),
    output: sessionInfo,
    status: 201,
  },
  listSessions: {
    method: "GET",
    path: "/sessions",
    scope: "read",
    summary: "List the sessions.",
    input: nothing,
    output: z.object({ sessions: z.array(sessionInfo) }),
  },
  updateSession: {
    method: "PATCH",
    path: "/sessions/:id",
    scope: "exec",
    summary: "Set or unset variables of one session.",
    input: byId.extend({ env }),
    output: sessionInfo,
  },
  deleteSession: {
    method: "DELETE",
    path: "/sessions/:id",
    scope: "exec",
    summary: "End a session, its terminal and everything that it started.",
    input: byId,
  },
} as const satisfies Record<string, SandboxOperation>;

export const processOperations = {
  startProcess: {
    method: "POST",
    path: "/processes",
    scope: "exec",
    summary: "Start a background process. It sees its session's state and does not change it.",
    input: startInput,
    output: processInfo,
    status: 201,
    events: commandEvent,
    upload: BYTES,
  },
  listProcesses: {
    method: "GET",
    path: "/processes",
    scope: { any: ["read", "exec"] },
    summary: "List the background processes, finished ones included.",
    input: nothing,
    output: z.object({ processes: z.array(processInfo) }),
  },
  killAllProcesses: {
    method: "POST",
    path: "/processes/kill",
    scope: "exec",
    summary: "Kill every background process, and whatever finished commands left running.",
    input: nothing,
    output: z.object({ killed: z.int() }),
  },
  forgetProcesses: {
    method: "DELETE",
    path: "/processes",
    scope: "exec",
    summary: "Forget the finished processes and their logs.",
    input: nothing,
    output: z.object({ removed: z.int() }),
  },
  getProcess: {
    method: "GET",
    path: "/processes/:id",
    scope: { any: ["read", "exec"] },
    summary: "Describe a process. Wherever an ID is asked for, a service's name will do, or `pid:123`.",
    input: byId,
    output: processInfo,
  },
  processLogs: {
    method: "GET",
    path: "/processes/:id/logs",
    scope: { any: ["read", "exec"] },
    summary: "The latest output of a process. As events: a replay, and then what follows.",
    input: byId.extend({ replay: flag.optional().describe("False gives only the events from now on.") }),
    output,
    events: commandEvent,
    passive: true,
  },
  killProcess: {
    method: "POST",
    path: "/processes/:id/kill",
    scope: "exec",
    summary: "Signal a process's whole tree. With no signal: SIGTERM, then SIGKILL after 5 s, and wait for the end.",
    input: byId.extend({ signal: signal.optional() }),
    output: processInfo.extend({ wasRunning: z.boolean().describe("Whether any of its tree was left to signal.") }),
  },
  writeStdin: {
    method: "POST",
    path: "/processes/:id/stdin",
    scope: "exec",
    summary: "Write to a process that was started with `openStdin` or `pty`.",
    input: byId.extend({
      stdin: z.string().optional(),
      close: z.boolean().optional().describe("End the input, after this."),
    }),
    upload: BYTES,
  },
  resizeProcess: {
    method: "POST",
    path: "/processes/:id/resize",
    scope: "exec",
    summary: "Change the size of a process's terminal.",
    input: byId.extend({ cols: terminalSize, rows: terminalSize }),
  },
  waitForProcess: {
    method: "POST",
    path: "/processes/:id/wait",
    scope: { any: ["read", "exec"] },
    summary: "Wait for a line of output, for a port or, given neither, for the exit.",
    input: waitInput,
    output: waitResult,
  },
} as const satisfies Record<string, SandboxOperation>;
