import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { SandloftError } from "../protocol/errors.ts";
import { addAudit } from "./commands/audit.ts";
import { addCompletion } from "./commands/completion.ts";
import { addCp } from "./commands/cp.ts";
import { addDeploy } from "./commands/deploy.ts";
import { addDev } from "./commands/dev.ts";
import { addDoctor } from "./commands/doctor.ts";
import { addExportCommands } from "./commands/export.ts";
import { addForward } from "./commands/forward.ts";
import { addHistoryCommands } from "./commands/history.ts";
import { addInit } from "./commands/init.ts";
import { addJobCommands } from "./commands/jobs.ts";
import { addLogs } from "./commands/logs.ts";
import { addPreviewCommands } from "./commands/previews.ts";
import { addExec, addRun } from "./commands/run.ts";
import { addSandboxCommands } from "./commands/sandboxes.ts";
import { addSearch } from "./commands/search.ts";
import { addServiceCommands } from "./commands/services.ts";
import { addShell } from "./commands/shell.ts";
import { addSsh } from "./commands/ssh.ts";
import { addSync } from "./commands/sync.ts";
import { addTemplateCommands } from "./commands/template.ts";
import { addTenantCommands } from "./commands/tenants.ts";
import { addTokenCommands } from "./commands/tokens.ts";
import { addVolumeCommands } from "./commands/volumes.ts";
import { CliError } from "./errors.ts";
import type { Host } from "./host.ts";
import { plain } from "./print.ts";

const COMMANDS: ((program: Command, host: Host) => void)[] = [
  addInit,
  addDev,
  addDeploy,
  addRun,
  addSandboxCommands,
  addExec,
  addShell,
  addSsh,
  addCp,
  addSync,
  addSearch,
  addJobCommands,
  addServiceCommands,
  addLogs,
  addPreviewCommands,
  addForward,
  addHistoryCommands,
  addTemplateCommands,
  addVolumeCommands,
  addExportCommands,
  addTokenCommands,
  addTenantCommands,
  addAudit,
  addDoctor,
  addCompletion,
];
/** These exit with a remote command's code, so our own failure needs one that stands apart, as ssh's does. */
const AS_SSH = ["run", "exec", "shell", "ssh"];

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
  program.addHelpText(
    "after",
    "\nThe commands reach SANDLOFT_URL with SANDLOFT_API_KEY or, without those, a dev server on this machine.\nWith the operator's key, SANDLOFT_TENANT has them act for that tenant.",
  );
  // As when piped to `head`.
  process.stdout.on("error", () => process.exit(141));

  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    // A system error, such as a file that cannot be read, names its cause well enough.
    if (!(error instanceof CliError || error instanceof SandloftError || Object(error).syscall)) throw error;
    const { code = "FAILED", message, requestId } = error as Error & { code?: string; requestId?: string };
    const json = program.commands
      .flatMap((command) => [command, ...command.commands])
      .some((command) => command.opts().json);
    console.error(
      json
        ? JSON.stringify({ error: { code, message, requestId } })
        : `error: ${message.split("\n").map(plain).join("\n")}`,
    );
    process.exitCode = AS_SSH.includes(args[0] ?? "") ? 255 : 1;
  }
}
