import { CliError } from "../errors.ts";
import type { Digests, Side } from "./side.ts";

export interface Manner {
  delete?: boolean;
  force?: boolean;
}

export interface Outcome {
  sent: string[];
  deleted: string[];
  /** Only the target has changed them, and they stay so. */
  kept: string[];
  /** Both sides have changed them, and they stay so. */
  conflicts: string[];
  /** Changes of the target that `force` has undone. */
  overwritten: string[];
  /** New in the source, and not taken, since git ignores them in the target. */
  ignored: string[];
}

/** Brings the source's changes to the target. `agreed` has each file as it was when both last had the same, and is updated. */
export async function pass(source: Side, target: Side, agreed: Digests, manner: Manner): Promise<Outcome> {
  const outcome: Outcome = { sent: [], deleted: [], kept: [], conflicts: [], overwritten: [], ignored: [] };
  const listed = new Set(await source.list());
  const paths = [...new Set([...listed, ...agreed.keys(), ...(manner.delete ? await target.list() : [])])].sort();
  const [from, to] = await Promise.all([source.digests(paths), target.digests(paths)]);
  // A target that has none of them is a new one, and has not chosen to delete each.
  if (to.size === 0) agreed.clear();
  if (from.size === 0 && to.size > 0 && manner.delete && !manner.force)
    throw new CliError("The source is empty, so --delete would remove every file. Add --force if that is meant.");
  outcome.ignored = target.unwanted?.([...listed].filter((path) => !to.has(path))) ?? [];
  for (const path of outcome.ignored) listed.delete(path);
  const [wanted, expected]: [Digests, Digests] = [new Map(), new Map()];
  const agree = (path: string, digest: string | undefined): unknown =>
    digest ? agreed.set(path, digest) : agreed.delete(path);
  for (const path of paths) {
    const [ours, theirs, base] = [from.get(path), to.get(path), agreed.get(path)];
    if (ours === theirs) agree(path, ours);
    if (ours === theirs || (ours ? !listed.has(path) : !manner.delete)) continue;
    if (theirs !== base) outcome[manner.force ? "overwritten" : ours === base ? "kept" : "conflicts"].push(path);
    if (theirs !== base && !manner.force) continue;
    if (ours) wanted.set(path, ours);
    if (theirs) expected.set(path, theirs);
  }
  const touched = [...new Set([...wanted.keys(), ...expected.keys()])];
  if (touched.length === 0) return outcome;

  const staged = await target.stage(source, wanted);
  await staged.apply(expected).finally(staged.discard);
  const now = await target.digests(touched);
  for (const path of touched) {
    const isDone = now.get(path) === staged.digests.get(path);
    if (isDone) agree(path, now.get(path));
    outcome[!isDone ? "conflicts" : wanted.has(path) ? "sent" : "deleted"].push(path);
  }
  return outcome;
}
