import { check } from "./check.ts";
import { packageRoot, SetupError } from "./common.mjs";
import { installDependencies } from "./dependencies.ts";
import { serve } from "./dev.ts";
import { buildPages } from "./pages.mjs";
import { interruptible } from "./process.ts";
import { bench, soak, test } from "./test.ts";

const tasks = new Map<string, (args: string[]) => Promise<number>>([
  ["start", (args) => serve({ projectDir: packageRoot, args })],
  ["test", test],
  ["bench", bench],
  ["soak", soak],
  ["check", check],
]);

const [name = "", ...args] = process.argv.slice(2);
process.exitCode = await interruptible(async () => {
  const task = tasks.get(name);
  if (!task) throw new SetupError(`Unknown task "${name}". The tasks are: ${[...tasks.keys()].join(", ")}.`);
  await installDependencies(packageRoot);
  await buildPages();
  return task(args);
});
