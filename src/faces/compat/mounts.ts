// Bucket mounts, with the errors of 0.x.
import { SandloftError } from "../../protocol/errors.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { type MountBucketOptions, mountOf } from "../gateway/bucket-options.ts";
import {
  BucketUnmountError,
  InvalidMountConfigError,
  MissingCredentialsError,
  S3FSMountError,
  SandboxError,
} from "./errors.ts";
import { makeError } from "./translate.ts";

function misconfigured(message: string): SandboxError {
  return makeError(InvalidMountConfigError, "INVALID_MOUNT_CONFIG", 400, message);
}

function rethrow(error: unknown): never {
  if (!(error instanceof SandboxError || error instanceof SandloftError)) throw error;
  const { code, context } = error;
  const message = error.message.replace(/^path:/, "mountPath:");
  if (context?.missing) throw makeError(MissingCredentialsError, "MISSING_CREDENTIALS", 400, message);
  if (code === "MOUNT_FAILED") throw makeError(S3FSMountError, "S3FS_MOUNT_ERROR", 500, message);
  if (code === "UNMOUNT_FAILED") throw makeError(BucketUnmountError, "BUCKET_UNMOUNT_ERROR", 500, message);
  throw code === "VALIDATION_FAILED" || code === "MOUNT_NOT_FOUND" ? misconfigured(message) : error;
}

/** In 0.x a stop forgets a mount, so programs mount again after one. Only a second mount in one container is refused. */
export class BucketMounts {
  /** By path, the container in which it was mounted. */
  readonly #made = new Map<string, string | undefined>();

  constructor(
    private readonly api: SandboxApi,
    private readonly container: () => string | undefined,
  ) {}

  async mount(
    bucket: string,
    path: string,
    options: MountBucketOptions,
    variables: Record<string, unknown>,
  ): Promise<void> {
    try {
      const mount = mountOf(bucket, path, options, variables);
      if (this.container() && this.#made.get(mount.path) === this.container())
        throw misconfigured(`Mount path "${path}" is already in use. Unmount it first.`);
      await this.api.call("mount", mount);
      this.#made.set(mount.path, this.container());
    } catch (error) {
      rethrow(error);
    }
  }

  async unmount(path: string): Promise<void> {
    await this.api.call("unmount", { path }).catch(rethrow);
    this.#made.delete(path.replace(/\/$/, ""));
  }
}
