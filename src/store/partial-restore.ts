import { SandloftError } from "../protocol/errors.ts";
import { fromByteString } from "../protocol/manifest.ts";
import { isWithin } from "../protocol/paths.ts";
import { changesBetween } from "./changes.ts";
import type { Kept } from "./coverage.ts";
import { coveredBy } from "./coverage.ts";
import { Edits } from "./edits.ts";
import type { SavedTree } from "./saved-tree.ts";
import { isAmong } from "./sieve.ts";

/** What makes some paths of `now`, which are byte strings, as they were `then`. `present` is what the settings keep. */
export function editsToRestore(now: SavedTree, then: SavedTree, paths: ReadonlySet<string>, present: Kept): Edits {
  const covers = coveredBy(now.version, then.version, present);
  for (const path of paths) {
    const [found, name] = [then.nodeAt(path) ?? now.nodeAt(path), fromByteString(path)];
    if (path === "/" || then.version.roots.some((root) => root !== name && isWithin(root, name))) continue;
    if (!covers(path, found?.type === "dir")) {
      const message = `${name} is not among what both the checkpoint and the sandbox keep, so nothing was restored.`;
      throw new SandloftError("NOT_PERSISTED", message, { path: name });
    }
    if (!found) {
      const message = `${name} is neither in the checkpoint nor in the sandbox, so nothing was restored.`;
      throw new SandloftError("FILE_NOT_FOUND", message, { path: name });
    }
  }
  const edits = new Edits(now, then);
  for (const { path, older, newer } of changesBetween(now, then)) {
    if (isAmong(path, paths) && covers(path, (newer ?? older)?.type === "dir"))
      edits.set(path, newer ? "taken" : "removed");
  }
  const [clash] = edits.settle().map(fromByteString);
  if (clash === undefined) return edits;
  const message = `${clash} is a directory in only one of the checkpoint and the sandbox. Restore all of it, or move it away.`;
  throw new SandloftError("NOT_DIRECTORY", message, { path: clash });
}
