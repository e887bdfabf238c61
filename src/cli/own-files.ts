// What the CLI keeps on this machine.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

export function ownPath(...names: string[]): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "sandloft", ...names);
}

/** For this user alone, and never half written. */
export function writeOwn(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.${process.pid}`, text, { mode: 0o600 });
  renameSync(`${path}.${process.pid}`, path);
}
