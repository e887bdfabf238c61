// Text for a model: what a person would see on a terminal, and not too much of it.
import { stripVTControlCharacters } from "node:util";
import { randomName } from "../../protocol/bytes.ts";
import type { Diff } from "../../protocol/history.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";

/** About 4,000 tokens. The end of a log usually matters more than its start. */
const KEPT = { head: 6000, tail: 10_000 };
export const MOST_CHARACTERS = KEPT.head + KEPT.tail;
const MOST_PATHS = 20;

/** A progress bar draws itself again after each \r, and only its last drawing stays. */
export function clean(text: string): string {
  return stripVTControlCharacters(text)
    .split("\n")
    .map((line) => line.split("\r").findLast((drawing) => drawing !== "") ?? "")
    .join("\n");
}

/** Cleans text and, if it is long, keeps its two ends and leaves the whole of it in the sandbox. */
export async function fit(api: SandboxApi, raw: string): Promise<string> {
  const text = clean(raw);
  if (text.length <= MOST_CHARACTERS) return text;
  const path = `/tmp/output/${randomName(8)}.txt`;
  const where = await api.call("writeFile", { path }, { body: text }).then(
    () => ` The full text is in ${path}: use read_file or search on it.`,
    () => "",
  );
  const note = `[${text.length - MOST_CHARACTERS} characters left out.${where}]`;
  return `${text.slice(0, KEPT.head)}\n${note}\n${text.slice(-KEPT.tail)}`.toWellFormed();
}

export function describeChanges({ added, changed, removed, truncated }: Diff, most = MOST_PATHS): string {
  const lines = Object.entries({ added, changed, removed }).flatMap(([kind, paths]) =>
    paths.map((path) => `${kind} ${path}`),
  );
  const rest = lines.length > most || truncated ? [`and ${truncated ? "many" : lines.length - most} more`] : [];
  return [...lines.slice(0, most), ...rest].join("\n");
}
