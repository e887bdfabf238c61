// `npm run check`: everything that can be verified without running the code.

import { packageRoot, say } from "./common.mjs";
import { localBin } from "./dependencies.ts";
import { generate } from "./generate.ts";
import { run } from "./process.ts";
import { pythonTool } from "./python/tools.ts";

const CHECKS: [tool: string, ...args: string[]][] = [
  ["biome", "ci"],
  ["tsc", "-p", "tsconfig.json"],
  ["tsc", "-p", "tsconfig.core.json"],
  ["tsc", "-p", "src/cli/tsconfig.json"],
  ["tsc", "-p", "src/xterm/tsconfig.json"],
  ["tsc", "-p", "src/faces/dashboard/page/tsconfig.json"],
  ["tsc", "-p", "container/tsconfig.json"],
  ["tsc", "-p", "scripts/tsconfig.json"],
  ["tsc", "-p", "test/package/tsconfig.json"],
  ["tsc", "-p", "clients/javascript/tsconfig.json", "--noEmit"],
  // Without this flag the dry run would need an engine, to build the image that the tests already build and run.
  ["wrangler", "deploy", "--dry-run", "--containers-rollout=none"],
];

/** Not kernel.py, which subclasses IPython's untyped classes throughout. */
const KERNEL_MODULES = ["wire", "tables", "charts", "variables", "jupyter"].map(
  (name) => `container/agent/kernels/sandloft_${name}.py`,
);
const EXAMPLE = "examples/analyst";
const PYTHON_CHECKS: [tool: string, ...args: string[]][] = [
  ["ruff", "check", "clients/python", EXAMPLE, ...KERNEL_MODULES],
  ["ruff", "format", "--check", "clients/python", EXAMPLE, ...KERNEL_MODULES],
  ["mypy", "clients/python/src", EXAMPLE, ...KERNEL_MODULES],
];

export async function check(): Promise<number> {
  const failed: string[] = [];
  const env = { ...process.env, WRANGLER_SEND_METRICS: "false" };
  for (const [checks, locate] of [
    [CHECKS, localBin],
    [PYTHON_CHECKS, pythonTool],
  ] as const) {
    for (const [tool, ...args] of checks) {
      const title = [tool, ...args].join(" ");
      say(title);
      if ((await run([locate(tool), ...args], { cwd: packageRoot, env })) !== 0) failed.push(title);
    }
  }
  if (generate(["--check"]) !== 0) failed.push("the generated files");
  say(failed.length === 0 ? "All checks passed" : `Failed: ${failed.join("; ")}`);
  return failed.length === 0 ? 0 : 1;
}
