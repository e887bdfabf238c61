import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { addDev } from "./commands/dev.ts";
import { addInit } from "./commands/init.ts";
import { CliError } from "./errors.ts";
import type { Host } from "./host.ts";

const COMMANDS: ((program: Command, host: Host) => void)[] = [addInit, addDev];

/** Runs the `sandloft` command, and sets the process's exit code. */
export async function runCli(host: Host, args: string[]): Promise<void> {
  const manifest: { description: string; version: string } = JSON.parse(
    readFileSync(join(host.packageRoot, "package.json"), "utf8"),
  );
  const program = new Command("sandloft")
    .description(manifest.description)
    .version(manifest.version, "-v, --version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand("help [command]", "print the help of a command")
    .showHelpAfterError("Add --help to see the usage.")
    // What follows a command is that command's own, even if it is spelled like one of the options above.
    .enablePositionalOptions();
  for (const add of COMMANDS) add(program, host);

  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CliError)) throw error;
    console.error(`error: ${error.message}`);
    process.exitCode = 1;
  }
}
