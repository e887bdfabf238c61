import * as z from "zod";
import { concat } from "../../protocol/bytes.ts";
import { messageOf } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import { validate } from "../../protocol/operation.ts";
import { isWithin } from "../../protocol/paths.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import * as errors from "./errors.ts";
import { makeError } from "./translate.ts";
import type { BackupOptions, DirectoryBackup, RestoreBackupResult } from "./types.ts";

const ALLOWED = ["/workspace", "/home", "/tmp", "/var/tmp", "/app"];
/** R2 wants every part but the last to be of one size, and takes 10,000 of them. */
const PART_BYTES = 8 * MiB;
/** So that a backup cannot lapse while it is being restored. */
const EXPIRY_MARGIN_MS = 60_000;

const dir = z
  .string()
  .refine((path) => !path.split("/").includes("..") && !path.includes("\0"), 'must not contain ".." or NUL')
  .refine((path) => ALLOWED.some((root) => isWithin(path, root)), `must be an absolute path in ${ALLOWED.join(", ")}`);

const backupOptions = z.strictObject({
  dir,
  name: z
    .string()
    .max(256)
    .regex(/^\P{Cc}*$/u, "must not contain control characters")
    .optional(),
  ttl: z.number().positive().default(259_200),
  gitignore: z.boolean().optional(),
  excludes: z.array(z.string().min(1)).optional(),
  compression: z
    .strictObject({ format: z.enum(["lz4", "gzip", "zstd"]).optional(), threads: z.int().min(1).optional() })
    .optional(),
  multipart: z.boolean().optional(),
  localBucket: z.boolean().optional(),
});
const handle = z.object({ id: z.uuid(), dir, localBucket: z.boolean().optional() });

function checked<S extends z.ZodType>(
  schema: S,
  value: unknown,
  bucket: R2Bucket | undefined,
): [z.output<S>, R2Bucket] {
  try {
    const input = validate(schema, value);
    if (bucket) return [input, bucket];
    throw new Error("Backups need an R2 binding named BACKUP_BUCKET. Add it to wrangler.toml, or use checkpoints.");
  } catch (error) {
    throw makeError(errors.InvalidBackupConfigError, "INVALID_BACKUP_CONFIG", 400, messageOf(error));
  }
}

/** Gives the size stored. The archive's size is not known beforehand, so it goes in parts. */
async function upload(bucket: R2Bucket, key: string, body: ReadableStream<Uint8Array>): Promise<number> {
  const parts: R2UploadedPart[] = [];
  let multipart: R2MultipartUpload | undefined;
  let [held, size]: [Uint8Array[], number] = [[], 0];
  try {
    for await (const piece of body) {
      held.push(piece);
      for (size += piece.length; size - parts.length * PART_BYTES > PART_BYTES; ) {
        const all = concat(held);
        held = [all.slice(PART_BYTES)];
        multipart ??= await bucket.createMultipartUpload(key);
        parts.push(await multipart.uploadPart(parts.length + 1, all.subarray(0, PART_BYTES)));
      }
    }
    if (multipart) await multipart.complete([...parts, await multipart.uploadPart(parts.length + 1, concat(held))]);
    else await bucket.put(key, concat(held));
    return size;
  } catch (error) {
    await multipart?.abort();
    throw error;
  }
}

export async function createBackup(
  api: SandboxApi,
  binding: R2Bucket | undefined,
  given: BackupOptions,
): Promise<DirectoryBackup> {
  const [{ dir, name, ttl, gitignore, excludes, compression, localBucket }, bucket] = checked(
    backupOptions,
    given,
    binding,
  );
  const id = crypto.randomUUID();
  try {
    const filters = {
      exclude: excludes,
      gitignore,
      compress: compression?.format ?? "zstd",
      threads: compression?.threads,
    };
    const archive = await api.send("readArchive", { path: dir, ...filters });
    const sizeBytes = await upload(bucket, `backups/${id}/data.tar`, archive.body as ReadableStream<Uint8Array>);
    const meta = { id, dir, name: name ?? null, sizeBytes, ttl, createdAt: new Date().toISOString() };
    await bucket.put(`backups/${id}/meta.json`, JSON.stringify(meta));
  } catch (error) {
    throw makeError(
      errors.BackupCreateError,
      "BACKUP_CREATE_FAILED",
      500,
      `The backup of ${dir} failed: ${messageOf(error)}`,
      { dir },
    );
  }
  return localBucket ? { id, dir, localBucket } : { id, dir };
}

export async function restoreBackup(
  api: SandboxApi,
  binding: R2Bucket | undefined,
  given: DirectoryBackup,
): Promise<RestoreBackupResult> {
  const [{ id, dir, localBucket }, bucket] = checked(handle, given, binding);
  const context = { backupId: id, dir };
  const failed = (cause: string): Error =>
    makeError(
      errors.BackupRestoreError,
      "BACKUP_RESTORE_FAILED",
      500,
      `Backup ${id} could not be restored: ${cause}`,
      context,
    );
  const meta = await (await bucket.get(`backups/${id}/meta.json`))?.json<{ ttl: number; createdAt: string }>();
  if (meta && Date.now() + EXPIRY_MARGIN_MS > Date.parse(meta.createdAt) + meta.ttl * 1000) {
    throw makeError(errors.BackupExpiredError, "BACKUP_EXPIRED", 400, `Backup ${id} has expired.`, context);
  }
  const archive = meta && (await bucket.get(`backups/${id}/data.tar`));
  if (!archive && (await bucket.head(`backups/${id}/data.sqsh`))) {
    throw failed("@cloudflare/sandbox made it, as squashfs. Write data.sqsh into the sandbox and run unsquashfs.");
  }
  if (!archive)
    throw makeError(errors.BackupNotFoundError, "BACKUP_NOT_FOUND", 404, `Backup not found: ${id}.`, context);
  try {
    await api.call("writeArchive", { path: dir, replace: !localBucket }, { body: archive.body });
  } catch (error) {
    throw failed(messageOf(error));
  }
  return { success: true, dir, id };
}
