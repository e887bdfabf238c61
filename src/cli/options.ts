// Options that several commands share.
import { readFileSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { parse } from "dotenv";
import { messageOf } from "../protocol/errors.ts";
import type { CreateOptions } from "../sdk/client.ts";
import { CliError } from "./errors.ts";

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function positive(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError("It must be a number above 0.");
  return Number(text);
}

export function pairs(
  texts: string[] = [],
  flag: string,
  bare?: (name: string) => string | undefined,
): Record<string, string> {
  return Object.fromEntries(
    texts.map((text) => {
      const [, name = "", value = bare?.(name)] = /^([^=]*)(?:=(.*))?$/s.exec(text) ?? [];
      if (!name || value === undefined) throw new CliError(`${flag} ${text}: it must be NAME=value.`);
      return [name, value];
    }),
  );
}

export interface EnvOptions {
  env?: string[];
  envFile?: string[];
}

export function addEnvOptions(command: Command): Command {
  return command
    .option("-e, --env <NAME=value>", "set a variable; NAME alone passes on your own (repeatable)", collect)
    .option("--env-file <path>", "read variables from a .env file (repeatable)", collect);
}

/** Windows PowerShell saves as UTF-16. Each decoder drops its own BOM. */
function readEnvFile(path: string): Record<string, string> {
  try {
    const bytes = readFileSync(path);
    const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
    return parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch (error) {
    throw new CliError(`--env-file ${path}: ${messageOf(error)}`);
  }
}

export function envOf({ env, envFile = [] }: EnvOptions): Record<string, string> | undefined {
  const all = Object.assign(
    {},
    ...envFile.map(readEnvFile),
    pairs(env, "--env", (name) => process.env[name]),
  );
  return Object.keys(all).length > 0 ? all : undefined;
}

export interface SettingOptions
  extends EnvOptions,
    Pick<CreateOptions, "from" | "filesOnly" | "image" | "size" | "keepSystem"> {
  label?: string[];
  allow?: string[];
  offline?: boolean;
  budget?: number;
}

export function addSettingOptions(command: Command): Command {
  return addEnvOptions(command)
    .option("--from <template>", "begin from a template")
    .option("--files-only", "do without the packages that the template has installed")
    .option("--image <name>", "an image of wrangler.toml")
    .option("--size <type>", "the instance type, such as standard-2")
    .option("-l, --label <key=value>", "add a label (repeatable)", collect)
    .option("--allow <host>", "reach only such hosts, or the presets npm, pypi, apt and github (repeatable)", collect)
    .option("--offline", "reach nothing")
    .option("--budget <dollars>", "stop the sandbox at this cost", positive);
}

export function settingsOf(options: SettingOptions): CreateOptions {
  const { from, filesOnly, image, size, keepSystem, label, allow, offline, budget } = options;
  if (allow && offline) throw new CliError("--allow and --offline cannot be used together.");
  const network = offline ? "none" : allow && { allow };
  return {
    from,
    filesOnly,
    image,
    size,
    keepSystem,
    network,
    budgetUsd: budget,
    env: envOf(options),
    labels: label && pairs(label, "--label"),
  };
}

export function addJson(command: Command): Command {
  return command.option("--json", "print JSON");
}

/** A bare number is seconds. */
export function durationOf(text: string | undefined): string | number | undefined {
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : text;
}

export function accessOption(): Option {
  return new Option("--access <access>", "private, to let in only those with a URL from `sandloft link`").choices([
    "link",
    "private",
  ]);
}
