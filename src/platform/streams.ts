// Bodies, in the forms in which workerd moves them quickly and whole.
import { encodeText, randomName } from "../protocol/bytes.ts";
import { MiB } from "../protocol/limits.ts";
import { HEADER } from "../protocol/wire.ts";

/** An upload up to this size is held, so that it can be sent again. */
const HELD_BYTES = MiB;
const PIECE_BYTES = 512 * 1024;

/** A body in large pieces. Left to itself, workerd reads 4 KiB at a time. */
export async function* piecesOf(
  body: ReadableStream | null,
  signal?: AbortSignal,
  onPiece?: () => void,
): AsyncGenerator<Uint8Array> {
  if (!body) return;
  const reader = body.getReader({ mode: "byob" });
  const cancel = (): void => void reader.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    // One buffer serves every read. It grows only while the source fills it, so a slow stream holds little.
    for (let buffer = new Uint8Array(16 * 1024); ; ) {
      const { done, value } = await reader.read(buffer);
      signal?.throwIfAborted();
      if (done) return;
      const piece = value.slice();
      const filled = value.length === value.buffer.byteLength && value.length < PIECE_BYTES;
      buffer = filled ? new Uint8Array(value.length * 2) : new Uint8Array(value.buffer);
      onPiece?.();
      yield piece;
    }
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

/** A stream that workerd sends with a Content-Length, and that breaks if it turns out shorter. */
export function withLength(stream: ReadableStream<Uint8Array>, length: string | null): ReadableStream {
  if (length === null || !/^\d+$/.test(length)) return stream;
  const fixed = new FixedLengthStream(Number(length));
  stream.pipeTo(fixed.writable).catch(() => {});
  return fixed.readable;
}

export interface Upload {
  body?: BodyInit;
  /** To send with it. */
  headers?: Record<string, string>;
}

/** A caller's body, in a form in which the agent can tell whether all of it came. */
export async function uploadOf(message: Request | Response): Promise<Upload> {
  const { body } = message;
  const length = Number(message.headers.get("content-length") ?? Number.NaN);
  if (!body) return {};
  if (length <= HELD_BYTES) return { body: await message.arrayBuffer() };
  if (length > HELD_BYTES) return { body: withLength(body, String(length)) };
  const mark = `~${randomName(31)}`;
  const { readable, writable } = new IdentityTransformStream();
  const finish = async (whole: boolean): Promise<void> => {
    const writer = writable.getWriter();
    if (whole) await writer.write(encodeText(mark));
    await writer.close();
  };
  body
    .pipeTo(writable, { preventClose: true, preventAbort: true })
    .then(
      () => finish(true),
      () => finish(false),
    )
    .catch(() => {});
  return { headers: { [HEADER.endMark]: mark }, body: readable };
}
