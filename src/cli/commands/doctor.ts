import { type Command, Option } from "commander";
import { findTarget } from "../connection.ts";
import { type DoctorOptions, examine } from "../doctor/examine.ts";
import { TRIALS } from "../doctor/trials.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";

export function addDoctor(program: Command, host: Host): void {
  addJson(program.command("doctor"))
    .description("check the address, the key, the configuration, a container, storage and previews")
    .option("--full", "try all that differs between a laptop and Cloudflare, in about 5 minutes and for a few cents")
    .addOption(new Option("--only <trial...>", "with --full: only these").choices(Object.keys(TRIALS)))
    .option("--image <name>", "with --full: an image of wrangler.toml")
    .action(async (options: DoctorOptions) => {
      if (!options.full && (options.only || options.image)) throw new CliError("--only and --image need --full.");
      if (!(await examine(() => findTarget(host), options))) process.exitCode = 1;
    });
}
