// The `sandloft` command, run in a folder that each test file has to itself.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, resolve } from "node:path";
import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { origin } from "./client.ts";

export const BIN = resolve("scripts/sandloft.ts");
export const home = fs.realpathSync(fs.mkdtempSync(`${tmpdir()}/sandloft-cli-`));

export function start(argv, { env, ...options } = {}) {
  const child = spawn(argv[0], argv.slice(1), {
    cwd: home,
    env: {
      ...process.env,
      SANDLOFT_URL: origin,
      SANDLOFT_API_KEY: API_KEY,
      XDG_STATE_HOME: `${home}/.state`,
      BIN,
      ...env,
    },
    ...options,
  });
  const seen = { child, stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      seen[name] += text;
    });
  }
  seen.ended = once(child, "close").then(([code]) => ({ code, stdout: seen.stdout, stderr: seen.stderr }));
  return seen;
}
export const begin = (args, options) => start([process.execPath, BIN, ...args], options);
/** Its stdin stays open, as a CI job's often does. */
export const cli = (...args) => begin(args).ended;
export const output = async (...args) => {
  const result = await cli(...args);
  expect(result).toMatchObject({ code: 0, stderr: "" });
  return result.stdout;
};
export const bash = (script) =>
  start(["bash", "-c", `sandloft() { "${process.execPath}" "$BIN" "$@"; }; ${script}`]).ended;

export function write(files) {
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(`${home}/${path}`), { recursive: true });
    fs.writeFileSync(`${home}/${path}`, content);
  }
}
