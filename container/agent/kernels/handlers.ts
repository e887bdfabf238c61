import {
  type CellEvent,
  type CellResult,
  type ContextSpec,
  gather,
  type kernelOperations,
} from "../../../src/protocol/code.ts";
import { type Handlers, wantsEvents } from "../../../src/protocol/serve.ts";
import type { Cancellations } from "../cancellations.ts";
import type { Sessions } from "../commands/sessions.ts";
import type { Environment } from "../environment.ts";
import { EventStream } from "../events.ts";
import { Context } from "./context.ts";
import type { Emit } from "./output.ts";
import { Pool } from "./pool.ts";

export function kernelHandlers(
  environment: Environment,
  cancellations: Cancellations,
  sessions: Pick<Sessions, "resolve">,
): Handlers<typeof kernelOperations> {
  const pool = new Pool(environment);
  const contexts = new Map<string, Context>();

  function open(spec: ContextSpec, used: boolean): Context {
    const loss = used ? "The sandbox slept or restarted since this context's previous cell." : undefined;
    const context = contexts.get(spec.id) ?? new Context(spec, pool, environment, loss);
    contexts.set(spec.id, context);
    return context;
  }

  async function end(id: string): Promise<void> {
    const context = contexts.get(id);
    contexts.delete(id);
    await context?.end();
  }

  return {
    async startKernel(spec) {
      try {
        await open(spec, false).start();
      } catch (error) {
        await end(spec.id);
        throw error;
      }
    },
    endKernel: ({ id }) => end(id),
    async runCell({ context: spec, used, session, ...cell }, request) {
      const context = open(spec, used);
      if (session !== undefined) context.follow(sessions.resolve(".", session));
      const run = (emit: Emit, hangUp: AbortSignal): ReturnType<Context["run"]> =>
        cancellations.guard(cell.id, hangUp, (signal) => context.run(cell, emit, signal));

      if (wantsEvents(request)) {
        // A kernel that cannot start is an error with a status, not an event.
        await context.start();
        const events = new EventStream<CellEvent>(request);
        run((event) => events.send(event), events.signal).then(
          (outcome) => events.end({ type: "end", ...outcome }),
          (error) => events.fail(error),
        );
        return events.response();
      }
      const output: Pick<CellResult, "stdout" | "stderr" | "results"> = { stdout: "", stderr: "", results: [] };
      const outcome = await run((event) => gather(output, event), request.signal);
      return { ...output, ...outcome };
    },
  };
}
