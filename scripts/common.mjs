// What the bootstrap and the tasks share. Plain JavaScript, because it runs before a current Node is there.
import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** A failure that the user can put right. Its message holds the remedy, so it is shown without a stack. */
export class SetupError extends Error {}

export const cacheDir = resolve(
  process.env.SANDLOFT_CACHE_DIR || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "sandloft"),
);

/** Found by walking up, since this file runs from scripts/ in a checkout and from dist/scripts/ in the package. */
export const packageRoot = findPackageRoot(dirname(fileURLToPath(import.meta.url)));

export const MICROMAMBA_REMEDY = "put micromamba on PATH (its manual has a one-line installer)";

/**
 * @param {string} dir
 * @returns {string}
 */
function findPackageRoot(dir) {
  const manifest = join(dir, "package.json");
  if (existsSync(manifest) && JSON.parse(readFileSync(manifest, "utf8")).name) return dir;
  if (dirname(dir) === dir) throw new Error("The set-up scripts are not inside a package.");
  return findPackageRoot(dirname(dir));
}

/** @param {string} message */
export function say(message) {
  console.error(`[sandloft] ${message}`);
}

/**
 * @param {string} program
 * @param {string} [path]
 * @returns {string | undefined}
 */
export function which(program, path = process.env.PATH ?? "") {
  return path
    .split(delimiter)
    .filter(Boolean)
    .map((dir) => resolve(dir, program))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return statSync(file).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * Runs `work` and turns a SetupError into its message and exit code 1.
 * @param {() => Promise<number>} work
 * @returns {Promise<number>}
 */
export async function reportingErrors(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    say(error.message);
    return 1;
  }
}

/** @type {NodeJS.Signals[]} */
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Calls `listener` whenever this process is asked to stop. npm hands a SIGTERM only to the shell between it and us,
 * which dies without passing it on, so losing a parent that was meant to wait for us counts as a request too.
 * @param {(signal: NodeJS.Signals) => void} listener
 * @returns {() => void} Stops listening.
 */
export function onStopRequest(listener) {
  const parent = process.ppid;
  const parentWaits = process.env.npm_lifecycle_event || process.env.SANDLOFT_LAUNCHER_PID === String(parent);
  const timer = setInterval(() => {
    if (!parentWaits || process.ppid === parent) return;
    clearInterval(timer);
    listener("SIGTERM");
  }, 200).unref();
  for (const signal of STOP_SIGNALS) process.on(signal, listener);
  return () => {
    clearInterval(timer);
    for (const signal of STOP_SIGNALS) process.off(signal, listener);
  };
}
