import * as z from "zod";
import { info, saveResult } from "./control.ts";
import { EXPORT_TYPE, importPart, leftOutOfImport } from "./export.ts";
import { checkpointRef, diff, leftOutPaths, lostChanges, nothing, numeric, storageName, timestamp } from "./fields.ts";
import { newSandboxId } from "./ids.ts";
import type { Operation, Output, SandboxOperation } from "./operation.ts";
import { settings, settingsPatch } from "./settings.ts";

const checkpoint = z.object({
  id: z.string(),
  name: z.string().optional(),
  kind: z.enum(["manual", "exec", "undo"]).describe("Asked for, taken before a command, or taken before a restore."),
  version: z.int(),
  createdAt: timestamp,
});
export type Checkpoint = z.infer<typeof checkpoint>;
export type RestoreOutcome = Output<typeof historyOperations.restoreCheckpoint>;
export type Diff = z.infer<typeof diff>;
export type WithLoss<T> = T & { lostChanges?: boolean };

const verification = z.object({ ok: z.boolean(), versions: z.int(), chunks: z.int(), problems: z.array(z.string()) });
export type Verification = z.infer<typeof verification>;

const stopped = z.union([
  z.object({ kind: z.literal("service"), name: z.string() }).describe("It has started again."),
  z.object({ kind: z.literal("cmd") }).describe("The image's CMD, which has started again."),
  z
    .object({ kind: z.literal("process"), pid: z.int(), command: z.string(), path: z.string() })
    .describe("It was ended with all under it, since it had `path` open for writing."),
]);

const byCheckpoint = z.strictObject({ checkpoint: checkpointRef });

export const historyOperations = {
  createCheckpoint: {
    method: "POST",
    path: "/checkpoints",
    scope: "write",
    summary: "Save, and keep that version until the checkpoint is deleted.",
    input: z
      .strictObject({
        name: checkpointRef.optional(),
        automatic: z.boolean().optional().describe("Let it give way to later ones, as those that `exec` takes do."),
      })
      .refine(({ name, automatic }) => !name || !automatic, "An automatic checkpoint has no name"),
    output: checkpoint.extend(saveResult.shape),
    status: 201,
  },
  listCheckpoints: {
    method: "GET",
    path: "/checkpoints",
    scope: "read",
    summary: "List the checkpoints, oldest first.",
    input: nothing,
    output: z.object({ checkpoints: z.array(checkpoint) }),
  },
  deleteCheckpoint: {
    method: "DELETE",
    path: "/checkpoints/:checkpoint",
    scope: "write",
    summary: "Delete a checkpoint.",
    input: byCheckpoint,
  },
  restoreCheckpoint: {
    method: "POST",
    path: "/checkpoints/:checkpoint/restore",
    scope: "write",
    summary: "Put the persisted directories back as they were. Services stop first, and start again after.",
    input: byCheckpoint.extend({
      restartServices: z.boolean().optional().describe("True unless set. False stops no service, and ends no process."),
    }),
    output: z.object({
      restored: checkpoint,
      undo: checkpoint.describe("The state just before the restore."),
      stopped: z.array(stopped),
      leftOut: leftOutPaths,
      lostChanges,
    }),
  },
  diff: {
    method: "GET",
    path: "/diff",
    scope: "read",
    summary: "The paths that differ between two checkpoints or, without `to`, between one and now.",
    input: z.strictObject({ from: checkpointRef, to: checkpointRef.optional() }),
    output: diff.extend({ lostChanges }),
  },
  fork: {
    method: "POST",
    path: "/fork",
    scope: "key",
    summary: "Copy the files and settings to a new, independent sandbox, which sleeps until its first call.",
    input: settingsPatch.extend({ id: newSandboxId.optional(), checkpoint: checkpointRef.optional() }),
    output: info.extend({
      lostChanges: lostChanges.describe("The source has lost changes, and no save has reported it."),
    }),
    status: 201,
  },
  export: {
    method: "GET",
    path: "/export",
    scope: "key",
    summary: "The files, checkpoints, settings and services as one file for `import`, without secrets. Wakes nothing.",
    input: nothing,
    download: EXPORT_TYPE,
  },
  verify: {
    method: "POST",
    path: "/verify",
    scope: "key",
    summary: "Read and check everything that is stored.",
    input: nothing,
    output: verification,
  },
  refreshVolume: {
    method: "POST",
    path: "/volumes/:name/refresh",
    scope: "write",
    summary: "Bring a read-only volume up to its latest version.",
    input: z.strictObject({ name: storageName }),
    output: z.object({ version: z.int() }),
  },
} as const satisfies Record<string, SandboxOperation>;

/** The one operation under a sandbox's path that makes the sandbox. It needs the API key. */
export const importOperation = {
  method: "PUT",
  path: "/import",
  summary: "Make a sandbox from an export. It sleeps until its first call. A damaged file creates nothing.",
  input: importPart.extend({
    image: z.string().min(1).optional().describe("In place of the one that the file names."),
    storageQuota: numeric(settings.shape.storageQuota).optional().describe("Likewise."),
  }),
  upload: EXPORT_TYPE,
  output: info.extend({ leftOut: leftOutOfImport }),
  status: 201,
} as const satisfies Operation;
