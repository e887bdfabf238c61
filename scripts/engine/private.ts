// The two private engines. workerd must share a network namespace with its engine, so the sealed one is separate.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { say } from "../common.mjs";
import { attempt, type Env } from "../process.ts";
import { removeContainers, removeImages } from "./containers.ts";
import { Daemon } from "./daemon.ts";
import type { Engine } from "./engine.ts";
import { buildImage, DOWNLOADING_IMAGES, imageDownloadsVersion, TEST_IMAGE } from "./image.ts";
import { lock, tryLock, type Unlock, withLock } from "./lock.ts";
import { inNamespace, SEALED_HOST_ADDRESS } from "./network.ts";
import { baseVersion, ensureStandIns, sidecarImage } from "./stand-ins.ts";
import { clientEnv, installTools } from "./tools.ts";

/** Every run tags images anew. Their layers stay in the build cache, which the daemon keeps within a limit. */
async function shutDown(daemon: Daemon, env: Env, { keepSnapshots }: { keepSnapshots: boolean }): Promise<void> {
  if (await daemon.answers()) {
    await removeContainers(env);
    await removeImages(
      env,
      (image) =>
        (/^(cloudflare-dev\/|sandloft-)/.test(image) && image !== env.MINIFLARE_CONTAINER_EGRESS_IMAGE) ||
        (!keepSnapshots && image.startsWith("workerd-container-snap-")),
    );
    await attempt(["docker", "image", "prune", "--force"], { env });
    if (!keepSnapshots) await attempt(["docker", "volume", "prune", "--force"], { env });
  }
  await daemon.stop();
}

/** The engine on the host's network. Runs share it: the first starts it, and the last to leave stops it. */
export async function withSharedEngine<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
  await installTools();
  const daemon = new Daemon("shared");
  const env = clientEnv(daemon);
  const transition = join(daemon.dir, "transition.lock");
  const users = join(daemon.dir, "users.lock");
  const other = "another run to start or stop the private engine";
  const isUnused = async () => {
    const unlock = await tryLock(users, "exclusive");
    unlock?.();
    return unlock !== undefined;
  };

  let leave: Unlock | undefined;
  try {
    await withLock(transition, other, async () => {
      const alone = await isUnused();
      leave = await tryLock(users, "shared");
      if (!(await daemon.answers())) await daemon.start({ sealed: false });
      if (alone) await removeContainers(env);
    });
    await withLock(join(daemon.dir, "images.lock"), "another run to make the stand-in images", () =>
      ensureStandIns(env),
    );
    return await work({ env, inNetwork: (command) => command });
  } finally {
    const unlock = await lock(transition, other, { cleaningUp: true });
    leave?.();
    if (await isUnused()) await shutDown(daemon, env, { keepSnapshots: true });
    unlock();
  }
}

/** The engine in a namespace with no route out, with the sandbox image built. One run has it at a time. */
export async function withSealedEngine<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
  await installTools();
  const daemon = new Daemon("sealed");
  const env = { ...clientEnv(daemon), SANDLOFT_TEST_HOST: SEALED_HOST_ADDRESS };
  const stamp = join(daemon.dir, "downloaded");
  const version = [baseVersion(), sidecarImage(), imageDownloadsVersion()].join(" ");

  return withLock(join(daemon.dir, "users.lock"), "another test run to finish with the sealed engine", async () => {
    try {
      const downloaded = existsSync(stamp) && readFileSync(stamp, "utf8") === version;
      // Until the sealed build has passed, the next run should not rely on the cache.
      rmSync(stamp, { force: true });
      if (!downloaded) {
        say("Filling the test engine's build cache before sealing its network");
        await daemon.start({ sealed: false });
        await ensureStandIns(env);
        await buildImage(env, TEST_IMAGE);
        for (const { name, dockerfile } of DOWNLOADING_IMAGES) await buildImage(env, `sandloft-${name}`, dockerfile);
      }
      await daemon.start({ sealed: true });
      await removeContainers(env);
      await buildImage(env, TEST_IMAGE);
      writeFileSync(stamp, version);
      return await work({ env, inNetwork: (command) => inNamespace(daemon.id, command) });
    } finally {
      await shutDown(daemon, env, { keepSnapshots: false });
    }
  });
}
