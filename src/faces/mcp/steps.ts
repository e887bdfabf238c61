// The model's own changes, told from everyone else's. Each call that may change files lies between two checkpoints,
// whose notes say so. What changes outside every such pair is somebody else's doing.

import * as z from "zod";
import { failedWith } from "../../protocol/errors.ts";
import type { Checkpoint } from "../../protocol/history.ts";
import { noteAfterJob } from "../../protocol/jobs.ts";
import type { Turn } from "./tool.ts";
import { takeNotice } from "./tool.ts";

const facts = z.object({
  /** It comes before a call, which this describes. */
  before: z.string().optional(),
  /** The call may become the job of this ID. */
  job: z.string().optional(),
  isMerge: z.boolean().optional(),
  /** The call is an undo, back to this checkpoint. */
  backTo: z.string().optional(),
  /** It comes after the call that this checkpoint came before. */
  after: z.string().optional(),
  /** That call wrote just this file. */
  wrote: z.string().optional(),
});
type Facts = z.infer<typeof facts>;
export type Mark = Checkpoint & Facts;

/** One call. Without `end`, it is still going on or was cut short. */
export interface Step {
  start: Mark;
  end: Mark | undefined;
}

const DESCRIPTION_LENGTH = 80;

export function noteOf(given: Facts): string {
  return JSON.stringify({ mcp: { ...given, before: given.before?.slice(0, DESCRIPTION_LENGTH).toWellFormed() } });
}

function factsIn(note = "{}"): Facts | undefined {
  try {
    return facts.safeParse(JSON.parse(note).mcp).data;
  } catch {
    // A note of the user's own.
    return undefined;
  }
}

/** Oldest first. */
export async function marksIn({ api }: Turn): Promise<Mark[]> {
  const marks: Mark[] = (await api.call("listCheckpoints", {})).checkpoints.map((each) => ({
    ...each,
    ...factsIn(each.note),
  }));
  const starts = new Map(marks.flatMap(({ id, job }) => (job === undefined ? [] : [[noteAfterJob(job), id]])));
  return marks.map((mark) => ({ ...mark, after: mark.after ?? starts.get(mark.note ?? "") }));
}

/** A store that is full must not stop the model from making room. */
export async function beginStep(
  { api, notes }: Turn,
  given: Pick<Facts, "before" | "job" | "isMerge">,
): Promise<string | undefined> {
  try {
    return takeNotice(await api.call("createCheckpoint", { automatic: true, note: noteOf(given) }), notes).id;
  } catch (error) {
    if (!failedWith(error, "QUOTA_EXCEEDED", "SAVE_FAILED", "FORBIDDEN")) throw error;
    notes.add(`[No checkpoint was taken, so undo cannot take this back: ${error.message}]`);
    return undefined;
  }
}

/** The call has had its effect, so a failure here must not hide its result. */
export async function endStep(
  { api, notes }: Turn,
  start: string | undefined,
  wrote?: string,
): Promise<string | undefined> {
  if (start === undefined) return undefined;
  return api.call("createCheckpoint", { automatic: true, note: noteOf({ after: start, wrote }) }).then(
    (checkpoint) => takeNotice(checkpoint, notes).id,
    () => undefined,
  );
}

/** Runs `work` as a step. If it fails, what it did until then is still one. */
export async function asStep<T>(
  turn: Turn,
  given: Pick<Facts, "before" | "isMerge">,
  work: () => Promise<T>,
  wrote?: (result: T) => string,
): Promise<T> {
  const start = await beginStep(turn, given);
  const result = await work().catch(async (error) => {
    await endStep(turn, start);
    throw error;
  });
  await endStep(turn, start, wrote?.(result));
  return result;
}

/** The steps that the present files descend from, newest first. An undo leads past those that it took back. */
export function* stepsBack(marks: Mark[]): Generator<Step> {
  for (let i = marks.length - 1; i >= 0; i--) {
    const start = marks[i] as Mark;
    if (start.backTo !== undefined)
      i = Math.min(
        i,
        marks.findIndex(({ id }) => id === start.backTo),
      );
    else if (start.before !== undefined) yield { start, end: marks.find(({ after }) => after === start.id) };
  }
}

/** Pairs of checkpoints between which the files changed, and no call of the model's was under way. Newest first. */
export function gapsIn(marks: Mark[], jobs: string[]): [from: Mark, to: Mark][] {
  const ended = new Set(marks.map(({ after }) => after));
  const open = new Set<string>();
  return marks
    .flatMap((mark, i): [Mark, Mark][] => {
      if (mark.before !== undefined && (ended.has(mark.id) || jobs.includes(mark.job ?? ""))) open.add(mark.id);
      if (mark.after !== undefined) open.delete(mark.after);
      const next = marks[i + 1];
      return next && open.size === 0 && mark.before === undefined && next.version !== mark.version
        ? [[mark, next]]
        : [];
    })
    .reverse();
}
