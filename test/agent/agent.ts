// The compiled agent of the image, started once for all the tests, and called through the SDK.
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { hashOf } from "../../src/protocol/codec.ts";
import { AGENT_PATH, AGENT_PORT, HEADER, TOKEN_HASH_VARIABLE } from "../../src/protocol/wire.ts";
import { SandboxApi } from "../../src/sdk/sandbox.ts";

export const TOKEN = "the-token-of-this-boot";
export const ORIGIN = `http://127.0.0.1:${AGENT_PORT}`;

export const agent = Bun.spawn([AGENT_PATH], {
  env: { ...process.env, [TOKEN_HASH_VARIABLE]: hashOf(Buffer.from(TOKEN)) },
  stdio: ["ignore", "inherit", "inherit"],
});
agent.unref();

export async function request(path, init = {}) {
  const response = await fetch(ORIGIN + path, { ...init, headers: { ...init.headers, [HEADER.token]: TOKEN } });
  const status = Number(response.headers.get(HEADER.empty));
  return status ? new Response(null, { status, headers: response.headers }) : response;
}
export const post = (path, body = {}, init = {}) =>
  request(path, { method: "POST", body: JSON.stringify(body), ...init });
export const api = new SandboxApi(request);

export async function until(condition, what = condition.toString()) {
  for (const deadline = Date.now() + 4000; !(await condition()); await Bun.sleep(10)) {
    if (Date.now() > deadline) throw new Error(`Still not true: ${what}`);
  }
}

await until(() => post("/sync/status").catch(() => false));
export const beforeOpening = await post("/exec", { command: "touch /tmp/ran-too-early" });
await post("/sync/open", { first: true, env: { FROM_SANDBOX: "yes" }, roots: ["/workspace"] });

let sessions = 0;

/** A function that runs commands in a new session. */
export function session() {
  const id = `s${++sessions}`;
  return Object.assign((command, more = {}, options = {}) => api.exec({ command, session: id, ...more }, options), {
    id,
  });
}

export const fresh = (command, more = {}, options = {}) => api.exec({ command, ...more }, options);
export const scratch = () => mkdtempSync("/tmp/test-");

/** How many processes have exactly this command line. */
export const count = (line) => Number(Bun.spawnSync(["pgrep", "-cxf", line]).stdout.toString());

/** By how many MiB the agent's memory rises, at its peak, during `work`. */
export async function growthDuring(work) {
  const peak = () => Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${agent.pid}/status`, "utf8"))[1]) / 1024;
  writeFileSync(`/proc/${agent.pid}/clear_refs`, "5");
  const before = peak();
  await work();
  return peak() - before;
}

export async function collect(subscription) {
  const events = [];
  for await (const event of subscription) if (event) events.push(event);
  return events;
}
