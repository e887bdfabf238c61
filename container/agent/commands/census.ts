import { fromByteString } from "../../../src/protocol/manifest.ts";
import { MOST_NAMED } from "../../../src/protocol/sync.ts";
import { servesMount } from "../buckets/fuse.ts";
import { liveProcesses } from "../linux/marks.ts";
import { readProc } from "../linux/proc.ts";
import { labelOf } from "./job.ts";
import { isShell } from "./shell.ts";

export const SHOWN_LENGTH = 60;

export function commandLineOf(pid: number): string {
  return fromByteString(readProc(`${pid}/cmdline`))
    .replaceAll("\0", " ")
    .trim();
}

/** What is running, as a user would name it: one name for each tree, and none for a session's own shell. */
export function describeRunning(): string[] {
  const all = liveProcesses().filter((each) => !isShell(each.pid) && !servesMount(each));
  const pids = new Set(all.map(({ pid }) => pid));
  const names = all
    .filter(({ parent }) => !pids.has(parent))
    .map(({ pid, mark }) => labelOf(mark) ?? `\`${commandLineOf(pid).slice(0, SHOWN_LENGTH)}\``);
  return [...new Set(names)].slice(0, MOST_NAMED).map((name) => name.toWellFormed());
}
