import * as z from "zod";
import { info, saveResult } from "./control.ts";
import { EXPORT_TYPE, importPart, leftOutOfImport } from "./export.ts";
import {
  checkpointRef,
  diff,
  flag,
  leftOutPaths,
  lostChanges,
  nothing,
  numeric,
  path,
  storageName,
  texts,
  timestamp,
} from "./fields.ts";
import { newSandboxId, sandboxId } from "./ids.ts";
import { LIMITS } from "./limits.ts";
import type { Input, Operation, Output, SandboxOperation } from "./operation.ts";
import { settings, settingsPatch } from "./settings.ts";

export const PATCH = "text/x-diff";

const note = z.string().max(8192).optional();

const checkpoint = z.object({
  id: z.string(),
  name: z.string().optional(),
  kind: z
    .enum(["manual", "exec", "undo"])
    .describe("Asked for, taken before a command or after a job, or taken before a restore or a merge."),
  note: note.describe("What its maker said of it."),
  version: z.int(),
  createdAt: timestamp,
});
export type Checkpoint = z.infer<typeof checkpoint>;
export type RestoreOutcome = Output<typeof historyOperations.restoreCheckpoint>;
export type Diff = z.infer<typeof diff>;
export type DiffOptions = Omit<
  Input<typeof historyOperations.diff>,
  "from" | "to" | "format" | "relativeTo" | "binary"
>;
export type PatchOptions = Omit<Input<typeof historyOperations.diff>, "from" | "to" | "format" | "cursor" | "limit">;
export type DiffPage = z.infer<typeof diffPage>;
export type RestoreOptions = Omit<Input<typeof historyOperations.restoreCheckpoint>, "checkpoint">;
export type MergeOptions = Omit<Input<typeof historyOperations.merge>, "from">;
export type MergeOutcome = Output<typeof historyOperations.merge>;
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

const diffPage = diff.extend({
  counts: z
    .object({
      added: z.int(),
      changed: z.int(),
      removed: z.int(),
      ignored: z.int().describe("Left out by `gitignore` or `exclude`."),
    })
    .describe("Of all pages together."),
  ignoredIn: z.array(z.string()).optional().describe("The first ten files or directories that hold what was left out."),
  cursor: z.string().optional().describe("Present if `truncated`. Give `to` as well, for pages of one state."),
});

const restartServices = z
  .boolean()
  .optional()
  .describe("True unless set. False stops no service, and ends no process.");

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
        note,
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
      restartServices,
      paths: z.array(path).min(1).max(LIMITS.editedPaths).optional().describe("Only these files and directories."),
      forgetMerges: z
        .boolean()
        .optional()
        .describe(
          "Whether merges since the checkpoint count as undone, so that they can be made again. True without `paths`.",
        ),
      note: note.describe("For the `undo` checkpoint."),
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
    summary: "What differs between two checkpoints or, without `to`, between one and now. Wakes nothing.",
    input: z
      .strictObject({
        from: checkpointRef.describe('A checkpoint\'s ID or name. In a fork, "base" is what its source has of it.'),
        to: checkpointRef.optional(),
        path: texts.optional().describe("Only these files and directories."),
        gitignore: flag.optional().describe("Leave out .git, and what git ignores."),
        exclude: texts.optional().describe("gitignore-style patterns to leave out."),
        limit: numeric(z.int().min(1).max(LIMITS.listEntries)).optional().describe("Paths in one page."),
        cursor: z.base64url().max(6000).optional(),
        format: z.enum(["paths", "patch"]).optional().describe('"patch" gives text for `git apply`, in one piece.'),
        relativeTo: path
          .optional()
          .describe("A patch covers only this directory, and its names begin there. Unless set, the persisted one."),
        binary: flag.optional().describe("False has a patch only name the binary files, and so not apply."),
      })
      .refine(
        ({ format, limit, cursor }) => format !== "patch" || (limit ?? cursor) === undefined,
        'A patch has no pages. Narrow it with "path"',
      )
      .refine(
        ({ format, relativeTo, binary }) => format === "patch" || (relativeTo ?? binary) === undefined,
        '"relativeTo" and "binary" need format=patch',
      ),
    output: diffPage.extend({ lostChanges }),
    download: PATCH,
  },
  merge: {
    method: "POST",
    path: "/merge",
    scope: "key",
    summary: "Bring in what a fork has changed, line by line. A conflict changes nothing, and names its paths.",
    input: z.strictObject({
      from: sandboxId.describe("The ID of a fork of this sandbox."),
      keepIgnored: z
        .boolean()
        .optional()
        .describe("Where both have changed what git ignores, such as a cache, keep this sandbox's, as no conflict."),
      restartServices,
    }),
    output: z.object({
      changes: diffPage,
      undo: checkpoint.describe("The state just before the merge."),
      stopped: z.array(stopped),
      leftOut: leftOutPaths,
      lostChanges: lostChanges.describe("This sandbox or the fork has lost changes, and no save has reported it."),
    }),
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
