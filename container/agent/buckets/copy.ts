import { createWriteStream, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { chmod, lstat, mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import type { S3Client } from "bun";
import { messageOf } from "../../../src/protocol/errors.ts";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { Lock } from "../../../src/protocol/lock.ts";
import { hasDotSegment, type MountSpec } from "../../../src/protocol/mounts.ts";
import { isUpload } from "../files/write.ts";
import { codeOf } from "../linux/libc.ts";
import type { Mounted } from "./points.ts";

const EVERY_MS = 1000;
const ARRIVING = ".sandloft-arriving";
/** Lists the directories that hold copies, for the agent that finds them in a snapshot. */
const NOTE = "/var/lib/sandloft-copies.json";

const copies = new Set<string>();

/** Their buckets have moved on, so they would bring deleted files back. */
export function removeOldCopies(): void {
  if (!existsSync(NOTE)) return;
  try {
    for (const path of JSON.parse(readFileSync(NOTE, "utf8"))) rmSync(path, { recursive: true, force: true });
    rmSync(NOTE);
  } catch (error) {
    console.error(error);
  }
}

function noteCopies(): void {
  writeFileSync(NOTE, JSON.stringify([...copies]));
}

function unlessGone(error: unknown): undefined {
  if (!["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "")) throw error;
}

/** Stands for what is neither a file nor a directory, and so can be no object. */
const ODD = "odd";

async function stampOf(path: string): Promise<string | undefined> {
  const found = await lstat(path, { bigint: true }).catch(unlessGone);
  if (!found || found.isDirectory()) return undefined;
  return found.isFile() ? `${found.ino} ${found.size} ${found.mtimeNs}` : ODD;
}

/** Such a file is not in the mount, and is not the bucket's to change. */
async function isBehindLink(root: string, key: string): Promise<boolean> {
  for (let parent = dirname(key); parent !== "."; parent = dirname(parent))
    if ((await lstat(join(root, parent)).catch(unlessGone))?.isSymbolicLink()) return true;
  return false;
}

async function inodeOf(path: string): Promise<bigint | undefined> {
  return (await stat(path, { bigint: true }).catch(unlessGone))?.ino;
}

/** A bucket as ordinary files, kept in step both ways. Where both sides have changed a file, the sandbox's wins. */
export class Copy implements Mounted {
  /** Each file as it was when both sides last agreed. */
  readonly #agreed = new Map<string, { etag?: string; stamp?: string }>();
  readonly #passes = new Lock();
  readonly #ended = new AbortController();
  /** The directory that they agreed on. */
  #inode: bigint | undefined;

  private constructor(
    readonly spec: MountSpec,
    private readonly bucket: S3Client,
  ) {}

  static async start(spec: MountSpec, bucket: S3Client): Promise<Copy> {
    const copy = new Copy(spec, bucket);
    copies.add(spec.path);
    noteCopies();
    await chmod(spec.path, copy.#directoryMode);
    await copy.#catchUp().catch(async (error) => {
      await copy.end(true);
      throw error;
    });
    void copy.#follow();
    return copy;
  }

  async flush(): Promise<void> {
    await this.#catchUp();
    if ((await inodeOf(this.spec.path)) === undefined) throw new Error("The directory has been moved or removed.");
  }

  get #directoryMode(): number {
    return this.spec.readOnly ? 0o555 : 0o777;
  }

  async #catchUp(): Promise<void> {
    const late = AbortSignal.timeout(LIMITS.mountMs);
    await new Promise((resolve, reject) => {
      late.addEventListener("abort", () => reject(new Error(`Copying took over ${LIMITS.mountMs / 1000} s.`)));
      this.#passes.run(() => this.#pass()).then(resolve, reject);
    });
  }

  async end(force: boolean): Promise<void> {
    if (!force && !this.spec.readOnly) await this.#catchUp();
    this.#ended.abort();
    await rm(this.spec.path, { recursive: true, force: true });
    copies.delete(this.spec.path);
    noteCopies();
  }

  async #follow(): Promise<void> {
    while (!this.#ended.signal.aborted) {
      await Bun.sleep(EVERY_MS);
      // What fails is tried again, and is told at the unmount or the sleep.
      await this.#passes.run(() => this.#pass()).catch(() => {});
    }
  }

  async #pass(): Promise<void> {
    this.#ended.signal.throwIfAborted();
    const inode = await inodeOf(this.spec.path);
    if (inode === undefined) return;
    const listed = await this.#list();
    if (!listed && this.#inode === undefined)
      throw new Error(`A copy holds at most ${LIMITS.copiedObjects} objects. Mount a prefix, or use FUSE.`);
    // The files of a directory that was moved away have not been deleted.
    if (inode !== this.#inode) this.#agreed.clear();
    this.#inode = inode;
    // A bucket that has grown too large to follow still gets what is written.
    const etags = listed ?? new Map([...this.#agreed].map(([key, { etag }]) => [key, etag]));
    const entries = await readdir(this.spec.path, { recursive: true, withFileTypes: true }).catch(() => []);
    const local = entries
      .filter((entry) => entry.isFile() && entry.name !== ARRIVING && !isUpload(entry.name))
      .map((entry) => relative(this.spec.path, join(entry.parentPath, entry.name)));
    let failure: Error | undefined;
    for (const key of new Set([...local, ...etags.keys(), ...this.#agreed.keys()])) {
      await this.#settle(key, etags.get(key)).catch((error) => {
        failure ??= new Error(`${key}: ${messageOf(error)}`);
      });
    }
    if (failure) throw failure;
  }

  async #list(): Promise<Map<string, string | undefined> | undefined> {
    const etags = new Map<string, string | undefined>();
    for (let continuationToken: string | undefined, more = true; more; ) {
      const page = await this.bucket.list({ continuationToken });
      for (const { key, eTag } of page.contents ?? [])
        if (!hasDotSegment(key) && !key.split("/").includes("")) etags.set(key, eTag);
      if (etags.size > LIMITS.copiedObjects) return undefined;
      [continuationToken, more] = [page.nextContinuationToken, page.isTruncated === true];
    }
    // A bucket can have both `a` and `a/b`. The directory then hides the object.
    for (const key of [...etags.keys()])
      for (let parent = dirname(key); parent !== "."; parent = dirname(parent)) etags.delete(parent);
    return etags;
  }

  async #settle(key: string, etag: string | undefined): Promise<void> {
    const path = join(this.spec.path, key);
    if (await isBehindLink(this.spec.path, key)) return;
    const [stamp, agreed = {}] = [await stampOf(path), this.#agreed.get(key)];
    // Its files are being removed, which must not reach the bucket.
    this.#ended.signal.throwIfAborted();
    if (stamp === ODD || (!stamp && (await inodeOf(this.spec.path)) !== this.#inode)) return;
    const [changedHere, changedThere] = [stamp !== agreed.stamp, etag !== agreed.etag];
    const sends = changedHere && !this.spec.readOnly;
    if (sends && stamp) {
      await this.bucket.write(key, Bun.file(path));
      this.#agreed.set(key, { stamp, etag: (await this.bucket.stat(key)).etag });
    } else if (sends && !changedThere) {
      await this.bucket.delete(key);
      this.#agreed.delete(key);
    } else if (etag && (changedHere || changedThere)) await this.#fetch(key, path, etag, stamp);
    else if (changedThere) {
      if (stamp) await rm(path, { force: true });
      this.#agreed.delete(key);
    }
  }

  async #fetch(key: string, path: string, etag: string, before: string | undefined): Promise<void> {
    const arriving = join(this.spec.path, ARRIVING);
    const made = await mkdir(dirname(path), { recursive: true });
    for (let each = dirname(path); made && each.length >= made.length; each = dirname(each))
      await chmod(each, this.#directoryMode);
    await pipeline(this.bucket.file(key).stream(), createWriteStream(arriving), { signal: this.#ended.signal });
    await chmod(arriving, this.spec.readOnly ? 0o444 : 0o666);
    const stamp = await stampOf(arriving);
    if ((await stampOf(path)) !== before) return rm(arriving);
    await rename(arriving, path);
    this.#agreed.set(key, { etag, stamp });
  }
}
