import { existsSync, mkdirSync, realpathSync, renameSync, statSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { concat, streamOf } from "../../../src/protocol/bytes.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { fileError } from "../../../src/protocol/file-errors.ts";
import { type fileOperations, TAR } from "../../../src/protocol/files.ts";
import { toByteString } from "../../../src/protocol/manifest.ts";
import type { Input } from "../../../src/protocol/operation.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import { mountPoints } from "../buckets/points.ts";
import { IMAGE_ENV } from "../environment.ts";
import { Mounts } from "../linux/mounts.ts";
import { bytesOf, namesIn } from "../linux/paths.ts";
import { Pace } from "../pace.ts";
import { scan } from "../sync/scan.ts";
import { requireTool, runTool } from "../tool.ts";
import { removeTree } from "./directories.ts";
import { isUpload, makeDirectories, uploadName } from "./write.ts";

/** GNU tar's code for a file that changed while it was read. The archive is still sound. */
const FILES_CHANGED = 1;

async function ignoredByGit(directory: string, outsideGit = false): Promise<string[]> {
  const git = (...args: string[]): Bun.Subprocess<"ignore", "pipe", "ignore"> =>
    Bun.spawn([requireTool("git"), ...args], { cwd: directory, env: IMAGE_ENV, stdio: ["ignore", "pipe", "ignore"] });
  const list = async (...options: string[]): Promise<string[]> => {
    const found = git(...options, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory");
    const names = (await found.stdout.text()).split("\0").filter(Boolean);
    return names.map((name) => `${directory}/${name.replace(/\/$/, "")}`);
  };
  if (!outsideGit || (await git("rev-parse").exited) === 0) return list();
  // git reads the rules only with a repository, so it gets an empty one.
  const scratch = await mkdtemp("/tmp/sandloft-git-");
  try {
    await git("init", "--quiet", "--bare", "--template=", scratch).exited;
    return await list(`--git-dir=${scratch}`, "--work-tree=.");
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

export async function readArchive(path: string, options: Input<typeof fileOperations.readArchive>): Promise<Response> {
  if (!statSync(path).isDirectory()) throw fileError("ENOTDIR", path);
  const root = realpathSync(path).replace(/\/$/, "");
  const { compress, threads = 1, exclude = [] } = options;
  const compressor = compress && `${requireTool(compress)}${compress === "zstd" ? ` -T${threads}` : ""}`;
  const found = await scan(
    { roots: [root], exclude, skip: options.gitignore ? await ignoredByGit(root, options.outsideGit) : [] },
    new Pace(),
  );
  const prefix = toByteString(root).length;
  const names = bytesOf(found.map((each) => `.${each.path.slice(prefix)}\0`).join(""));

  const argv = [
    requireTool("tar"),
    "--create",
    ...(options.sparse === false ? [] : ["--sparse"]),
    "--blocking-factor=128",
    "--ignore-failed-read",
  ];
  if (compressor) argv.push(`--use-compress-program=${compressor}`);
  argv.push("--null", "--no-recursion", "--files-from=-");
  const tar = Bun.spawn(argv, { cwd: path, env: IMAGE_ENV, stdio: [names, "pipe", "ignore"] });
  async function* archive(): AsyncGenerator<Uint8Array> {
    yield* tar.stdout;
    const exitCode = await tar.exited;
    // Breaking the stream is the only way left to say that the archive is incomplete.
    if (exitCode > FILES_CHANGED) throw new Error(`tar failed on ${path} with code ${exitCode}.`);
  }
  const body = streamOf(archive(), () => tar.kill());
  return new Response(body, { headers: { "content-type": TAR } });
}

const COMPRESSION: Record<string, string> = {
  "1f8b": "--gzip",
  "28b52ffd": "--zstd",
  fd377a585a00: "--xz",
  "425a68": "--bzip2",
  "04224d18": "--use-compress-program=lz4",
};
const TAR_BLOCK = 512;

function invalid(reason: string): SandloftError {
  return new SandloftError("INVALID_ARCHIVE", `The archive could not be unpacked: ${reason}`);
}

async function unpack(path: string, request: Pick<Request, "body" | "signal">): Promise<void> {
  const reader = (request.body ?? new Blob([]).stream()).getReader();
  let start = new Uint8Array();
  while (start.length < TAR_BLOCK) {
    const { done, value } = await reader.read();
    if (done) break;
    start = concat([start, value]);
  }
  // tar cannot tell the compression of a pipe, and takes less than a block for an empty archive.
  const magic = start.subarray(0, 6).toHex();
  const plain = Buffer.from(start.subarray(257, 262)).toString() === "ustar";
  const flags = Object.entries(COMPRESSION).flatMap(([mark, flag]) => (!plain && magic.startsWith(mark) ? [flag] : []));
  if (flags.length === 0 && start.length < TAR_BLOCK) throw invalid("the body is not a tar archive.");

  async function* body(): AsyncGenerator<Uint8Array> {
    yield start;
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  }
  makeDirectories(path);
  // The owners on the sender's machine mean nothing here, and git distrusts a repository that has them.
  const argv = ["tar", "--extract", "--no-same-owner", "--same-permissions", "--warning=none", ...flags];
  const { exitCode, stderr } = await runTool(argv, { cwd: path, stdin: body(), signal: request.signal });
  if (stderr.includes("No space left")) throw fileError("ENOSPC", path);
  if (exitCode !== 0) throw invalid(stderr);
}

/** Its files are in no archive or checkpoint, so nothing could bring them back. */
function refuseBucketsIn(directory: string): void {
  const points = [...mountPoints].filter(existsSync).map((each) => realpathSync(each));
  const path = [...points, ...Mounts.now().buckets.values()].find((each) => isWithin(each, directory));
  if (path)
    throw new SandloftError(
      "PERMISSION_DENIED",
      `Replacing ${directory} would empty the bucket at ${path}. Unmount it first.`,
      { path },
    );
}

/** With `replace`, the old contents go only once the new have all arrived. */
export async function writeArchive(
  path: string,
  request: Pick<Request, "body" | "signal">,
  replace: boolean,
): Promise<void> {
  if (!replace) return unpack(path, request);
  const staging = `${path}/${uploadName(false)}`;
  const [from, to] = [toByteString(staging), toByteString(path)];
  try {
    await unpack(staging, request);
    if (realpathSync(path) === "/") throw new SandloftError("PERMISSION_DENIED", 'Refusing to replace "/".');
    refuseBucketsIn(realpathSync(path));
    // The old contents move out and the new move in with no wait between, so that no save sees a mixture.
    const [olds, news] = [namesIn(to).filter((name) => !isUpload(name)), namesIn(from)];
    const discarded = `${from}/${uploadName(false)}`;
    mkdirSync(bytesOf(discarded));
    for (const name of olds) {
      try {
        renameSync(bytesOf(`${to}/${name}`), bytesOf(`${discarded}/${name}`));
      } catch {
        // An overlay cannot rename one of the image's own directories.
        await removeTree(`${to}/${name}`);
      }
    }
    for (const name of news) renameSync(bytesOf(`${from}/${name}`), bytesOf(`${to}/${name}`));
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
