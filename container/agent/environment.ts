import { mkdirSync, statSync } from "node:fs";
import { SandloftError } from "../../src/protocol/errors.ts";
import type { Env } from "../../src/protocol/fields.ts";
import { TOKEN_HASH_VARIABLE, WORKSPACE } from "../../src/protocol/wire.ts";
import { codeOf } from "./linux/libc.ts";

export type Variables = Record<string, string>;

export function withEnv(base: Variables, changes: Env | undefined): Variables {
  const merged = { ...base };
  for (const [name, value] of Object.entries(changes ?? {})) {
    if (value === null) delete merged[name];
    else merged[name] = value;
  }
  return merged;
}

/** What the container was started with. The agent's own tools run with this, whatever users set. */
export const IMAGE_ENV: Variables = withEnv(
  { LANG: "C.UTF-8", LC_ALL: "C.UTF-8", HOME: "/root", ...(process.env as Variables) },
  { [TOKEN_HASH_VARIABLE]: null },
);

export const BASH = Bun.which("bash") ?? "/bin/bash";

/** The variables that every fresh shell and new session begins with. */
export class Environment {
  variables = IMAGE_ENV;
  readonly #listeners: (() => void)[] = [];

  set(env: Env): void {
    this.variables = withEnv(IMAGE_ENV, env);
    for (const listener of this.#listeners) listener();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }
}

/** Commands begin here, so it comes back if one of them removed it. */
export function workspace(): string {
  try {
    if (!statSync(WORKSPACE, { throwIfNoEntry: false })) mkdirSync(WORKSPACE);
    return statSync(WORKSPACE).isDirectory() ? WORKSPACE : "/";
  } catch {
    return "/";
  }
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
