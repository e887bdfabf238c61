// Git's index, versions 2 and 3 with SHA-1, as gitformat-index(5) describes it.
import { createHash } from "node:crypto";
import { MiB } from "../protocol/limits.ts";
import { fileSize } from "../protocol/manifest.ts";
import type { Node } from "./saved-tree.ts";

/** About 40,000 files. */
const MOST_BYTES = 4 * MiB;
const AT = { mode: 24, objectName: 40, flags: 60, path: 62 };
const EXTENDED = 0x4000;
const STAGE = 0x3000;
const HASH_BYTES = 20;

/** Each entry's bytes, by its path as a byte string. */
export type GitIndex = Map<string, Buffer>;

export function mayBeIndex(node: Node | undefined): node is Extract<Node, { type: "file" }> {
  return node?.type === "file" && /\/\.git\/(.+\/)?index$/.test(node.path) && fileSize(node) <= MOST_BYTES;
}

function sha1(bytes: Uint8Array): Buffer {
  return createHash("sha1").update(bytes).digest();
}

/** Nothing for any other kind of index, and for one in the middle of a merge. */
export function parseIndex(content: Uint8Array): GitIndex | undefined {
  const body = Buffer.from(content.buffer, content.byteOffset, Math.max(0, content.length - HASH_BYTES));
  const sum = Buffer.from(content.subarray(body.length));
  if (body.length < 12 || body.toString("latin1", 0, 4) !== "DIRC" || ![2, 3].includes(body.readUInt32BE(4)))
    return undefined;
  // With index.skipHash, git writes zeros.
  if (!sum.equals(sha1(body)) && sum.some(Boolean)) return undefined;
  const entries: GitIndex = new Map();
  let at = 12;
  for (let left = body.readUInt32BE(8); left > 0; left--) {
    if (at + AT.path > body.length) return undefined;
    const flags = body.readUInt16BE(at + AT.flags);
    const pathAt = at + AT.path + (flags & EXTENDED ? 2 : 0);
    const pathEnd = body.indexOf(0, pathAt);
    if (pathEnd < 0 || flags & STAGE) return undefined;
    const end = at + ((pathEnd - at + 8) & ~7);
    entries.set(body.toString("latin1", pathAt, pathEnd), body.subarray(at, end));
    at = end;
  }
  // An extension whose name begins with a capital is only a cache. Any other changes what the entries mean.
  for (; at + 8 <= body.length; at += 8 + body.readUInt32BE(at + 4)) {
    if (!/[A-Z]/.test(body.toString("latin1", at, at + 1))) return undefined;
  }
  return at === body.length ? entries : undefined;
}

/** What an entry stages, without the times and the inode that any `git status` rewrites. */
function staged(entry: Buffer | undefined): string | undefined {
  return entry && entry.toString("hex", AT.mode, AT.mode + 4) + entry.toString("hex", AT.objectName);
}

/** Merges entry by entry. Nothing if the two sides have staged one path differently. */
export function mergeIndexes(base: GitIndex, ours: GitIndex, theirs: GitIndex): Uint8Array | undefined {
  const entries: Buffer[] = [];
  for (const path of [...new Set([...ours.keys(), ...theirs.keys()])].sort()) {
    const [was, mine, other] = [base, ours, theirs].map((index) => staged(index.get(path)));
    if (mine !== was && other !== was && mine !== other) return undefined;
    const entry = (mine === was && other !== was ? theirs : ours).get(path);
    if (entry) entries.push(entry);
  }
  const header = Buffer.from("DIRC\0\0\0\0\0\0\0\0", "latin1");
  header.writeUInt32BE(entries.some((entry) => entry.readUInt16BE(AT.flags) & EXTENDED) ? 3 : 2, 4);
  header.writeUInt32BE(entries.length, 8);
  const body = Buffer.concat([header, ...entries]);
  return Buffer.concat([body, sha1(body)]);
}
