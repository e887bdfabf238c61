// Docker, for what only the platform can see or do.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

export async function docker(...args) {
  return (await promisify(execFile)("docker", args, { maxBuffer: 2 ** 26 })).stdout.trim();
}

/** The running containers that hold a sandbox, each as `{ id, name, sandbox }`. */
export async function sandboxContainers() {
  const ids = (await docker("ps", "--quiet")).split("\n").filter(Boolean);
  if (ids.length === 0) return [];
  // A container may go between the two commands.
  const all = await docker("inspect", "--format={{.Id}} {{.Name}} {{.Config.Env}}", ...ids).catch(
    (error) => error.stdout,
  );
  return all.split("\n").flatMap((line) => {
    const [, id, name, sandbox] = /^(\S+) \/(\S+) .*?SANDBOX_ID=([^ \]]+)/.exec(line) ?? [];
    return id ? [{ id, name, sandbox }] : [];
  });
}
