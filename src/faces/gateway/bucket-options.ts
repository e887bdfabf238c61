// The options of 0.x's `mountBucket`, which its bridge takes too, as a mount of ours.
import * as z from "zod";
import { SandloftError } from "../../protocol/errors.ts";
import { type Mount, mount } from "../../protocol/mounts.ts";
import { validate } from "../../protocol/operation.ts";

export type BucketProvider = "r2" | "s3" | "gcs";
export interface BucketCredentials {
  accessKeyId: string;
  secretAccessKey: string;
}
export interface LocalMountBucketOptions {
  localBucket: true;
  prefix?: string;
  readOnly?: boolean;
}
export interface RemoteMountBucketOptions extends Omit<LocalMountBucketOptions, "localBucket"> {
  endpoint?: string;
  provider?: BucketProvider;
  credentials?: BucketCredentials;
  credentialProxy?: boolean;
  s3fsOptions?: string[];
}
export type MountBucketOptions = LocalMountBucketOptions | RemoteMountBucketOptions;

/** The Worker always signs, whatever `credentialProxy` says, and every provider takes the same requests. */
const options = z.object({
  localBucket: z.boolean().optional(),
  endpoint: z.string().optional(),
  prefix: z.string().startsWith("/", 'must start with "/"').optional(),
  readOnly: z.boolean().optional(),
  credentials: z
    .object({ accessKeyId: z.string(), secretAccessKey: z.string(), sessionToken: z.string().optional() })
    .optional(),
  s3fsOptions: z.array(z.string()).optional(),
});

/** `variables` is where to look for credentials that the options lack. */
export function mountOf(bucket: string, path: string, given: unknown, variables: Record<string, unknown>): Mount {
  const { localBucket, ...rest } = validate(options, given);
  const fromVariables = ["AWS", "R2"]
    .map((kind) => ({
      accessKeyId: variables[`${kind}_ACCESS_KEY_ID`],
      secretAccessKey: variables[`${kind}_SECRET_ACCESS_KEY`],
    }))
    .find((pair) => pair.accessKeyId && pair.secretAccessKey);
  const credentials = rest.credentials ?? (rest.endpoint === undefined ? undefined : fromVariables);
  const whole = validate(mount, { ...rest, bucket, path, credentials, copy: localBucket });
  if (whole.endpoint === undefined || credentials) return whole;
  const message = "No credentials were found. Pass `credentials`, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
  throw new SandloftError("VALIDATION_FAILED", message, { missing: "credentials" });
}
