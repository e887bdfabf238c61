// Brings as much of another store's versions into this one as a merge will read or keep.

import { interrupted } from "../protocol/errors.ts";
import { readFrames } from "../protocol/frames.ts";
import type { Version } from "../protocol/manifest.ts";
import { extentsOf } from "../protocol/manifest-reader.ts";
import { changesBetween } from "./changes.ts";
import type { Covers } from "./coverage.ts";
import { mayBeRead } from "./merge.ts";
import type { Node } from "./saved-tree.ts";
import { SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";
import { UNSYNCED_BYTES } from "./transfer.ts";

/** Gives the frames of the other store's chunks. */
export type Lender = (chunks: string[]) => Promise<AsyncIterable<Uint8Array>>;

async function fetchLacking(
  store: Store,
  hashes: string[],
  lend: Lender,
  admit: (size: number) => void,
): Promise<void> {
  const here = store.chunks.placesOf(hashes);
  const lacking = new Set(hashes.filter((hash) => !here.has(hash)));
  if (lacking.size === 0) return;
  let unsynced = 0;
  for await (const frame of readFrames(await lend([...lacking]))) {
    if (frame.kind !== "chunk" || !lacking.delete(frame.hash)) continue;
    store.put(frame, admit);
    unsynced += frame.stored.length;
    if (unsynced < UNSYNCED_BYTES) continue;
    unsynced = 0;
    await store.settle();
  }
  if (lacking.size > 0) throw interrupted("The fork's files stopped coming");
}

/** Both versions' manifests, and the data of the files in which they differ. Pin the versions first. */
export async function borrow(
  store: Store,
  versions: { base: Version | undefined; theirs: Version },
  { lend, admit, covers }: { lend: Lender; admit(size: number): void; covers: Covers },
): Promise<{ base: SavedTree | undefined; theirs: SavedTree }> {
  await fetchLacking(store, [...(versions.base?.manifest ?? []), ...versions.theirs.manifest], lend, admit);
  for (const version of [versions.base ?? versions.theirs, versions.theirs]) await store.study(version);
  const [base, theirs] = [versions.base && new SavedTree(store, versions.base), new SavedTree(store, versions.theirs)];
  const data = new Set<string>();
  const want = (node: Node | undefined): void => {
    for (const extent of node ? extentsOf(node) : []) if (typeof extent !== "number") data.add(extent[1]);
  };
  for (const { path, older, newer } of changesBetween(base, theirs)) {
    if (!covers(path, newer?.type === "dir")) continue;
    want(newer);
    if (newer && mayBeRead(older)) want(older);
  }
  await fetchLacking(store, [...data], lend, admit);
  return { base, theirs };
}
