import { toByteString } from "../../../src/protocol/manifest.ts";
import type { Selection } from "../../../src/protocol/sync.ts";
import { namesIn, status } from "../linux/paths.ts";
import type { Pace } from "../pace.ts";
import type { Opening } from "./opening.ts";
import { Scope } from "./scope.ts";

/**
 * Whether a snapshot taken now would hold nothing new but what a save holds too. It stops at the first change. Other
 * mounts are in no snapshot, and a volume is in a store of its own.
 */
export async function isUntouchedOutside(opening: Opening, selection: Selection, pace: Pace): Promise<boolean> {
  const scope = new Scope(selection);
  const volumes = new Set(selection.skip.map(toByteString));
  const stack: [onDisk: string, inCovered: boolean][] = [["", false]];
  for (let next = stack.pop(); next; next = stack.pop()) {
    if (pace.due) await pace.rest();
    const [onDisk, inCovered] = next;
    if (volumes.has(onDisk) || scope.mounts.points.has(onDisk)) continue;
    const found = status(onDisk || "/");
    if (!found) return false;
    const path = scope.pathAt(onDisk);
    const isDirectory = found.type === "dir";
    const covered = path !== undefined && (inCovered || scope.roots.includes(path)) && scope.covers(path, isDirectory);
    if (covered && (!isDirectory || selection.exclude.length === 0)) continue;
    // Something that is excluded may have been removed from a saved directory, or with a directory that was in it.
    const lostOnlySavedFiles = (): boolean | undefined =>
      opening.goneFrom(onDisk)?.every((entry) => !entry.isDirectory() && scope.covers(`${path}/${entry.name}`, false));
    if (!opening.isUntouched(onDisk, found) && !(covered && lostOnlySavedFiles())) return false;
    for (const name of isDirectory ? namesIn(onDisk || "/") : []) stack.push([`${onDisk}/${name}`, covered]);
  }
  return true;
}
