// What `npm start` leaves on the engine, for a project as old as one that comes from @cloudflare/sandbox 0.x.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../scripts/common.mjs";
import { docker, listContainers } from "../../scripts/engine/containers.ts";
import { withEngine } from "../../scripts/engine/index.ts";
import { collectSnapshots, removeSnapshots, stateLabel } from "../../scripts/engine/snapshots.ts";
import { capture, type Env, lines } from "../../scripts/process.ts";
import { DevServer } from "./support/dev-server.ts";
import { filterForRunOf } from "./support/first-run.ts";
import { Scratch } from "./support/shell.ts";

const scratch = new Scratch();
afterAll(() => scratch.remove());

const WORKER = `import worker from ${JSON.stringify(join(packageRoot, "src", "worker.ts"))};
export * from ${JSON.stringify(join(packageRoot, "src", "worker.ts"))};
export default {
  fetch: (request, ...rest) =>
    request.url.endsWith("/flags") ? Response.json(Cloudflare.compatibilityFlags) : worker.fetch(request, ...rest),
};`;

function oldProject(): string {
  const dir = scratch.folder("original");
  const config = readFileSync(join(packageRoot, "wrangler.toml"), "utf8")
    .replace(/^main = .*/m, 'main = "worker.js"')
    .replace(/^compatibility_date = .*/m, 'compatibility_date = "2025-05-06"')
    .replace(/^compatibility_flags = \[[^\]]*\]/m, 'compatibility_flags = ["nodejs_compat"]')
    .replace('"container/Dockerfile"', JSON.stringify(join(packageRoot, "container", "Dockerfile")))
    .replace('build_context = "."', `build_context = ${JSON.stringify(packageRoot)}`);
  writeFileSync(join(dir, "wrangler.toml"), config);
  writeFileSync(join(dir, "worker.js"), WORKER);
  return dir;
}

async function start(dir: string): Promise<DevServer> {
  const server = await DevServer.throughNpm(join(dir, "wrangler.toml"));
  onTestFinished(async () => void (await server.stop("SIGTERM")));
  // No container may start unless this holds: it would share this machine's process IDs.
  const flags = await (await fetch(`${server.url}/flags`)).json();
  expect(flags).toMatchObject({ containers_pid_namespace: true, nodejs_compat: true });
  return server;
}

async function countSnapshots(env: Env, label: string): Promise<number> {
  const filters = ["--filter=reference=workerd-container-snap-*", `--filter=label=${label}`];
  return lines(await capture(docker(env, "images", "--quiet", ...filters), { env })).length;
}

test("npm start removes sidecars and unused snapshots after a stop or a kill, and keeps what is in use", () =>
  // Held throughout, since a private engine that stopped with the server would hide what the server left on it.
  withEngine("general", async ({ env }) => {
    const dir = oldProject();
    const label = stateLabel(join(dir, ".wrangler", "state"));
    const id = `kept-${process.pid}`;
    try {
      const first = await start(dir);
      expect(first.output).toContain('Add "containers_pid_namespace"');
      expect(first.output).toContain('Add "enable_ctx_exports"');
      await first.post("/v1/sandboxes", { id, keepSystem: true });
      const ofFirstRun = await filterForRunOf(env, id);
      const install = (word: string) => first.post(`/v1/sandboxes/${id}/exec`, { command: `echo ${word} >/opt/word` });
      await install("replaced");
      await first.post(`/v1/sandboxes/${id}/sleep`, {});
      await install("template");
      await first.post("/v1/templates", { name: "base", sandbox: id });
      await install("sleeper");
      await first.post(`/v1/sandboxes/${id}/sleep`, {});
      expect(await countSnapshots(env, label)).toBe(3);

      // With its only sandbox asleep, nothing of the project's points to the sidecar.
      const claim = JSON.parse(readFileSync(join(dir, ".wrangler", "sandloft-dev.json"), "utf8"));
      process.kill(claim.owner.pid, "SIGSTOP");
      for (const pid of [-claim.wrangler.pid, claim.owner.pid]) process.kill(pid, "SIGKILL");
      await first.exited;
      expect(await listContainers(env, ofFirstRun)).toHaveLength(1);

      // A copy of the project is known once it has been served. Here that is only its reading of the state.
      const copy = join(scratch.dir, "copy");
      cpSync(join(dir, ".wrangler", "state"), copy, { recursive: true });
      await collectSnapshots(env, copy);

      const second = await start(dir);
      expect(await listContainers(env, ofFirstRun)).toEqual([]);
      expect(await countSnapshots(env, label)).toBe(2);
      await second.post("/v1/sandboxes", { id: `${id}-child`, from: "base" });
      const read = (sandbox: string) => second.post(`/v1/sandboxes/${sandbox}/exec`, { command: "cat /opt/word" });
      expect([await read(id), await read(`${id}-child`)]).toMatchObject([
        { stdout: "sleeper\n" },
        { stdout: "template\n" },
      ]);
      const ofSecondRun = await filterForRunOf(env, id);
      await second.post(`/v1/sandboxes/${id}/exec`, { command: "echo later >/opt/word" });
      await second.post(`/v1/sandboxes/${id}/sleep`, {});
      for (const path of [`sandboxes/${id}`, `sandboxes/${id}-child`, "templates/base"]) {
        await second.delete(`/v1/${path}`);
      }
      expect(await countSnapshots(env, label)).toBe(3);

      // Only npm's own process gets this, as from a supervisor and unlike from a terminal.
      expect(await second.stop("SIGINT"), second.output).toBe(0);
      expect(second.output).not.toContain("goroutine");
      expect(await listContainers(env, ofSecondRun)).toEqual([]);
      expect(await countSnapshots(env, label), "The copy still refers to two.").toBe(2);

      rmSync(join(copy, "v3"), { recursive: true });
      await collectSnapshots(env, copy);
      await collectSnapshots(env, join(dir, ".wrangler", "state"));
      expect(await countSnapshots(env, label)).toBe(0);
    } finally {
      await removeSnapshots(env, label);
    }
  }));
