import * as z from "zod";
import type { Duration } from "./duration.ts";
import { duration, isDuration, toMs } from "./duration.ts";
import { SandloftError } from "./errors.ts";
import { directory, env, storageName, systemText } from "./fields.ts";
import { LIMITS, MiB } from "./limits.ts";
import { mount } from "./mounts.ts";
import { network } from "./network.ts";
import { isWithin } from "./paths.ts";
import { iso } from "./time.ts";
import { WORKSPACE } from "./wire.ts";

export const SIZES = ["lite", "basic", "standard-1", "standard-2", "standard-3", "standard-4"] as const;

function areApart(paths: string[]): boolean {
  return paths.every((one, i) => paths.every((other, j) => i === j || !isWithin(one, other)));
}

const attachment = z.strictObject({ name: storageName, path: directory, readOnly: z.boolean().optional() });
export type Attachment = z.infer<typeof attachment>;

export const ATTACHMENT_FORM = "name:/path, or name:/path:ro";

export function attachmentIn(text: string): Attachment | undefined {
  const [, name, path, readOnly] = /^([^:]+):(\/.*?)(:ro)?$/.exec(text) ?? [];
  return name && path ? { name, path, ...(readOnly && { readOnly: true }) } : undefined;
}

const instant = z.iso.datetime({ offset: true });

export const settings = z.strictObject({
  persist: z
    .array(directory)
    .max(LIMITS.persistRoots)
    .refine(areApart, "must not name a directory twice, or one inside another")
    .describe("Directories kept in the object's storage until destroy. [] keeps nothing."),
  exclude: z
    .array(systemText.min(1).max(256))
    .max(LIMITS.excludePatterns)
    .describe("gitignore-style patterns left out of `persist`, relative to each directory."),
  sleepAfter: duration().describe("Idle time until save and stop."),
  destroyAfter: duration("never").describe('Idle time until everything is deleted, or "never".'),
  saveEvery: duration().describe("How often changes are saved while running."),
  expiresAt: instant.nullable().describe("A deadline that activity does not move."),
  onExpire: z.enum(["destroy", "sleep"]),
  autoWake: z.boolean().describe("Whether a call wakes a sleeping sandbox."),
  keepAlive: z.boolean().describe("Never sleep or be destroyed for idleness while running."),
  image: z
    .string()
    .min(1)
    .nullable()
    .describe("An image name from wrangler.toml; null is `default`, or else the first."),
  size: z.enum(SIZES).describe("The instance type."),
  network: network.describe('What the sandbox may reach. A change to or from "open" restarts the container.'),
  keepSystem: z.boolean().describe("Also keep the rest of the disk across a sleep, by platform snapshot."),
  keepVariables: z.boolean().describe("Keep the variables of Python contexts across a sleep."),
  storageQuota: z
    .int()
    .min(MiB)
    .max(LIMITS.bucketBytes)
    .describe("The most bytes to store, checkpoints included. Over 8 GB needs the bucket."),
  volumes: z
    .array(attachment)
    .max(LIMITS.volumes)
    .refine((all) => areApart(all.map(({ path }) => path)), "must not share a path, or lie one inside another")
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, "must not name a volume twice"),
  mounts: z
    .array(mount)
    .max(LIMITS.mounts)
    .refine((all) => areApart(all.map(({ path }) => path)), "must not share a path, or lie one inside another")
    .describe("Buckets that are mounted at each start. Their files are never saved."),
  budgetUsd: z.number().positive().nullable().describe("At this cost the sandbox is saved and stopped."),
  locationHint: z
    .enum(["wnam", "enam", "sam", "weur", "eeur", "apac", "apac-ne", "apac-se", "oc", "afr", "me"])
    .nullable()
    .describe("Where to put the sandbox's object. Best effort, and only when an ID is first used."),
  env,
  labels: z
    .record(z.string().min(1).max(128), z.string().max(1024))
    .refine((labels) => Object.keys(labels).length <= LIMITS.labels, `must be at most ${LIMITS.labels} labels`),
});

const EXPIRY_RULE = 'must be an ISO 8601 time such as 2030-01-01T00:00:00Z, a duration such as "2h", or null';

export const settingsPatch = settings
  .extend({
    expiresAt: z
      .union([z.string(), z.number()], EXPIRY_RULE)
      .refine((value) => isDuration(value) || instant.safeParse(value).success, EXPIRY_RULE)
      .nullable()
      .describe("A deadline that activity does not move: a time, or a duration from now."),
  })
  .partial();
export type Settings = z.infer<typeof settings>;
export type SettingsPatch = z.infer<typeof settingsPatch>;

/** `expiresAt` as a time. A duration counts from `since`. */
export function expiryFrom(since: number, expiresAt: Duration | null): string | null {
  return expiresAt !== null && isDuration(expiresAt) ? iso(since + toMs(expiresAt)) : (expiresAt as string | null);
}

export const DEFAULT_SETTINGS: Settings = {
  persist: [WORKSPACE],
  exclude: [],
  sleepAfter: "10m",
  destroyAfter: "30d",
  saveEvery: "10s",
  expiresAt: null,
  onExpire: "destroy",
  autoWake: true,
  keepAlive: false,
  image: null,
  size: "standard-1",
  network: "open",
  keepSystem: false,
  keepVariables: false,
  storageQuota: LIMITS.storedBytes,
  volumes: [],
  mounts: [],
  budgetUsd: null,
  locationHint: null,
  env: {},
  labels: {},
};

/** An empty list of `names` stands for a deployment that fixes its image. */
export function requireImage(names: string[], image: string | null | undefined): void {
  if (!image || names.length === 0 || names.includes(image)) return;
  const message = `image: ${JSON.stringify(image)} is not in wrangler.toml, which has ${names.join(", ")}.`;
  throw new SandloftError("VALIDATION_FAILED", message);
}
