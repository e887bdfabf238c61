import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot, say } from "./common.mjs";
import { runOrFail } from "./process.ts";

export interface Platform {
  os: string;
  cpu: string;
}

interface LockEntry {
  version?: string;
  optional?: boolean;
  os?: string[];
  cpu?: string[];
}

function readLock(file: string): Record<string, LockEntry> {
  return JSON.parse(readFileSync(file, "utf8")).packages;
}

/** Compares the lockfile with npm's record of what it installed, so any kind of install counts and mtimes do not. */
export function isInstalled(dir: string, { os, cpu }: Platform): boolean {
  const record = join(dir, "node_modules", ".package-lock.json");
  if (!existsSync(record)) return false;
  const installed = readLock(record);
  const wanted = Object.entries(readLock(join(dir, "package-lock.json"))).filter(([path]) => path !== "");
  // A native package comes in one variant for each C library, and npm installs only the one that fits.
  const withoutLibc = (path: string) => path.replace(/musl|-gnu|-glibc/, "").replace(/-$/, "");
  const present = new Set(Object.keys(installed).map(withoutLibc));
  return wanted.every(([path, entry]) => {
    if (installed[path]) return installed[path].version === entry.version;
    if (!entry.optional) return false;
    const native = entry.os?.includes(os) && entry.cpu?.includes(cpu);
    return !native || present.has(withoutLibc(path));
  });
}

/** Runs `npm ci` in `dir` unless its node_modules already matches the lockfile. `target` means a glibc system. */
export async function installDependencies(dir: string, target?: Platform): Promise<void> {
  if (isInstalled(dir, target ?? { os: process.platform, cpu: process.arch })) return;
  say(`Installing the npm packages of ${dir}`);
  const flags = target ? [`--os=${target.os}`, `--cpu=${target.cpu}`, "--libc=glibc"] : [];
  await runOrFail(
    ["npm", "ci", "--include=dev", "--no-audit", "--no-fund", ...flags],
    `\`npm ci\` failed in ${dir}. Its output above has the cause.`,
    { cwd: dir },
  );
}

export function localBin(tool: string): string {
  return join(packageRoot, "node_modules", ".bin", tool);
}
