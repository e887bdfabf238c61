import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { docker, listContainers } from "../../../scripts/engine/containers.ts";
import { withEngine } from "../../../scripts/engine/index.ts";
import { attempt, type Env, lines } from "../../../scripts/process.ts";
import { DevServer } from "./dev-server.ts";

const SESSION_LABEL = "dev.workerd.session";

/** The filter for all the containers, sidecars included, of the wrangler that runs a sandbox. */
export async function filterForRunOf(env: Env, sandboxId: string): Promise<string> {
  const format = `{{index .Config.Labels "${SESSION_LABEL}"}} {{json .Config.Env}}`;
  const ids = await listContainers(env, `label=${SESSION_LABEL}`);
  const { stdout } = await attempt(docker(env, "inspect", "--format", format, ...ids), { env });
  const line = lines(stdout).find((text) => text.includes(`"SANDBOX_ID=${sandboxId}"`));
  if (!line) throw new Error(`No container runs the sandbox ${sandboxId}.`);
  return `label=${SESSION_LABEL}=${line.split(" ")[0]}`;
}

/**
 * Serves a new project, runs commands through its example and its API, and stops it.
 * Gives the ID of a sandbox that had just written "kept" to /workspace/note.
 */
export function expectFirstRun(dir: string): Promise<string> {
  // Held throughout, since a private engine that stopped with the server would hide what the server left on it.
  return withEngine("general", async ({ env }) => {
    const id = randomUUID();
    const server = await DevServer.start(dir);
    try {
      const hello = await fetch(`${server.url}/hello`);
      expect(await hello.text(), server.output).toBe("Hello from Linux x86_64\n");
      expect((await fetch(`${server.url}/v1/sandboxes`, { method: "POST" })).status).toBe(401);

      await server.post("/v1/sandboxes", { id, saveEvery: "1h" });
      const result = await server.post(`/v1/sandboxes/${id}/exec`, { command: "echo kept | tee note" });
      expect(result).toMatchObject({ exitCode: 0, stdout: "kept\n" });
      const ofThisRun = await filterForRunOf(env, id);
      expect((await listContainers(env, ofThisRun)).length).toBeGreaterThanOrEqual(2);

      expect(await server.stop(), server.output).toBe(0);
      expect(server.output).toContain("Saving 2 running sandboxes");
      expect(server.output).not.toContain("was not saved");
      expect(await listContainers(env, ofThisRun)).toEqual([]);
      await expect(fetch(`${server.url}/health`)).rejects.toThrow();
      return id;
    } finally {
      await server.stop();
    }
  });
}
