// What the Registry answers over HTTP.
import * as z from "zod";
import { info } from "./control.ts";
import { flag, nothing, numeric, texts } from "./fields.ts";
import type { Operation } from "./operation.ts";
import { fleetUsage } from "./usage.ts";

const summary = info
  .pick({
    id: true,
    tenant: true,
    state: true,
    createdAt: true,
    lastActiveAt: true,
    sleepAt: true,
    destroyAt: true,
    expiresAt: true,
    storedBytes: true,
    image: true,
    size: true,
    labels: true,
    overBudget: true,
  })
  .extend({ costUsd: z.number() });
export type Summary = z.infer<typeof summary>;

export const SORTS = ["lastActiveAt", "costUsd", "storedBytes", "id"] as const;
export type Sort = (typeof SORTS)[number];

const day = z.iso.date("must be a day such as 2030-01-31");
const pool = z.object({ size: z.int(), ready: z.int() });

/** These paths are relative to `/v1`. */
export const fleetOperations = {
  listSandboxes: {
    method: "GET",
    path: "/sandboxes",
    summary:
      "List sandboxes, newest first, without waking any. The operator sees every tenant's too. A running one's times, size and cost may be 5 minutes old.",
    input: z.strictObject({
      own: flag.optional().describe("For the operator: leave out the tenants' sandboxes."),
      state: z
        .preprocess((value) => (typeof value === "string" ? value.split(",") : value), z.array(info.shape.state))
        .optional(),
      label: texts
        .refine((all) => all.length <= 16, "may be given at most 16 times")
        .optional()
        .describe("`key=value` (or `key:value`), or a bare key. Repeat it to require several."),
      search: z
        .string()
        .max(256)
        .optional()
        .describe("Only those with this text in the ID or in a label's `key=value`, in any case."),
      sort: z
        .enum(SORTS)
        .optional()
        .describe(
          "The highest first, or by ID from A. A change between two pages can make one come twice or not at all.",
        ),
      cursor: z
        .string()
        .regex(/^\d{1,15}$/, "must be the cursor of an earlier page")
        .optional(),
      limit: numeric(z.int().min(1).max(1000)).optional().describe("100 unless set."),
    }),
    output: z.object({ sandboxes: z.array(summary), cursor: z.string().nullable() }),
  },
  fleetUsage: {
    method: "GET",
    path: "/usage",
    summary: "Costs by day and by label, destroyed sandboxes included. Unless set: the last 30 days, in UTC.",
    input: z.strictObject({
      from: day.optional(),
      to: day.optional(),
      label: z.string().optional().describe("Only this key's values."),
    }),
    output: fleetUsage,
  },
  getPool: { method: "GET", path: "/pool", summary: "Describe the warm pool.", input: nothing, output: pool },
  warmPool: {
    method: "POST",
    path: "/pool",
    summary: "Fill the warm pool ahead of need, as any create would. It fills in the background.",
    input: nothing,
    output: pool,
  },
  emptyPool: {
    method: "DELETE",
    path: "/pool",
    summary: "Stop the warm pool's sandboxes, until the next create or `warmPool`.",
    input: nothing,
  },
} as const satisfies Record<string, Operation>;

const warning = z.object({ check: z.string(), message: z.string() });
export type ConfigWarning = z.infer<typeof warning>;

/** The Worker answers this by itself. */
export const configOperation = {
  method: "GET",
  path: "/config",
  summary: "What is doubtful in the Worker's configuration, though it works. `sandloft doctor` prints it.",
  input: nothing,
  output: z.object({ warnings: z.array(warning) }),
} as const satisfies Operation;
