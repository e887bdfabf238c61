import { concat, encodeText, streamOf } from "../../src/protocol/bytes.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { HEADER } from "../../src/protocol/wire.ts";

async function* upTo(mark: Uint8Array, body: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held: Uint8Array = new Uint8Array();
  for await (const piece of body) {
    const all = held.length > 0 ? concat([held, piece]) : piece;
    // Only what may begin the mark waits, so that input which comes line by line is passed on at once.
    let end = Math.max(0, all.length - mark.length);
    while (end < all.length && Buffer.compare(all.subarray(end), mark.subarray(0, all.length - end)) !== 0) end++;
    held = all.slice(end);
    if (end > 0) yield all.subarray(0, end);
  }
  if (held.length < mark.length) throw new SandloftError("OPERATION_INTERRUPTED", "The upload broke off.");
}

/** The request, with a body that fails unless it ends with the mark which the object announced. */
export function withCheckedBody(request: Request): Request {
  const mark = request.headers.get(HEADER.endMark);
  if (mark === null || !request.body) return request;
  const { url, method, headers, signal } = request;
  return new Request(url, { method, headers, signal, body: streamOf(upTo(encodeText(mark), request.body)) });
}
