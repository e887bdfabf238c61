// Turns the blocks that a manifest names into bytes.

import { concat } from "../protocol/bytes.ts";
import type { Chunk } from "../protocol/codec.ts";
import { decodeChunk, hashOf } from "../protocol/codec.ts";
import { SandloftError } from "../protocol/errors.ts";
import { MiB } from "../protocol/limits.ts";
import type { Extent, FileRecord } from "../protocol/manifest.ts";
import { damaged, extentLength } from "../protocol/manifest.ts";
import { readChunks } from "./reading.ts";
import { Recent } from "./recent.ts";
import type { Store } from "./store.ts";

/** Bytes `from` up to `to` of an extent. */
export interface Block {
  extent: Exclude<Extent, number>;
  from: number;
  to: number;
}

/** A part of a file or of an archive: its bytes, or where they are. */
export type Piece = Uint8Array | Block;

/** What is fetched from the bucket at once, and held. */
const WINDOW = { bytes: 3 * MiB, chunks: 64, pieces: 4096 };
const DECODED_CHUNKS = 3;
/** The most that a `BlockReader` holds. */
export const READER_BYTES = WINDOW.bytes + DECODED_CHUNKS * MiB;

/** Reads blocks in the order given, in little memory, however they are spread over chunks. Pin those meanwhile. */
export class BlockReader {
  /** How much it has had to decode so far. */
  decodedBytes = 0;
  #fetched = new Map<string, Chunk | SandloftError>();
  readonly #contents = new Recent(DECODED_CHUNKS, (hash) => {
    const chunk = this.#fetched.get(hash) ?? this.store.chunks.get(hash);
    if (chunk instanceof SandloftError) throw chunk;
    const content = decodeChunk(chunk);
    this.decodedBytes += content.length;
    this.onDecoded?.(hash);
    return content;
  });

  constructor(
    private readonly store: Store,
    private readonly onDecoded?: (hash: string) => void,
  ) {}

  async *read(pieces: Iterable<Piece>): AsyncGenerator<Uint8Array> {
    for await (const window of this.windows(pieces)) for (const piece of window) yield this.bytesOf(piece);
  }

  /** The pieces in groups. Until the next group is asked for, `bytesOf` can give any piece of this one. */
  async *windows<P extends Piece>(pieces: Iterable<P>): AsyncGenerator<P[]> {
    let [window, hashes, bytes]: [P[], Set<string>, number] = [[], new Set(), 0];
    for (const piece of pieces) {
      const hash = piece instanceof Uint8Array ? undefined : piece.extent[1];
      const isNew = hash !== undefined && !hashes.has(hash);
      const size = piece instanceof Uint8Array ? piece.length : isNew ? (this.store.chunks.sizeOf(hash) ?? 0) : 0;
      if (bytes + size > WINDOW.bytes || (isNew && hashes.size >= WINDOW.chunks) || window.length >= WINDOW.pieces) {
        await this.#fetch(hashes);
        yield window;
        [window, hashes, bytes] = [[], new Set(), 0];
      }
      window.push(piece);
      bytes += size;
      if (hash !== undefined) hashes.add(hash);
    }
    await this.#fetch(hashes);
    yield window;
  }

  /** A block is checked against its hash. */
  bytesOf(piece: Piece): Uint8Array {
    if (piece instanceof Uint8Array) return piece;
    const [hash, chunk, offset, length] = piece.extent;
    const block = this.#contents.get(chunk).subarray(offset, offset + length);
    if (block.length !== length || hashOf(block) !== hash)
      throw damaged(`a block in chunk ${chunk} does not match its hash`);
    return new Uint8Array(block.subarray(piece.from, piece.to));
  }

  async #fetch(hashes: Set<string>): Promise<void> {
    const fetched = new Map([...this.#fetched].filter(([hash]) => hashes.has(hash)));
    this.#fetched = fetched;
    const lacking = [...hashes].filter((hash) => !fetched.has(hash));
    for await (const chunk of readChunks(this.store, lacking, (hash, error) => fetched.set(hash, error))) {
      fetched.set(chunk.hash, chunk);
    }
  }
}

/** A file's pieces from `start` up to `end`. */
export function* piecesOfFile(
  file: Pick<FileRecord, "extents">,
  start = 0,
  end = Number.POSITIVE_INFINITY,
): Generator<Piece> {
  let position = 0;
  for (const extent of file.extents) {
    const from = Math.max(start - position, 0);
    const to = Math.min(end - position, extentLength(extent));
    position += extentLength(extent);
    if (from >= to) continue;
    if (typeof extent !== "number") yield { extent, from, to };
    else for (let at = from; at < to; at += MiB) yield new Uint8Array(Math.min(MiB, to - at));
  }
}

/** A file's bytes. The caller has looked at its size. */
export async function contentOf(reader: BlockReader, file: Pick<FileRecord, "extents">): Promise<Uint8Array> {
  return concat(await Array.fromAsync(reader.read(piecesOfFile(file))));
}
