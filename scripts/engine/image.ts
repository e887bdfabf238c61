import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { packageRoot, say } from "../common.mjs";
import { type Env, runOrFail } from "../process.ts";
import { docker } from "./containers.ts";
import { hashFiles } from "./stand-ins.ts";

/** The sandbox image as the end-to-end tests find it. */
export const TEST_IMAGE = "sandloft-test:latest";

const sandboxDockerfile = join(packageRoot, "container", "Dockerfile");
/** The other test images whose builds need the network. */
export const DOWNLOADING_IMAGES = ["database", "apps"].map((name) => ({
  name,
  dockerfile: join(packageRoot, "test", "e2e", "images", `${name}.Dockerfile`),
}));

/** Changes whenever a step of the build that needs the network may have to run again. */
export function imageDownloadsVersion(): string {
  const manifests = ["package.json", "package-lock.json"].map((name) => join(packageRoot, "container", name));
  return hashFiles([sandboxDockerfile, ...DOWNLOADING_IMAGES.map(({ dockerfile }) => dockerfile), ...manifests]);
}

/** Builds the sandbox image just as wrangler does, so that either build fills the other's cache. */
export async function buildImage(env: Env, tag: string, dockerfile = sandboxDockerfile): Promise<void> {
  if (dockerfile === sandboxDockerfile)
    say("Building the sandbox image (a minute or two the first time, then seconds)");
  const network = env.WRANGLER_CI_OVERRIDE_NETWORK_MODE_HOST ? ["--network", "host"] : [];
  const flags = ["--quiet", "--load", "--platform", "linux/amd64", "--provenance=false", ...network];
  const input = openSync(dockerfile, "r");
  await runOrFail(
    docker(env, "build", ...flags, "--tag", tag, "-f", "-", packageRoot),
    "The sandbox image did not build. The output above has the cause.",
    { env, stdio: [input, "ignore", "inherit"] },
  ).finally(() => closeSync(input));
}
