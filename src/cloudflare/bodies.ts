import type { Bodies } from "../contracts/bodies.ts";

const PIECE_BYTES = 256 * 1024;

/** Only a byte stream can fill a buffer of ours, and a subclass may pass any stream. */
function asBytes(body: ReadableStream<Uint8Array>): ReadableStreamBYOBReader {
  try {
    return body.getReader({ mode: "byob" });
  } catch {
    return body.pipeThrough(new IdentityTransformStream()).getReader({ mode: "byob" });
  }
}

/** A body in large pieces. Left to itself, workerd reads 4 KiB at a time. */
export async function* piecesOf(
  body: ReadableStream<Uint8Array> | null,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array> {
  if (!body) return;
  const reader = asBytes(body);
  const cancel = (): void => void reader.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    signal?.throwIfAborted();
    // One buffer serves every read. It grows only while the source fills it, so a slow stream holds little.
    for (let buffer = new Uint8Array(16 * 1024); ; ) {
      const { done, value } = await reader.read(buffer);
      signal?.throwIfAborted();
      if (done) return;
      const piece = value.slice();
      const filled = value.length === value.buffer.byteLength && value.length < PIECE_BYTES;
      buffer = filled ? new Uint8Array(value.length * 2) : new Uint8Array(value.buffer);
      yield piece;
    }
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

function withLength(body: ReadableStream<Uint8Array>, length: number, onEnd?: () => void): ReadableStream<Uint8Array> {
  const { readable, writable } = new FixedLengthStream(length);
  body.pipeTo(writable).then(onEnd, () => onEnd?.());
  return readable;
}

export const workerdBodies: Bodies = {
  piecesOf,
  withLength,
  handOn: ({ webSocket }, headers) => new Response(null, { status: 101, webSocket, headers }),
  verbatim: (body, init) => new Response(body, { ...init, encodeBody: "manual" }),
};
