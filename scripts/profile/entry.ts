import { mkdirSync, writeFileSync } from "node:fs";
import { extname, join } from "node:path";
import { SetupError } from "../common.mjs";
import type { DevConfig } from "../wrangler/dev-events.ts";

// TypeScript in a checkout, and JavaScript in the package.
const IN_WORKER = join(import.meta.dirname, `in-worker${extname(import.meta.filename)}`);

/** Has wrangler serve the Worker through a module that puts its sandboxes under `in-worker.ts`. */
export function wrapEntry(config: DevConfig): void {
  const { entrypoint, projectRoot, build } = config;
  const file = join(projectRoot, ".wrangler", "deployed-profile.js");
  if (entrypoint === file) return;
  if (!build.bundle || build.custom?.command) {
    throw new SetupError(
      "SANDLOFT_PROFILE=deployed needs wrangler's own bundling, with no `no_bundle` or [build] command.",
    );
  }
  const from = JSON.stringify(entrypoint);
  const named = build.exports.filter((name) => name !== "default");
  const lines = [
    `import { underLimits } from ${JSON.stringify(IN_WORKER)};`,
    `import * as worker from ${from};`,
    `export * from ${from};`,
    "export default worker.default;",
    ...named.map((name) => `export const ${name} = underLimits(worker.${name});`),
  ];
  mkdirSync(join(projectRoot, ".wrangler"), { recursive: true });
  writeFileSync(file, lines.join("\n"));
  config.entrypoint = file;
}
