import { realpathSync, statSync } from "node:fs";
import type { Subprocess } from "bun";
import { LIMITS } from "../../../src/protocol/limits.ts";
import { fromByteString } from "../../../src/protocol/manifest.ts";
import { MOUNT_HOST, type MountSpec } from "../../../src/protocol/mounts.ts";
import { IMAGE_ENV } from "../environment.ts";
import { type LiveProcess, newMark, newScope } from "../linux/marks.ts";
import { Mounts } from "../linux/mounts.ts";
import { spawnMarked } from "../linux/spawn.ts";
import { requireTool, runTool } from "../tool.ts";
import type { Mounted } from "./points.ts";

const MARK = newMark(newScope());
const AGAIN_MS = 1000;
const WITHOUT_FUSE = 'Use "localBucket: true" with mountBucket, or "copy": true in a mount, which need no FUSE.';

/** The Worker signs for itself, but s3fs does not start without keys. Its releases differ in their names. */
const KEYS = ["AWSACCESSKEYID", "AWSSECRETACCESSKEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const OPTIONS = [
  `url=http://${MOUNT_HOST}`,
  "use_path_request_style",
  // R2 wants parts of one size.
  "nomixupload",
  // For every user, and for objects that were not written through a mount and so have no mode.
  "allow_other",
  "umask=0000",
  "complement_stat",
  // Otherwise another writer's change would stay hidden for a quarter of an hour.
  "stat_cache_expire=5",
];

export function servesMount({ mark }: LiveProcess): boolean {
  return mark === MARK;
}

/** A bucket through s3fs, which sends a file when that is closed. */
export class Fuse implements Mounted {
  #child: Subprocess | undefined;
  readonly #first: string;

  private constructor(readonly spec: MountSpec) {
    this.#first = realpathSync(spec.path);
  }

  static async start(spec: MountSpec): Promise<Fuse> {
    if (!statSync("/dev/fuse", { throwIfNoEntry: false }))
      throw new Error(`This container has no FUSE, as under plain \`wrangler dev\`. ${WITHOUT_FUSE}`);
    const fuse = new Fuse(spec);
    await fuse.#launch();
    return fuse;
  }

  async flush(): Promise<void> {}

  async end(force: boolean): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    const { exitCode, stderr } = await this.#unmount(force);
    if (exitCode !== 0 && !force && this.#isMounted) {
      this.#child = child;
      throw new Error(`A program is using it (${stderr}).`);
    }
    if (force) child?.kill("SIGKILL");
  }

  get #isMounted(): boolean {
    return Mounts.now().buckets.has(this.spec.name);
  }

  get #point(): string {
    const now = Mounts.now().buckets.get(this.spec.name);
    return now === undefined ? this.#first : fromByteString(now);
  }

  #unmount(lazily: boolean): ReturnType<typeof runTool> {
    return runTool(["umount", ...(lazily ? ["--lazy"] : []), "--no-canonicalize", this.#point]);
  }

  async #launch(): Promise<void> {
    const { name, readOnly, s3fsOptions = [] } = this.spec;
    const options = [...OPTIONS, ...(readOnly ? ["ro"] : []), ...s3fsOptions, `fsname=${name}`, "subtype=s3fs"].flatMap(
      (each) => ["-o", each],
    );
    const env = { ...IMAGE_ENV, ...Object.fromEntries(KEYS.map((key) => [key, "none"])) };
    const child = spawnMarked([requireTool("s3fs"), name, this.#point, "-f", ...options], MARK, {
      cwd: "/",
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    let said = "";
    const ended = (async () => {
      for await (const text of (child.stderr as ReadableStream).pipeThrough(new TextDecoderStream()))
        said = (said + text).slice(-500);
      await child.exited;
      return true;
    })();
    for (const giveUpAt = performance.now() + LIMITS.mountMs / 2; !this.#isMounted; ) {
      if (performance.now() > giveUpAt) child.kill("SIGKILL");
      if (await Promise.race([ended, Bun.sleep(10)]))
        throw new Error(`s3fs ended: ${said.trim()}${/fuse.*(permi|device)/i.test(said) ? `. ${WITHOUT_FUSE}` : ""}`);
    }
    this.#child = child;
    void ended.then(() => this.#mend(child)).catch(console.error);
  }

  /** An s3fs that is killed leaves a directory on which every call fails. */
  async #mend(dead: Subprocess): Promise<void> {
    await Bun.sleep(AGAIN_MS);
    if (this.#child !== dead) return;
    await this.#unmount(true);
    if (this.#child === dead) await this.#launch();
  }
}
