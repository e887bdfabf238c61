import * as z from "zod";
import { errorEvent } from "./commands.ts";
import { systemInfo } from "./control.ts";
import { EXPORT_TYPE, importPart } from "./export.ts";
import { checkpointRef, storageName, timestamp } from "./fields.ts";
import { sandboxId } from "./ids.ts";
import type { Operation } from "./operation.ts";
import { recipe } from "./recipe.ts";
import { serviceSpecs } from "./services.ts";
import { settingsPatch } from "./settings.ts";

const named = {
  name: z.string(),
  createdAt: timestamp,
  storedBytes: z.int(),
  costUsd: z.number().describe("Of its storage, so far."),
};

const buildStatus = z.enum(["building", "ready", "failed"]);

const template = z.object({
  ...named,
  version: z.int().describe("The one that `status` is about. Each build has a higher number."),
  status: buildStatus,
  error: z.string().optional().describe("Why the build failed, and at which step."),
  readyVersion: z.int().nullable().describe("The latest good version, which sandboxes are created from."),
  sandbox: z.string().optional().describe("The one that it was made from."),
  from: z.string().optional().describe("The template that its recipe builds on."),
  shared: z.boolean().optional().describe("It is the operator's, and every tenant can create from it."),
  settings: settingsPatch,
  services: serviceSpecs,
  system: systemInfo,
  leftOut: z.array(z.string()).describe("What its source had, and a sandbox that is made from it will not."),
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
const WITH_SANDBOX = ["checkpoint", "keepNetwork"] as const;
const WITH_STEPS = [...Object.keys(recipe.shape), "rebuild"];

const templateInput = byName
  .extend({
    sandbox: sandboxId.optional().describe("Keep this sandbox's files, and its system if it has `keepSystem`."),
    checkpoint: checkpointRef.optional(),
    keepNetwork: z.boolean().optional().describe("Keep the sandbox's network policy too, with its secrets."),
    ...recipe.partial().shape,
    rebuild: z
      .boolean()
      .optional()
      .describe("Build even if nothing has changed. With no `steps`: from the stored recipe."),
  })
  .superRefine((input: Record<string, unknown>, context) => {
    const refuse = (message: string): void => context.addIssue({ code: "custom", message });
    const given = (names: readonly string[]): string | undefined => names.find((each) => input[each] !== undefined);
    const bare = input.steps === undefined;
    if (input.sandbox !== undefined) {
      if (given(WITH_STEPS)) refuse(`"${given(WITH_STEPS)}" is for a recipe, and cannot be given with "sandbox"`);
    } else if (given(WITH_SANDBOX)) refuse(`"${given(WITH_SANDBOX)}" needs "sandbox"`);
    else if (bare && (!input.rebuild || given(Object.keys(recipe.shape)))) refuse('Give "sandbox" or "steps"');
    else if (input.from !== undefined && input.image) refuse('Give "from" or "image", and not both');
  });

const buildEvent = z.union([
  z.object({ type: z.literal("log"), data: z.string() }),
  z.object({ type: z.literal("end"), template }),
  errorEvent,
]);
export type BuildEvent = z.infer<typeof buildEvent>;

function exportOf(kind: string) {
  const summary = `The ${kind} as one file, for \`import\`.`;
  return { method: "GET", path: `/${kind}s/:name/export`, summary, input: byName, download: EXPORT_TYPE } as const;
}

function importOf<Output extends z.ZodType>(kind: string, output: Output) {
  const summary = `Make a ${kind} from an export. A damaged file creates nothing.`;
  const input = byName.extend(importPart.shape);
  return {
    method: "PUT",
    path: `/${kind}s/:name/import`,
    summary,
    input,
    upload: EXPORT_TYPE,
    output,
    status: 201,
  } as const;
}

const cursor = z.string().nullable().describe("Pass it back for the next hundred.");

/** What outlives sandboxes. These paths are relative to `/v1`. */
export const catalogOperations = {
  createTemplate: {
    method: "POST",
    path: "/templates",
    summary:
      "Make a template, for creating sandboxes `from`: of a sandbox, or by a recipe. A build gives 202, or 200 if nothing has changed.",
    input: templateInput,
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
  shareTemplate: {
    method: "PATCH",
    path: "/templates/:name",
    summary: "Let every tenant create from one of the operator's templates, or stop that. It must have a recipe.",
    input: byName.extend({ shared: z.boolean() }),
    output: template,
  },
  templateLogs: {
    method: "GET",
    path: "/templates/:name/logs",
    summary: "The output of the latest build. As events: a replay, and then what follows until the build ends.",
    input: byName,
    output: z.object({ version: z.int(), status: buildStatus, log: z.string() }),
    events: buildEvent,
  },
  exportTemplate: exportOf("template"),
  importTemplate: importOf("template", template),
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
  exportVolume: exportOf("volume"),
  importVolume: importOf("volume", volume),
  deleteVolume: {
    method: "DELETE",
    path: "/volumes/:name",
    summary: "Delete a volume that has no writer.",
    input: byName,
  },
} as const satisfies Record<string, Operation>;
