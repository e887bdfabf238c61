// Options that several commands share.
import { readFileSync } from "node:fs";
import { type Command, InvalidArgumentError, Option } from "commander";
import { parse } from "dotenv";
import { toMs } from "../protocol/duration.ts";
import { messageOf } from "../protocol/errors.ts";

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

/** A value in quotes, which may span lines, or else the rest of a line. */
const ASSIGNMENT =
  /[ \t]*(?:export[ \t]+)?[\w.-]+(?:[ \t]*=|:[ \t])[ \t]*(?:(["'`])(?:\\\1|(?!\1)[\s\S])*\1.*|(?!["'`]|[ \t]).*)/y;

/** dotenv passes over a line that it cannot read. The line itself is not shown, since it may hold a secret. */
function requireUnderstood(text: string): void {
  for (let at = 0; at < text.length; ) {
    ASSIGNMENT.lastIndex = at;
    const [taken] = ASSIGNMENT.exec(text) ?? /^(\s+|#.*)/.exec(text.slice(at)) ?? [];
    if (!taken)
      throw new Error(`line ${text.slice(0, at).split("\n").length} is not NAME=value, or leaves a quote open.`);
    at += taken.length;
  }
}

/** Windows PowerShell saves as UTF-16. Each decoder drops its own BOM. */
function readEnvFile(path: string): Record<string, string> {
  try {
    const bytes = readFileSync(path);
    const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    requireUnderstood(text);
    return parse(text);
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

/** Of `<id>:<path>`. */
export function remotePath(text: string): { id: string; path: string } | undefined {
  const [, id, path] = /^([A-Za-z0-9][\w.-]*):(.*)$/s.exec(text) ?? [];
  return id ? { id, path: path || "." } : undefined;
}

export function seconds(text: string): number {
  const value = /^[\d.]+$/.test(text) ? Number(text) : toMs(text) / 1000;
  if (!(value > 0)) throw new InvalidArgumentError("It must be a number of seconds, or a duration such as 10m.");
  return value;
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
