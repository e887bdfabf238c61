import { appendFileSync } from "node:fs";
import { type CellEvent, type CellResult, gather, type kernelOperations } from "../../../src/protocol/code.ts";
import { type Handlers, wantsEvents } from "../../../src/protocol/serve.ts";
import type { Cancellations } from "../cancellations.ts";
import type { Sessions } from "../commands/sessions.ts";
import { EventStream } from "../events.ts";
import { MemoryFile } from "../linux/descriptors.ts";
import type { Context } from "./context.ts";
import type { Contexts } from "./contexts.ts";
import type { Emit } from "./output.ts";

export function kernelHandlers(
  contexts: Contexts,
  cancellations: Cancellations,
  sessions: Pick<Sessions, "resolve">,
): Handlers<typeof kernelOperations> {
  return {
    async startKernel(spec) {
      try {
        await contexts.open(spec, false).start();
      } catch (error) {
        await contexts.end(spec.id);
        throw error;
      }
    },
    endKernel: ({ id }) => contexts.end(id),
    async giveVariables(spec, request) {
      const file = new MemoryFile();
      try {
        for await (const piece of request.body ?? []) appendFileSync(file.path, piece);
      } catch (error) {
        file.close();
        throw error;
      }
      const context = contexts.open(spec, true);
      if (context.isInUse || context.kept) file.close();
      else context.kept = file;
    },
    async runCell({ context: spec, used, session, ...cell }, request) {
      const context = contexts.open(spec, used);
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
