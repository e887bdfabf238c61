// What `wrangler dev` will make of a project, read with wrangler's own functions so that the two cannot disagree.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { addApiKey } from "./api-key.ts";
import { packageRoot, SetupError, say } from "./common.mjs";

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
}

interface Config {
  vars: Record<string, unknown>;
  dev: { ip?: string; port?: number; local_protocol?: string };
}

interface WranglerApi {
  unstable_readConfig(args: { config: string; env?: string }, options: { hideWarnings: boolean }): Config;
  unstable_getVarsForDev(
    configPath: string,
    envFiles: string[] | undefined,
    vars: Config["vars"],
    env: string | undefined,
    silent: boolean,
  ): Record<string, { value: unknown } | undefined>;
}

const DEFAULT_PORT = 8787;

function wranglerSeenFrom(dir: string): { dir: string; version: string } | undefined {
  try {
    const manifest = createRequire(join(dir, "package.json")).resolve("wrangler/package.json");
    return { dir: dirname(manifest), version: JSON.parse(readFileSync(manifest, "utf8")).version };
  } catch {
    return undefined;
  }
}

/** The project's own, unless it is older than the package's: under Node 20, npm picks one that cannot run sandboxes. */
function findWrangler(projectDir: string): string {
  const [newest] = [projectDir, packageRoot]
    .flatMap((dir) => wranglerSeenFrom(dir) ?? [])
    .sort((a, b) => b.version.localeCompare(a.version, "en", { numeric: true }));
  if (!newest) throw new SetupError(`wrangler is not installed in ${projectDir}. Run: npm install`);
  return newest.dir;
}

function wranglerApi(projectDir: string): WranglerApi {
  return createRequire(import.meta.url)(findWrangler(projectDir));
}

function readConfig(projectDir: string, configPath: string, env?: string): Config {
  try {
    return wranglerApi(projectDir).unstable_readConfig({ config: configPath, env }, { hideWarnings: true });
  } catch (error) {
    throw new SetupError(`wrangler cannot read ${configPath}: ${(error as Error).message}`);
  }
}

function findConfig(projectDir: string, given: string | undefined): string {
  const names = given ? [given] : ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];
  const file = names.map((name) => resolve(projectDir, name)).find(existsSync);
  if (!file) throw new SetupError(`There is no ${given ?? "wrangler.toml"} in ${projectDir}. Run: npx sandloft init`);
  return file;
}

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

function parseFlags(args: string[]) {
  const one = { type: "string" } as const;
  const many = { type: "string", multiple: true } as const;
  const options = { config: { ...one, short: "c" }, env: { ...one, short: "e" }, var: many, "env-file": many };
  const { values } = parseArgs({
    args,
    strict: false,
    options: { ...options, ip: one, port: one, "local-protocol": one },
  });
  return values as Partial<Record<"config" | "env" | "ip" | "port" | "local-protocol", string>> &
    Partial<Record<"var" | "env-file", string[]>>;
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

  const args = [
    ...(flags.port ? [] : ["--port", String(port)]),
    ...(variable("PREVIEW_HOSTNAME") ? [] : ["--var", `PREVIEW_HOSTNAME:localhost:${port}`]),
    // With `routes` set, wrangler would otherwise replace the Host header that previews are routed by.
    ...(userArgs.some((arg) => arg.includes("infer-origin-from-routes")) ? [] : ["--infer-origin-from-routes=false"]),
    ...userArgs,
  ];
  return {
    dir,
    wrangler: join(findWrangler(projectDir), "bin", "wrangler.js"),
    args,
    ip: flags.ip ?? config.dev.ip ?? "localhost",
    port,
    protocol: (flags["local-protocol"] ?? config.dev.local_protocol) === "https" ? "https" : "http",
    // The variable may list several.
    apiKey: variable("SANDLOFT_API_KEY").split(",")[0]?.trim() ?? "",
  };
}
