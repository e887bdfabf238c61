// What `wrangler dev` will make of a project, read with wrangler's own functions so that the two cannot disagree.
import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { addApiKey } from "./api-key.ts";
import { SetupError, say } from "./common.mjs";
import { type Compatibility, withOwnProcessIds } from "./compatibility.ts";
import { hashFiles } from "./engine/stand-ins.ts";
import { type Config, findConfig, readConfig, wranglerApi, wranglerBin } from "./wrangler/config.ts";

export interface Project {
  /** The folder of the wrangler configuration. */
  dir: string;
  /** The path of wrangler's command. */
  wrangler: string;
  /** What follows `wrangler dev`. */
  args: string[];
  ip: string;
  port: number;
  protocol: "http" | "https";
  apiKey: string;
  /** As the project and its command line have it, without the flag that `args` may add. */
  compatibility: Compatibility;
  /** Where wrangler stores its objects. */
  stateDir: string;
}

const DEFAULT_PORT = 8787;
const SINGLE_FLAGS = ["ip", "port", "local-protocol", "inspector-port", "compatibility-date", "persist-to"] as const;

/** The file that wrangler takes secrets from. Making a .dev.vars beside a .env would hide the .env from it. */
function variablesFile(dir: string, env: string | undefined): string {
  const names = [...(env ? [`.dev.vars.${env}`] : []), ".dev.vars", ".env"];
  return names.map((name) => join(dir, name)).find(existsSync) ?? join(dir, ".dev.vars");
}

function parsePort(text: string): number {
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65535) throw new SetupError(`The port must be a number from 1 to 65535, not "${text}".`);
  return port;
}

export function parseFlags(args: string[]) {
  const one = { type: "string" } as const;
  const many = { type: "string", multiple: true } as const;
  const options = {
    name: one,
    config: { ...one, short: "c" },
    env: { ...one, short: "e" },
    var: many,
    "env-file": many,
  };
  const { values } = parseArgs({
    // wrangler also takes its options in camel case.
    args: args.map((arg) => arg.replace(/^--[a-zA-Z]+/, (name) => name.replace(/[A-Z]/g, "-$&").toLowerCase())),
    strict: false,
    options: { ...options, ...Object.fromEntries(SINGLE_FLAGS.map((name) => [name, one])) },
  });
  return values as Partial<Record<"name" | "config" | "env" | (typeof SINGLE_FLAGS)[number], string>> &
    Partial<Record<"var" | "env-file", string[]>>;
}

/** The values of `--compatibility-flags`, which takes every word up to the next option. Undefined if it is absent. */
function compatibilityFlagsIn(args: string[]): string[] | undefined {
  let values: string[] | undefined;
  let inList = false;
  for (const arg of args) {
    const option = /^--compatibility(?:-f|F)lags?(?:=(.*))?$/.exec(arg);
    if (option) values = [...(values ?? []), ...(option[1] ? [option[1]] : [])];
    else if (inList && !arg.startsWith("-")) values?.push(arg);
    if (arg.startsWith("-")) inList = option !== null;
  }
  return values;
}

/** wrangler takes flags on its command line in place of the configuration's, and adds repeated options together. */
function processIdArgs(compatibility: Compatibility, onCommandLine: string[] = []): string[] {
  const flags = withOwnProcessIds(compatibility);
  if (!flags) return [];
  const opposed = onCommandLine.find((flag) => !flags.includes(flag));
  if (opposed) throw new SetupError(`Leave out ${opposed}: with it, a sandbox could signal this machine's processes.`);
  return ["--compatibility-flags", ...flags.filter((flag) => !onCommandLine.includes(flag))];
}

/** wrangler names an image anew at each start, so the Worker could not otherwise tell when one has changed. */
function imageRevision({ containers = [] }: Config, dir: string): string {
  const dockerfiles = containers.flatMap(({ images = {} }) =>
    Object.values(images).flatMap(({ dockerfile }) => dockerfile ?? []),
  );
  return hashFiles(dockerfiles.map((path) => resolve(dir, path)));
}

/** Reads the project, and gives it an API key if it has none. `userArgs` are wrangler's, and win over ours. */
export function loadProject(projectDir: string, userArgs: string[]): Project {
  const flags = parseFlags(userArgs);
  const api = wranglerApi(projectDir);
  const configPath = findConfig(projectDir, flags.config);
  const dir = dirname(configPath);
  const env = flags.env ?? process.env.CLOUDFLARE_ENV;
  const config = readConfig(projectDir, configPath, env);
  const port = parsePort(flags.port ?? (process.env.PORT || String(config.dev.port ?? DEFAULT_PORT)));

  const variable = (name: string): string => {
    const fromFlag = flags.var?.findLast((pair) => pair.startsWith(`${name}:`))?.slice(name.length + 1);
    const fromFiles = api.unstable_getVarsForDev(configPath, flags["env-file"], config.vars, env, true)[name];
    return fromFlag ?? String(fromFiles?.value ?? "");
  };
  if (!variable("SANDLOFT_API_KEY")) {
    const file = resolve(dir, flags["env-file"]?.at(-1) ?? variablesFile(dir, env));
    addApiKey(file);
    say(`Wrote a new SANDLOFT_API_KEY to ${relative(projectDir, file)}`);
  }

  const givenFlags = compatibilityFlagsIn(userArgs);
  const compatibility = {
    date: flags["compatibility-date"] ?? config.compatibility_date,
    flags: givenFlags ?? config.compatibility_flags,
  };
  // wrangler looks for a free port for its inspector long before it binds it, so two that start together take the
  // same one. Only one project can have the default port, and that one keeps the inspector's usual port too.
  const choosesInspector =
    (flags["inspector-port"] ?? config.dev.inspector_port) !== undefined || port === DEFAULT_PORT;
  const args = [
    ...(choosesInspector ? [] : ["--inspector-port", "0"]),
    ...(flags.port ? [] : ["--port", String(port)]),
    ...(variable("PREVIEW_HOSTNAME") ? [] : ["--var", `PREVIEW_HOSTNAME:localhost:${port}`]),
    ...["--var", `SANDLOFT_IMAGE_REVISION:${imageRevision(config, dir)}`],
    // With `routes` set, wrangler would otherwise replace the Host header that previews are routed by.
    ...(userArgs.some((arg) => arg.includes("infer-origin-from-routes")) ? [] : ["--infer-origin-from-routes=false"]),
    ...userArgs,
    // Last, since the list would swallow a script's path that came after it.
    ...processIdArgs(compatibility, givenFlags),
  ];
  return {
    dir,
    wrangler: wranglerBin(projectDir),
    args,
    ip: flags.ip ?? config.dev.ip ?? "localhost",
    port,
    compatibility,
    stateDir: flags["persist-to"] ? resolve(projectDir, flags["persist-to"]) : join(dir, ".wrangler", "state"),
    protocol: (flags["local-protocol"] ?? config.dev.local_protocol) === "https" ? "https" : "http",
    // The variable may list several.
    apiKey: variable("SANDLOFT_API_KEY").split(",")[0]?.trim() ?? "",
  };
}
