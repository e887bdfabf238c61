import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { cacheDir, SetupError, say } from "./common.mjs";

/**
 * Installs conda-forge packages into the cache folder, once, and returns its prefix.
 * @param {string} name The folder's name.
 * @param {string[]} specs Each with any version.
 * @returns {string}
 */
export function condaPrefix(name, ...specs) {
  const spec = specs.join(", ");
  const tools = join(cacheDir, "tools");
  const link = join(tools, name);
  if (existsSync(link)) return link;

  say(`Installing ${spec} from conda-forge into ${tools}`);
  mkdirSync(tools, { recursive: true });
  // A conda prefix cannot be moved. Publishing it by a link keeps a half-made or rival install from being used.
  const attempt = mkdtempSync(`${link}-`);
  const prefix = join(attempt, "prefix");
  const downloads = join(attempt, "downloads");
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge", ...specs];
  const { status } = spawnSync("micromamba", args, {
    stdio: ["ignore", 2, 2],
    env: { ...process.env, MAMBA_ROOT_PREFIX: downloads, CONDA_PKGS_DIRS: downloads },
  });
  rmSync(downloads, { recursive: true, force: true });
  if (status !== 0) {
    rmSync(attempt, { recursive: true, force: true });
    throw new SetupError(`micromamba could not install ${spec}. Check that conda-forge is reachable, then try again.`);
  }
  try {
    symlinkSync(join(basename(attempt), "prefix"), link);
  } catch (error) {
    if (!existsSync(link)) throw error;
    rmSync(attempt, { recursive: true, force: true });
  }
  return link;
}
