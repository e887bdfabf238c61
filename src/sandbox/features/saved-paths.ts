import { toByteString } from "../../protocol/manifest.ts";
import { resolveWithHome, tidied } from "../../protocol/paths.ts";
import type { Settings } from "../../protocol/settings.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import type { SavedTree } from "../../store/saved-tree.ts";

/** Makes a caller's path absolute, as the agent would if its disk were these trees. */
export function resolveSaved(directory: string, path: string, trees: SavedTree[], { env }: Settings): string {
  const exists = (each: string): boolean => trees.some((tree) => tree.entryAt(toByteString(each)));
  return resolveWithHome(directory, path, env.HOME ?? "/root", exists);
}

/** The same, as a manifest would name it. */
export function savedPath(path: string, trees: SavedTree[], settings: Settings): string {
  return toByteString(tidied(resolveSaved(WORKSPACE, path, trees, settings)));
}
