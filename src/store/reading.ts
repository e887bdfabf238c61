// Reads chunks wherever they are. From the bucket it takes few requests, and asks for the next before it needs them.

import type { Blobs } from "../contracts/blobs.ts";
import type { Clock } from "../contracts/clock.ts";
import type { Chunk } from "../protocol/codec.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { MiB } from "../protocol/limits.ts";
import { damaged } from "../protocol/manifest.ts";
import { within } from "../protocol/waiting.ts";
import type { Chunks, Place } from "./chunks.ts";
import type { Packs } from "./packs.ts";

/** Reading past this much that is not wanted is quicker than another request. */
const GAP_BYTES = MiB;
/** An invocation may have six requests waiting for their headers. */
const AHEAD = { ranges: 4, bytes: 16 * MiB };
const SILENT_MS = 30_000;
const RETRY_AFTER_MS = [100, 1000, 3000];

/** As much of a store as reading takes. */
export interface ChunkSource {
  readonly chunks: Chunks;
  readonly packs: Packs;
  readonly clock: Clock;
}

type Moved = Place & { key: string };

interface Range {
  key: string;
  offset: number;
  length: number;
  chunks: Moved[];
}

/** The bucket has answered, and does not have these chunks. */
class Absent extends Error {
  constructor(
    readonly chunks: Moved[],
    problem: string,
  ) {
    super(`pack ${chunks[0]?.key} ${problem}`);
  }
}

/** Those of the chunks that are in packs. */
export function locate({ chunks, packs }: ChunkSource, hashes: Iterable<string>): Moved[] {
  const all = packs.all();
  return [...chunks.placesOf([...hashes])].flatMap(([hash, place]) => {
    if (place.pack === null) return [];
    const key = all.get(place.pack)?.key;
    if (key === undefined) throw damaged(`the pack of chunk ${hash} is not on record`);
    return [{ ...place, key }];
  });
}

function rangesOf(chunks: Moved[]): Range[] {
  const ranges: Range[] = [];
  for (const chunk of chunks.toSorted((a, b) => (a.pack ?? 0) - (b.pack ?? 0) || a.offset - b.offset)) {
    const { key, offset, size } = chunk;
    let range = ranges.at(-1);
    if (range?.key !== key || offset - range.offset - range.length > GAP_BYTES) {
      range = { key, offset, length: 0, chunks: [] };
      ranges.push(range);
    }
    range.length = offset + size - range.offset;
    range.chunks.push(chunk);
  }
  return ranges;
}

async function* chunksIn(range: Range, next: () => Promise<Uint8Array | undefined>): AsyncGenerator<Chunk> {
  let [piece, at]: [Uint8Array, number] = [new Uint8Array(), range.offset];
  for (const [i, { hash, offset, size }] of range.chunks.entries()) {
    const stored = new Uint8Array(size);
    for (;;) {
      const wanted = piece.subarray(Math.max(0, offset - at), Math.max(0, offset + size - at));
      if (wanted.length > 0) stored.set(wanted, Math.max(0, at - offset));
      if (at + piece.length >= offset + size) break;
      at += piece.length;
      const following = await next();
      if (!following) throw new Absent(range.chunks.slice(i), "is cut short");
      piece = following;
    }
    yield { hash, stored };
  }
}

async function* fromPacks({ packs: { blobs }, clock }: ChunkSource, chunks: Moved[]): AsyncGenerator<Chunk> {
  const ranges = rangesOf(chunks);
  const asked: { range: Range; body: ReturnType<Blobs["get"]>; over: AbortController }[] = [];
  const limit = { ms: SILENT_MS, error: () => new Error(`It was silent for ${SILENT_MS / 1000} s.`) };
  const hasRoom = (): boolean =>
    asked.length <= AHEAD.ranges && asked.slice(1).reduce((sum, { range }) => sum + range.length, 0) < AHEAD.bytes;
  try {
    for (let count = 0; ; asked.shift()?.over.abort()) {
      for (let range = ranges[count]; range && hasRoom(); range = ranges[++count]) {
        const over = new AbortController();
        const body = blobs.get(range.key, { offset: range.offset, length: range.length }, over.signal);
        // It is awaited in its turn.
        body.catch(() => {});
        asked.push({ range, body, over });
      }
      const [first] = asked;
      if (!first) return;
      const pieces = (await within(clock, limit, () => first.body))?.[Symbol.asyncIterator]();
      if (!pieces) throw new Absent(first.range.chunks, "is missing");
      yield* chunksIn(first.range, async () => (await within(clock, limit, () => pieces.next())).value);
    }
  } finally {
    for (const { over } of asked) over.abort();
  }
}

/**
 * Gives those that are in their rows first, in the order asked for, and then the rest in the order that is quickest.
 * Pin them meanwhile. One that the store has lost is thrown as STORE_DAMAGED, or else given to `onLost`.
 */
export async function* readChunks(
  store: ChunkSource,
  hashes: Iterable<string>,
  onLost: (hash: string, error: SandloftError) => void = (_hash, error) => {
    throw error;
  },
): AsyncGenerator<Chunk> {
  for (let [wanted, failures, absence] = [hashes, 0, ""]; ; ) {
    const moved = new Set<string>();
    for (const hash of wanted) {
      const found = store.chunks.find(hash);
      if (!found) onLost(hash, damaged(`chunk ${hash} is missing`));
      else if (found === "moved") moved.add(hash);
      else yield found;
    }
    if (moved.size === 0) return;
    try {
      for await (const chunk of fromPacks(store, locate(store, moved))) {
        moved.delete(chunk.hash);
        [failures, absence] = [0, ""];
        yield chunk;
      }
    } catch (error) {
      if (error instanceof SandloftError) throw error;
      const waitMs = RETRY_AFTER_MS[failures++];
      const again = error instanceof Absent && error.message === absence;
      absence = messageOf(error);
      // A body that breaks off can look like one that has ended, and a pack that is gone may have been rewritten.
      if (again) {
        for (const { hash, pack } of error.chunks) {
          if (store.chunks.placeOf(hash)?.pack === pack && moved.delete(hash)) onLost(hash, damaged(error.message));
        }
        failures = 0;
      } else if (waitMs === undefined) {
        const message = `The bucket did not give the saved files: ${messageOf(error)}`;
        throw new SandloftError("BUCKET_UNAVAILABLE", message, { retryable: true });
      } else await store.clock.sleep(waitMs);
    }
    wanted = moved;
  }
}
