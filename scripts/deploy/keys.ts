// The deployed Worker's keys. One that it has is never replaced: that would lock clients out, or lose every stored secret.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { parse } from "dotenv";
import { newApiKey } from "../api-key.ts";
import { SetupError, say } from "../common.mjs";
import { KEYS } from "./review.ts";

export interface KeyPlace {
  /** Where this machine keeps its copies. Cloudflare never shows a secret again. */
  file: string;
  /** wrangler's command, and the options that choose the Worker. */
  wrangler: string;
  args: string[];
}

function secret({ wrangler, args }: KeyPlace, words: string[], input?: string): string {
  const command = [wrangler, "secret", ...words, ...args];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { input, encoding: "utf8" });
  if (status === 0) return stdout;
  throw new SetupError(
    `The Worker is deployed, but \`wrangler secret ${words.join(" ")}\` failed. Run this again.\n${stderr.trim()}`,
  );
}

/** Gives the Worker any key that it lacks. Returns its API key, if this machine has that. */
export function ensureKeys(place: KeyPlace): string | undefined {
  const { file } = place;
  const kept = existsSync(file) ? parse(readFileSync(file)) : {};
  const listing = secret(place, ["list", "--format", "json"]);
  // A notice may come before it.
  const present: { name: string }[] = JSON.parse(listing.slice(listing.search(/^\[/m)));
  for (const key of KEYS.filter((each) => !present.some(({ name }) => name === each))) {
    const value = kept[key] || (key === "SANDLOFT_API_KEY" ? newApiKey() : randomBytes(32).toString("base64url"));
    // First, so that the Worker never has a key that nobody knows.
    if (!kept[key]) appendFileSync(file, `\n${key}=${value}\n`, { mode: 0o600 });
    secret(place, ["put", key], value);
    kept[key] = value;
    say(`Made ${key}, and kept a copy in ${file}`);
  }
  return kept.SANDLOFT_API_KEY || process.env.SANDLOFT_API_KEY;
}
