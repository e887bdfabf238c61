import type { Version } from "../protocol/manifest.ts";
import { toByteString } from "../protocol/manifest.ts";
import { isWithin } from "../protocol/paths.ts";
import { Patterns } from "./patterns.ts";

export type Covers = (path: string, isDirectory: boolean) => boolean;
export type Kept = Pick<Version, "roots" | "exclude"> & { skip?: string[] };

/** Whether every one of these selections keeps a path. Of any other, a version says nothing, not even that it is absent. */
export function coveredBy(...selections: Kept[]): Covers {
  const distinct = new Map(
    selections.map((each) => [JSON.stringify([each.roots, each.exclude, each.skip ?? []]), each]),
  );
  const tests = Array.from(distinct.values(), ({ roots, exclude, skip = [] }): Covers => {
    const kept = roots.map(toByteString).map((root) => ({ root, patterns: new Patterns(root, exclude) }));
    const skipped = skip.map(toByteString);
    return (path, isDirectory) =>
      kept.some(({ root, patterns }) => isWithin(path, root) && !patterns.verdict(path, isDirectory)) &&
      !skipped.some((each) => isWithin(path, each));
  });
  return (path, isDirectory) => tests.every((covers) => covers(path, isDirectory));
}
