import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";

const EMPTY_ASSIGNMENT = /^(\uFEFF?)[ \t]*(export[ \t]+)?SANDLOFT_API_KEY[ \t]*=[ \t]*(""|'')?[ \t]*(#.*)?$/gm;

/** In the shape of an E2B key, which E2B's SDKs insist on. */
export function newApiKey(): string {
  return `e2b_${randomBytes(20).toString("hex")}`;
}

/** Adds a new API key to a variables file that has none, keeping the rest of the file as it is. */
export function addApiKey(file: string): void {
  const line = `SANDLOFT_API_KEY=${newApiKey()}`;
  const before = existsSync(file) ? readFileSync(file, "utf8") : "";
  let after = before.replace(EMPTY_ASSIGNMENT, `$1${line}`);
  if (!after.includes(line)) {
    const newline = before.includes("\r\n") ? "\r\n" : "\n";
    after = `${before}${before === "" || before.endsWith("\n") ? "" : newline}${line}${newline}`;
  }
  writeFileSync(file, after, { mode: 0o600 });
}
