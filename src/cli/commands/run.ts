import type { Command } from "commander";
import type { CommandEvent, CommandInput } from "../../protocol/commands.ts";

import { WORKSPACE } from "../../protocol/wire.ts";
import type { SandboxHandle } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import { type CopyOptions, upload } from "../copy.ts";

import type { Host } from "../host.ts";
import { addEnvOptions, addJson, type EnvOptions, envOf, seconds } from "../options.ts";
import { show } from "../print.ts";
import { programOf, relay, runRemote, wordsAfterOptions } from "../remote-command.ts";
import { addSettingOptions, type SettingOptions, settingsOf } from "../settings.ts";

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
    .option("-t, --timeout <duration>", "kill the command after this long", seconds)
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
  addCommandOptions(addSettingOptions(program.command("run"), "run"))
    .summary("run a command on a copy of this folder, in a throwaway sandbox")
    .description("Copy this folder to a new sandbox, run a command there, and destroy the sandbox.")
    .argument("<command...>")
    .option("--no-copy", "leave /workspace empty")
    .option("-a, --all", "also copy what git ignores")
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
      const operands = wordsAfterOptions(command, given);
      await execute(connect(host).sandbox(id), operands, options, envOf(options));
    });
}
