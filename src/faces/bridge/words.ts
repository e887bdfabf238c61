import { isWithin, resolveFrom, tidied } from "../../protocol/paths.ts";

export const WORKSPACE = "/workspace";

/** One literal word for a POSIX shell. */
export function shellQuote(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** As text, with a relative path taken from /workspace. Null if it leads outside that. */
export function resolveWorkspacePath(path: string): string | null {
  const whole = tidied(resolveFrom(WORKSPACE, path));
  return isWithin(whole, WORKSPACE) ? whole : null;
}
