import { buildBundles } from "./bundles.mjs";
import { packageRoot, SetupError } from "./common.mjs";
import { installDependencies } from "./dependencies.ts";
import { interruptible } from "./process.ts";

// A task is loaded only once the dependencies are installed, since it may import them.
const tasks = new Map<string, (args: string[]) => Promise<number>>([
  ["start", async (args) => (await import("./dev.ts")).serve({ projectDir: packageRoot, args })],
  ["test", async (args) => (await import("./test.ts")).test(args)],
  ["bench", async (args) => (await import("./test.ts")).bench(args)],
  ["soak", async (args) => (await import("./test.ts")).soak(args)],
  ["generate", async (args) => (await import("./generate.ts")).generate(args)],
  ["check", async () => (await import("./check.ts")).check()],
]);

const [name = "", ...args] = process.argv.slice(2);
process.exitCode = await interruptible(async () => {
  const task = tasks.get(name);
  if (!task) throw new SetupError(`Unknown task "${name}". The tasks are: ${[...tasks.keys()].join(", ")}.`);
  await installDependencies(packageRoot);
  await buildBundles();
  return task(args);
});
