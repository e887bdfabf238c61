import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt, type Env, lines, waitFor } from "../process.ts";
import { docker, listContainers, removeContainers } from "./containers.ts";
import { collectSnapshots, removeSnapshots, stateLabel } from "./snapshots.ts";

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
  readonly #sessionsFile: string;
  readonly #stateDir: string | undefined;

  /** `stateDir` is where the objects are stored. Without it they are taken to be temporary, as in a test. */
  constructor(env: Env, projectDir: string, purpose: string, stateDir?: string) {
    this.#env = env;
    this.#stateDir = stateDir;
    this.#wrapper = join(projectDir, ".wrangler", `sandloft-${purpose}-docker`);
    const owner = createHash("sha256").update(this.#wrapper).digest("hex").slice(0, 16);
    this.#label = `sandloft.owner=${owner}`;
    // Named after its owner, so that a copy of the project does not take the sessions for its own.
    this.#sessionsFile = join(dirname(this.#wrapper), `sandloft-${owner}-sessions`);
    this.wranglerEnv = { ...env, WRANGLER_DOCKER_BIN: this.#wrapper };
    const client = `'${docker(env)[0].replaceAll("'", "'\\''")}'`;
    const labels = [this.#label, ...(stateDir ? [stateLabel(stateDir)] : [])].map((label) => `--label ${label}`);
    const script = `#!/bin/sh\n[ "$1" = build ] && set -- "$@" ${labels.join(" ")}\nexec ${client} "$@"\n`;
    mkdirSync(dirname(this.#wrapper), { recursive: true });
    writeFileSync(this.#wrapper, script, { mode: 0o755 });
  }

  async runningSandboxIds(): Promise<string[]> {
    const environments = await this.#inspect("{{if .State.Running}}{{json .Config.Env}}{{end}}");
    return environments
      .flatMap((json): string[] => JSON.parse(json) ?? [])
      .flatMap((variable) => /^SANDBOX_ID=(.+)$/.exec(variable)?.[1] ?? []);
  }

  /**
   * Sidecars lack our label, and are found by their session. One outlives its sandbox, so each session is written down
   * as a container is made, where the next run finds it if this one is killed. Returns a function that stops this.
   */
  watchSessions(): () => void {
    const filters = ["type=container", "event=create", `label=${this.#label}`].map((each) => `--filter=${each}`);
    const format = `--format={{index .Actor.Attributes "${SESSION_LABEL}"}}`;
    const events = docker(this.#env, "events", `--since=${Math.floor(Date.now() / 1000)}`, format, ...filters);
    const file = openSync(this.#sessionsFile, "a");
    // However this process ends, the pipe closes, and the shell ends the client.
    const { stdin } = spawn("sh", ["-c", '"$@" & read line; kill $!', "sh", ...events], {
      env: this.#env,
      detached: true,
      stdio: ["pipe", file, "ignore"],
    });
    closeSync(file);
    return () => void stdin?.on("error", () => {}).end();
  }

  /** Removes what wrangler has left: containers, sidecars, and snapshots that nothing refers to. It must have ended. */
  async remove(): Promise<void> {
    const noted = existsSync(this.#sessionsFile) ? lines(readFileSync(this.#sessionsFile, "utf8")) : [];
    const present = await this.#inspect(`{{index .Config.Labels "${SESSION_LABEL}"}}`);
    for (const session of new Set([...noted, ...present])) {
      const filter = `label=${SESSION_LABEL}=${session}`;
      await removeContainers(this.#env, filter);
      // wrangler leaves a process behind to remove them too, and Docker does not wait for a removal already begun.
      await waitFor(async () => (await listContainers(this.#env, filter)).length === 0, REMOVAL_TIMEOUT_MS);
    }
    rmSync(this.#sessionsFile, { force: true });
    await removeContainers(this.#env, `label=${this.#label}`);
    await (this.#stateDir ? collectSnapshots(this.#env, this.#stateDir) : removeSnapshots(this.#env, this.#label));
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
