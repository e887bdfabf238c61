import { concat } from "../../../src/protocol/bytes.ts";
import { type Chunk, hashOf } from "../../../src/protocol/codec.ts";
import { CODEC } from "../../../src/protocol/manifest.ts";

const LEVEL = 3;

/** Compresses on another thread, so `content` must stay as it is until this resolves. */
export async function encodeChunk(content: Uint8Array): Promise<Chunk> {
  const compressed = await Bun.zstdCompress(content, { level: LEVEL });
  const stored =
    compressed.length < content.length
      ? concat([Uint8Array.of(CODEC.zstd), compressed])
      : concat([Uint8Array.of(CODEC.raw), content]);
  return { hash: hashOf(stored), stored };
}
