import * as z from "zod";
import { sandboxEvent } from "./control.ts";
import { numeric, timestamp } from "./fields.ts";
import { sandboxId } from "./ids.ts";
import type { Operation } from "./operation.ts";

const auditEntry = z.object({
  at: timestamp,
  keyId: z.string().describe('A key\'s or a token\'s ID, "operator_…" for one of the operator\'s keys, or "worker".'),
  tenant: z.string().optional(),
  sandbox: z.string().nullable(),
  operation: z.string().describe("As /docs names it."),
  detail: z.record(z.string(), z.unknown()),
  error: z.string().optional().describe("The code that it failed with."),
  requestId: z.string().optional(),
});
export type AuditEntry = z.infer<typeof auditEntry>;

const destroyed = z.object({
  id: z.string(),
  tenant: z.string().optional(),
  createdAt: timestamp,
  destroyedAt: timestamp,
  labels: z.record(z.string(), z.string()),
  costUsd: z.number(),
  runningSeconds: z.number(),
  events: z.array(sandboxEvent).describe("The last 50, oldest first."),
});
export type Destroyed = z.infer<typeof destroyed>;

/** These paths are relative to `/v1`. */
export const auditOperations = {
  audit: {
    method: "GET",
    path: "/audit",
    summary: "Which key or token did what, newest first. An entry comes about a second after its call began.",
    input: z.strictObject({
      sandbox: sandboxId.optional(),
      keyId: z.string().max(64).optional(),
      cursor: z
        .string()
        .regex(/^\d{1,15}-\w{1,40}$/, "must be the cursor of an earlier page")
        .optional(),
      limit: numeric(z.int().min(1).max(1000)).optional().describe("100 unless set."),
    }),
    output: z.object({ entries: z.array(auditEntry), cursor: z.string().nullable() }),
  },
  getDestroyed: {
    method: "GET",
    path: "/destroyed/:id",
    summary: "The last events and the cost of the latest sandbox of this ID that was destroyed.",
    input: z.strictObject({ id: sandboxId }),
    output: destroyed,
  },
} as const satisfies Record<string, Operation>;
