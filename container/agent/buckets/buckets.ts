import { mkdir, readdir, rmdir } from "node:fs/promises";
import { messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { Lock } from "../../../src/protocol/lock.ts";
import { MOUNT_HOST, type MountSpec } from "../../../src/protocol/mounts.ts";
import { NAME_LENGTH } from "../../../src/protocol/sync.ts";
import { Copy, removeOldCopies } from "./copy.ts";
import { Fuse } from "./fuse.ts";
import { type Mounted, mountPoints } from "./points.ts";

/** s3fs would only say that it had failed. */
async function requireReachable(name: string): Promise<void> {
  const signal = AbortSignal.timeout(LIMITS.mountMs / 3);
  const response = await fetch(`http://${MOUNT_HOST}/${name}/?list-type=2&max-keys=1`, { signal });
  const xml = await response.text();
  if (response.ok && xml.includes("<ListBucketResult")) return;
  const [, code, message] = /<Code>(.*?)<.*<Message>(.*?)</s.exec(xml) ?? [];
  throw new Error(code ? `${code}: ${message}` : "The endpoint does not answer as S3 does.");
}

/** The sandbox's mounts. */
export class Buckets {
  readonly #all = new Map<string, Mounted>();
  readonly #changes = new Lock();

  constructor() {
    removeOldCopies();
  }

  /** Mounts these, and no others. Gives why, for each path that has failed. */
  keep(specs: MountSpec[]): Promise<Record<string, string>> {
    return this.#changes.run(async () => {
      await this.#unmountAllBut(
        specs.map(({ name }) => name),
        true,
      );
      const errors: Record<string, string> = {};
      const mounting = specs.map((spec) =>
        this.#ensure(spec).catch((error) => {
          errors[spec.path] = messageOf(error).slice(0, 2000);
        }),
      );
      await Promise.all(mounting);
      return errors;
    });
  }

  /** It throws rather than lose what a program has written. */
  release(keep: string[]): Promise<void> {
    return this.#changes.run(() => this.#unmountAllBut(keep, false));
  }

  /** Says what could not be sent, if anything. */
  async flush(): Promise<string | undefined> {
    const writable = [...this.#all.values()].filter(({ spec }) => !spec.readOnly);
    const failures = await Promise.all(
      writable.map((each) => each.flush().catch((error) => `${each.spec.path}: ${messageOf(error)}`)),
    );
    return failures.find(Boolean)?.slice(0, NAME_LENGTH);
  }

  /** New credentials are tried, but need no new mount: the Worker signs with whichever it has. */
  async #ensure(spec: MountSpec): Promise<void> {
    const mounted = this.#all.get(spec.name);
    if (mounted && mounted.spec.login === spec.login) return;
    await requireReachable(spec.name);
    if (mounted) mounted.spec.login = spec.login;
    else await this.#mount(spec);
  }

  async #mount(spec: MountSpec): Promise<void> {
    const { name, path } = spec;
    const made = await mkdir(path, { recursive: true });
    if ((await readdir(path)).length > 0)
      throw new Error("The directory is not empty, and a mount would hide what is there.");
    mountPoints.add(path);
    try {
      const client = { endpoint: `http://${MOUNT_HOST}`, bucket: name, accessKeyId: "none", secretAccessKey: "none" };
      this.#all.set(name, await (spec.copy ? Copy.start(spec, new Bun.S3Client(client)) : Fuse.start(spec)));
    } catch (error) {
      // A program must not take an empty directory for the bucket.
      if (made) await rmdir(path).catch(() => {});
      mountPoints.delete(path);
      throw error;
    }
  }

  async #unmountAllBut(keep: string[], force: boolean): Promise<void> {
    for (const [name, mounted] of this.#all) {
      if (keep.includes(name)) continue;
      const { path } = mounted.spec;
      await mounted.end(force).catch((error) => {
        throw new SandloftError("UNMOUNT_FAILED", `${path} stays mounted. ${messageOf(error)}`, { path });
      });
      await rmdir(path).catch(() => {});
      this.#all.delete(name);
      mountPoints.delete(path);
    }
  }
}
