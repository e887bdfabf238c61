import { SetupError, say } from "../common.mjs";
import type { Env } from "../process.ts";
import { type Answer, type ContainerSpec, EngineApi } from "./engine-api.ts";
import { type Conditions, type EngineProxy, startEngineProxy } from "./engine-proxy.ts";
import { grantRoot, type ImageConfig, imposeOnGuest, imposeOnSidecar, imposeSize } from "./guest.ts";
import { LIMITS_VARIABLE } from "./limits.ts";
import { Links } from "./link.ts";
import { Restarts } from "./restarts.ts";

/** The guest's own conditions cost nothing, and are always imposed. */
export interface Profile {
  /** Root's capabilities and /dev/fuse. */
  privileged: boolean;
  /** Each size's memory, CPU and processes. */
  sizes: boolean;
  /** A slow link, a short alarm, idle sockets that are closed, and starts that fail. */
  platform: boolean;
}

interface InspectedSidecar {
  NetworkSettings?: { Ports?: Record<string, { HostPort: string }[] | null> };
}

/** The profile that the user has asked for, if any. */
export function chosenProfile({ SANDLOFT_PROFILE: name, SANDLOFT_PRIVILEGED: flag }: Env): Profile | undefined {
  if (name && name !== "deployed")
    throw new SetupError(`SANDLOFT_PROFILE is "${name}". Set it to deployed, or unset it.`);
  if (flag && flag !== "1") throw new SetupError(`SANDLOFT_PRIVILEGED is "${flag}". Set it to 1, or unset it.`);
  if (flag && !name) throw new SetupError("SANDLOFT_PRIVILEGED needs SANDLOFT_PROFILE=deployed.");
  if (!name) return undefined;
  say(
    "Imposing Cloudflare's conditions: its guest, sizes, a slow link, a short alarm, idle sockets and failing starts",
  );
  if (flag)
    say("WARNING: sandboxes have root's capabilities, so their code can take over this machine. Run only your own");
  return { privileged: flag === "1", sizes: true, platform: true };
}

/** Imposes a profile on any wrangler that is given the result's `env`. A test may `edit` each container further. */
export async function imposeProfile(profile: Profile, env: Env, edit?: Conditions["edit"]): Promise<EngineProxy> {
  const engine = await EngineApi.of(env);
  const [links, restarts] = [new Links(), new Restarts(engine)];

  async function prepareGuest(spec: ContainerSpec, name: string): Promise<void> {
    const image = await engine.inspect<{ Config: ImageConfig }>("images", spec.Image);
    if (image) imposeOnGuest(spec, image.Config, env.SANDLOFT_DOCKER_CLI !== undefined);
    if (profile.privileged) grantRoot(spec);
    if (profile.sizes) imposeSize(spec);
    restarts.expect(name, spec);
  }

  /** workerd reaches a sandbox by the port that its sidecar has published. */
  async function behindLink(name: string): Promise<Answer> {
    const answer = await engine.send("GET", `/containers/${name}/json`);
    const sidecar: InspectedSidecar = JSON.parse(answer.body.toString());
    for (const binding of Object.values(sidecar.NetworkSettings?.Ports ?? {})[0]?.slice(0, 1) ?? []) {
      binding.HostPort = String(await links.portFor(name, Number(binding.HostPort)));
    }
    return { ...answer, body: Buffer.from(JSON.stringify(sidecar)) };
  }

  const proxy = await startEngineProxy(engine, {
    async edit(spec, container) {
      if (container.isSidecar) imposeOnSidecar(spec, container.name, profile.privileged);
      else await prepareGuest(spec, container.name);
      await edit?.(spec, container);
    },
    answer(call, { name, isSidecar }, hungUp) {
      if (call === "DELETE") {
        links.close(name);
        restarts.forget(name);
      }
      if (isSidecar) return call === "GET json" && profile.platform ? behindLink(name) : undefined;
      return call === "POST wait" ? restarts.wait(name, hungUp) : undefined;
    },
  });
  return {
    env: { ...proxy.env, [LIMITS_VARIABLE]: profile.platform ? "1" : undefined },
    stop() {
      links.closeAll();
      proxy.stop();
    },
  };
}
