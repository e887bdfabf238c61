// A command in a sandbox, behaving as it would under ssh.

import { once } from "node:events";
import { constants } from "node:os";
import type { Command } from "commander";
import { randomName } from "../protocol/bytes.ts";
import type { CommandEvent, CommandInput } from "../protocol/commands.ts";
import type { SandboxHandle } from "../sdk/client.ts";
import { CliError } from "./errors.ts";

const PASSED_ON = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
/** How long a command has to heed a signal, before it is killed. */
const HEED_MS = 2000;
/** How feeding fails when the command has ended: before a write, during one, or while we wait for input. */
const STOPPED_READING = ["PROCESS_NOT_FOUND", "STDIN_CLOSED", "ERR_STREAM_PREMATURE_CLOSE"];

/** One word is a line for bash. Several are a program and its arguments, so that quoting survives. */
export function programOf(words: string[]): Pick<CommandInput, "command" | "argv"> {
  return words.length === 1 ? { command: words[0] } : { argv: words };
}

/** As ssh does, takes options after the sandbox's name too. */
export function wordsAfterOptions(command: Command, given: string[]): string[] {
  const { operands, unknown } = command.parseOptions(given);
  if (unknown.length > 0)
    throw new CliError(`unknown option '${unknown[0]}'. Put -- before a command that begins with a dash.`);
  if (operands.length === 0) throw new CliError("The command is missing.");
  return operands;
}

/** Writes an output event's exact bytes, and waits while the reader is behind. */
export async function relay(event: CommandEvent): Promise<void> {
  if (event.type !== "stdout" && event.type !== "stderr") return;
  const stream = process[event.type];
  if (!stream.write(event.base64 ? Buffer.from(event.base64, "base64") : event.data)) await once(stream, "drain");
}

async function feed({ api }: SandboxHandle, id: string): Promise<void> {
  // Whatever arrives during one call goes in the next, so a slow link costs little.
  for await (const body of process.stdin) await api.call("writeStdin", { id }, { body });
  await api.call("writeStdin", { id, close: true });
}

/** Gives the exit code. A signal goes to the command, and a reader that leaves ends it. */
export async function runRemote(
  sandbox: SandboxHandle,
  input: CommandInput,
  onEvent: (event: CommandEvent) => Promise<void> | void = relay,
): Promise<number> {
  const { api } = sandbox;
  const id = `cli-${randomName(8)}`;
  let markStarted = (): void => {};
  const started = new Promise<void>((resolve) => {
    markStarted = resolve;
  });
  let stopped: number | undefined;
  let inputFailure: unknown;
  const kill = (signal: string): void =>
    void started.then(() => api.call("killProcess", { id, signal })).catch(() => {});
  const stop = (signal: NodeJS.Signals): void => {
    // The second Ctrl-C does not wait for a server that may be gone.
    if (stopped !== undefined && signal === "SIGINT") process.exit(stopped);
    stopped ??= 128 + constants.signals[signal];
    kill(signal);
    setTimeout(kill, HEED_MS, "SIGKILL").unref();
  };
  for (const signal of PASSED_ON) process.on(signal, stop);
  process.stdout.removeAllListeners("error").on("error", () => stop("SIGPIPE"));

  try {
    for await (const event of await api.subscribe("startProcess", { ...input, id })) {
      if (event?.type === "start") {
        markStarted();
        if (input.openStdin) {
          feed(sandbox, id).catch((error) => {
            // Half of its input must not pass for all of it. But it may end without reading on.
            if (STOPPED_READING.includes(error?.code)) return;
            inputFailure = error;
            kill("SIGKILL");
          });
        }
      }
      if (event && process.stdout.writable) await Promise.resolve(onEvent(event)).catch(() => {});
      if (event?.type !== "exit") continue;
      if (inputFailure) throw inputFailure;
      if (event.outOfMemory)
        console.error("sandloft: a process was killed for lack of memory. Choose a larger --size.");
      if (event.timedOut) console.error(`sandloft: the command was killed after ${(event.timeoutMs ?? 0) / 1000} s.`);
      return event.signalled ? (stopped ?? event.exitCode) : event.exitCode;
    }
    throw api.cutShort();
  } finally {
    for (const signal of PASSED_ON) process.off(signal, stop);
    if (input.openStdin) process.stdin.destroy();
  }
}
