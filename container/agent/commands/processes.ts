import { randomName } from "../../../src/protocol/bytes.ts";
import {
  type CommandEvent,
  type CommandInput,
  type processOperations,
  signalNumber,
} from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS, MiB } from "../../../src/protocol/limits.ts";
import { OutputEvents } from "../../../src/protocol/output-events.ts";
import { type Handlers, wantsEvents } from "../../../src/protocol/serve.ts";
import { processOfService } from "../../../src/protocol/services.ts";
import { EventStream } from "../events.ts";
import { type LiveProcess, liveProcesses } from "../linux/marks.ts";
import { endAll } from "../linux/signals.ts";
import { shareOfMemory } from "../memory.ts";
import { replyOf } from "../spool.ts";
import { stdinOf } from "./exec.ts";
import { Pty } from "./input.ts";
import { isRunning } from "./job.ts";
import { JSON_REPLY, outputAsJson } from "./output.ts";
import { BackgroundProcess, KILL_GRACE_MS } from "./process.ts";
import type { Sessions } from "./sessions.ts";
import { isShell } from "./shell.ts";
import { waitFor } from "./wait.ts";

/** How far someone who only watches a log may fall behind before being cut off. */
const WATCHER_BACKLOG = shareOfMemory(32 * MiB);

/** The caller that started a process sets its pace. One that only watches must not be able to stall it. */
function follow(
  process: BackgroundProcess,
  request: Request,
  role: "starter" | "watcher",
  replay = true,
): Response | Promise<Response> {
  const events = new EventStream<CommandEvent>(request);
  const output = new OutputEvents((event) => {
    const room = events.send(event);
    if (role === "starter") return room;
    if (events.backlog > WATCHER_BACKLOG) {
      events.fail(new SandloftError("LIMIT_EXCEEDED", "The log grew faster than it was read. Follow it again."));
    }
    return undefined;
  });
  const { info } = process;
  void events.send({ type: "start", pid: info.pid, process: info });
  process.follow(output.sink, events.signal, replay);
  void process.done.then((outcome) => {
    output.flush();
    events.end({ type: "exit", ...outcome });
  });
  return role === "starter" && !process.input ? events.responseSoon() : events.response();
}

function isLeftOver({ mark, pid }: LiveProcess): boolean {
  return mark !== undefined && !isRunning(mark) && !isShell(pid);
}

export function processHandlers(
  sessions: Sessions,
  all: Map<string, BackgroundProcess>,
): Handlers<typeof processOperations> {
  const those = (running: boolean): BackgroundProcess[] => [...all.values()].filter((one) => one.running === running);

  function find(id: string): BackgroundProcess {
    const process =
      all.get(id) ??
      all.get(processOfService(id)) ??
      [...all.values()].findLast(({ info }) => id === `pid:${info.pid}`);
    if (process) return process;
    const message = `Process ${id} not found. Processes end when a sandbox sleeps.`;
    throw new SandloftError("PROCESS_NOT_FOUND", message, { processId: id });
  }

  function start(input: CommandInput, request: Request): BackgroundProcess {
    const id = input.id ?? `proc_${Date.now()}_${randomName(6)}`;
    if (all.get(id)?.running) {
      throw new SandloftError("PROCESS_EXISTS", `Process ${id} is still running. Kill it, or choose another ID.`);
    }
    if (those(true).length >= LIMITS.runningProcesses) {
      throw new SandloftError("LIMIT_EXCEEDED", `At most ${LIMITS.runningProcesses} background processes run at once.`);
    }
    const process = new BackgroundProcess(id, input, sessions.place(input.session), stdinOf(input, request));
    all.delete(id);
    all.set(id, process);
    const byEnd = those(false).sort((a, b) => a.endedAt - b.endedAt);
    for (const old of byEnd.slice(0, -LIMITS.finishedProcesses)) all.delete(old.id);
    return process;
  }

  return {
    async startProcess(input, request) {
      const process = start(input, request);
      // A terminal cannot be made to wait for its reader.
      if (wantsEvents(request)) return follow(process, request, input.pty ? "watcher" : "starter");
      const { info } = process;
      // A reply would end the upload.
      if (input.stdin === undefined && !process.input) await process.fed;
      return info;
    },
    listProcesses: () => ({ processes: Array.from(all.values(), (process) => process.info) }),
    getProcess: ({ id }) => find(id).info,
    processLogs({ id, replay }, request) {
      if (wantsEvents(request)) return follow(find(id), request, "watcher", replay);
      if (replay === false) throw new SandloftError("VALIDATION_FAILED", '"replay" is for a stream of events.');
      return replyOf(outputAsJson({}, find(id).logs), JSON_REPLY);
    },
    async writeStdin({ id, close, ...data }, request) {
      const { input, running } = find(id);
      if (!running) throw new SandloftError("PROCESS_NOT_FOUND", `Process ${id} has ended.`, { processId: id });
      if (!input)
        throw new SandloftError("STDIN_CLOSED", `Process ${id} was started without stdin. Start it with "openStdin".`);
      for await (const bytes of stdinOf(data, request) ?? []) await input.write(bytes);
      if (close) input.close();
    },
    resizeProcess({ id, cols, rows }) {
      const { input } = find(id);
      if (!(input instanceof Pty)) throw new SandloftError("VALIDATION_FAILED", `Process ${id} has no terminal.`);
      input.resize(cols, rows);
    },
    waitForProcess: (input, request) => waitFor(find(input.id), input, request.signal),
    async killProcess({ id, signal }) {
      const process = find(id);
      const wasRunning = process.running || process.hasSurvivors;
      if (signal === undefined) await process.kill();
      else process.signal(signalNumber(signal));
      if (signalNumber(signal ?? 0) === signalNumber("KILL")) await process.settled();
      return { ...process.info, wasRunning };
    },
    async killAllProcesses() {
      const running = those(true);
      const leftOver = new Set(
        liveProcesses()
          .filter(isLeftOver)
          .map(({ mark }) => mark),
      );
      await Promise.all([
        endAll((each) => leftOver.has(each.mark) && !isShell(each.pid), KILL_GRACE_MS),
        ...running.map((process) => process.kill()),
      ]);
      return { killed: running.length + leftOver.size };
    },
    forgetProcesses() {
      const finished = those(false);
      for (const { id } of finished) all.delete(id);
      return { removed: finished.length };
    },
  };
}
