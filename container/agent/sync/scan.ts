import { fromByteString, toByteString } from "../../../src/protocol/manifest.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import { namesIn } from "../linux/paths.ts";
import type { Pace } from "../pace.ts";
import { type Found, hasVanished, Scope } from "./scope.ts";

/** The paths in a directory, in a manifest's order. None if it has just gone. */
export function childrenOf(path: string, scope: Scope): string[] {
  try {
    return namesIn(scope.locate(path)).map((name) => `${path}/${name}`);
  } catch (error) {
    if (hasVanished(error)) return [];
    throw error;
  }
}

/** Everything that is selected, in a manifest's order. What vanishes meanwhile is left out. */
export async function scan(selection: Selection, pace: Pace): Promise<Found[]> {
  const scope = new Scope(selection);
  const found: Found[] = [];
  const stack = scope.roots.toReversed();
  for (let path = stack.pop(); path !== undefined; path = stack.pop()) {
    if (pace.due) await pace.rest();
    const status = scope.isTooLong(path) ? undefined : scope.statusOf(path);
    if (status) found.push({ path, status });
    if (status?.type === "dir") for (const child of childrenOf(path, scope).reverse()) stack.push(child);
  }
  return found;
}

/** The three directories near the top that hold the most, for someone who must make room. */
export function largestDirectories(found: Found[], roots: string[]): string {
  const sizes = new Map<string, number>();
  for (const { path, status } of found) {
    const root = roots.map(toByteString).find((each) => path.startsWith(`${each}/`));
    if (status.type !== "file" || !root) continue;
    const directory = [
      root,
      ...path
        .slice(root.length + 1)
        .split("/")
        .slice(0, -1)
        .slice(0, 2),
    ].join("/");
    sizes.set(directory, (sizes.get(directory) ?? 0) + status.size);
  }
  return [...sizes]
    .sort((a, b) => b[1] - a[1])
    .slice(0, 3)
    .map(([directory, size]) => `${fromByteString(directory)} (${(size / 1e6).toFixed(1)} MB)`)
    .join(", ");
}
