// `wrangler dev` as `npm start` runs it, on a free port and with storage of its own, for tests and the benchmark.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageRoot } from "../scripts/common.mjs";
import { imposeProfile } from "../scripts/profile/index.ts";
import { startWrangler as startProcess } from "../scripts/wrangler/start.ts";
import { freePort } from "./ports.ts";

export const API_KEY = "the-key-of-the-tests";

/** Every test has Cloudflare's guest, and a preview domain that is not localhost. */
export const GUEST = { privileged: true, sizes: false, platform: false };
export const PREVIEW_DOMAIN = "preview.test";

/** `profile` is null for the plain laptop. `edit` may change each container as it is created. */
export async function startWrangler(config, { vars = {}, env = {}, fillState = () => {}, profile = GUEST, edit } = {}) {
  const imposed = profile && (await imposeProfile(profile, process.env, edit));
  const [port, inspectorPort] = await Promise.all([freePort(), freePort()]);
  const state = mkdtempSync(join(tmpdir(), "sandloft-state-"));
  fillState(state);
  const log = process.env.SANDLOFT_TEST_LOG ?? join(state, "wrangler.log");
  const variables = { SANDLOFT_API_KEY: API_KEY, PREVIEW_HOSTNAME: PREVIEW_DOMAIN, ...vars };
  const args = [
    ...["--config", config, "--ip", "127.0.0.1", "--port", port, "--inspector-port", inspectorPort],
    ...["--persist-to", state, ...Object.entries(variables).flatMap((pair) => ["--var", pair.join(":")])],
  ];
  const output = openSync(log, "w");
  const origin = `http://127.0.0.1:${port}`;
  let child = null;
  const stop = async () => {
    await child.stop();
    imposed?.stop();
    rmSync(state, { recursive: true, force: true });
  };
  const healthy = () =>
    fetch(`${origin}/health`, { signal: AbortSignal.timeout(2000) }).then(
      (reply) => reply.ok,
      () => false,
    );
  const launch = async () => {
    child = startProcess({
      bin: join(packageRoot, "node_modules", "wrangler", "bin", "wrangler.js"),
      args: args.map(String),
      cwd: packageRoot,
      output,
      env: {
        ...process.env,
        ...env,
        ...imposed?.env,
        WRANGLER_SEND_METRICS: "false",
        CLOUDFLARE_CF_FETCH_ENABLED: "false",
      },
    });
    let running = true;
    void child.exited.then(() => {
      running = false;
    });
    for (const giveUpAt = Date.now() + 180_000; !(await healthy()); await sleep(200)) {
      if (running && Date.now() < giveUpAt) continue;
      const text = readFileSync(log, "utf8");
      await stop();
      throw new Error(`wrangler did not start:\n${text.slice(-4000)}`);
    }
  };
  /** Kills workerd with no warning, and starts it again on the same storage. */
  const crash = async (meanwhile) => {
    spawnSync("kill", ["-KILL", ...descendantsOf(child.pid).map(String)]);
    await child.stop();
    await meanwhile();
    await launch();
  };
  await launch();
  return { origin, inspectorPort, log, state, pid: child.pid, stop, crash };
}

/** The process and all under it. */
function descendantsOf(root) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const all = rows.map((row) => row.trim().split(/\s+/));
  const under = (pid) => [
    pid,
    ...all.filter(([, parent]) => Number(parent) === pid).flatMap(([each]) => under(Number(each))),
  ];
  return under(root);
}
