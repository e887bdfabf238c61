import type { Command } from "commander";
import type { CommandEvent, CommandInput } from "../../protocol/commands.ts";
import { processOfService } from "../../protocol/services.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import type { SandboxHandle } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import { type CopyOptions, upload } from "../copy.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import {
  addEnvOptions,
  addJson,
  addSettingOptions,
  type EnvOptions,
  envOf,
  positive,
  type SettingOptions,
  settingsOf,
} from "../options.ts";
import { type Json, plain, show } from "../print.ts";
import { programOf, relay, runRemote } from "../remote-command.ts";

interface CommandOptions {
  cwd?: string;
  user?: string;
  timeout?: number;
  stdin: boolean;
  json?: boolean;
}

const AS_SSH = `
One word is run by bash; several are a program and its arguments. Pipes and
Ctrl-C work as with ssh. The exit code is the command's, or 255 if it could not
be run. Options go before the command.`;

function addCommandOptions(command: Command): Command {
  return addJson(command)
    .option("-C, --cwd <path>", "the directory to run in")
    .option("-u, --user <name>", "run as this user, not root")
    .option("-t, --timeout <seconds>", "kill the command after this long", positive)
    .option("-n, --no-stdin", "give the command no input")
    .passThroughOptions();
}

async function execute(
  sandbox: SandboxHandle,
  words: string[],
  options: CommandOptions,
  env?: CommandInput["env"],
): Promise<void> {
  const { cwd, user, timeout, stdin, json } = options;
  const input = {
    ...programOf(words),
    cwd,
    user,
    env,
    timeoutMs: timeout && Math.ceil(timeout * 1000),
    openStdin: stdin,
  };
  const result = { stdout: "", stderr: "" };
  const gather = (event: CommandEvent): void => {
    if (event.type === "stdout" || event.type === "stderr") result[event.type] += event.data;
    if (event.type === "exit") Object.assign(result, event, { type: undefined });
  };
  process.exitCode = await runRemote(sandbox, input, json ? gather : relay);
  if (json) show(options, result, String);
}

export function addRun(program: Command, host: Host): void {
  addCommandOptions(addSettingOptions(program.command("run")))
    .summary("run a command on a copy of this folder, in a throwaway sandbox")
    .description("Copy this folder to a new sandbox, run a command there, and destroy the sandbox.")
    .argument("<command...>")
    .option("--no-copy", "leave /workspace empty")
    .option("-a, --all", "also copy what .gitignore names")
    .addHelpText(
      "after",
      `${AS_SSH}\n\nExamples:\n  sandloft run --allow npm 'npm ci && npm test'\n  sandloft run --offline python3 script.py`,
    )
    .action(async (words: string[], options: CommandOptions & SettingOptions & CopyOptions & { copy: boolean }) => {
      // Should this process be killed outright, the sandbox goes by itself once it is idle.
      const throwaway = { persist: [], sleepAfter: "1h", destroyAfter: "5m" };
      const creating = connect(host).create({ ...settingsOf(options), ...throwaway });
      const abandon = (): void =>
        void creating
          .then((made) => made.destroy())
          .catch(() => {})
          .finally(() => process.exit(130));
      process.once("SIGINT", abandon);
      const sandbox = await creating;
      try {
        if (options.copy) await upload(sandbox, ".", WORKSPACE, options);
        process.off("SIGINT", abandon);
        await execute(sandbox, words, options);
      } finally {
        await sandbox.destroy();
      }
    });
}

export function addExec(program: Command, host: Host): void {
  addCommandOptions(addEnvOptions(program.command("exec")))
    .description("run a command in a sandbox")
    .usage("[options] <id> <command...>")
    .argument("<id>")
    .argument("<command...>")
    .addHelpText(
      "after",
      `${AS_SSH}\n\nExamples:\n  sandloft exec demo ls -l\n  cat data.csv | sandloft exec demo 'sort | uniq -c'`,
    )
    .action(async (id: string, given: string[], options: CommandOptions & EnvOptions, command: Command) => {
      // As ssh does, take options after the name too.
      const { operands, unknown } = command.parseOptions(given);
      if (unknown.length > 0)
        throw new CliError(`unknown option '${unknown[0]}'. Put -- before a command that begins with a dash.`);
      if (operands.length === 0) throw new CliError("The command is missing.");
      await execute(connect(host).sandbox(id), operands, options, envOf(options));
    });
}

export function addLogs(program: Command, host: Host): void {
  addJson(program.command("logs"))
    .description("print the output of a service or a background process")
    .argument("<id>")
    .argument("[name]", "a service's name or a process's ID; not needed if there is only one")
    .option("-f, --follow", "go on until it ends")
    .action(async (id: string, name: string | undefined, options: Json & { follow?: boolean }) => {
      const sandbox = connect(host).sandbox(id);
      const all = (await sandbox.api.call("listProcesses", {})).processes.filter(
        (each) => name || !each.id.startsWith("cli-"),
      );
      const running = all.filter(({ status }) => status === "running");
      const matches = name
        ? all.filter((each) => [name, processOfService(name)].includes(each.id))
        : running.length > 0
          ? running
          : all;
      const [chosen] = matches;
      if (!chosen || matches.length > 1) {
        const listing = all
          .map((each) => `\n  ${plain(each.id)}  (${each.status})  ${plain(each.command.slice(0, 60))}`)
          .join("");
        throw new CliError(
          listing ? `Name one of these:${listing}` : `Sandbox '${id}' has no services or background processes.`,
        );
      }
      if (options.follow) {
        for await (const event of sandbox.logs(chosen.id))
          await (options.json ? console.log(JSON.stringify(event)) : relay(event));
        return;
      }
      const logs = await sandbox.api.call("processLogs", { id: chosen.id });
      if (options.json) return show(options, logs, String);
      for (const type of ["stdout", "stderr"] as const)
        await relay({ type, data: logs[type], base64: logs[`${type}Base64`] });
    });
}
