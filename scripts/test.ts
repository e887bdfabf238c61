// `npm test`, `npm run bench` and `npm run soak`: each phase in the surroundings that it needs.

import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { globSync } from "tinyglobby";
import { packageRoot, SetupError, say } from "./common.mjs";
import { condaPrefix } from "./conda.mjs";
import { installDependencies, localBin } from "./dependencies.ts";
import { docker, removeContainers, removeNamedImages } from "./engine/containers.ts";
import { buildImage, TEST_IMAGE } from "./engine/image.ts";
import { withEngine } from "./engine/index.ts";
import { OwnContainers } from "./engine/own-containers.ts";
import { type Command, run } from "./process.ts";
import { pythonTool } from "./python/tools.ts";
import { type Pace, TEST_FILES } from "./quick-tests.ts";
import { requirePrograms } from "./system.ts";
import { tally } from "./tally.ts";

/** Runs the tests that match `filters`, writes a JUnit report and returns the exit code. */
type Phase = (filters: string[], report: string) => Promise<number>;

type PhaseName = keyof typeof TEST_FILES;

const PHASES = new Map<PhaseName, Phase>([
  ["unit", (filters, report) => run(vitest("unit", filters, report), { cwd: packageRoot })],
  ["sim", (filters, report) => run([localBin("bun"), ...bunTests("test/sim/", filters, report)], { cwd: packageRoot })],
  ["agent", agentTests],
  ["e2e", endToEndTests],
  ["package", packageTests],
]);

function filesOf(name: PhaseName, pace: Pace): string[] {
  const { all, quick } = TEST_FILES[name];
  return globSync(all, { cwd: packageRoot }).filter((file) => (quick?.test(file) ? "quick" : "slow") === pace);
}

export async function test([chosen = "quick", ...filters]: string[]): Promise<number> {
  const pace = chosen === "quick" || chosen === "slow" ? chosen : undefined;
  if (pace ? filters.length > 0 : !PHASES.has(chosen as PhaseName)) {
    const phases = [...PHASES.keys()].join(", ");
    throw new SetupError(
      `Unknown test phase "${[chosen, ...filters].join(" ")}". Give "slow" alone, or filters after one of: ${phases}.`,
    );
  }
  const reports = mkdtempSync(join(tmpdir(), "sandloft-reports-"));
  // The tests start the CLI and wrangler many times, and each start would compile them again.
  process.env.NODE_COMPILE_CACHE ??= join(reports, "compiled");
  const results = [];
  try {
    for (const [name, phase] of PHASES) {
      const selection = pace ? filesOf(name, pace) : filters;
      if (pace ? selection.length === 0 : name !== chosen) continue;
      say(`Running the ${name} tests`);
      const report = join(reports, `${name}.xml`);
      const code = await phase(selection, report);
      results.push({ name, ...tally(existsSync(report) ? readFileSync(report, "utf8") : "", code) });
    }
  } finally {
    rmSync(reports, { recursive: true, force: true });
  }

  const total = { passed: 0, failed: 0 };
  for (const { name, passed, failures } of results) {
    if (results.length > 1) say(`${name}: passed ${passed}, failed ${failures.length}`);
    // Last, since a CI service may keep only the end of a log.
    for (const failure of failures) console.log(`FAILED ${name}: ${failure}`);
    total.passed += passed;
    total.failed += failures.length;
  }
  console.log(`${total.passed} passed, ${total.failed} failed`);
  return total.failed === 0 ? 0 : 1;
}

export async function bench(args: string[]): Promise<number> {
  await installDependencies(join(packageRoot, "test", "bench", "tree"), { os: "linux", cpu: "x64" });
  return runEndToEnd([process.execPath, "test/bench/run.ts", ...args]);
}

export function soak(args: string[]): Promise<number> {
  return runEndToEnd([process.execPath, "test/soak/run.ts", ...args]);
}

function vitest(project: string, filters: string[], report: string): Command {
  const reporters = ["--reporter=default", "--reporter=junit", `--outputFile.junit=${report}`];
  return [localBin("vitest"), "run", "--project", project, ...reporters, ...filters];
}

function bunTests(folder: string, filters: string[], report: string): string[] {
  // Bun runs every file that matches any one path filter, so a filter has to replace the folder to narrow it.
  const firstFlag = filters.findIndex((filter) => filter.startsWith("-"));
  const words = firstFlag < 0 ? filters : filters.slice(0, firstFlag);
  const paths = words.map((word) => (word.includes(folder) ? word : folder + word));
  const selection = [...(paths.length > 0 ? paths : [folder]), ...filters.slice(words.length)];
  return ["test", "--reporter=junit", `--reporter-outfile=${report}`, ...selection];
}

/** The agent uses /proc and glibc, so its tests run in the image whatever the host is. */
function agentTests(filters: string[], report: string): Promise<number> {
  return withEngine("general", async ({ env }) => {
    const name = `sandloft-agent-tests-${process.pid}`;
    await buildImage(env, name);
    const mounts = ["--volume", `${packageRoot}:/repo:ro`, "--volume", `${dirname(report)}:/reports`];
    const container = [
      "--rm",
      "--name",
      name,
      "--platform=linux/amd64",
      "--network=none",
      "--workdir=/repo",
      ...mounts,
    ];
    const tests = ["bun", ...bunTests("test/agent/", filters, `/reports/${basename(report)}`)];
    try {
      return await run(docker(env, "run", ...container, "--entrypoint=/usr/bin/tini", name, "--", ...tests), { env });
    } finally {
      await removeContainers(env, `name=${name}$`);
      await removeNamedImages(env, [name]);
    }
  });
}

async function endToEndTests(filters: string[], report: string): Promise<number> {
  await requirePrograms("The end-to-end tests", {
    chromium: "chromium",
    python3: "python3",
    git: "git",
    ssh: "openssh-client",
    rsync: "rsync",
    zsh: "zsh",
    fish: "fish",
  });
  process.env.SANDLOFT_TEST_PYTHON = pythonTool("python");
  process.env.SANDLOFT_TEST_WEED = join(condaPrefix("seaweedfs-4", "seaweedfs=4"), "bin", "weed");
  return runEndToEnd(vitest("e2e", filters, report));
}

async function packageTests(filters: string[], report: string): Promise<number> {
  await requirePrograms("Testing the package", { chromium: "chromium", git: "git", ssh: "openssh-client" });
  await installExample();
  // On two cores vitest would take one worker, and the two installs would wait for each other.
  return run(vitest("package", ["--maxWorkers=2", ...filters], report), { cwd: packageRoot });
}

/** Its packages are uploaded into a sandbox, so they must suit that rather than the host. */
function installExample(): Promise<void> {
  return installDependencies(join(packageRoot, "examples", "vite-react"), { os: "linux", cpu: "x64" });
}

/** Does all that needs the network first, then runs the command beside an engine, sealed if it is the private one. */
async function runEndToEnd(command: Command): Promise<number> {
  await installExample();
  return withEngine("end-to-end", async ({ env, inNetwork }) => {
    const containers = new OwnContainers(env, packageRoot, `test-${process.pid}`);
    try {
      return await run(inNetwork(command), {
        cwd: packageRoot,
        env: { ...containers.wranglerEnv, SANDLOFT_TEST_IMAGE: TEST_IMAGE },
      });
    } finally {
      await containers.remove();
      containers.forget();
    }
  });
}
