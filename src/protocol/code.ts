import * as z from "zod";
import { errorEvent } from "./commands.ts";
import { env, name, nothing, path, timeoutMs, timestamp } from "./fields.ts";
import type { Operation, SandboxOperation } from "./operation.ts";
import { BYTES } from "./wire.ts";

/** "python", "javascript", "typescript", "bash", or that of a Jupyter kernel. */
export type Language = string;

const ALIASES = new Map([
  ["python3", "python"],
  ["js", "javascript"],
  ["node", "javascript"],
  ["ts", "typescript"],
]);

/** Nothing for text that could name no language. */
export function languageOf(text: string): Language | undefined {
  const name = text.trim().toLowerCase();
  return /^[a-z][\w+#.-]{0,31}$/.test(name) ? (ALIASES.get(name) ?? name) : undefined;
}

const language = z
  .string()
  .refine(languageOf, 'must be "python", "javascript", "typescript", "bash" or the name of another language')
  .describe(
    '"python" unless set, or "javascript", "typescript", "bash", or any that the image has a Jupyter kernel for.',
  );

const keepVariables = z
  .boolean()
  .optional()
  .describe("For Python: its variables outlast a sleep. Unless set, as the sandbox's setting of this name says.");

/** All that the agent needs to begin a context, or to begin it again. */
const contextSpec = z.object({
  id: z.string(),
  language: z.string(),
  cwd: z.string(),
  env: env.optional(),
  timeoutMs: timeoutMs.optional(),
  keepVariables,
});
export type ContextSpec = z.infer<typeof contextSpec>;

const contextInfo = contextSpec.omit({ env: true }).extend({ createdAt: timestamp, lastUsedAt: timestamp });
export type ContextInfo = z.infer<typeof contextInfo>;

const label = z.string().nullish();
const ticks = z.array(z.union([z.number(), z.string()])).optional();
const chart = z.object({
  type: z.enum(["line", "scatter", "bar", "pie", "box_and_whisker", "superchart", "unknown"]),
  title: z.string().nullable(),
  elements: z
    .array(z.record(z.string(), z.any()))
    .describe("Its lines, bars, slices or boxes, or a superchart's charts."),
  x_label: label,
  y_label: label,
  x_unit: label,
  y_unit: label,
  x_ticks: ticks,
  y_ticks: ticks,
  x_tick_labels: z.array(z.string()).optional(),
  y_tick_labels: z.array(z.string()).optional(),
  x_scale: z.string().optional(),
  y_scale: z.string().optional(),
});
export type Chart = z.infer<typeof chart>;

const text = z.string().optional();
const base64 = text.describe("Base64.");
const display = z.object({
  main: z.boolean().describe("It is the value of the last expression."),
  text,
  html: text,
  markdown: text,
  svg: text,
  latex: text,
  javascript: text,
  png: base64,
  jpeg: base64,
  pdf: base64,
  json: z.any().optional(),
  chart: chart.optional().describe("What a Matplotlib figure shows."),
  data: z.record(z.string(), z.array(z.unknown())).optional().describe("A DataFrame's first rows, by column."),
  extra: z.record(z.string(), z.unknown()).optional().describe("Other forms, by media type."),
  metadata: z.record(z.string(), z.unknown()).optional(),
});
export type Display = z.infer<typeof display>;

const cellError = z.object({
  name: z.string(),
  message: z.string(),
  traceback: z.array(z.string()),
  line: z.int().optional().describe("In this cell, from 1."),
});
export type CellError = z.infer<typeof cellError>;

const cellOutcome = z.object({
  context: z.string(),
  executionCount: z.int(),
  durationMs: z.number(),
  error: cellError.optional(),
  timedOut: z.boolean(),
  cancelled: z.boolean().optional(),
  truncated: z.boolean(),
  reset: z
    .string()
    .optional()
    .describe("Present if the context lost variables, before or in this cell: which, and why."),
});
export type CellOutcome = z.infer<typeof cellOutcome>;

const cellResult = cellOutcome.extend({ stdout: z.string(), stderr: z.string(), results: z.array(display) });
export type CellResult = z.infer<typeof cellResult>;

const cellEvent = z.union([
  z.object({ type: z.literal("start"), executionCount: z.int() }),
  z.object({ type: z.enum(["stdout", "stderr"]), data: z.string() }),
  z.object({ type: z.literal("result"), result: display }),
  cellOutcome.extend({ type: z.literal("end") }),
  errorEvent,
]);
export type CellEvent = z.infer<typeof cellEvent>;

/** Adds an event to the output of a buffered result. */
export function gather(output: Pick<CellResult, "stdout" | "stderr" | "results">, event: CellEvent): undefined {
  if (event.type === "stdout" || event.type === "stderr") output[event.type] += event.data;
  if (event.type === "result") output.results.push(event.result);
}

const cell = z.strictObject({
  code: z.string(),
  env: env.optional().describe("For this cell alone."),
  timeoutMs: timeoutMs.optional().describe("Then the cell is interrupted, and the variables stay."),
  id: name.optional().describe("A name of your choice, by which /exec/:id/cancel interrupts the cell."),
  umask: z
    .int()
    .min(0)
    .max(0o777)
    .optional()
    .describe("For this cell. With 0, every user can change the files that it makes."),
  showSavedImages: z.boolean().optional().describe("For Python: a PIL image that is saved to a path is a result too."),
});
export type Cell = z.infer<typeof cell>;

const byId = z.strictObject({ id: name });

/** The object keeps the contexts, so that they outlast a sleep. Their variables are in the container. */
const session = name.optional().describe("The context first moves to this session's directory, if that has changed.");

export const codeOperations = {
  runCode: {
    method: "POST",
    path: "/code",
    scope: "exec",
    summary: "Run a cell. One that throws is a 200 with its error. Hanging up interrupts it.",
    input: cell.extend({
      session,
      language: language.optional(),
      context: name.optional().describe("Without it, the language's default context."),
    }),
    output: cellResult,
    events: cellEvent,
  },
  createContext: {
    method: "POST",
    path: "/contexts",
    scope: "exec",
    visitors: true,
    summary: "Create a context: an interpreter that shares nothing with the others.",
    input: z.strictObject({
      id: name.optional(),
      language: language.optional(),
      cwd: path.optional(),
      env: env.optional(),
      timeoutMs: timeoutMs.optional().describe("For each cell that sets none."),
      keepVariables,
    }),
    output: contextInfo,
    status: 201,
  },
  listContexts: {
    method: "GET",
    path: "/contexts",
    scope: { any: ["read", "exec"] },
    visitors: true,
    summary: "List the contexts, oldest first, without waking the sandbox.",
    input: nothing,
    output: z.object({ contexts: z.array(contextInfo) }),
  },
  restartContext: {
    method: "POST",
    path: "/contexts/:id/restart",
    scope: "exec",
    visitors: true,
    summary: "Clear a context's variables, and end what it started.",
    input: byId,
  },
  deleteContext: {
    method: "DELETE",
    path: "/contexts/:id",
    scope: "exec",
    visitors: true,
    summary: "Delete a context, and end what it started.",
    input: byId,
  },
} as const satisfies Record<string, SandboxOperation>;

/** What the object asks of the agent for those. */
export const kernelOperations = {
  startKernel: { method: "POST", path: "/kernels", summary: "Start a context's kernel.", input: contextSpec },
  runCell: {
    method: "POST",
    path: "/kernels/run",
    summary: "Run a cell, starting the kernel if there is none.",
    // `used`: an earlier cell has run, so a kernel that has to be started is a loss to report.
    input: cell.extend({ session, context: contextSpec, used: z.boolean() }),
    output: cellResult,
    events: cellEvent,
  },
  giveVariables: {
    method: "POST",
    path: "/kernels/variables",
    summary: "Hand over what a context kept at its last sleep, for its next cell.",
    input: contextSpec,
    upload: BYTES,
  },
  endKernel: { method: "DELETE", path: "/kernels/:id", summary: "End a context's kernel, if it has one.", input: byId },
} as const satisfies Record<string, Operation>;
