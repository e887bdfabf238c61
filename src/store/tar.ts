// GNU tar's format, written by hand because no library takes names that are not UTF-8.

import { type Entry, fileSize } from "../protocol/manifest.ts";
import type { Piece } from "./blocks.ts";
import { piecesOfFile } from "./blocks.ts";
import type { Node, SavedTree } from "./saved-tree.ts";

const BLOCK = 512;
const NAME_BYTES = 100;
const TYPE = { file: "0", hardlink: "1", symlink: "2", dir: "5", longLink: "K", longName: "L" } as const;

interface Header {
  name: string;
  type: keyof typeof TYPE;
  size?: number;
  link?: string;
  node?: Node;
}

function padded(bytes: string): Uint8Array {
  const block = new Uint8Array(Math.ceil(bytes.length / BLOCK) * BLOCK);
  for (let i = 0; i < bytes.length; i++) block[i] = bytes.charCodeAt(i);
  return block;
}

/** Octal, or base 256 for what octal cannot hold, such as a size of 8 GiB or a time before 1970. */
function numberField(value: number, width: number): string {
  if (value >= 0 && value < 8 ** (width - 1)) return `${value.toString(8).padStart(width - 1, "0")}\0`;
  const bits = BigInt.asUintN(width * 8, BigInt(value)) | (1n << BigInt(width * 8 - 1));
  return String.fromCharCode(...Uint8Array.fromHex(bits.toString(16)));
}

function* header({ name, type, size = 0, link = "", node }: Header): Generator<Uint8Array> {
  for (const [kind, text] of [
    ["longLink", link],
    ["longName", name],
  ] as const) {
    if (text.length <= NAME_BYTES) continue;
    yield* header({ name: "././@LongLink", type: kind, size: text.length + 1 });
    yield padded(`${text}\0`);
  }
  const field = (text: string): string => text.slice(0, NAME_BYTES).padEnd(NAME_BYTES, "\0");
  const owner = [node?.mode, node?.uid, node?.gid].map((value) => numberField(value ?? 0, 8)).join("");
  const before = field(name) + owner + numberField(size, 12) + numberField(node?.mtime[0] ?? 0, 12);
  const after = `${TYPE[type]}${field(link)}ustar  \0`;
  const checksum = padded(`${before}        ${after}`).reduce((sum, byte) => sum + byte, 0);
  yield padded(`${before}${numberField(checksum, 7)} ${after}`);
}

function* member(tree: SavedTree, entry: Entry, directory: string): Generator<Piece> {
  const nameOf = (path: string): string => `.${path.slice(directory.length)}`;
  const node = tree.nodeOf(entry);
  const name = nameOf(entry.path);
  if (entry.type === "hardlink" && entry.target.startsWith(`${directory}/`)) {
    yield* header({ name, type: "hardlink", link: nameOf(entry.target), node });
  } else if (node.type === "file") {
    const size = fileSize(node);
    yield* header({ name, type: "file", size, node });
    yield* piecesOfFile(node);
    if (size % BLOCK > 0) yield new Uint8Array(BLOCK - (size % BLOCK));
  } else if (node.type === "symlink") {
    yield* header({ name, type: "symlink", link: node.target, node });
  } else {
    yield* header({ name: `${name}/`, type: "dir", node });
  }
}

/** A saved directory as a tar archive, in pieces. */
export function* tarOf(tree: SavedTree, directory: Node): Generator<Piece> {
  yield* member(tree, directory, directory.path);
  for (const entry of tree.under(directory.path)) yield* member(tree, entry, directory.path);
  yield new Uint8Array(2 * BLOCK);
}
