import type { Chunk } from "../../../src/protocol/codec.ts";
import { CONTENT_BYTES, type Entry, encodeEntry } from "../../../src/protocol/manifest.ts";
import { encodeChunk } from "./compress.ts";
import type { Run } from "./tree.ts";

/** About 25 KB once compressed: few rows for a first save, and little to send for one edit. */
const AVERAGE_RUN = 512;

/** Runs end where a path's own hash says so. So a new or changed file disturbs its own run alone. */
function* cut(entries: Iterable<Entry>): Generator<Entry[]> {
  let run: Entry[] = [];
  for (const entry of entries) {
    run.push(entry);
    if (Bun.hash.xxHash32(entry.path) % AVERAGE_RUN !== 0) continue;
    yield run;
    run = [];
  }
  if (run.length > 0) yield run;
}

function* contentsOf(entries: Entry[]): Generator<Uint8Array> {
  let lines: string[] = [];
  let size = 0;
  for (const line of entries.flatMap(encodeEntry)) {
    const length = Buffer.byteLength(line) + 1;
    if (length > CONTENT_BYTES) throw new Error(`The attributes of ${line.slice(0, 200)} are too large to save.`);
    if (size + length > CONTENT_BYTES) {
      yield Buffer.from(lines.join(""));
      [lines, size] = [[], 0];
    }
    lines.push(`${line}\n`);
    size += length;
  }
  yield Buffer.from(lines.join(""));
}

/** Yields the manifest chunks of runs that differ from `earlier`, and returns all the runs. */
export async function* encodeManifest(
  entries: Iterable<Entry>,
  earlier: Map<string, Run>,
): AsyncGenerator<Chunk, Map<string, Run>> {
  const runs = new Map<string, Run>();
  for (const run of cut(entries)) {
    const key = (run[0] as Entry).path;
    const before = earlier.get(key);
    if (before?.entries.length === run.length && run.every((entry, i) => entry === before.entries[i])) {
      runs.set(key, before);
      continue;
    }
    const chunks = await Promise.all(Array.from(contentsOf(run), encodeChunk));
    runs.set(key, { entries: run, chunks: chunks.map(({ hash }) => hash) });
    yield* chunks;
  }
  return runs;
}
