// The programs that a private engine needs, and the environment that points a client at one.
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { cacheDir, MICROMAMBA_REMEDY, packageRoot, SetupError, which } from "../common.mjs";
import { condaPrefix } from "../conda.mjs";
import type { Env } from "../process.ts";
import { requirePrograms } from "../system.ts";
import type { Daemon } from "./daemon.ts";
import { withLock } from "./lock.ts";
import { sidecarImage } from "./stand-ins.ts";

const binDir = join(cacheDir, "bin");
const configDir = join(cacheDir, "docker");

export async function installTools(): Promise<void> {
  if (!which("micromamba")) {
    throw new SetupError(`There is no working Docker. Install Docker with buildx, or ${MICROMAMBA_REMEDY}.`);
  }
  await requirePrograms("The private engine", { flock: "util-linux", nsenter: "util-linux" });
  await withLock(join(cacheDir, "tools.lock"), "another run to install the engine's tools", async () => {
    await requirePrograms("The private engine", {
      docker: "docker.io",
      dockerd: "docker.io",
      ip: "iproute2",
      mmdebstrap: "mmdebstrap",
    });

    const plugin = join(configDir, "cli-plugins", "docker-buildx");
    if (!existsSync(plugin)) {
      const prefix = condaPrefix("buildx", "docker-buildx");
      mkdirSync(join(configDir, "cli-plugins"), { recursive: true });
      symlinkSync(join(prefix, "bin", "docker-buildx"), plugin);
    }

    // Replaced by a rename, since another run may be executing it.
    mkdirSync(binDir, { recursive: true });
    const wrapper = readFileSync(join(packageRoot, "scripts", "engine", "docker"));
    writeFileSync(join(binDir, "docker.new"), wrapper, { mode: 0o755 });
    renameSync(join(binDir, "docker.new"), join(binDir, "docker"));
  });
}

export function clientEnv(daemon: Daemon): Env {
  const host = `unix://${daemon.socket}`;
  return {
    ...process.env,
    PATH: [binDir, process.env.PATH].join(delimiter),
    SANDLOFT_DOCKER_CLI: process.env.SANDLOFT_DOCKER_CLI ?? which("docker"),
    DOCKER_HOST: host,
    DOCKER_CONFIG: configDir,
    DOCKER_CONTEXT: undefined,
    DOCKER_TLS_VERIFY: undefined,
    BUILDX_BUILDER: undefined,
    WRANGLER_DOCKER_HOST: host,
    WRANGLER_DOCKER_BIN: join(binDir, "docker"),
    // The bridge has no route out, so a build reaches the package registries only from the host's network.
    WRANGLER_CI_OVERRIDE_NETWORK_MODE_HOST: "1",
    MINIFLARE_CONTAINER_EGRESS_IMAGE: sidecarImage(),
    WRANGLER_SEND_METRICS: "false",
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
  };
}
