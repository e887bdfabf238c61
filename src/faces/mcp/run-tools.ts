import type { CallToolResult } from "@modelcontextprotocol/server";
import * as z from "zod";
import type { CellResult } from "../../protocol/code.ts";
import type { ExecInput, ExecResult } from "../../protocol/commands.ts";
import { failedWith } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import { changesBetween, clean, fit, fitOutput, joined } from "./output.ts";
import { asStep, beginStep, endStep } from "./steps.ts";
import { SHELL, type Tool, type Turn, tool } from "./tool.ts";

/** Inside the 60 s after which most clients give up on a call. */
export const PATIENCE_SECONDS = 50;
/** For a client that hears of progress, and a model that has asked for that long. */
const LONGEST_WAIT_SECONDS = 300;
const JOB_SECONDS = 3600;
const MOST_IMAGES = 5;

/** It runs as a plain command where it could not become a job: if there are too many, or the container is of an earlier release. */
async function execOrDetach({ api }: Turn, input: ExecInput, waitMs: number): Promise<ExecResult> {
  if ((input.timeoutMs ?? 0) <= waitMs) return api.exec(input);
  return api.exec({ ...input, jobAfterMs: waitMs }).catch((error) => {
    const cannot =
      failedWith(error, "LIMIT_EXCEEDED", "VALIDATION_FAILED") && /jobAfterMs|jobs run at once/.test(error.message);
    if (!cannot) throw error;
    return api.exec({ ...input, timeoutMs: waitMs });
  });
}

export const runTools: Record<string, Tool> = {
  run_command: tool({
    title: "Run a command",
    description: `Run a bash command in the sandbox, as root. The directory and variables last between calls, and the other tools take relative paths from that directory. Stdin is empty. One that is still running after about ${PATIENCE_SECONDS} s goes on as a job, which follow_job shows. For a server, use start_service.`,
    effect: "runs",
    input: {
      command: z.string(),
      timeout_seconds: z.number().min(1).max(86_400).optional().describe("Then it is killed. An hour unless set."),
    },
    async run({ command, timeout_seconds }, turn) {
      const { api, callId: id, hearsProgress } = turn;
      const waitSeconds = hearsProgress && timeout_seconds ? LONGEST_WAIT_SECONDS : PATIENCE_SECONDS;
      const timeoutMs = Math.round((timeout_seconds ?? JOB_SECONDS) * 1000);
      const answerAt = Date.now() + waitSeconds * 1000;
      const start = await beginStep(turn, { before: command, job: id });
      const input = { command, id, session: SHELL, timeoutMs, maxOutputBytes: 8 * MiB };
      const result = await execOrDetach(turn, input, Math.max(answerAt - Date.now(), 1000)).catch(async (error) => {
        await endStep(turn, start);
        throw error;
      });
      const { job, exitCode, timedOut, truncated, outOfMemory } = result;
      const changes = job ? "" : await changesBetween(api, start, await endStep(turn, start));
      const ending = job
        ? `[Still running after ${waitSeconds} s, as job ${job}. Use follow_job to wait for it, or stop to kill it. The shell is free, and keeps none of this command's cd or variables.]`
        : timedOut
          ? `[Killed after ${(result.timeoutMs ?? timeoutMs) / 1000} s. Raise timeout_seconds, or use start_service if it never ends.]`
          : `[exit code ${exitCode}]`;
      const text = joined(
        await fitOutput(api, result),
        truncated &&
          "[Over 8 MiB of output: even the full text lacks the middle. Redirect it to a file to keep it all.]",
        ending,
        outOfMemory && "[A process was killed for lack of memory. Use less, or ask the user for a larger size.]",
        changes && `[files changed since checkpoint ${start}]\n${changes}`,
      );
      return { content: [{ type: "text", text }], isError: !job && exitCode !== 0 };
    },
  }),

  run_code: tool({
    title: "Run code",
    description:
      "Run Python (IPython, with NumPy, pandas and Matplotlib), JavaScript or TypeScript, in the shell's directory. Variables last between calls. Gives the output, the last expression's value, and charts as images.",
    effect: "runs",
    input: {
      code: z.string(),
      language: z.enum(["python", "javascript", "typescript"]).default("python"),
      timeout_seconds: z.number().min(1).max(3600).default(PATIENCE_SECONDS),
    },
    async run({ code, language, timeout_seconds }, turn) {
      const { api, callId: id } = turn;
      const cell = { code, language, id, timeoutMs: Math.round(timeout_seconds * 1000) };
      const run = (): Promise<CellResult> =>
        api.runCode({ ...cell, session: SHELL }).catch((error) => {
          // A container of an earlier release knows no session for a cell.
          if (!failedWith(error, "VALIDATION_FAILED") || !error.message.includes('"session"')) throw error;
          return api.runCode(cell);
        });
      const { stdout, stderr, results, error, reset, truncated, timedOut } = await asStep(turn, { before: code }, run);
      const images = results.flatMap(({ png, jpeg }): CallToolResult["content"] => {
        const data = png ?? jpeg;
        return data ? [{ type: "image", data, mimeType: png ? "image/png" : "image/jpeg" }] : [];
      });
      const values = results.map((each) => !each.png && !each.jpeg && (each.markdown ?? each.text));
      const problem =
        error &&
        (error.traceback.length > 0 && !timedOut ? error.traceback.join("\n") : `${error.name}: ${error.message}`);
      const text = joined(
        await fit(api, clean(joined(stdout, stderr && `[stderr]\n${stderr}`, ...values, problem))),
        timedOut && "[Raise timeout_seconds, or do less in one call.]",
        truncated && "[The output passed its cap, and the rest was dropped. Write it to a file.]",
        images.length > MOST_IMAGES && `[Only the first ${MOST_IMAGES} of ${images.length} images are shown.]`,
        reset && `[${reset} Define again what you need.]`,
      );
      const said = text || images.length === 0 ? [{ type: "text", text: text || "[no output]" } as const] : [];
      return { content: [...said, ...images.slice(0, MOST_IMAGES)], isError: Boolean(error) };
    },
  }),
};
