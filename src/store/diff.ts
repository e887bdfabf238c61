import type { Diff } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import { comparePaths, type Entry, fromByteString, sameContent } from "../protocol/manifest.ts";
import type { Node, SavedTree } from "./saved-tree.ts";

/** Times do not count: a file that was only touched has not changed, nor has a directory whose contents did. */
function differs(a: Node, b: Node): boolean {
  const facts = ({ mode, uid, gid, xattrs }: Node): string => JSON.stringify([mode, uid, gid, xattrs]);
  return !sameContent(a, b) || facts(a) !== facts(b);
}

/** Walks two sorted manifests side by side. */
export function diff(before: SavedTree | undefined, after: SavedTree | undefined): Diff {
  const result: Diff = { added: [], changed: [], removed: [], truncated: false };
  if (before?.version.manifest.join() === after?.version.manifest.join()) return result;
  const [olds, news] = [before?.from(""), after?.from("")];
  const step = (entries: Generator<Entry> | undefined): Entry | undefined => entries?.next().value ?? undefined;
  let [older, newer, count] = [step(olds), step(news), 0];

  while (older || newer) {
    const order = older && newer ? comparePaths(older.path, newer.path) : older ? -1 : 1;
    const changed =
      order === 0 && differs(before?.nodeOf(older as Entry) as Node, after?.nodeOf(newer as Entry) as Node);
    const list = order < 0 ? result.removed : order > 0 ? result.added : changed ? result.changed : undefined;
    if (list && ++count > LIMITS.listEntries) return { ...result, truncated: true };
    list?.push(fromByteString(((order < 0 ? older : newer) as Entry).path));
    if (order <= 0) older = step(olds);
    if (order >= 0) newer = step(news);
  }
  return result;
}
