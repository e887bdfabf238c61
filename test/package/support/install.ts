import { cpSync, existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { packageRoot } from "../../../scripts/common.mjs";
import { type Scratch, succeed } from "./shell.ts";

/** Long enough for a first run, which fills npm's cache and builds the image. */
export const SET_UP_MS = 900_000;

export async function packTarball(scratch: Scratch): Promise<string> {
  const dir = scratch.folder("tarball");
  await succeed(packageRoot, "npm", "pack", "--pack-destination", dir);
  return join(dir, readdirSync(dir)[0] as string);
}

/** Commits the working tree to a new repository, so that changes are tested before they are committed here. */
export async function publishToGit(scratch: Scratch): Promise<string> {
  const dir = scratch.folder("repository");
  const list = await succeed(packageRoot, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const name of list.split("\0").filter((name) => name !== "" && existsSync(join(packageRoot, name)))) {
    cpSync(join(packageRoot, name), join(dir, name), { recursive: true, verbatimSymlinks: true });
  }
  const settings = [
    "user.name=Test",
    "user.email=test@example.test",
    "commit.gpgSign=false",
    "core.hooksPath=/dev/null",
  ];
  const git = (...args: string[]) => succeed(dir, "git", ...settings.flatMap((setting) => ["-c", setting]), ...args);
  await git("init");
  await git("add", "--all", "--force");
  await git("commit", "--message", "The working tree");
  return `git+${pathToFileURL(dir)}`;
}

export async function installInto(dir: string, spec: string): Promise<void> {
  // Without it, npm would install into any folder above that has one.
  writeFileSync(join(dir, "package.json"), '{ "private": true, "type": "module" }\n');
  // npm 12 takes a git URL only when it is allowed to.
  await succeed(dir, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "--allow-git=root", spec);
}

/** Makes a project that has installed nothing but the package, and has run `sandloft init`. */
export async function createProject(dir: string, spec: string): Promise<void> {
  await installInto(dir, spec);
  await succeed(dir, "npx", "--no", "sandloft", "init");
}
