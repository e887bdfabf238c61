import { createHash } from "node:crypto";
import { zstdDecompressSync } from "node:zlib";
import { CODEC, CONTENT_BYTES, damaged } from "./manifest.ts";

export interface Chunk {
  hash: string;
  /** A codec byte and data. */
  stored: Uint8Array;
}

export function hashOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** Never gives, or allocates, more than a chunk may hold. */
export function decodeChunk({ hash, stored }: Chunk): Uint8Array {
  if (hashOf(stored) !== hash) throw damaged(`chunk ${hash} does not match its name`);
  if (stored[0] === CODEC.raw) return stored.subarray(1);
  if (stored[0] !== CODEC.zstd) throw damaged(`chunk ${hash} has a codec that this release does not know`);
  try {
    return zstdDecompressSync(stored.subarray(1), { maxOutputLength: CONTENT_BYTES, chunkSize: 256 * 1024 });
  } catch {
    throw damaged(`chunk ${hash} does not decompress to at most ${CONTENT_BYTES} bytes`);
  }
}
