// Which dev servers run on this machine, so that the `sandloft` command can find one. It must load under Node 20.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cacheDir } from "./common.mjs";

/** @typedef {{ url: string, apiKey: string, dir: string }} Server */

const folder = join(cacheDir, "servers");

/**
 * Only this user can read the note, since it holds the key.
 * @param {Server} server
 * @returns {() => void} Takes the note away.
 */
export function announceServer(server) {
  const file = join(folder, String(process.pid));
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(file, JSON.stringify(server), { mode: 0o600 });
  return () => rmSync(file, { force: true });
}

/** @returns {Server[]} */
export function localServers() {
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((pid) => {
    try {
      process.kill(Number(pid), 0);
      return [JSON.parse(readFileSync(join(folder, pid), "utf8"))];
    } catch {
      // A run that was killed left it.
      return [];
    }
  });
}
