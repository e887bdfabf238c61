import * as z from "zod";
import { errorEvent, jobInput, outcome, output, outputEvent } from "./commands.ts";
import { name, nothing, numeric, timestamp } from "./fields.ts";
import type { Operation, SandboxOperation } from "./operation.ts";

export const jobInfo = z.object({
  id: z.string(),
  command: z.string().describe("Its first 1,000 characters."),
  status: z
    .enum(["running", "exited", "timedOut", "cancelled", "lost"])
    .describe('It is "running" until its files are saved. "lost": its container went first.'),
  exitCode: z.int().optional().describe("Absent while it runs, and if it was lost."),
  reason: z.string().optional().describe("Why it did not end by itself."),
  outOfMemory: outcome.shape.outOfMemory,
  saveError: z.string().optional().describe("Why the save after it failed. Its files are then only on the disk."),
  checkpoint: z.string().optional().describe("The ID of the checkpoint from before it."),
  startedAt: timestamp,
  timeoutAt: timestamp,
  endedAt: timestamp.optional(),
});
export type JobInfo = z.infer<typeof jobInfo>;

const jobEvent = z.union([outputEvent, z.object({ type: z.literal("end"), job: jobInfo }), errorEvent]);
export type JobEvent = z.infer<typeof jobEvent>;

/** The longest that one call waits for a job or a service. */
export const LONGEST_WAIT_MS = 60_000;
export const waitMs = numeric(z.int().min(0).max(LONGEST_WAIT_MS)).optional();

const byId = z.strictObject({ id: name });

export const jobOperations = {
  startJob: {
    method: "POST",
    path: "/jobs",
    scope: "exec",
    summary:
      "Run a command that no caller has to wait for. It keeps the sandbox awake, and its files are saved at its end.",
    input: jobInput,
    output: jobInfo,
    status: 201,
  },
  listJobs: {
    method: "GET",
    path: "/jobs",
    scope: { any: ["read", "exec"] },
    summary: "List the jobs, oldest first. Wakes nothing.",
    input: nothing,
    output: z.object({ jobs: z.array(jobInfo) }),
  },
  getJob: {
    method: "GET",
    path: "/jobs/:id",
    scope: { any: ["read", "exec"] },
    summary: "Describe a job. Wakes nothing.",
    input: byId.extend({ waitMs: waitMs.describe("First wait up to this long for it to end.") }),
    output: jobInfo,
  },
  jobLogs: {
    method: "GET",
    path: "/jobs/:id/logs",
    scope: { any: ["read", "exec"] },
    summary: "The latest output of a job. As events: that, what follows, and its end. Wakes nothing.",
    input: byId,
    output,
    events: jobEvent,
  },
  cancelJob: {
    method: "DELETE",
    path: "/jobs/:id",
    scope: "exec",
    summary: "Kill a job, and answer once its files are saved. One that has ended stays as it is.",
    input: byId,
    output: jobInfo,
  },
} as const satisfies Record<string, SandboxOperation>;

/** The object's own request to the agent. It follows the job with `SYNC_PATH.log`. */
export const jobRunnerOperations = {
  runJob: { method: "POST", path: "/jobs", summary: "Start a job's command.", input: jobInput, output: nothing },
} as const satisfies Record<string, Operation>;

/** The note of the checkpoint that is taken when a job ends. */
export function noteAfterJob(id: string): string {
  return `after job ${id}`;
}
