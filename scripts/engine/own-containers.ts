import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt, type Env, lines, waitFor } from "../process.ts";
import { docker, listContainers, removeContainers } from "./containers.ts";

/** workerd puts this on all the containers of one wrangler, with a random value. */
const SESSION_LABEL = "dev.workerd.session";
const REMOVAL_TIMEOUT_MS = 15_000;

/**
 * One project's containers on an engine that others use too. Nothing that wrangler sets tells two copies of a project
 * apart, so it is given a `docker` that labels the images it builds, and containers inherit the label.
 */
export class OwnContainers {
  /** The environment to run wrangler in. */
  readonly wranglerEnv: Env;
  readonly #env: Env;
  readonly #label: string;
  readonly #wrapper: string;
  readonly #sessions = new Set<string>();

  constructor(env: Env, projectDir: string, purpose: string) {
    this.#env = env;
    this.#wrapper = join(projectDir, ".wrangler", `sandloft-${purpose}-docker`);
    this.#label = `sandloft.owner=${createHash("sha256").update(this.#wrapper).digest("hex").slice(0, 16)}`;
    this.wranglerEnv = { ...env, WRANGLER_DOCKER_BIN: this.#wrapper };
    const client = `'${docker(env)[0].replaceAll("'", "'\\''")}'`;
    const script = `#!/bin/sh\n[ "$1" = build ] && set -- "$@" --label ${this.#label}\nexec ${client} "$@"\n`;
    mkdirSync(dirname(this.#wrapper), { recursive: true });
    writeFileSync(this.#wrapper, script, { mode: 0o755 });
  }

  async runningSandboxIds(): Promise<string[]> {
    const environments = await this.#inspect("{{if .State.Running}}{{json .Config.Env}}{{end}}");
    return environments
      .flatMap((json): string[] => JSON.parse(json) ?? [])
      .flatMap((variable) => /^SANDBOX_ID=(.+)$/.exec(variable)?.[1] ?? []);
  }

  /** Sidecars lack our label, and are found by their session. One outlives its sandbox, so look before those stop. */
  async noteSessions(): Promise<void> {
    for (const session of await this.#inspect(`{{index .Config.Labels "${SESSION_LABEL}"}}`)) {
      this.#sessions.add(session);
    }
  }

  /** Removes what wrangler has left. */
  async remove(): Promise<void> {
    await this.noteSessions();
    for (const session of this.#sessions) {
      const filter = `label=${SESSION_LABEL}=${session}`;
      await removeContainers(this.#env, filter);
      // wrangler leaves a process behind to remove them too, and Docker does not wait for a removal already begun.
      await waitFor(async () => (await listContainers(this.#env, filter)).length === 0, REMOVAL_TIMEOUT_MS);
    }
    this.#sessions.clear();
    await removeContainers(this.#env, `label=${this.#label}`);
  }

  /** Deletes the `docker` that was made for wrangler. */
  forget(): void {
    rmSync(this.#wrapper, { force: true });
  }

  async #inspect(format: string): Promise<string[]> {
    const env = this.#env;
    const ids = await listContainers(env, `label=${this.#label}`);
    if (ids.length === 0) return [];
    return lines((await attempt(docker(env, "inspect", "--format", format, ...ids), { env })).stdout);
  }
}
