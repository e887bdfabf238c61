import { messageOf } from "../../src/protocol/errors.ts";
import { AGENT_PORT, TOKEN_HASH_VARIABLE } from "../../src/protocol/wire.ts";
import { holdMark } from "./commands/job.ts";
import { Environment, workspace } from "./environment.ts";
import { Gate } from "./gate.ts";
import { newMark, newScope } from "./linux/marks.ts";
import { exitCodeOf, spawnMarked } from "./linux/spawn.ts";
import { startAgent } from "./server.ts";

/** After SIGTERM the platform waits 15 minutes. The object is listening for it, and puts the sandbox to sleep. */
const LEAVE_WITHIN_MS = 14 * 60_000;

const tokenHash = process.env[TOKEN_HASH_VARIABLE];
if (!tokenHash) {
  console.error(`This is Sandloft's agent. A Sandbox object starts it, with ${TOKEN_HASH_VARIABLE} set.`);
  process.exit(2);
}

const environment = new Environment();

/** The image's CMD runs once the files are back. If it fails, the sandbox ends with its code. */
async function runImageCommand(argv: string[]): Promise<void> {
  if (argv.length === 0) return;
  const mark = newMark(newScope());
  const child = spawnMarked(argv, mark, { env: environment.variables, stdio: ["ignore", "inherit", "inherit"] });
  holdMark(mark, child.exited);
  const exitCode = await exitCodeOf(child);
  if (exitCode !== 0 && !gate.frozen) process.exit(exitCode);
}

const gate = new Gate(() => {
  runImageCommand(process.argv.slice(2)).catch((error) => {
    console.error(`The image's CMD could not start: ${messageOf(error)}`);
    process.exit(127);
  });
});

process.on("SIGTERM", () => {
  gate.leave();
  setTimeout(() => process.exit(0), gate.opened ? LEAVE_WITHIN_MS : 0);
});
// One bad call must not take every process and unsaved file with it.
process.on("uncaughtException", console.error);
process.on("unhandledRejection", console.error);

workspace();
startAgent({ port: AGENT_PORT, tokenHash, gate, environment });
