import * as z from "zod";
import { errorEvent } from "./commands.ts";
import { checkpointRef, flag, name, numeric, path, systemText, texts, timeoutMs, timestamp } from "./fields.ts";
import type { SandboxOperation } from "./operation.ts";
import { BYTES } from "./wire.ts";

const session = name.optional().describe("Resolve a relative path against this session's directory, not /workspace.");
const user = name
  .optional()
  .describe('Resolve a relative path, or "~", against this user\'s home. What is made belongs to that user.');
const atPath = z.strictObject({ path, session, user });
const details = flag.optional().describe("Add each entry's `details`. This needs the container.");

/** What is read from the store needs no container: a checkpoint's files always, and a sleeping sandbox's. */
const readAt = atPath.extend({
  checkpoint: checkpointRef.optional().describe("Read this checkpoint, not the present."),
});

const fileType = z.enum(["file", "directory", "symlink", "other"]);
const fileEntry = z.object({
  name: z.string(),
  path: z.string(),
  type: fileType,
  size: z.int(),
  mode: z.int().describe("The permission bits."),
  modifiedAt: timestamp,
  target: z.string().optional().describe("Where a symlink points."),
  details: z
    .object({
      owner: z.string(),
      group: z.string(),
      attributes: z.record(z.string(), z.string()).describe("The `user.*` extended attributes."),
      resolved: z.string().optional().describe("Where a symlink leads in the end, unless it is broken."),
      targetType: fileType.optional(),
    })
    .optional(),
});
export type FileEntry = z.infer<typeof fileEntry>;

const TRIADS = ["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"];

/** As `ls -l` shows them, less the letter for the type. */
export function permissionsOf(mode: number): string {
  return `${TRIADS[(mode >> 6) & 7]}${TRIADS[(mode >> 3) & 7]}${TRIADS[mode & 7]}`;
}

const attributes = z.record(z.string().regex(/^user\.[^\0]{1,250}$/), z.string());
function isAttributes(text: string): boolean {
  try {
    return attributes.safeParse(JSON.parse(text)).success;
  } catch {
    return false;
  }
}

const watchFields = {
  attributes: flag.optional().describe("Report changes of mode, owner and times too."),
  recursive: flag.optional().describe("True unless set."),
  include: texts.optional().describe("Globs with *, ** and ?."),
  exclude: texts.optional().describe("Unless set: .git, node_modules and .DS_Store."),
};
function hasOneFilter({ include, exclude }: { include?: string[]; exclude?: string[] }): boolean {
  return !include?.length || !exclude?.length;
}
const ONE_FILTER = '"include" and "exclude" cannot be used together';
const watchInput = atPath.extend(watchFields).refine(hasOneFilter, ONE_FILTER);
export type WatchInput = z.infer<typeof watchInput>;

const changeEvent = z.object({
  type: z.literal("event"),
  eventType: z.enum(["create", "modify", "delete", "move_from", "move_to", "attrib"]),
  path: z.string(),
  isDirectory: z.boolean(),
  timestamp,
});
export type ChangeEvent = z.infer<typeof changeEvent>;

const watchEvent = z.union([
  z.object({ type: z.literal("watching"), path: z.string(), watchId: z.string() }),
  changeEvent,
  z.object({ type: z.literal("stopped"), reason: z.string() }),
  errorEvent,
]);
export type WatchEvent = z.infer<typeof watchEvent>;

const changes = z.object({
  status: z.enum(["unchanged", "changed", "resync"]),
  version: z.string(),
  reason: z.enum(["expired", "restarted"]).optional(),
});
export type Changes = z.infer<typeof changes>;

export const TAR = "application/x-tar";

export const fileOperations = {
  readFile: {
    method: "GET",
    path: "/files",
    scope: "read",
    summary: "Download a file of any size. Honours one Range.",
    input: readAt,
    download: BYTES,
  },
  writeFile: {
    method: "PUT",
    path: "/files",
    scope: "write",
    summary:
      "Write a file of any size, so that no reader sees half of it. Makes parent directories. A file keeps its inode and mode.",
    input: atPath.extend({
      mode: z
        .string()
        .regex(/^0?[0-7]{3,4}$/, 'must be octal, such as "644"')
        .optional(),
      attributes: z
        .string()
        .max(4000)
        .refine(isAttributes, 'must be JSON such as {"user.note":"text"}')
        .optional()
        .describe("The file's `user.*` extended attributes. Unless set, it keeps those that it has."),
      ifSha256: z
        .string()
        .regex(/^[0-9a-f]{64}$/, "must be 64 lowercase hex digits")
        .optional()
        .describe("Write only if the file still has this content, which may be at most 8 MiB."),
      upload: z
        .string()
        .regex(/^[a-z0-9]{8,32}$/, "must be 8-32 lowercase letters or digits")
        .optional()
        .describe("For a file in parts: a name of your choice, the same for each."),
      offset: numeric(z.int().min(0)).optional().describe("Where this part begins."),
      more: flag.optional().describe("More parts follow. The file appears with the last."),
    }),
    upload: BYTES,
    output: z.object({ path: z.string(), size: z.int() }),
  },
  deleteFile: {
    method: "DELETE",
    path: "/files",
    scope: "write",
    summary: "Delete a file or, with `recursive`, a directory.",
    input: atPath.extend({ recursive: flag.optional() }),
  },
  stat: {
    method: "GET",
    path: "/stat",
    scope: "read",
    summary: "Describe a path; with `follow`, what a symlink points to.",
    input: readAt.extend({ follow: flag.optional(), details }),
    output: fileEntry,
  },
  listDirectory: {
    method: "GET",
    path: "/dir",
    scope: "read",
    summary: "List a directory, sorted by name.",
    input: readAt.extend({
      recursive: flag.optional(),
      depth: numeric(z.int().min(1)).optional().describe("How many levels to list, in place of `recursive`."),
      details,
      prune: texts.optional().describe("Names of directories that are listed and not entered."),
      hidden: flag.optional().describe("False leaves out entries whose own name begins with a dot."),
    }),
    output: z.object({ path: z.string(), entries: z.array(fileEntry) }),
  },
  makeDirectory: {
    method: "POST",
    path: "/dir",
    scope: "write",
    summary: "Make a directory.",
    input: atPath.extend({ recursive: flag.optional() }),
    output: z.object({ path: z.string() }),
    status: 201,
  },
  move: {
    method: "POST",
    path: "/move",
    scope: "write",
    summary: "Move or rename, as mv does.",
    input: z.strictObject({
      from: path,
      to: path,
      session,
      user,
      exact: z
        .boolean()
        .optional()
        .describe("`to` is the new path, even if it is a directory, and its parents are made."),
    }),
    output: z.object({ path: z.string() }),
  },
  readArchive: {
    method: "GET",
    path: "/archive",
    scope: "read",
    summary: "Download a directory's contents as a tar stream.",
    input: readAt.omit({ user: true }).extend({
      exclude: texts.optional().describe("gitignore-style patterns to leave out."),
      gitignore: flag.optional().describe("Leave out what git ignores, if the directory is in a repository."),
      outsideGit: flag.optional().describe("With `gitignore`: honour .gitignore files outside a repository too."),
      sparse: flag.optional().describe("False writes holes out as zeros, for a reader that lacks GNU tar's form."),
      compress: z.enum(["gzip", "zstd", "lz4"]).optional(),
      threads: numeric(z.int().min(1).max(256)).optional().describe("The most threads that compression may use."),
    }),
    download: TAR,
  },
  writeArchive: {
    method: "PUT",
    path: "/archive",
    scope: "write",
    summary: "Unpack a tar stream, plain or compressed, into a directory.",
    input: atPath.omit({ user: true }).extend({
      replace: flag.optional().describe("Once it is all unpacked, remove what was there before."),
      from: path.optional().describe("Unpack this file in the sandbox, in place of the body."),
    }),
    upload: TAR,
    output: z.object({ path: z.string() }),
  },
  watch: {
    method: "GET",
    path: "/watch",
    scope: "read",
    summary: "Stream the changes under a directory. The reply begins once the watch is live.",
    input: watchInput,
    events: watchEvent,
    passive: true,
  },
  createWatcher: {
    method: "POST",
    path: "/watchers",
    scope: "read",
    summary: "Begin a watch whose events are kept until they are asked for.",
    input: watchInput,
    output: z.object({ id: z.string() }),
    status: 201,
  },
  pollWatcher: {
    method: "POST",
    path: "/watchers/:id/poll",
    scope: "read",
    summary: "The events since the last call.",
    input: z.strictObject({ id: name }),
    output: z.object({ path: z.string(), events: z.array(changeEvent), stopped: z.string().optional() }),
  },
  deleteWatcher: {
    method: "DELETE",
    path: "/watchers/:id",
    scope: "read",
    summary: "End such a watch.",
    input: z.strictObject({ id: name }),
  },
  checkChanges: {
    method: "POST",
    path: "/changes",
    scope: "read",
    summary: "Whether anything under a directory changed since an earlier answer's `version`.",
    input: atPath.extend({ ...watchFields, since: z.string().max(256).optional() }).refine(hasOneFilter, ONE_FILTER),
    output: changes,
  },
  gitClone: {
    method: "POST",
    path: "/git/clone",
    scope: "exec",
    summary: "Clone a repository, blobless. Credentials in the URL reach no error, log or file.",
    input: z.strictObject({
      url: systemText.min(1).max(4096),
      branch: systemText.min(1).max(256).optional(),
      path: path.optional().describe("Unless set: the repository's name under /workspace."),
      depth: z.int().min(1).optional(),
      timeoutMs: timeoutMs.optional(),
      session,
    }),
    output: z.object({ url: z.string(), branch: z.string(), path: z.string() }),
  },
} as const satisfies Record<string, SandboxOperation>;
