import type { Diff } from "../protocol/history.ts";
import { LIMITS } from "../protocol/limits.ts";
import { fromByteString, sameAccess, sameContent, sideBySide } from "../protocol/manifest.ts";
import type { Node, SavedTree } from "./saved-tree.ts";

/** Times do not count: a file that was only touched has not changed, nor has a directory whose contents did. */
function differs(a: Node | undefined, b: Node | undefined): boolean {
  return !a || !b || !sameContent(a, b) || !sameAccess(a, b);
}

/** Walks two sorted manifests side by side, passing over the chunks that they share, until the paths pass `mostBytes` as JSON. */
export function diff(
  before: SavedTree | undefined,
  after: SavedTree | undefined,
  mostBytes: number = LIMITS.diffBytes,
): Diff {
  const result: Diff = { added: [], changed: [], removed: [], truncated: false };
  if (before?.version.manifest.join() === after?.version.manifest.join()) return result;
  const standalone = before?.standaloneChunks();
  const shared = new Set(
    after
      ?.standaloneChunks()
      .values()
      .filter((hash) => standalone?.has(hash)),
  );
  const [olds = [].values(), news = [].values()] = [before?.without(shared), after?.without(shared)];
  let [count, bytes] = [0, 0];
  for (const [path, older, newer] of sideBySide(olds, news)) {
    if (older && newer && !differs(before?.nodeOf(older), after?.nodeOf(newer))) continue;
    const name = fromByteString(path);
    bytes += Buffer.byteLength(JSON.stringify(name)) + 1;
    if (++count > LIMITS.listEntries || bytes > mostBytes) return { ...result, truncated: true };
    (!newer ? result.removed : !older ? result.added : result.changed).push(name);
  }
  return result;
}
