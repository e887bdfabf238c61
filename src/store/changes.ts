import { sameAccess, sameContent, sideBySide } from "../protocol/manifest.ts";
import type { Node, SavedTree } from "./saved-tree.ts";

/** One path that differs between two versions. It is a byte string. */
export interface Change {
  path: string;
  older: Node | undefined;
  newer: Node | undefined;
}

/** Times do not count: a file that was only touched has not changed, nor has a directory whose contents did. */
export function isSame(a: Node | undefined, b: Node | undefined): boolean {
  return a && b ? sameContent(a, b) && sameAccess(a, b) : a === b;
}

/** Walks two sorted manifests side by side, passing over the chunks that they share. */
export function* changesBetween(before: SavedTree | undefined, after: SavedTree | undefined): Generator<Change> {
  if (before?.version.manifest.join() === after?.version.manifest.join()) return;
  const standalone = before?.standaloneChunks();
  const shared = new Set(
    after
      ?.standaloneChunks()
      .values()
      .filter((hash) => standalone?.has(hash)),
  );
  const [olds = [].values(), news = [].values()] = [before?.without(shared), after?.without(shared)];
  for (const [path, was, is] of sideBySide(olds, news)) {
    const [older, newer] = [was && before?.nodeOf(was), is && after?.nodeOf(is)];
    if (!isSame(older, newer)) yield { path, older, newer };
  }
}
