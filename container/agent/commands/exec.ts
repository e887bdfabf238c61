import { encodeText, randomName } from "../../../src/protocol/bytes.ts";
import { Capture } from "../../../src/protocol/capture.ts";
import {
  type CommandEvent,
  type CommandInput,
  type ExecInput,
  execOperations,
  type Outcome,
  type RawResultHead,
} from "../../../src/protocol/commands.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { hasRawBody } from "../../../src/protocol/operation.ts";
import { OutputEvents } from "../../../src/protocol/output-events.ts";
import { type Handlers, wantsEvents } from "../../../src/protocol/serve.ts";
import { HEADER, RAW_RESULT } from "../../../src/protocol/wire.ts";
import type { Cancellations } from "../cancellations.ts";
import { EventStream } from "../events.ts";
import { replyOf, Spool } from "../spool.ts";
import { Job, NEVER_RAN } from "./job.ts";
import type { Jobs } from "./jobs.ts";
import { Tracked } from "./jobs.ts";
import { ownProcess } from "./launch.ts";
import { JSON_REPLY, outputAsJson } from "./output.ts";
import type { RunOptions, Sessions } from "./sessions.ts";
import type { Sink, Stdin, StdioOptions } from "./stdio.ts";

export function stdinOf(input: Pick<CommandInput, "stdin">, request: Request): Stdin | undefined {
  if (!hasRawBody(execOperations.exec, request)) return input.stdin ? [encodeText(input.stdin)] : undefined;
  if (input.stdin !== undefined) throw new SandloftError("VALIDATION_FAILED", 'Give "stdin" or a raw body, not both.');
  return request.body ?? undefined;
}

export function execHandlers(
  sessions: Sessions,
  cancellations: Cancellations,
  jobs: Jobs,
): Handlers<typeof execOperations> {
  function run(
    input: ExecInput,
    hangUp: AbortSignal,
    io: Pick<RunOptions, keyof StdioOptions | "onStart" | "released">,
  ): Promise<Outcome> {
    return cancellations.guard(input.id, hangUp, async (signal) => {
      if (signal.aborted) return NEVER_RAN;
      const options = { ...io, signal, timeoutMs: input.timeoutMs ?? sessions.timeoutOf(input.session) };
      if (input.session !== undefined && !input.argv) {
        return sessions.open(input.session).run(input, { ...options, onShellExit: input.onShellExit });
      }
      const { scope, origin } = sessions.place(input.session);
      const job = new Job(ownProcess(input, origin), { ...options, scope });
      io.onStart?.(job);
      return job.done;
    });
  }

  /** With `jobAfterMs`. Once that has passed, the command lets go of its caller and its session, and is a job. */
  async function runOrDetach(input: ExecInput, request: Request, capture: Sink): Promise<Outcome & { job?: string }> {
    const { id = "", jobAfterMs = 0 } = input;
    jobs.checkFree(id);
    const tracked = new Tracked();
    const [released, started] = [Promise.withResolvers<undefined>(), Promise.withResolvers<Job>()];
    const hangUp = (): void => tracked.stop.abort();
    let detached = false;
    if (request.signal.aborted) hangUp();
    request.signal.addEventListener("abort", hangUp);
    const done = run(input, tracked.stop.signal, {
      stdin: stdinOf(input, request),
      buffered: true,
      released: released.promise,
      sink: (stream, bytes) => (detached ? undefined : capture(stream, bytes)) ?? tracked.sink(stream, bytes),
      onStart: started.resolve,
    });
    // The wait for its turn in the session counts too, since the caller's patience does not depend on it.
    const timer = setTimeout(released.resolve, jobAfterMs);
    const outcome = await Promise.race([done, released.promise]).finally(() => clearTimeout(timer));
    request.signal.removeEventListener("abort", hangUp);
    if (outcome) return outcome;
    detached = true;
    jobs.adopt(id, tracked, started.promise, done);
    return { job: id, exitCode: -1, durationMs: jobAfterMs, timedOut: false };
  }

  async function buffered(input: ExecInput, request: Request): Promise<Response> {
    const spools: [Spool, Spool] = [new Spool(), new Spool()];
    const close = (): void => {
      for (const spool of spools) spool.close();
    };
    const capture = new Capture(input.maxOutputBytes ?? LIMITS.outputBytes, spools);
    try {
      const outcome = input.jobAfterMs
        ? await runOrDetach(input, request, capture.sink)
        : await run(input, request.signal, { stdin: stdinOf(input, request), sink: capture.sink, buffered: true });
      const [output, status] = [capture.result(), "job" in outcome ? 202 : 200];
      if (request.headers.get("accept") !== RAW_RESULT)
        return replyOf(outputAsJson(outcome, output), JSON_REPLY, close, status);
      const { stdout, stderr, truncated } = output;
      const head = encodeText(
        `${JSON.stringify({ ...outcome, truncated, stdoutBytes: stdout.length } satisfies RawResultHead)}\n`,
      );
      const headers = {
        "content-type": RAW_RESULT,
        [HEADER.length]: String(head.length + stdout.length + stderr.length),
      };
      return replyOf(
        [[head], stdout, stderr].values().flatMap((pieces) => Iterator.from(pieces)),
        headers,
        close,
        status,
      );
    } catch (error) {
      close();
      throw error;
    }
  }

  function streamed(input: ExecInput, request: Request): Promise<Response> {
    if (input.maxOutputBytes !== undefined) {
      throw new SandloftError("VALIDATION_FAILED", '"maxOutputBytes" caps a buffered result. A stream has no cap.');
    }
    const stdin = stdinOf(input, request);
    const events = new EventStream<CommandEvent>(request);
    const output = new OutputEvents((event) => events.send(event));
    const onStart = ({ pid }: Job): void => void events.send({ type: "start", pid });
    run(input, events.signal, { stdin, sink: output.sink, onStart }).then(
      (outcome) => {
        output.flush();
        events.end({ type: "exit", ...outcome });
      },
      (error) => events.fail(error),
    );
    return events.responseSoon();
  }

  return {
    exec: (input, request) => (wantsEvents(request) ? streamed(input, request) : buffered(input, request)),
    cancelExec: ({ id }) => cancellations.cancel(id),
    createSession: async ({ id, ...options }) =>
      (await sessions.create(id ?? `session-${randomName(10)}`, options)).info,
    listSessions: () => ({ sessions: sessions.list() }),
    updateSession({ id, env }) {
      const session = sessions.open(id);
      session.setEnv(env);
      return session.info;
    },
    deleteSession: ({ id }) => sessions.delete(id),
  };
}
