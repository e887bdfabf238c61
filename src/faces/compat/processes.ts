import type { ProcessInfo } from "../../protocol/commands.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { type Command, commandInput } from "./commands.ts";
import { CommandNotFoundError } from "./errors.ts";
import { now, type Scope } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { hasCode, makeError } from "./translate.ts";
import type { LogEvent, ProcessOptions, ProcessSnapshot } from "./types.ts";

export function snapshotOf({
  id,
  pid,
  command,
  status,
  startedAt,
  endedAt,
  exitCode,
  session,
}: ProcessInfo): ProcessSnapshot {
  const endTime = endedAt === undefined ? undefined : new Date(endedAt);
  return { id, pid, command, status, startTime: new Date(startedAt), endTime, exitCode, sessionId: session };
}

export async function startProcess(scope: Scope, command: Command, options: ProcessOptions): Promise<ProcessSnapshot> {
  const { input, body } = commandInput(scope, command, options);
  return snapshotOf(await scope.api.call("startProcess", { ...input, id: options.processId }, { body }));
}

export async function getProcess(api: SandboxApi, id: string): Promise<ProcessSnapshot | null> {
  try {
    return snapshotOf(await api.call("getProcess", { id }));
  } catch (error) {
    if (hasCode(error, "PROCESS_NOT_FOUND")) return null;
    throw error;
  }
}

export async function killProcess(api: SandboxApi, id: string, signal: string | number | undefined): Promise<void> {
  if ((await api.call("killProcess", { id, signal })).wasRunning) return;
  throw makeError(CommandNotFoundError, "COMMAND_NOT_FOUND", 404, `Command '${id}' not found or already completed`, {
    command: id,
  });
}

export async function streamProcessLogs(
  api: SandboxApi,
  processId: string,
  signal: AbortSignal | undefined,
): Promise<ReadableStream<Uint8Array>> {
  const source = await api.subscribe("processLogs", { id: processId });
  if (signal?.aborted) source.close();
  signal?.addEventListener("abort", source.close);
  async function* events(): AsyncGenerator<LogEvent | undefined> {
    let sessionId: string | undefined;
    for await (const event of source) {
      if (event?.type === "start") sessionId = event.process?.session;
      const common = { processId, sessionId, timestamp: now() };
      if (!event || event.type === "changes") yield undefined;
      else if (event.type === "start") {
        yield {
          type: "process_info",
          ...common,
          data: "",
          command: event.process?.command,
          status: event.process?.status,
        };
      } else if (event.type !== "exit") yield { ...event, ...common };
      else
        return yield {
          type: "exit",
          ...common,
          exitCode: event.exitCode,
          data: `Process exited with code ${event.exitCode}`,
        };
    }
    if (!signal?.aborted) throw api.cutShort();
  }
  return eventStream<LogEvent>(
    events(),
    (data) => ({ type: "error", processId, timestamp: now(), data, error: data }),
    source.close,
  );
}
