// Changes as a patch in git's format. It is always UTF-8: a file that is not goes as a binary one does.
import { createHash } from "node:crypto";
import { concat, decodeExact, encodeText, piecesIn, streamOf } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import { fileSize } from "../protocol/manifest.ts";
import { BlockReader, piecesOfFile } from "./blocks.ts";
import type { Change } from "./changes.ts";
import type { Replacement } from "./lines.ts";
import { linesIn, replacementsBetween } from "./lines.ts";
import type { Node } from "./saved-tree.ts";
import { gitDirectoryOf } from "./sieve.ts";
import type { Store } from "./store.ts";

const CONTEXT_LINES = 3;
/** How many removed files are remembered, to be found again under another name. */
const RENAMES = 20_000;
const BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BASE85_LINE_BYTES = 52;

/** What git keeps. It knows no directories. */
type Blob = Exclude<Node, { type: "dir" }>;
type BlobChange = { path: string; older: Blob | undefined; newer: Blob | undefined };

export interface PatchManner {
  /** Names begin here. It is a byte string, and empty for the root. */
  directory: string;
  binary: boolean;
}

function modeOf(blob: Blob): string {
  return blob.type === "symlink" ? "120000" : blob.mode & 0o100 ? "100755" : "100644";
}

function sizeOf(blob: Blob | undefined): number {
  return !blob ? 0 : blob.type === "file" ? fileSize(blob) : blob.target.length;
}

function contentName(blob: Blob): string {
  const content =
    blob.type === "file" ? blob.extents.map((each) => (Array.isArray(each) ? each[0] : each)) : blob.target;
  return hashOf(encodeText(JSON.stringify(content)));
}

/** As git quotes a name, which is a byte string. */
function quoted(name: string): string {
  const escaped = name.replace(/["\\]|[^ -~]/g, (char) =>
    /["\\]/.test(char) ? `\\${char}` : `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return escaped === name ? name : `"${escaped}"`;
}

/** Git refuses a patch that names .git, and has a file that becomes a symlink as two changes. */
function* blobChanges(changes: Iterable<Change>): Generator<BlobChange> {
  for (const { path, ...sides } of changes) {
    const [older, newer] = [sides.older, sides.newer].map((node) => (node?.type === "dir" ? undefined : node));
    if (gitDirectoryOf(path) !== undefined || (!older && !newer)) continue;
    if (older && newer && older.type !== newer.type) {
      yield { path, older, newer: undefined };
      yield { path, older: undefined, newer };
    } else if (!older || !newer || modeOf(older) !== modeOf(newer) || contentName(older) !== contentName(newer)) {
      yield { path, older, newer };
    }
  }
}

/** For each file that has moved unchanged: its old path and mode, by its new path. It also holds the patch to its limit. */
function renamesIn(changes: () => Iterable<Change>): Map<string, { path: string; mode: string }> {
  const keyOf = (blob: Blob): string | undefined =>
    blob.type === "file" && sizeOf(blob) > 0 ? contentName(blob) : undefined;
  const removed = new Map<string | undefined, { path: string; mode: string }[]>();
  let [bytes, count] = [0, 0];
  for (const { path, older, newer } of blobChanges(changes())) {
    bytes += sizeOf(older) + sizeOf(newer);
    const key = older && !newer && count++ < RENAMES ? keyOf(older) : undefined;
    if (older && key) removed.set(key, [...(removed.get(key) ?? []).slice(0, 100), { path, mode: modeOf(older) }]);
  }
  const renames = new Map<string, { path: string; mode: string }>();
  for (const { path, older, newer } of removed.size > 0 ? blobChanges(changes()) : []) {
    const source = newer && !older ? removed.get(keyOf(newer))?.shift() : undefined;
    if (!source) continue;
    renames.set(path, source);
    bytes -= 2 * sizeOf(newer);
  }
  if (bytes <= LIMITS.patchBytes) return renames;
  const message = `The changed files hold over ${LIMITS.patchBytes / MiB} MiB, which is the most for one patch.`;
  throw new SandloftError("LIMIT_EXCEEDED", `${message} Narrow it with "path", "gitignore" or "exclude".`);
}

function* hunksOf(older: string[], newer: string[]): Generator<string> {
  const marked = (mark: string, lines: string[], from: number, to: number): string =>
    lines
      .slice(from, to)
      .map((line) => mark + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`))
      .join("");
  const range = (from: number, count: number): string =>
    count === 1 ? `${from + 1}` : `${from + Math.sign(count)},${count}`;
  const groups: Replacement[][] = [];
  for (const each of replacementsBetween(older, newer)) {
    const group = groups.at(-1);
    if (group && each.start - (group.at(-1) as Replacement).end <= 2 * CONTEXT_LINES) group.push(each);
    else groups.push([each]);
  }
  for (const group of groups) {
    const [head, tail] = [group[0], group.at(-1)] as [Replacement, Replacement];
    const [before, after] = [Math.min(CONTEXT_LINES, head.start), Math.min(CONTEXT_LINES, older.length - tail.end)];
    const olds = range(head.start - before, tail.end - head.start + before + after);
    yield `@@ -${olds} +${range(head.newStart - before, tail.newEnd - head.newStart + before + after)} @@\n`;
    let at = head.start - before;
    for (const { start, end, newStart, newEnd } of group) {
      yield marked(" ", older, at, start) + marked("-", older, start, end) + marked("+", newer, newStart, newEnd);
      at = end;
    }
    yield marked(" ", older, at, at + after);
  }
}

function base85Line(bytes: Uint8Array): string {
  let line = String.fromCharCode(bytes.length <= 26 ? 64 + bytes.length : 70 + bytes.length);
  for (let at = 0; at < bytes.length; at += 4) {
    let word = 0;
    for (let i = 0; i < 4; i++) word = word * 256 + (bytes[at + i] ?? 0);
    for (let unit = 85 ** 4; unit >= 1; unit /= 85) line += BASE85[Math.floor(word / unit) % 85];
  }
  return `${line}\n`;
}

async function* literal(content: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const deflate = new CompressionStream("deflate") as unknown as TransformStream<Uint8Array, Uint8Array>;
  let rest: Uint8Array = new Uint8Array();
  for await (const piece of piecesIn(streamOf(content).pipeThrough(deflate))) {
    let lines = "";
    for (rest = concat([rest, piece]); rest.length >= BASE85_LINE_BYTES; rest = rest.subarray(BASE85_LINE_BYTES)) {
      lines += base85Line(rest.subarray(0, BASE85_LINE_BYTES));
    }
    yield lines;
  }
  yield `${rest.length > 0 ? base85Line(rest) : ""}\n`;
}

/** Writes one file's part of a patch, as byte strings. */
class FilePatches {
  readonly #reader: BlockReader;

  constructor(
    store: Store,
    private readonly manner: PatchManner,
  ) {
    this.#reader = new BlockReader(store);
  }

  rename(from: { path: string; mode: string }, to: Blob): string {
    const modes = from.mode === modeOf(to) ? "" : `old mode ${from.mode}\nnew mode ${modeOf(to)}\n`;
    const names = `rename from ${this.#name("", from.path)}\nrename to ${this.#name("", to.path)}\n`;
    return `${this.#opening(from.path, to.path)}${modes}similarity index 100%\n${names}`;
  }

  async *change({ path, older, newer }: BlobChange): AsyncGenerator<string> {
    const [was, is] = [older && modeOf(older), newer && modeOf(newer)];
    yield this.#opening(path, path);
    if (was !== is)
      yield !was ? `new file mode ${is}\n` : !is ? `deleted file mode ${was}\n` : `old mode ${was}\nnew mode ${is}\n`;
    if (older && newer && contentName(older) === contentName(newer)) return;

    const [before, after] = [await this.#survey(older), await this.#survey(newer)];
    const isText = before.lines && after.lines;
    const shown = (name: string): string => (isText ? name.slice(0, 10) : name);
    yield `index ${shown(before.objectName)}..${shown(after.objectName)}${was === is ? ` ${is}` : ""}\n`;
    const [from, to] = [older ? this.#name("a/", path) : "/dev/null", newer ? this.#name("b/", path) : "/dev/null"];
    if (before.lines && after.lines) {
      // The tab tells `patch` where a name with a space ends.
      const ended = (name: string): string => (name.includes(" ") ? `${name}\t\n` : `${name}\n`);
      if (sizeOf(older) + sizeOf(newer) > 0) yield `--- ${ended(from)}+++ ${ended(to)}`;
      yield* hunksOf(before.lines, after.lines);
    } else if (this.manner.binary) {
      yield `GIT binary patch\nliteral ${sizeOf(newer)}\n`;
      yield* literal(this.#bytesOf(newer));
    } else yield `Binary files ${from} and ${to} differ\n`;
  }

  #name(prefix: string, path: string): string {
    return quoted(prefix + path.slice(this.manner.directory.length + 1));
  }

  #opening(from: string, to: string): string {
    return `diff --git ${this.#name("a/", from)} ${this.#name("b/", to)}\n`;
  }

  async *#bytesOf(blob: Blob | undefined): AsyncGenerator<Uint8Array> {
    if (blob?.type === "symlink") yield Buffer.from(blob.target, "latin1");
    else if (blob) yield* this.#reader.read(piecesOfFile(blob));
  }

  /** Git's name for the content and, if it is text, its lines. */
  async #survey(blob: Blob | undefined): Promise<{ objectName: string; lines?: string[] }> {
    if (!blob) return { objectName: "0".repeat(40), lines: [] };
    const hash = createHash("sha1").update(`blob ${sizeOf(blob)}\0`);
    const pieces: Uint8Array[] | undefined = sizeOf(blob) <= LIMITS.lineFileBytes ? [] : undefined;
    for await (const piece of this.#bytesOf(blob)) {
      hash.update(piece);
      pieces?.push(piece);
    }
    const content = pieces && concat(pieces);
    const isText = content && decodeExact(content) !== undefined;
    return { objectName: hash.digest("hex"), lines: isText ? linesIn(content) : undefined };
  }
}

/** The same changes always give the same bytes. Pin both versions meanwhile. */
export async function* patchOf(
  store: Store,
  changes: () => Iterable<Change>,
  manner: PatchManner,
): AsyncGenerator<Uint8Array> {
  const renames = renamesIn(changes);
  const moved = new Set(Array.from(renames.values(), ({ path }) => path));
  const files = new FilePatches(store, manner);
  let unbroken = 0;
  for (const change of blobChanges(changes())) {
    const { path, older, newer } = change;
    if (!newer && moved.has(path)) continue;
    const source = newer && !older ? renames.get(path) : undefined;
    for await (const text of source && newer ? [files.rename(source, newer)] : files.change(change)) {
      yield Buffer.from(text, "latin1");
    }
    unbroken += 4096 + sizeOf(older) + sizeOf(newer);
    if (unbroken < MiB) continue;
    unbroken = 0;
    await store.clock.sleep(0);
  }
}
