#!/usr/bin/env node
// The package's `bin`. It hands the command what only the set-up scripts can do, and must start under Node 20.
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { runCli } from "../src/cli/program.ts";
import { packageRoot } from "./common.mjs";
import { runWithCurrentNode } from "./node.mjs";
import { localServers } from "./servers.mjs";

// TypeScript in a checkout, and JavaScript in the package.
const devEntry = fileURLToPath(new URL(`sandloft-dev${extname(import.meta.url)}`, import.meta.url));

await runCli({ packageRoot, localServers, serve: (args) => runWithCurrentNode(devEntry, args) }, process.argv.slice(2));
