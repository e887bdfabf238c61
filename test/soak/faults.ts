// What goes wrong. Each gives whether it struck: a sandbox that is asleep has no container to kill.
import assert from "node:assert/strict";
import { docker, sandboxContainers } from "../docker.ts";

/** The running containers of the sandboxes whose IDs begin so. */
export async function containersOf(prefix) {
  return (await sandboxContainers()).flatMap(({ name, sandbox }) => (sandbox.startsWith(prefix) ? [name] : []));
}

/** A new wrangler knows nothing of a killed one's containers. `npm start` clears them away too. */
export async function removeOrphans(prefix) {
  const names = (await containersOf(prefix)).flatMap((name) => [name, `${name}-proxy`]);
  if (names.length > 0) await docker("rm", "--force", ...names);
}

async function strike(box, command) {
  const [container] = await containersOf(box.id);
  if (!container) return false;
  return docker(...command(container)).then(
    () => true,
    () => false,
  );
}

export const FAULTS = {
  "container killed": (box) => strike(box, (container) => ["kill", container]),
  "agent killed": (box) =>
    strike(box, (container) => [
      "exec",
      container,
      "sh",
      "-c",
      "(sleep 0.1; pkill -KILL -x sandloft-agent) >/dev/null 2>&1 &",
    ]),
  async "object reset"(box, origin) {
    const response = await fetch(`${origin}/tap/${box.id}/reset`, { method: "POST", body: "[]" });
    return (await response.text()).includes("reset the object");
  },
  async "client dropped"(box) {
    for await (const event of box.stream("yes")) if (event.type === "stdout") return true;
  },
  // A local container's root is the host's disk, so the one that is filled is its small /dev/shm.
  async "disk filled"(box) {
    const { stderr } = await box.exec("cd /dev/shm; echo old >kept; cat /dev/zero >fill");
    if (!stderr.includes("No space left")) return false;
    await box.writeFile("/dev/shm/kept", "new").then(
      async () => assert.equal((await box.exec("cat /dev/shm/kept")).stdout, "new"),
      async (error) => error.code === "NO_SPACE" && assert.equal(await box.readText("/dev/shm/kept"), "old\n"),
    );
    await box.exec("rm -f /dev/shm/fill");
    return true;
  },
};
