import { mkdirSync, statSync } from "node:fs";
import { SandloftError } from "../../src/protocol/errors.ts";
import type { Env } from "../../src/protocol/fields.ts";
import { toByteString } from "../../src/protocol/manifest.ts";
import { resolveWithHome } from "../../src/protocol/paths.ts";
import { LOADER_VARIABLE, SUBREAPER_VARIABLE, TOKEN_HASH_VARIABLE, WORKSPACE } from "../../src/protocol/wire.ts";
import { codeOf } from "./linux/libc.ts";
import { status } from "./linux/paths.ts";

export type Variables = Record<string, string>;

export function withEnv(base: Variables, changes: Env | undefined): Variables {
  const merged = { ...base };
  for (const [name, value] of Object.entries(changes ?? {})) {
    if (value === null) delete merged[name];
    else merged[name] = value;
  }
  return merged;
}

export function changesBetween(before: Variables, after: Variables): Env {
  const names = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
  return Object.fromEntries(names.map((name) => [name, after[name] ?? null]));
}

/** What the container was started with. The agent's own tools run with this, whatever users set. */
export const IMAGE_ENV: Variables = withEnv(
  { LANG: "C.UTF-8", LC_ALL: "C.UTF-8", HOME: "/root", ...(process.env as Variables) },
  {
    [TOKEN_HASH_VARIABLE]: null,
    [SUBREAPER_VARIABLE]: null,
    // It may name a host that `mendGuest` renames. Each shell sets it for itself.
    HOSTNAME: null,
    ...(LOADER_VARIABLE in process.env && { [LOADER_VARIABLE]: null, BUN_BE_BUN: null, BUN_OPTIONS: null }),
  },
);

export const BASH = Bun.which("bash") ?? "/bin/bash";

/** The variables that every fresh shell and new session begins with. */
export class Environment {
  variables = IMAGE_ENV;
  #network: Variables = {};
  readonly #listeners: ((network: Env) => void)[] = [];

  /** `network` has the secrets' placeholders and the paths of certificates. */
  set(env: Env, network: Variables = {}): void {
    const changes = changesBetween(this.#network, network);
    this.#network = network;
    this.variables = withEnv({ ...IMAGE_ENV, ...network }, env);
    for (const name of Object.keys(changes)) changes[name] = this.variables[name] ?? null;
    for (const listener of this.#listeners) listener(changes);
  }

  /** The listener gets what changed for the network's sake, which shells that are already open need too. */
  onChange(listener: (network: Env) => void): void {
    this.#listeners.push(listener);
  }
}

/** Commands begin here, so it comes back if one of them removed it. */
export function workspace(): string {
  try {
    const found = statSync(WORKSPACE, { throwIfNoEntry: false });
    if (!found) mkdirSync(WORKSPACE);
    return !found || found.isDirectory() ? WORKSPACE : "/";
  } catch {
    return "/";
  }
}

/** Makes a caller's path absolute. "~" is the home directory of these variables. */
export function resolvePath(directory: string, path: string, { HOME }: Variables): string {
  const exists = (each: string): boolean => status(toByteString(each)) !== undefined;
  return resolveWithHome(directory, path, HOME ?? IMAGE_ENV.HOME ?? "/root", exists);
}

export function requireDirectory(path: string): string {
  let problem = "it is not a directory";
  try {
    if (statSync(path).isDirectory()) return path;
  } catch (error) {
    problem = codeOf(error) === "ENOENT" ? "it does not exist" : `it cannot be entered (${codeOf(error)})`;
  }
  throw new SandloftError("INVALID_CWD", `Failed to change directory to ${path}: ${problem}.`, { path });
}
