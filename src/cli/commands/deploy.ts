import type { Command } from "commander";
import type { Host } from "../host.ts";

const DETAILS = `
It checks wrangler.toml, deploys, makes any key that the Worker lacks, says what
previews need, and runs \`sandloft doctor --full\`. New keys are written to a file
that git ignores. It needs Docker, and \`npx wrangler login\`.

Options of its own:
  --no-test     leave the self-test out

Examples:
  sandloft deploy
  sandloft deploy --dry-run
  sandloft deploy --env staging`;

export function addDeploy(program: Command, host: Host): void {
  program
    .command("deploy")
    .summary("deploy the project in this folder to Cloudflare, and test it")
    .description("Deploy the project in this folder to Cloudflare, and test it there.")
    .argument("[arguments...]", "passed on to `wrangler deploy`")
    .allowUnknownOption()
    .passThroughOptions()
    .addHelpText("after", DETAILS)
    .action(async (args: string[]) => {
      process.exitCode = await host.deploy(args);
    });
}
