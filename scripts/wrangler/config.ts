// Finds a project's wrangler, and reads the configuration with that one's own functions.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { packageRoot, SetupError } from "../common.mjs";

type Route = string | { pattern: string };

export interface Config {
  name?: string;
  route?: Route;
  routes?: Route[];
  workers_dev?: boolean;
  limits?: { cpu_ms?: number };
  observability?: { enabled?: boolean; redact_query_string?: boolean };
  durable_objects: { bindings: { name: string; class_name: string }[] };
  r2_buckets: { binding: string }[];
  vars: Record<string, unknown>;
  containers?: { class_name?: string; images?: Record<string, { dockerfile?: string }> }[];
  compatibility_date?: string;
  compatibility_flags: string[];
  dev: { ip?: string; port?: number; inspector_port?: number; local_protocol?: string };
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

export function wranglerApi(projectDir: string): WranglerApi {
  return createRequire(import.meta.url)(findWrangler(projectDir));
}

export function readConfig(projectDir: string, configPath: string, env?: string): Config {
  try {
    return wranglerApi(projectDir).unstable_readConfig({ config: configPath, env }, { hideWarnings: true });
  } catch (error) {
    throw new SetupError(`wrangler cannot read ${configPath}: ${(error as Error).message}`);
  }
}

export function findConfig(projectDir: string, given: string | undefined): string {
  const names = given ? [given] : ["wrangler.json", "wrangler.jsonc", "wrangler.toml"];
  const file = names.map((name) => resolve(projectDir, name)).find(existsSync);
  if (!file) throw new SetupError(`There is no ${given ?? "wrangler.toml"} in ${projectDir}. Run: npx sandloft init`);
  return file;
}

export function wranglerBin(projectDir: string): string {
  return join(findWrangler(projectDir), "bin", "wrangler.js");
}
