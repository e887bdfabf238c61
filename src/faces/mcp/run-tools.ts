import type { CallToolResult } from "@modelcontextprotocol/server";
import * as z from "zod";
import { failedWith } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { describeChanges, fit } from "./output.ts";
import { failure, safetyCheckpoint, type Tool, takeNotice, tool } from "./tool.ts";

/** Inside the 60 s after which most clients give up on a call. */
const DEFAULT_SECONDS = 50;
const LISTEN_MS = 30_000;
const MOST_IMAGES = 5;

const timeoutSeconds = z.number().min(1).max(3600).default(DEFAULT_SECONDS);

function joined(...parts: (string | false | undefined)[]): string {
  return parts.flatMap((part) => (part ? [part.replace(/\n$/, "")] : [])).join("\n");
}

async function changesSince(api: SandboxApi, checkpoint: string | undefined, notes: Set<string>): Promise<string> {
  const diff = checkpoint && (await api.call("diff", { from: checkpoint }).catch(() => undefined));
  const changes = diff && describeChanges(takeNotice(diff, notes));
  return changes ? `[files changed since checkpoint ${checkpoint}]\n${changes}` : "";
}

export const runTools: Record<string, Tool> = {
  run_command: tool({
    description:
      "Run a bash command in the sandbox, as root, and wait for it. The directory and variables last between calls. Stdin is empty. For a server, use start_service.",
    input: { command: z.string(), timeout_seconds: timeoutSeconds },
    async run({ command, timeout_seconds }, api, notes) {
      const checkpoint = await safetyCheckpoint(api, notes);
      const input = { command, session: "mcp", timeoutMs: Math.round(timeout_seconds * 1000), maxOutputBytes: 8 * MiB };
      const { stdout, stderr, exitCode, timedOut, truncated, outOfMemory } = await api.exec(input);
      const text = joined(
        await fit(api, joined(stdout, stderr && `[stderr]\n${stderr}`)),
        truncated &&
          "[Over 8 MiB of output: even the full text lacks the middle. Redirect it to a file to keep it all.]",
        timedOut
          ? `[Killed after ${timeout_seconds} s. Raise timeout_seconds, or use start_service if it never ends.]`
          : `[exit code ${exitCode}]`,
        outOfMemory && "[A process was killed for lack of memory. Use less, or ask the user for a larger size.]",
        await changesSince(api, checkpoint, notes),
      );
      return exitCode === 0 ? text : failure(text);
    },
  }),

  run_code: tool({
    description:
      "Run Python (IPython, with NumPy, pandas and Matplotlib), JavaScript or TypeScript. Variables last between calls. Gives the output, the last expression's value, and charts as images.",
    input: {
      code: z.string(),
      language: z.enum(["python", "javascript", "typescript"]).default("python"),
      timeout_seconds: timeoutSeconds,
    },
    async run({ code, language, timeout_seconds }, api, notes) {
      await safetyCheckpoint(api, notes);
      const { stdout, stderr, results, error, reset, truncated, timedOut } = await api.runCode({
        code,
        language,
        timeoutMs: Math.round(timeout_seconds * 1000),
      });
      const images = results.flatMap(({ png, jpeg }): CallToolResult["content"] => {
        const data = png ?? jpeg;
        return data ? [{ type: "image", data, mimeType: png ? "image/png" : "image/jpeg" }] : [];
      });
      const values = results.map((each) => !each.png && !each.jpeg && (each.markdown ?? each.text));
      const problem =
        error &&
        (error.traceback.length > 0 && !timedOut ? error.traceback.join("\n") : `${error.name}: ${error.message}`);
      const text = joined(
        await fit(api, joined(stdout, stderr && `[stderr]\n${stderr}`, ...values, problem)),
        timedOut && "[Raise timeout_seconds, or do less in one call.]",
        truncated && "[The output passed its cap, and the rest was dropped. Write it to a file.]",
        images.length > MOST_IMAGES && `[Only the first ${MOST_IMAGES} of ${images.length} images are shown.]`,
        reset && `[${reset} Define again what you need.]`,
      );
      const said = text || images.length === 0 ? [{ type: "text", text: text || "[no output]" } as const] : [];
      return { content: [...said, ...images.slice(0, MOST_IMAGES)], isError: Boolean(error) };
    },
  }),

  start_service: tool({
    description:
      "Start a long-running command, such as a dev server, and keep it running, across sleeps too. With a port, it waits for that port and gives a URL that anyone who has it can open. The same name replaces a service.",
    input: { name: z.string(), command: z.string(), port: z.int().optional(), cwd: z.string().optional() },
    async run(service, api) {
      const { name, port } = service;
      const { url, process: id } = await api.call("startService", service);
      try {
        await api.call(
          "waitForProcess",
          port ? { id, port: { port, mode: "tcp" }, timeoutMs: LISTEN_MS } : { id, timeoutMs: 1000 },
        );
        if (port)
          return `Service ${name} is listening on port ${port}. ${url ? `URL: ${url}` : "This deployment has no preview URLs."}`;
      } catch (error) {
        if (!failedWith(error, "PROCESS_NOT_FOUND", "PROCESS_READY_TIMEOUT", "PROCESS_EXITED_BEFORE_READY"))
          throw error;
        if (!port) return `Service ${name} is running.`;
      }
      const { stdout, stderr } = await api.call("processLogs", { id });
      await api.call("deleteService", { name });
      const what = port ? `did not listen on port ${port}` : "ended at once";
      return failure(
        joined(
          `Service ${name} ${what}, and was removed. Fix the cause and start it again. Its output:`,
          await fit(api, joined(stdout, stderr)),
        ),
      );
    },
  }),
};
