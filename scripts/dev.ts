// `npm start` and `sandloft dev`: wrangler on a container engine, with a clean stop.
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { createServer } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SetupError, say } from "./common.mjs";
import { missingFlags } from "./compatibility.ts";
import { withEngine } from "./engine/index.ts";
import { OwnContainers } from "./engine/own-containers.ts";
import { type Env, hurryRequested, interruptible, stopRequested } from "./process.ts";
import { chosenProfile, imposeProfile } from "./profile/index.ts";
import { loadProject, type Project } from "./project.ts";
import { announceServer } from "./servers.mjs";
import { claimProject, noteWrangler } from "./wrangler/claim.ts";
import { startWrangler, WITHOUT_TRACING } from "./wrangler/start.ts";

export interface DevOptions {
  projectDir: string;
  /** Passed on to `wrangler dev`. */
  args: string[];
}

const SAVE_TIMEOUT_MS = 30_000;

/** Serves a project until it is asked to stop, and returns the exit code. Handles signals and prints its own errors. */
export function dev(options: DevOptions): Promise<number> {
  return interruptible(() => serve(options));
}

/** `dev`, for a caller that is already `interruptible`. */
export async function serve({ projectDir, args }: DevOptions): Promise<number> {
  const cwd = resolve(projectDir);
  const project = loadProject(cwd, args);
  for (const sentence of missingFlags(project.compatibility)) say(sentence);
  const profile = chosenProfile(process.env);
  const release = await claimProject(project);
  try {
    await requireFreePort(project);
    return await withEngine("general", async ({ env }) => {
      const imposed = profile && (await imposeProfile(profile, env));
      return runWorker(project, cwd, env, imposed?.env).finally(() => imposed?.stop());
    });
  } finally {
    release();
  }
}

async function runWorker(project: Project, cwd: string, env: Env, imposed: Env = {}): Promise<number> {
  const containers = new OwnContainers(env, project.dir, "dev", project.stateDir);
  await containers.remove();
  stopRequested.throwIfAborted();
  say("Starting wrangler. It builds the sandbox image, which takes a minute or two the first time");
  const stopWatching = containers.watchSessions();
  const wrangler = startWrangler({
    bin: project.wrangler,
    args: project.args,
    cwd,
    env: { ...WITHOUT_TRACING, ...containers.wranglerEnv, ...imposed },
  });
  const ended = new AbortController();
  const withdraw = announceServer({ url: origin(project), apiKey: project.apiKey, dir: project.dir });
  try {
    await noteWrangler(project, wrangler.pid);
    void announceWhenReady(project, AbortSignal.any([ended.signal, stopRequested]));
    const stopped = stopRequested.aborted ? undefined : once(stopRequested, "abort");
    const code = await Promise.race([wrangler.exited, stopped]);
    if (typeof code === "number") return code;
    await saveSandboxes(project, await containers.runningSandboxIds());
    return 0;
  } finally {
    ended.abort();
    withdraw();
    await wrangler.stop();
    stopWatching();
    await containers.remove();
  }
}

async function requireFreePort({ ip, port }: Project): Promise<void> {
  for (const host of ip === "localhost" ? ["127.0.0.1", "::1"] : [ip]) {
    const server = createServer().listen(port, host);
    try {
      await once(server, "listening");
      await once(server.close(), "close");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") continue;
      throw new SetupError(`Port ${port} is in use. Stop what is using it, or choose another with PORT=${port + 1}.`);
    }
  }
}

function origin({ protocol, ip, port }: Project): string {
  const host = ["0.0.0.0", "::", "*", "127.0.0.1"].includes(ip) ? "localhost" : ip;
  return `${protocol}://${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** The status of a request to the Worker, or undefined if there was no answer. */
function call(project: Project, method: string, path: string, signal: AbortSignal): Promise<number | undefined> {
  const request = project.protocol === "https" ? httpsRequest : httpRequest;
  const headers = { authorization: `Bearer ${project.apiKey}` };
  return new Promise((resolve) => {
    // wrangler's own certificate is self-signed.
    request(origin(project) + path, { method, headers, signal, agent: false, rejectUnauthorized: false }, (response) =>
      resolve(response.on("error", () => {}).resume().statusCode),
    )
      .on("error", () => resolve(undefined))
      .end();
  });
}

async function announceWhenReady(project: Project, signal: AbortSignal): Promise<void> {
  let status: number | undefined;
  while (status === undefined) {
    await sleep(100);
    if (signal.aborted) return;
    status = await call(project, "GET", "/health", signal);
  }
  const url = origin(project);
  const curl = `curl -H "Authorization: Bearer ${project.apiKey}" -H "content-type: application/json" ${url}/v1/sandboxes`;
  // A Worker of the user's own may have neither this route nor the API.
  const hasApi = status === 200 && (await call(project, "GET", "/openapi.json", signal)) === 200;
  const examples = hasApi
    ? [`${curl} -d '{"id":"first"}'`, `${curl}/first/exec -d '{"command":"uname -a"}'`]
    : [`curl ${url}/`];
  const dashboard = hasApi ? `\n\nThe dashboard, signed in: ${url}/#key=${encodeURIComponent(project.apiKey)}` : "";
  console.log(`\nSandloft is ready at ${url}. Try:\n\n  ${examples.join("\n  ")}${dashboard}\n\nCtrl-C stops it.\n`);
}

/** Puts sandboxes to sleep, which saves their files, while wrangler can still serve. */
async function saveSandboxes(project: Project, ids: string[]): Promise<void> {
  if (ids.length === 0) return;
  say(`Saving ${ids.length} running ${ids.length === 1 ? "sandbox" : "sandboxes"}. Press Ctrl-C again to skip`);
  const timeout = AbortSignal.timeout(SAVE_TIMEOUT_MS);
  const signal = AbortSignal.any([hurryRequested, timeout]);
  await Promise.all(
    ids.map(async (id) => {
      const status = await call(project, "POST", `/v1/sandboxes/${encodeURIComponent(id)}/sleep`, signal);
      // A 404 comes from a Worker without the API, which leaves nothing more to try.
      if (status === 404 || (status !== undefined && status < 300)) return;
      const cause = status ? `status ${status}` : timeout.aborted ? "out of time" : "no answer";
      say(`Sandbox "${id}" was not saved (${cause}). It will come back at its last save`);
    }),
  );
}
