// Text for a model: what a person would see on a terminal, and not too much of it.
import { stripVTControlCharacters } from "node:util";
import { randomName } from "../../protocol/bytes.ts";
import type { DiffPage } from "../../protocol/history.ts";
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

/** Of a long text, keeps the two ends, and leaves the whole of it in the sandbox. */
export async function fit(api: SandboxApi, text: string): Promise<string> {
  if (text.length <= MOST_CHARACTERS) return text;
  const path = `/tmp/output/${randomName(8)}.txt`;
  const where = await api.call("writeFile", { path }, { body: text }).then(
    () => ` The full text is in ${path}: use read_file or search on it.`,
    () => "",
  );
  const note = `[${text.length - MOST_CHARACTERS} characters left out.${where}]`;
  return `${text.slice(0, KEPT.head)}\n${note}\n${text.slice(-KEPT.tail)}`.toWellFormed();
}

export function joined(...parts: (string | false | undefined)[]): string {
  return parts.flatMap((part) => (part ? [part.replace(/\n$/, "")] : [])).join("\n");
}

export function fitOutput(api: SandboxApi, { stdout, stderr }: { stdout: string; stderr: string }): Promise<string> {
  return fit(api, clean(joined(stdout, stderr && `[stderr]\n${stderr}`)));
}

/** What a model seldom wants to see inside of. */
export const NOT_ENTERED = [".git", "node_modules", "__pycache__", ".venv"];
/** For `diff`: the source, and no more than a count of the rest. */
export const SOURCE_ONLY = { gitignore: true, exclude: NOT_ENTERED };

export function describeIgnored({ counts, ignoredIn = [] }: DiffPage): string {
  // Git's own files change with nearly every git command.
  if (ignoredIn.every((path) => path.endsWith("/.git"))) return "";
  return `[and ${counts.ignored} ignored ${counts.ignored === 1 ? "path" : "paths"}, in ${ignoredIn.join(", ")}]`;
}

export function describeChanges(page: DiffPage): string {
  const { added, changed, removed, counts } = page;
  const lines = Object.entries({ added, changed, removed })
    .flatMap(([kind, paths]) => paths.map((path) => `${kind} ${path}`))
    .slice(0, MOST_PATHS);
  const more = counts.added + counts.changed + counts.removed - lines.length;
  return joined(...lines, more > 0 && `and ${more} more`, describeIgnored(page));
}

/** The source files that differ between two checkpoints. Nothing if that cannot be told. */
export async function changesBetween(api: SandboxApi, from?: string, to?: string, paths?: string[]): Promise<string> {
  const page =
    from &&
    to &&
    (await api
      .call("diff", { from, to, path: paths?.slice(0, MOST_PATHS), ...SOURCE_ONLY, limit: MOST_PATHS })
      .catch(() => undefined));
  const more = (paths?.length ?? 0) - MOST_PATHS;
  return page ? joined(describeChanges(page), more > 0 && `and ${more} more files or directories`) : "";
}
