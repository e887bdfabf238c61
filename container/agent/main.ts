import { AGENT_PORT, TOKEN_HASH_VARIABLE } from "../../src/protocol/wire.ts";
import { ImageCommand } from "./commands/image-command.ts";
import { Environment, workspace } from "./environment.ts";
import { Gate } from "./gate.ts";
import { startAgent } from "./server.ts";

/** After SIGTERM the platform waits 15 minutes. The object is listening for it, and puts the sandbox to sleep. */
const LEAVE_WITHIN_MS = 14 * 60_000;

const tokenHash = process.env[TOKEN_HASH_VARIABLE];
if (!tokenHash) {
  console.error(`This is Sandloft's agent. A Sandbox object starts it, with ${TOKEN_HASH_VARIABLE} set.`);
  process.exit(2);
}

const environment = new Environment();

const gate: Gate = new Gate(
  new ImageCommand(process.argv.slice(2), environment, (exitCode) => {
    if (!gate.frozen) process.exit(exitCode);
  }),
);

process.on("SIGTERM", () => {
  gate.leave();
  setTimeout(() => process.exit(0), gate.opened ? LEAVE_WITHIN_MS : 0);
});
// One bad call must not take every process and unsaved file with it.
process.on("uncaughtException", console.error);
process.on("unhandledRejection", console.error);

workspace();
startAgent({ port: AGENT_PORT, tokenHash, gate, environment });
