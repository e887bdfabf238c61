// The difference between a version that a snapshot holds and the head, found without reading what the two share.

import type { Frames } from "../contracts/vault.ts";
import { concat, encodeText } from "../protocol/bytes.ts";
import type { Chunk } from "../protocol/codec.ts";
import { hashOf } from "../protocol/codec.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import type { Entry, Version } from "../protocol/manifest.ts";
import {
  CODEC,
  CONTENT_BYTES,
  comparePaths,
  encodeEntry,
  parentOf,
  sameAccess,
  sameContent,
  sideBySide,
} from "../protocol/manifest.ts";
import { extentsOf } from "../protocol/manifest-reader.ts";
import type { CatchUpRequest } from "../protocol/sync.ts";
import { SavedTree } from "./saved-tree.ts";
import type { Store } from "./store.ts";
import { send } from "./transfer.ts";

/** Decoding more of the manifests than this would take about as long as the agent's own comparison. */
const MOST_MANIFEST_BYTES = 2 * MiB;

export interface Lag {
  /** The number of the version that the snapshot holds. */
  number: number;
  /** Absent if that has the same files as the head. */
  difference?: { before: Side; after: Side };
}

/** A version of just some paths, with its one manifest chunk. */
interface Side {
  version: Version;
  chunk: Chunk;
}

function isSame(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b || !("mode" in a) || !("mode" in b)) return false;
  return sameContent(a, b) && sameAccess(a, b) && a.mtime.join() === b.mtime.join();
}

/** The entries of the chunks that `other` lacks. Nothing if a file spans chunks there, or there are too many. */
function ownEntries(store: Store, tree: SavedTree, other: SavedTree): Generator<Entry> | undefined {
  const { manifest } = tree.version;
  const shared = new Set(other.version.manifest);
  const own = manifest.filter((hash) => !shared.has(hash));
  if (!store.chunks.fitIn(own, MOST_MANIFEST_BYTES)) return undefined;
  const continues = (hash: string | undefined): boolean =>
    hash !== undefined && "more" in (tree.linesOf(hash)[0] ?? {});
  const spans = manifest.some((hash, i) => !shared.has(hash) && (continues(hash) || continues(manifest[i + 1])));
  return spans ? undefined : tree.without(shared);
}

/** With the directories above them, in a manifest's order. Nothing if there are many, or a hard link is among them. */
function changedPaths(store: Store, old: SavedTree, now: SavedTree): string[] | undefined {
  const [olds, news] = [ownEntries(store, old, now), ownEntries(store, now, old)];
  if (!olds || !news) return undefined;
  const paths = new Set<string>();
  for (const [path, older, newer] of sideBySide(olds, news)) {
    if (isSame(older, newer)) continue;
    for (let each = path; each !== "" && !paths.has(each); each = parentOf(each)) paths.add(each);
    if (newer?.type === "hardlink" || paths.size > LIMITS.lagPaths) return undefined;
  }
  return [...paths].sort(comparePaths);
}

function sideOf(tree: SavedTree, paths: string[]): Side | undefined {
  const entries = paths.flatMap((path) => tree.entryAt(path) ?? []);
  const content = encodeText(entries.flatMap(encodeEntry).join("\n"));
  if (entries.length === 0 || content.length > CONTENT_BYTES) return undefined;
  const stored = concat([Uint8Array.of(CODEC.raw), content]);
  const chunk = { hash: hashOf(stored), stored };
  const data = new Set(entries.flatMap(extentsOf).flatMap((extent) => (typeof extent === "number" ? [] : extent[1])));
  return { chunk, version: { ...tree.version, manifest: [chunk.hash], data: [...data] } };
}

/** Nothing unless the store still has the version of this digest, and the head is only a little different. */
export function lagOf(store: Store, digest: string | undefined): Lag | undefined {
  const { head } = store.versions;
  const known = digest === undefined ? undefined : store.versions.list().find((info) => info.digest === digest);
  if (!head || !known) return undefined;
  const { number } = known;
  if (number === head.number) return { number };
  const [old, now] = [known, head].map((info) => new SavedTree(store, store.versions.get(info.number))) as [
    SavedTree,
    SavedTree,
  ];
  const selectionOf = ({ version }: SavedTree): string => JSON.stringify([version.roots, version.exclude]);
  if (selectionOf(old) !== selectionOf(now)) return undefined;
  const changed = changedPaths(store, old, now);
  if (!changed) return undefined;
  if (changed.length === 0) return { number };
  const [before, after] = [sideOf(old, changed), sideOf(now, changed)];
  return before && after && store.chunks.fitIn(after.version.data, LIMITS.lagBytes)
    ? { number, difference: { before, after } }
    : undefined;
}

/** The frames of a catch-up. */
export function framesOf(store: Store, { before, after }: NonNullable<Lag["difference"]>, skip: string[]): Frames {
  const first: CatchUpRequest = { before: before.version, after: after.version, skip };
  return send(store, after.version, { first, made: [before.chunk, after.chunk], chunks: after.version.data });
}
