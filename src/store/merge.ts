// A three-way merge of versions that are all in one store.
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { FileRecord, Metadata } from "../protocol/manifest.ts";
import { comparePaths, fileSize, fromByteString, sameContent } from "../protocol/manifest.ts";
import { MOST_NAMED } from "../protocol/sync.ts";
import { BlockReader, contentOf } from "./blocks.ts";
import { changesBetween, isSame } from "./changes.ts";
import type { Covers } from "./coverage.ts";
import type { ChunkWriter } from "./edits.ts";
import { Edits } from "./edits.ts";
import { mayBeIndex, mergeIndexes, parseIndex } from "./git-index.ts";
import { linesIn, mergeLines } from "./lines.ts";
import type { Node, SavedTree } from "./saved-tree.ts";
import { GitIgnores } from "./sieve.ts";
import type { Store } from "./store.ts";

const ACCESS = ["mode", "uid", "gid", "xattrs"] as const;
const MOST_IN_MESSAGE = 10;
/** Git's notes of what it last did. The stash's log is the list of stashes, and so is none of them. */
const GIT_NOTES = /^(.*\/\.git)\/(?:COMMIT_EDITMSG|ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|logs\/(?!refs\/stash$).*)$/s;

export interface Sides {
  /** Absent if the fork began with no files. */
  base: SavedTree | undefined;
  ours: SavedTree;
  theirs: SavedTree;
  covers: Covers;
  keepIgnored: boolean;
}

/** Whether the merge may have to read this file of the ancestor's. */
export function mayBeRead(node: Node | undefined): node is FileRecord {
  return node?.type === "file" && (fileSize(node) <= LIMITS.lineFileBytes || mayBeIndex(node));
}

function conflictAt(paths: string[]): SandloftError {
  const names = paths.slice(0, MOST_NAMED).map(fromByteString);
  const more = paths.length > MOST_IN_MESSAGE ? `, and ${paths.length - MOST_IN_MESSAGE} more` : "";
  const message = `Nothing was merged, since both sandboxes have changed these in different ways: ${names.slice(0, MOST_IN_MESSAGE).join(", ")}${more}.`;
  const remedy =
    'Make them agree, or take back one side\'s change, and merge again. For files that git ignores, pass "keepIgnored" (--keep-ignored).';
  return new SandloftError("MERGE_CONFLICT", `${message} ${remedy}`, { paths: names, count: paths.length });
}

/** Ours, with each part of the metadata that only theirs has changed. Nothing if both have changed one differently. */
function mergeAccess(
  base: Node | undefined,
  ours: Node,
  theirs: Node,
): Pick<Metadata, (typeof ACCESS)[number]> | undefined {
  const merged = { mode: ours.mode, uid: ours.uid, gid: ours.gid, xattrs: ours.xattrs };
  for (const key of ACCESS) {
    const [was, mine, other] = [base, ours, theirs].map((node) => JSON.stringify(node?.[key]));
    if (other === mine || (base && other === was)) continue;
    if (!base || mine !== was) return undefined;
    Object.assign(merged, { [key]: theirs[key] });
  }
  return merged;
}

async function mergeContent(reader: BlockReader, files: (Node | undefined)[]): Promise<Uint8Array | undefined> {
  if (!files.every(mayBeRead)) return undefined;
  const contents: Uint8Array[] = [];
  for (const file of files) contents.push(await contentOf(reader, file));
  if (files.every(mayBeIndex)) {
    const [base, ours, theirs] = contents.map(parseIndex);
    return base && ours && theirs && mergeIndexes(base, ours, theirs);
  }
  const [base, ours, theirs] = contents.map(linesIn);
  const merged = base && ours && theirs && mergeLines(base, ours, theirs);
  return merged === undefined ? undefined : Buffer.from(merged, "latin1");
}

/** What brings the changes from `base` to `theirs` into `ours`. It throws MERGE_CONFLICT. */
export async function editsToMerge(store: Store, writer: ChunkWriter, sides: Sides): Promise<Edits> {
  const { base, ours, theirs, covers, keepIgnored } = sides;
  const reader = new BlockReader(store);
  const ignores = new GitIgnores(store, [ours]);

  async function mergeNodes(
    was: Node | undefined,
    mine: Node | undefined,
    other: Node | undefined,
  ): Promise<Node | undefined> {
    if (!mine || mine.type !== other?.type) return undefined;
    const access = mergeAccess(was, mine, other);
    // Two directories that were made apart are one, whichever mode each got.
    if (!access) return mine.type === "dir" && !was ? mine : undefined;
    if (sameContent(mine, other) || (was && sameContent(was, other))) return { ...mine, ...access };
    if (was && sameContent(was, mine)) return { ...other, ...access };
    const content = await mergeContent(reader, [was, mine, other]);
    await store.clock.sleep(0);
    const mtime: Metadata["mtime"] = [Math.floor(store.clock.now() / 1000), (store.clock.now() % 1000) * 1e6];
    return content && { ...mine, ...access, type: "file", mtime, extents: writer.file(content) };
  }

  /** With another branch checked out on each side, a conflict in git's notes is the only sign that both have committed. */
  function isMereNote(path: string): boolean {
    const git = GIT_NOTES.exec(path)?.[1];
    return git !== undefined && isSame(ours.nodeAt(`${git}/HEAD`), theirs.nodeAt(`${git}/HEAD`));
  }

  const edits = new Edits(ours, theirs);
  const conflicts: string[] = [];
  for (const { path, older, newer } of changesBetween(base, theirs)) {
    const isDirectory = (newer ?? older)?.type === "dir";
    const mine = ours.nodeAt(path);
    if (!covers(path, isDirectory) || isSame(mine, newer)) continue;
    if (isSame(mine, older)) {
      edits.set(path, newer ? "taken" : "removed");
      continue;
    }
    const merged = await mergeNodes(older, mine, newer);
    if (merged && !isSame(merged, mine)) edits.set(path, merged);
    if (!merged && !isMereNote(path) && !(keepIgnored && (await ignores.at(path, isDirectory)))) conflicts.push(path);
  }
  const all = new Set([...conflicts, ...edits.settle()]);
  if (all.size > 0) throw conflictAt([...all].sort(comparePaths));
  return edits;
}
