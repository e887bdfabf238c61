import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";

import { archiveOf, unpack, withProgress } from "../copy.ts";
import { ignoredByGit, select } from "../selection.ts";
import type { Digest, Digests, Side, Staged } from "./side.ts";

const POLL_MS = 400;
const STAGE = ".sandloft-sync";

function statOf(path: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(path);
  } catch (error) {
    if (!["ENOENT", "ENOTDIR"].includes(Object(error).code)) throw error;
    return undefined;
  }
}

function stampOf(stats: fs.Stats | undefined): string {
  return `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
}

async function digestOf(path: string): Promise<Digest | undefined> {
  const stats = statOf(path);
  if (stats?.isSymbolicLink()) return `l${fs.readlinkSync(path)}`;
  if (!stats?.isFile()) return undefined;
  const hash = createHash("sha256");
  await pipeline(fs.createReadStream(path), hash);
  return (stats.mode & 0o100 ? "x" : "f") + hash.digest("hex");
}

/** A file that is private here stays so. Only whether it can be run is the other side's to say. */
function modeFor(arriving: fs.Stats, present: fs.Stats | undefined): number {
  if (!present?.isFile()) return arriving.mode & 0o777;
  return (present.mode & 0o666) | (arriving.mode & 0o100 ? (present.mode & 0o444) >> 2 : 0);
}

/** The folder on this machine. What the sandbox sends cannot reach outside it. */
export class Here implements Side {
  readonly #known = new Map<string, { stamp: string; digest: Digest | undefined }>();
  #seen = "";

  private readonly root: string;
  private readonly all: boolean | undefined;

  constructor(root: string, all: boolean | undefined) {
    [this.root, this.all] = [root, all];
  }

  async list(): Promise<string[]> {
    const found = select(this.root, { all: this.all, without: [".git", STAGE] });
    return found.flatMap(({ name, isDirectory }) => (isDirectory ? [] : name));
  }

  async digests(paths: string[]): Promise<Digests> {
    const digests: Digests = new Map();
    for (const path of paths.filter((each) => this.#isReachable(each))) {
      const [file, known] = [join(this.root, path), this.#known.get(path)];
      const stamp = stampOf(statOf(file));
      const digest = known?.stamp === stamp ? known.digest : await digestOf(file);
      this.#known.set(path, { stamp, digest });
      if (digest) digests.set(path, digest);
    }
    return digests;
  }

  unwanted(paths: string[]): string[] {
    return this.all
      ? []
      : ignoredByGit(
          this.root,
          paths.filter((each) => this.#isReachable(each)),
        );
  }

  async pack(paths: string[]): Promise<AsyncIterable<Uint8Array>> {
    return archiveOf(this.root, paths);
  }

  async stage(source: Side, wanted: Digests): Promise<Staged> {
    // Inside the folder, so that a rename puts each file in place.
    fs.mkdirSync(join(this.root, STAGE), { recursive: true });
    const stage = fs.mkdtempSync(join(this.root, STAGE, "pull-"));
    const discard = async (): Promise<void> => {
      fs.rmSync(stage, { recursive: true, force: true });
      this.#prune(STAGE);
    };
    const isLink = (digest: Digest): boolean => digest.startsWith("l");
    const files = [...wanted].flatMap(([path, digest]) => (isLink(digest) ? [] : path));
    const digests: Digests = new Map([...wanted].filter(([, digest]) => isLink(digest)));
    try {
      const filter = (_: string, entry: object): boolean => Object(entry).type === "File";
      if (files.length > 0)
        await unpack(withProgress(await source.pack(files), 0, { bytes: 0 }), { cwd: stage, filter });
      for (const [path, digest] of await new Here(stage, true).digests(files)) digests.set(path, digest);
    } catch (error) {
      await discard();
      throw error;
    }
    const apply = async (expected: Digests): Promise<void> => {
      // Deletions come first, since a file may take a folder's place.
      for (const path of [...[...expected.keys()].filter((each) => !wanted.has(each)), ...digests.keys()]) {
        const [file, digest] = [join(this.root, path), digests.get(path)];
        if (!this.#isReachable(path) || (await digestOf(file)) !== expected.get(path)) continue;
        if (!digest) {
          fs.rmSync(file);
          this.#prune(dirname(path));
        } else if (!statOf(file)?.isDirectory()) {
          const staged = isLink(digest) ? join(stage, STAGE) : join(stage, path);
          if (isLink(digest)) fs.symlinkSync(digest.slice(1), staged);
          else fs.chmodSync(staged, modeFor(fs.statSync(staged), statOf(file)));
          fs.mkdirSync(dirname(file), { recursive: true });
          fs.renameSync(staged, file);
        }
      }
    };
    return { digests, apply, discard };
  }

  /** It looks, since the system's own notices differ by platform, and would cover what git ignores too. */
  async changed(): Promise<void> {
    for (const before = this.#seen; this.#seen === before; ) {
      await setTimeout(POLL_MS);
      this.#seen = (await this.list()).map((path) => `${path} ${stampOf(statOf(join(this.root, path)))}`).join();
    }
  }

  /** No link or file is on the way to it. */
  #isReachable(path: string): boolean {
    for (let parent = dirname(path); parent !== "."; parent = dirname(parent))
      if (statOf(join(this.root, parent))?.isDirectory() === false) return false;
    return true;
  }

  #prune(folder: string): void {
    for (let each = folder; each !== "." && fs.readdirSync(join(this.root, each)).length === 0; each = dirname(each))
      fs.rmdirSync(join(this.root, each));
  }
}
