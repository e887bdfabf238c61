import * as z from "zod";
import { systemInfo } from "./control.ts";
import { checkpointRef, storageName, timestamp } from "./fields.ts";
import { sandboxId } from "./ids.ts";
import type { Operation } from "./operation.ts";
import { settingsPatch } from "./settings.ts";

const named = { name: z.string(), createdAt: timestamp, storedBytes: z.int() };

const template = z.object({
  ...named,
  sandbox: z.string().optional().describe("The one that it was made from."),
  settings: settingsPatch,
  system: systemInfo,
});
export type TemplateInfo = z.infer<typeof template>;

const volume = z.object({
  ...named,
  version: z.int(),
  writer: z.string().nullable().describe("The sandbox that has it attached for writing."),
});
export type VolumeInfo = z.infer<typeof volume>;

const byName = z.strictObject({ name: storageName });
const page = z.strictObject({ cursor: z.string().max(256).optional() });
const cursor = z.string().nullable().describe("Pass it back for the next hundred.");

/** What outlives sandboxes. These paths are relative to `/v1`. */
export const catalogOperations = {
  createTemplate: {
    method: "POST",
    path: "/templates",
    summary: "Keep a sandbox's files, and its system if it has `keepSystem`, for creating others `from`.",
    input: byName.extend({ sandbox: sandboxId, checkpoint: checkpointRef.optional() }),
    output: template,
    status: 201,
  },
  listTemplates: {
    method: "GET",
    path: "/templates",
    summary: "List the templates by name.",
    input: page,
    output: z.object({ templates: z.array(template), cursor }),
  },
  getTemplate: {
    method: "GET",
    path: "/templates/:name",
    summary: "Describe a template.",
    input: byName,
    output: template,
  },
  deleteTemplate: {
    method: "DELETE",
    path: "/templates/:name",
    summary: "Delete a template. Sandboxes made from it keep their files.",
    input: byName,
  },
  createVolume: {
    method: "POST",
    path: "/volumes",
    summary: "Create an empty volume.",
    input: byName,
    output: volume,
    status: 201,
  },
  listVolumes: {
    method: "GET",
    path: "/volumes",
    summary: "List the volumes by name.",
    input: page,
    output: z.object({ volumes: z.array(volume), cursor }),
  },
  getVolume: { method: "GET", path: "/volumes/:name", summary: "Describe a volume.", input: byName, output: volume },
  deleteVolume: {
    method: "DELETE",
    path: "/volumes/:name",
    summary: "Delete a volume that has no writer.",
    input: byName,
  },
} as const satisfies Record<string, Operation>;
