// `wrangler dev` on a free port, with storage of its own, for the end-to-end tests and the benchmark.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "./ports.ts";

export const API_KEY = "the-key-of-the-tests";

export async function startWrangler(config, vars = {}, env = {}) {
  const [port, inspectorPort] = await Promise.all([freePort(), freePort()]);
  const state = mkdtempSync(join(tmpdir(), "sandloft-state-"));
  const log = process.env.SANDLOFT_TEST_LOG ?? join(state, "wrangler.log");
  const variables = { SANDLOFT_API_KEY: API_KEY, PREVIEW_HOSTNAME: `localhost:${port}`, ...vars };
  const args = [
    ...["dev", "--config", config, "--ip", "127.0.0.1", "--port", port, "--inspector-port", inspectorPort],
    ...["--persist-to", state, ...Object.entries(variables).flatMap((pair) => ["--var", pair.join(":")])],
  ];
  const output = openSync(log, "w");
  const origin = `http://127.0.0.1:${port}`;
  let [child, exited] = [];
  const stop = async () => {
    child.kill();
    await exited;
    rmSync(state, { recursive: true, force: true });
  };
  const healthy = () =>
    fetch(`${origin}/health`, { signal: AbortSignal.timeout(2000) }).then(
      (reply) => reply.ok,
      () => false,
    );
  const launch = async () => {
    child = spawn(process.execPath, ["node_modules/wrangler/bin/wrangler.js", ...args.map(String)], {
      stdio: ["ignore", output, output],
      env: { ...process.env, ...env, WRANGLER_SEND_METRICS: "false", CLOUDFLARE_CF_FETCH_ENABLED: "false" },
    });
    exited = once(child, "exit");
    for (const giveUpAt = Date.now() + 180_000; !(await healthy()); await sleep(200)) {
      if (child.exitCode === null && Date.now() < giveUpAt) continue;
      const text = readFileSync(log, "utf8");
      await stop();
      throw new Error(`wrangler did not start:\n${text.slice(-4000)}`);
    }
  };
  /** Kills workerd with no warning, and starts it again on the same storage. */
  const crash = async (meanwhile) => {
    spawnSync("kill", ["-KILL", ...descendantsOf(child.pid).map(String)]);
    await exited;
    await meanwhile();
    await launch();
  };
  await launch();
  return { origin, inspectorPort, log, stop, crash };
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
