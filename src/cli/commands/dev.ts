import type { Command } from "commander";
import type { Host } from "../host.ts";

const DETAILS = `
It uses your Docker, or else sets up a private engine. If the project has no
SANDLOFT_API_KEY, one is written to .dev.vars. Ctrl-C saves the running
sandboxes and removes their containers.

Examples:
  sandloft dev
  sandloft dev --port 9000
  sandloft dev --env staging --log-level debug`;

export function addDev(program: Command, host: Host): void {
  program
    .command("dev")
    .summary("run the project in this folder on this machine")
    .description("Run the project in this folder on this machine, with real containers.")
    .argument("[arguments...]", "passed on to `wrangler dev`")
    .allowUnknownOption()
    .passThroughOptions()
    .addHelpText("after", DETAILS)
    .action(async (args: string[]) => {
      process.exitCode = await host.serve(args);
    });
}
