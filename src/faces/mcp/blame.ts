// Which of the paths that changed during a step were the model's doing. Linux does not say who wrote a file, so this
// goes by what other programs are seen to write.
import { ignoring } from "../../protocol/errors.ts";
import type { Diff } from "../../protocol/history.ts";
import { parentOf } from "../../protocol/manifest.ts";
import { isWithin, tidied } from "../../protocol/paths.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { Mark, Step } from "./steps.ts";
import { gapsIn, marksIn, stepsBack } from "./steps.ts";
import type { Turn } from "./tool.ts";
import { takeNotice } from "./tool.ts";

const LOOK_BACK = { steps: 100, gaps: 20 };
/** For how long running programs are watched. One that writes every second shows itself in this time. */
const WATCH_MS = 1200;
/** A descriptor's link has the permissions of the mode that it was opened in. */
const OPEN_FOR_WRITING =
  "find /proc/[0-9]*/fd -type l -perm -u+w -lname '/*' -printf '%l\\0' # files that undo must leave alone";

/** A step, and what an undo of it would restore. */
export interface OwnChange {
  step: Step;
  paths: string[];
  /** What changed during it or a later step, and is left as it is. */
  others: string[];
}

interface Others {
  open: Set<string>;
  /** For each path that changed between the model's calls, the checkpoints after which it did. */
  changedAfter: Map<string, string[]>;
  areRunning: boolean;
}

function pathsIn({ added, changed, removed }: Diff): string[] {
  return [...added, ...changed, ...removed];
}

/** `git status` and `git diff` rewrite it, to note the times of files. */
function isGitIndex(path: string): boolean {
  return /\/\.git\/(.+\/)?index$/.test(path);
}

async function findOthers({ api }: Turn, marks: Mark[], watch: boolean): Promise<Others> {
  const passive = { headers: { [HEADER.passive]: "1" } };
  const listing = await api.call("listProcesses", {}, passive).catch(ignoring("SANDBOX_ASLEEP"));
  const open =
    listing && (await api.exec({ command: OPEN_FOR_WRITING, timeoutMs: 10_000 }).catch(ignoring("FORBIDDEN")));

  const areRunning =
    listing?.processes.some(({ id, status }) => status === "running" || id.startsWith("service:")) ?? false;
  if (areRunning && watch) await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
  const jobs = (await api.call("listJobs", {})).jobs.map(({ id }) => id);
  const spans: { from: string; to?: string }[] = gapsIn(marks, jobs)
    .slice(0, LOOK_BACK.gaps)
    .map(([from, to]) => ({ from: from.id, to: to.id }));
  const last = marks.at(-1);

  const isUnended = ({ id, job }: Mark): boolean =>
    job !== undefined && jobs.includes(job) && !marks.some(({ after }) => after === id);
  if (last && last.before === undefined && !marks.some(isUnended)) spans.push({ from: last.id });
  const changedAfter = new Map<string, string[]>();
  for (const span of spans) {
    for (const path of pathsIn(await api.call("diff", span)))
      changedAfter.set(path, [...(changedAfter.get(path) ?? []), span.from]);
  }
  return { open: new Set(open?.stdout.split("\0")), changedAfter, areRunning };
}

/** The fewest paths that cover these, and none of `spared`. */
function topsOf(paths: string[], spared: string[]): string[] {
  const holdsSpared = new Set<string>();
  for (const path of spared) for (let each = parentOf(path); each !== ""; each = parentOf(each)) holdsSpared.add(each);
  const all = new Set(paths.filter((path) => !holdsSpared.has(path)));
  return [...all].filter((path) => !all.has(parentOf(path)));
}

/** The latest step that changed something which is still changed. `watch` takes a moment, and sees more of other programs. */
export async function latestOwnChange(turn: Turn, watch: boolean): Promise<OwnChange | undefined> {
  const { api, notes } = turn;
  const marks = await marksIn(turn);
  let others: Others | undefined;
  const left = new Set<string>();
  for (const step of stepsBack(marks).take(LOOK_BACK.steps)) {
    const { start, end } = step;
    if (start.version === end?.version) continue;
    const during = pathsIn(await api.call("diff", { from: start.id, to: end?.id }));
    if (during.every(isGitIndex)) continue;
    const since = pathsIn(takeNotice(await api.call("diff", { from: start.id }), notes));
    const wrote = end?.wrote && tidied(end.wrote);
    let isOwn = (path: string): boolean => isWithin(wrote ?? "", path);
    if (!wrote || !during.includes(wrote)) {
      others ??= await findOthers(turn, marks, watch);
      const { open, changedAfter, areRunning } = others;
      const later = new Set(marks.slice(marks.indexOf(start)).map(({ id }) => id));
      // One change from before the step, such as an upload, is in the checkpoint that the undo goes back to.
      const isContested = (times: string[] = []): boolean => times.length > 1 || times.some((id) => later.has(id));
      // A server logs a request while the command that makes it runs, and at no other time.
      const isLog = (path: string): boolean =>
        areRunning && path.endsWith(".log") && !start.before?.includes(path.slice(parentOf(path).length + 1));
      isOwn = (path) => !open.has(path) && !isContested(changedAfter.get(path)) && !isLog(path);
    }
    const [still, own] = [new Set(since), new Set(during.filter(isOwn))];
    const spared = since.filter((path) => !own.has(path));
    const paths = topsOf(
      [...own].filter((path) => still.has(path)),
      spared,
    );
    for (const path of during) if (!own.has(path)) left.add(path);
    if (!paths.every(isGitIndex)) return { step, paths, others: [...left] };
  }
  return undefined;
}
