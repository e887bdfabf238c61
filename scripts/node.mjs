// Finds a Node that wrangler accepts. Runs on Node 20 with no dependencies installed.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { constants } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { cacheDir, MICROMAMBA_REMEDY, onStopRequest, reportingErrors, SetupError, which } from "./common.mjs";
import { condaPrefix } from "./conda.mjs";

/**
 * Whether a Node version runs wrangler and strips types without a flag.
 * @param {string} [version]
 * @returns {boolean}
 */
export function isCurrentNode(version = process.versions.node) {
  const [major = 0, minor = 0] = version.split(".").map(Number);
  return major >= 24 || (major === 23 && minor >= 6) || (major === 22 && minor >= 19);
}

/** @returns {string} The path of this Node if it is current, or else of one in the cache folder. */
function findCurrentNode() {
  if (isCurrentNode()) return process.execPath;
  if (!existsSync(join(cacheDir, "tools", "node-24")) && !which("micromamba")) {
    throw new SetupError(
      `Sandloft needs Node 22.19 or later, and this is ${process.version}. Install a current Node ` +
        `(for example: nvm install 24), or ${MICROMAMBA_REMEDY} to have one set up in ${cacheDir}.`,
    );
  }
  return join(condaPrefix("node-24", "nodejs=24"), "bin", "node");
}

/**
 * Runs a file under a current Node, installing one if need be. That Node and its npm come first on the child's PATH.
 * @param {string} entry The file's path.
 * @param {string[]} args
 * @returns {Promise<number>} The exit code.
 */
export function runWithCurrentNode(entry, args) {
  return reportingErrors(async () => {
    const node = findCurrentNode();
    const PATH = [dirname(node), process.env.PATH].join(delimiter);
    const child = spawn(node, ["--disable-warning=ExperimentalWarning", entry, ...args], {
      stdio: "inherit",
      env: { ...process.env, PATH, SANDLOFT_LAUNCHER_PID: String(process.pid) },
    });
    const stopListening = onStopRequest((signal) => child.kill(signal));
    return await new Promise((resolve, reject) => {
      child.on("error", reject);
      child.on("exit", (code, signal) => resolve(code ?? 128 + (signal ? constants.signals[signal] : 0)));
    }).finally(stopListening);
  });
}
