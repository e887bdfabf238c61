import { concat, encodeText, piecesIn } from "../protocol/bytes.ts";
import { MiB } from "../protocol/limits.ts";

export type Content = string | Uint8Array | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

/** Well under the 100 MB that a deployed Worker takes in one request, and small enough to send again. */
export const PART_BYTES = 16 * MiB;

function sourceOf(content: Content): AsyncIterable<Uint8Array> | Uint8Array[] {
  if (typeof content === "string") return [encodeText(content)];
  if (content instanceof Uint8Array) return [content];
  if (content instanceof Blob) return piecesIn(content.stream());
  return content instanceof ReadableStream ? piecesIn(content) : content;
}

/** At least one part, even for no content. */
export async function* partsOf(content: Content): AsyncGenerator<{ bytes: Uint8Array; offset: number; last: boolean }> {
  let [held, size, offset]: [Uint8Array[], number, number] = [[], 0, 0];
  for await (let piece of sourceOf(content)) {
    while (size + piece.length > PART_BYTES) {
      yield { bytes: concat([...held, piece.subarray(0, PART_BYTES - size)]), offset, last: false };
      piece = piece.subarray(PART_BYTES - size);
      [held, size, offset] = [[], 0, offset + PART_BYTES];
    }
    held.push(piece);
    size += piece.length;
  }
  yield { bytes: concat(held), offset, last: true };
}
