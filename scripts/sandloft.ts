#!/usr/bin/env node
// The package's `bin`. It hands the command what only the set-up scripts can do, and must start under Node 20.
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { runCli } from "../src/cli/program.ts";
import { packageRoot } from "./common.mjs";
import { runWithCurrentNode } from "./node.mjs";
import { localServers } from "./servers.mjs";

/** Runs one of this folder's files, which are TypeScript in a checkout and JavaScript in the package. */
function runner(name: string): (args: string[]) => Promise<number> {
  return (args) => runWithCurrentNode(fileURLToPath(new URL(name + extname(import.meta.url), import.meta.url)), args);
}

await runCli(
  { packageRoot, localServers, serve: runner("sandloft-dev"), deploy: runner("sandloft-deploy") },
  process.argv.slice(2),
);
