// What the audit trail says of a call. Only what is named here is ever written, so a new option cannot leak by itself.

import { lineOf } from "../protocol/commands.ts";
import type { Operation } from "../protocol/operation.ts";
import { DEFAULT_SETTINGS } from "../protocol/settings.ts";

const TEXT_LENGTH = 300;
/** A shorter value would be found in most commands by chance. */
const SHORTEST_HIDDEN = 4;
const HIDDEN = "[hidden]";

const PLAIN = [
  ...["path", "from", "to", "cwd", "user", "session", "id", "name", "checkpoint", "language", "context", "url"],
  ...["recursive", "replace", "mode", "signal", "port", "access", "scopes", "expiresIn", "sessionFor", "shared"],
  ...["sandbox", "keyId", "maxRunning", "monthlyBudgetUsd"],
];
/** Of these, only the names inside are written. */
const NAMED = ["env", "labels"];
/** They change nothing, though they are not GETs. */
const LOOKS = [
  "waitForProcess",
  "createWatcher",
  "pollWatcher",
  "deleteWatcher",
  "checkChanges",
  "resizeProcess",
  "verify",
];

const CREDENTIALS =
  /\b(?:slt_[\w.-]+|e2b_[0-9a-f]{20,})|(?<=:\/\/)[^\s/@]+(?=@)|(?<=\b(?:Bearer|Basic) +)[^\s'"]+|(?<=(?:key|token|secret|passw(?:or)?d)\w*=)(?:"[^"]*"|'[^']*'|[^\s&'"]+)/gi;

export function isAudited(name: string, { method, websocket }: Operation): boolean {
  return method === "GET" ? websocket === true || name.startsWith("export") : !LOOKS.includes(name);
}

/** Only its first line, since the rest is often a file's content. */
function scrubbed(text: string, values: string[]): string {
  const firstLine = text.split("\n", 1)[0] as string;
  let [line, at] = ["", 0];
  // Further than what is kept, so that a credential which the cut would split is still known for one.
  while (at < firstLine.length && line.length < 2 * TEXT_LENGTH) {
    const value = values.find((each) => firstLine.startsWith(each, at));
    line += value ? HIDDEN : firstLine[at];
    at += value?.length ?? 1;
  }
  line = line.replace(CREDENTIALS, HIDDEN);
  const isWhole = firstLine.length === text.trimEnd().length && at === firstLine.length && line.length <= TEXT_LENGTH;
  return (isWhole ? line : `${line.slice(0, TEXT_LENGTH)} …`).toWellFormed();
}

/** `env` is the sandbox's own, whose values are taken out of any text, as those of the call's are. */
export function detailOf(given: object, env: object = {}): Record<string, unknown> {
  const input: Record<string, unknown> = { ...given };
  const values = [env, input.env ?? {}]
    .flatMap((each) => Object.values(each))
    .flatMap((value) => (typeof value === "string" ? value.split("\n", 1) : []))
    .filter(({ length }) => length >= SHORTEST_HIDDEN)
    .sort((a, b) => b.length - a.length);
  const shown = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.slice(0, 5).map(shown);
    if (typeof value === "string") return scrubbed(value, values);
    return typeof value === "object" && value !== null ? (shown(Reflect.get(value, "name")) ?? "…") : value;
  };
  const detail: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(input)) {
    if (value === undefined) continue;
    if (NAMED.includes(name))
      detail[name] = Object.keys(value ?? {})
        .slice(0, 10)
        .map((key) => key.slice(0, 40));
    // Word by word first, since quoting would disguise a value.
    else if (name === "argv")
      detail.command = shown(
        lineOf({ argv: (value as string[]).slice(0, TEXT_LENGTH).map((word) => scrubbed(word, values)) }),
      );
    else if (name === "paths" || name === "command" || PLAIN.includes(name) || Object.hasOwn(DEFAULT_SETTINGS, name))
      detail[name] = shown(value);
  }
  return detail;
}
