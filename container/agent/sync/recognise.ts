// Finds a version's entries on a snapshot's disk, so that they need not be sent, or read for the next save.

import { closeSync, readlinkSync, readSync } from "node:fs";
import { hashOf } from "../../../src/protocol/codec.ts";
import type { Entry, FileRecord } from "../../../src/protocol/manifest.ts";
import { CONTENT_BYTES, fileSize, parentOf, sameAccess } from "../../../src/protocol/manifest.ts";
import { isWithin } from "../../../src/protocol/paths.ts";
import type { Status } from "../linux/paths.ts";
import { bytesOf, openFound, readXattrs } from "../linux/paths.ts";
import type { Pace } from "../pace.ts";
import type { Sighting } from "./known.ts";
import { isSameTime, isSettled, sightingOf, UNSEEN } from "./known.ts";
import type { Opening } from "./opening.ts";
import type { Scope } from "./scope.ts";
import type { Tree } from "./tree.ts";

/** Says whether what is at an entry's path holds the same. It is asked in a manifest's order, about all that is there. */
type Judge = (entry: Entry, found: Status) => boolean | Promise<boolean>;

function looksLike(entry: Entry, found: Status): boolean {
  if (entry.type === "hardlink" || entry.type !== found.type) return false;
  const sameSize = entry.type !== "file" || fileSize(entry) === found.size;
  return sameSize && sameAccess({ ...entry, xattrs: undefined }, found) && isSameTime(entry.mtime, found.mtime);
}

/** `doubted` is asked at the end, for the directories in which nothing is to count as recognised after all. */
async function recognise(
  tree: Tree,
  scope: Scope,
  pace: Pace,
  judge: Judge,
  doubted = async (): Promise<Set<string>> => new Set(),
): Promise<Tree> {
  const seen: Sighting[][] = [];
  // What stands in a directory's place may be a symlink, which must not be looked through.
  let absent: string | undefined;
  for (const run of tree.runs) {
    const sightings: Sighting[] = [];
    for (const entry of run.entries) {
      if (pace.due) await pace.rest();
      const { path } = entry;
      const lookedAt = Date.now();
      const reachable = (absent === undefined || !isWithin(path, absent)) && !scope.isTooLong(path);
      const found = reachable ? scope.statusOf(path) : undefined;
      if (reachable && entry.type === "dir" && found?.type !== "dir") absent = path;
      const same = found && (await judge(entry, found)) && looksLike(entry, found);
      sightings.push(same ? sightingOf(found, isSettled(found, lookedAt)) : UNSEEN);
    }
    seen.push(sightings);
  }
  const doubts = await doubted();
  const isDoubted = (path: string): boolean => path !== "" && (doubts.has(path) || isDoubted(parentOf(path)));
  return tree.withRuns(
    tree.runs.map((run, i) => {
      const sightings = seen[i] as Sighting[];
      return run.seenAs(
        doubts.size === 0
          ? sightings
          : run.entries.map(({ path }, at) => (isDoubted(path) ? UNSEEN : (sightings[at] as Sighting))),
      );
    }),
  );
}

/** For a disk that was this version at the opening. It reads no file. */
export function recogniseSince(opening: Opening, tree: Tree, scope: Scope, pace: Pace): Promise<Tree> {
  // Programs run meanwhile, so an earlier look at the parent would not do.
  const isTouched = (path: string): boolean => {
    const found = scope.statusOf(path);
    return !found || !opening.isOlder(found);
  };
  // Moving a directory touches it and its new parent, and nothing that is in it.
  const mayBeAnother = (path: string, found: Status): boolean =>
    (scope.roots.includes(path) || (!opening.isOlder(found) && isTouched(parentOf(path)))) &&
    !opening.wasThere(path, found);
  let replaced: string | undefined;
  const entered: string[] = [];
  const judge: Judge = ({ path }, found) => {
    if (replaced !== undefined && isWithin(path, replaced)) return false;
    if (found.type !== "dir") return opening.isOlder(found);
    if (mayBeAnother(path, found)) replaced = path;
    else entered.push(path);
    return replaced !== path && opening.isOlder(found);
  };
  // One may have been swapped while its files were being looked at.
  return recognise(tree, scope, pace, judge, async () => {
    const swapped = new Set<string>();
    for (const path of entered) {
      if (pace.due) await pace.rest();
      const found = scope.statusOf(path);
      if (!found || mayBeAnother(path, found)) swapped.add(path);
    }
    return swapped;
  });
}

const block = Buffer.allocUnsafe(CONTENT_BYTES);

async function holdsExtents(onDisk: string, found: Status, { extents }: FileRecord, pace: Pace): Promise<boolean> {
  const fd = openFound(onDisk, found);
  try {
    let position = 0;
    for (const extent of extents) {
      // A file with holes is quicker to write again than to read.
      if (typeof extent === "number") return false;
      const [hash, , , length] = extent;
      if (hashOf(block.subarray(0, readSync(fd, block, 0, length, position))) !== hash) return false;
      position += length;
      if (pace.due) await pace.rest();
    }
    return true;
  } finally {
    closeSync(fd);
  }
}

/** For a disk of which nothing is known, and on which no program runs. It reads every file that looks right. */
export function recogniseByContent(tree: Tree, scope: Scope, pace: Pace): Promise<Tree> {
  return recognise(tree, scope, pace, (entry, found) => {
    if (entry.type === "hardlink" || !looksLike(entry, found)) return false;
    const onDisk = scope.locate(entry.path);
    if (entry.type === "symlink") return readlinkSync(bytesOf(onDisk), "latin1") === entry.target;
    if (JSON.stringify(readXattrs(onDisk)) !== JSON.stringify(entry.xattrs)) return false;
    return entry.type === "dir" || (found.links === 1 && holdsExtents(onDisk, found, entry, pace));
  });
}
