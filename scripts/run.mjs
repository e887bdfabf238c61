// The entry of `npm start`, `npm test` and the other npm scripts. Runs on Node 20 in a fresh clone.
import { fileURLToPath } from "node:url";
import { runWithCurrentNode } from "./node.mjs";

const tasks = fileURLToPath(new URL("tasks.ts", import.meta.url));
process.exitCode = await runWithCurrentNode(tasks, process.argv.slice(2));
