import * as z from "zod";
import { duration } from "./duration.ts";
import { flag, leftOutPaths, lostChanges, nothing, numeric, storageName, timestamp } from "./fields.ts";
import { newSandboxId } from "./ids.ts";
import { jobInfo } from "./jobs.ts";
import type { Operation, SandboxOperation } from "./operation.ts";
import { settings, settingsPatch } from "./settings.ts";
import { AGENT_PORT } from "./wire.ts";

const state = z.enum(["starting", "running", "stopping", "asleep"]);
export type State = z.infer<typeof state>;

export const systemInfo = z
  .object({ takenAt: timestamp, expiresAt: timestamp.describe("Each start from it puts this off by 30 days.") })
  .nullable()
  .describe("The platform snapshot that starts begin from.");

const place = z.string().max(64).nullable();
export const location = z.object({
  site: place.describe("As the platform names it. `wrangler dev` makes one up."),
  region: place,
  country: place,
  roundTripMs: z.number().describe("Between the object and the container, measured at the start."),
});

export const info = z.object({
  id: z.string(),
  tenant: z.string().optional(),
  state,
  createdAt: timestamp,
  lastActiveAt: timestamp,
  sleepAt: timestamp.nullable(),
  destroyAt: timestamp.nullable(),
  version: z.int().describe("The latest saved version; 0 before the first."),
  savedAt: timestamp.nullable().describe("When that version was taken."),
  nextSaveAt: timestamp
    .optional()
    .describe('Present while files may have changed. A costly save puts it past "saveEvery".'),
  storedBytes: z.int(),
  unsavedSince: timestamp.optional().describe("Present while saves fail."),
  saveError: z.string().optional(),
  overBudget: z
    .boolean()
    .optional()
    .describe("It has used its `budgetUsd`, and starts again only once that is raised."),
  mountErrors: z.record(z.string(), z.string()).optional().describe("By path, why one of `mounts` is not mounted."),
  system: systemInfo,
  imageOutdated: z
    .boolean()
    .optional()
    .describe("Its container or its system is on an older image. `upgrade` moves it."),
  location: location.nullable().describe("Of the latest container."),
  ...settings.shape,
});
export type SandboxInfo = z.infer<typeof info>;

export const saveResult = z.object({
  version: z.int(),
  storedBytes: z.int(),
  uploadedBytes: z.int(),
  filesRead: z.int().describe("How many files had to be read."),
  pausedMs: z.number().optional().describe("For how long programs that were writing had to be paused."),
  leftOut: leftOutPaths,
  lostChanges,
});
export type SaveResult = z.infer<typeof saveResult>;

export const sandboxEvent = z.object({
  at: timestamp,
  type: z.enum([
    "created",
    "started",
    "start-failed",
    "saved",
    "save-failed",
    "slept",
    "lost",
    "over-budget",
    "destroyed",
    "restored",
    "snapshot-failed",
    "snapshot-missing",
    "snapshot-renewed",
    "old-agent",
    "upgraded",
    "address-rule",
    "shared-process-ids",
    "volume-missing",
    "mount-failed",
    "left-out",
    "journal-missed",
    "merged",
    "job-ended",
  ]),
  message: z.string(),
  job: jobInfo.pick({ id: true, status: true, exitCode: true }).optional().describe('With "job-ended".'),
});
export type SandboxEvent = z.infer<typeof sandboxEvent>;

const PORT_RULE = `Invalid port: it must be an integer from 1024 to 65535, other than the agent's ${AGENT_PORT}`;
export const exposablePort = z
  .int(PORT_RULE)
  .refine((port) => port >= 1024 && port <= 65535 && port !== AGENT_PORT, PORT_RULE);
export const previewToken = z
  .string()
  .regex(/^[a-z0-9_]{1,16}$/, "Invalid token: it must be 1-16 lowercase letters, digits or underscores");
export const hostname = z
  .string()
  .max(255)
  .regex(/^[a-z0-9.-]+(:\d{1,5})?$/i, 'must be a bare host such as "preview.example.com" or "localhost:8787"')
  .optional()
  .describe("Unless set: the PREVIEW_HOSTNAME variable.");

export const hostHeader = z
  .enum(["public", "localhost"])
  .optional()
  .describe('"localhost" has each request look local, for a server that checks its Host. "public" unless set.');

export const access = z
  .enum(["link", "private"])
  .optional()
  .describe(
    '"link": anyone who has the URL. "private": only with a link from /links, or a token. Unless set, as it was.',
  );

const preview = z.object({
  url: z.string(),
  port: z.int(),
  name: z.string().optional(),
  hostHeader,
  access,
  closed: z.boolean().optional().describe("The sandbox has slept since. It stays closed until it is exposed again."),
});
export type Preview = z.infer<typeof preview>;

export const createOperation = {
  method: "POST",
  path: "",
  summary: "Create a sandbox and start it. A repeated Idempotency-Key header returns the same sandbox.",
  input: settingsPatch.extend({
    id: newSandboxId.optional(),
    from: storageName.optional().describe("A template."),
    filesOnly: z
      .boolean()
      .optional()
      .describe("With `from`: do without the template's system, as when its snapshot is gone."),
  }),
  output: info,
  status: 201,
} as const satisfies Operation;

/** What the object answers by itself. */
export const controlOperations = {
  info: {
    method: "GET",
    path: "",
    scope: "read",
    summary: "Describe a sandbox, without waking it.",
    input: nothing,
    output: info,
  },
  update: {
    method: "PATCH",
    path: "",
    scope: "key",
    summary: "Change settings. Each one given is replaced whole; `image` and `size` apply from the next start.",
    input: settingsPatch,
    output: info,
  },
  destroy: {
    method: "DELETE",
    path: "",
    scope: "key",
    summary: "Stop the container and delete everything.",
    input: nothing,
  },
  save: {
    method: "POST",
    path: "/save",
    scope: "write",
    summary: "Save the persisted directories. Answers once they are durable.",
    input: nothing,
    output: saveResult,
  },
  sleep: {
    method: "POST",
    path: "/sleep",
    scope: "write",
    summary: "Save, then stop the container.",
    input: nothing,
    output: info,
  },
  wake: {
    method: "POST",
    path: "/wake",
    scope: "write",
    summary: "Start the container.",
    input: nothing,
    output: info,
  },
  upgrade: {
    method: "POST",
    path: "/upgrade",
    scope: "key",
    summary:
      "If `imageOutdated`, move to the present image. Processes end, and what is installed outside `persist` goes.",
    input: nothing,
    output: info,
  },
  discardRescue: {
    method: "DELETE",
    path: "/rescue",
    scope: "key",
    summary: "Give up a sleeper's unsaved changes, if the snapshot that holds them will not start.",
    input: nothing,
  },
  events: {
    method: "GET",
    path: "/events",
    scope: "read",
    summary: "What happened to the sandbox lately, and why, oldest first.",
    input: nothing,
    output: z.object({ events: z.array(sandboxEvent) }),
  },
  exposePort: {
    method: "POST",
    path: "/ports",
    scope: "ports",
    summary: "Get a preview URL for a port. After a sleep, call it again and the same URL works.",
    input: z.strictObject({
      port: exposablePort,
      name: z.string().max(256).optional(),
      token: previewToken.optional(),
      hostname,
      hostHeader,
      access,
    }),
    output: preview,
  },
  listPorts: {
    method: "GET",
    path: "/ports",
    scope: "ports",
    summary: "List the live preview URLs or, with `all`, the closed ones too.",
    input: z.strictObject({ hostname, all: flag.optional() }),
    output: z.object({ ports: z.array(preview) }),
  },
  createLink: {
    method: "POST",
    path: "/ports/:port/links",
    scope: "ports",
    summary: "Make a link that lets a browser into a private preview. Wakes nothing.",
    input: z.strictObject({
      port: numeric(exposablePort),
      expiresIn: duration().optional().describe('"1h" unless set.'),
      sessionFor: duration()
        .optional()
        .describe("How long a browser stays in after using it. Unless set, until it expires."),
      path: z.string().max(2048).regex(/^\//, 'must begin with "/"').optional().describe("The page to open."),
      hostname,
    }),
    output: z.object({ url: z.string(), expiresAt: timestamp }),
    status: 201,
  },
  revokeLinks: {
    method: "DELETE",
    path: "/ports/:port/links",
    scope: "ports",
    summary: "Revoke a private preview's links, and sign out every browser that has used one.",
    input: z.strictObject({ port: numeric(exposablePort) }),
  },
  unexposePort: {
    method: "DELETE",
    path: "/ports/:port",
    scope: "ports",
    summary: "Revoke a preview URL.",
    input: z.strictObject({ port: numeric(exposablePort) }),
  },
} as const satisfies Record<string, SandboxOperation>;
