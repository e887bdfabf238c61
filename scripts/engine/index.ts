// Chooses between the user's own Docker and a private engine.
import { delimiter } from "node:path";
import { cacheDir, SetupError, say } from "../common.mjs";
import { attempt } from "../process.ts";
import { isRoot } from "../system.ts";
import { docker } from "./containers.ts";
import type { Engine } from "./engine.ts";
import { buildImage, TEST_IMAGE } from "./image.ts";
import { withSealedEngine, withSharedEngine } from "./private.ts";

/** Why the user's Docker cannot serve wrangler, with the remedy, or undefined if it can. */
async function dockerProblem(): Promise<string | undefined> {
  const works = async (...args: string[]) => (await attempt(docker(process.env, ...args), { timeout: 20_000 })).ok;
  if (!(await works("version"))) {
    return process.platform === "darwin"
      ? "Docker is not running. Install Docker Desktop, and start it with: open -a Docker"
      : "Docker does not answer. Install it with buildx, start it (sudo systemctl start docker), " +
          'and let your user reach it (sudo usermod -aG docker "$USER", then log in again).';
  }
  if (await works("buildx", "version")) return undefined;
  return "Docker has no buildx, which wrangler builds with. Install the docker-buildx-plugin or docker-buildx package.";
}

/**
 * Runs `work` with a container engine. For end-to-end runs it has the sandbox image built and, if it is private,
 * a network with no route out.
 */
export async function withEngine<T>(
  purpose: "general" | "end-to-end",
  work: (engine: Engine) => Promise<T>,
): Promise<T> {
  const choice = process.env.SANDLOFT_ENGINE || "auto";
  if (!["auto", "docker", "private"].includes(choice)) {
    throw new SetupError(`SANDLOFT_ENGINE is "${choice}". Set it to auto, docker or private.`);
  }
  const problem = choice === "private" ? "SANDLOFT_ENGINE asks for the private engine." : await dockerProblem();
  if (!problem) {
    if (purpose === "end-to-end") await buildImage(process.env, TEST_IMAGE);
    return work({ env: process.env, inNetwork: (command) => command });
  }
  if (choice === "docker") throw new SetupError(problem);
  if (process.platform !== "linux" || process.arch !== "x64" || !isRoot) {
    throw new SetupError(
      `${problem}\nWithout Docker, Sandloft runs a private engine, but only as root on x86-64 Linux.`,
    );
  }

  say(`${choice === "auto" ? "No working Docker here, so using" : "Using"} a private engine in ${cacheDir}`);
  // dockerd and ip live here, and not every root shell looks.
  process.env.PATH = [process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter);
  return purpose === "end-to-end" ? withSealedEngine(work) : withSharedEngine(work);
}
