// Buckets that appear as directories. The sandbox speaks S3 to a host of ours, where the Worker holds the credentials.
import * as z from "zod";
import { directory, systemText } from "./fields.ts";
import type { SandboxOperation } from "./operation.ts";

export const MOUNT_HOST = "buckets.sandloft.internal";

export function hasDotSegment(key: string): boolean {
  return /(^|[/\\])\.\.?([/\\]|$)/.test(key);
}

const credential = z.string().regex(/^[!-~]{1,4096}$/, "must be printable ASCII, with no spaces");
const credentials = z.strictObject({
  accessKeyId: credential,
  secretAccessKey: credential,
  sessionToken: credential.optional(),
});
export type Credentials = z.infer<typeof credentials>;

export const mount = z
  .strictObject({
    path: directory.describe("It must be empty, or not there."),
    bucket: z.string().min(1).max(128).describe("With `endpoint`, a bucket's name. Without, that of an R2 binding."),
    endpoint: z
      .string()
      .max(512)
      .regex(/^https?:\/\/[^\s/@?#]+(\/[^\s?#]*)?$/, "must be an http or https URL, with no credentials or query")
      .refine(URL.canParse, "must be a URL")
      .optional()
      .describe("A server that speaks S3."),
    region: z
      .string()
      .regex(/^[\w-]{1,64}$/, "must be a region's name")
      .optional()
      .describe("Unless set, as the endpoint suggests."),
    credentials: credentials.optional().describe("Write-only. Leave them out to keep those that are stored."),
    prefix: systemText
      .max(512)
      .refine((text) => !hasDotSegment(text) && text.isWellFormed(), 'must have no "." or ".." in it')
      .optional()
      .describe("The folder of the bucket to show. Nothing outside it can be reached."),
    readOnly: z.boolean().optional(),
    copy: z.boolean().optional().describe("Keep a copy in step each second, in place of FUSE."),
    s3fsOptions: z
      .array(
        systemText
          .max(256)
          .refine(
            (text) => !/(^|,)(passwd_file|url|host|bucket)(=|,|$)/.test(text),
            'cannot set "passwd_file" or "url", since the Worker holds those',
          ),
      )
      .max(32)
      .optional(),
  })
  .superRefine((given, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: "custom", path: [field], message });
    if (given.endpoint === undefined) {
      for (const field of ["credentials", "region"] as const) if (given[field]) refuse(field, 'needs "endpoint"');
    } else if (!/^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/.test(given.bucket)) {
      refuse("bucket", "must be at most 63 lowercase letters, digits, dots or hyphens");
    }
    if (given.copy && given.s3fsOptions?.length) refuse("s3fsOptions", "a copy does not use s3fs");
  });
export type Mount = z.infer<typeof mount>;

/** What the agent is told of a mount. `name` is the bucket's at `MOUNT_HOST`, and changes with any of the rest. */
export type MountSpec = Pick<Mount, "path" | "readOnly" | "copy" | "s3fsOptions"> & {
  name: string;
  /** Changes with the credentials, and is too short to tell anything of them. */
  login: string;
};

export const mountOperations = {
  mount: {
    method: "POST",
    path: "/mounts",
    scope: "key",
    summary: "Mount a bucket, in place of any at that path, and add it to `mounts`. A failure adds nothing.",
    input: mount,
  },
  unmount: {
    method: "DELETE",
    path: "/mounts",
    scope: "key",
    summary: "Unmount a bucket that no program is using, and take it out of `mounts`.",
    input: z.strictObject({ path: directory }),
  },
} as const satisfies Record<string, SandboxOperation>;
