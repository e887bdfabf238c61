import { attempt, type Command, type Env, lines } from "../process.ts";

/** Killing dozens at once on a busy machine can pass Docker's own deadline of 10 s, and its `rm` may then never return. */
const REMOVAL = { atOnce: 8, ms: 30_000 };
/** An engine in that state holds up `rmi` too. The next run removes what is left. */
const IMAGE_REMOVAL_MS = 120_000;

/** Honours wrangler's own setting, which is how people use Podman and the like. */
export function docker(env: Env, ...args: string[]): Command {
  return [env.WRANGLER_DOCKER_BIN ?? "docker", ...args];
}

/** The IDs of the containers, stopped ones included, that pass `docker ps` filters. */
export async function listContainers(env: Env, ...filters: string[]): Promise<string[]> {
  const flags = filters.map((filter) => `--filter=${filter}`);
  return lines((await attempt(docker(env, "ps", "--all", "--quiet", ...flags), { env })).stdout);
}

/** With no filter, removes every container of the engine. */
export async function removeContainers(env: Env, ...filters: string[]): Promise<void> {
  const ids = await listContainers(env, ...filters);
  // This races with wrangler's own removal, so a failure only means that the container is already going.
  for (let at = 0; at < ids.length; at += REMOVAL.atOnce) {
    const some = ids.slice(at, at + REMOVAL.atOnce);
    await attempt(docker(env, "rm", "--force", "--volumes", ...some), { env, timeout: REMOVAL.ms });
  }
}

export async function removeImages(env: Env, unwanted: (image: string) => boolean): Promise<void> {
  const { stdout } = await attempt(docker(env, "images", "--format", "{{.Repository}}:{{.Tag}}"), { env });
  await removeNamedImages(env, lines(stdout).filter(unwanted));
}

export async function removeNamedImages(env: Env, images: string[]): Promise<void> {
  if (images.length > 0) await attempt(docker(env, "rmi", ...images), { env, timeout: IMAGE_REMOVAL_MS });
}
