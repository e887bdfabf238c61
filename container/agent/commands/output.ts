// A command's output as JSON.
import { concat, decodeExact, decodeText, encodeText, partialCharacter } from "../../../src/protocol/bytes.ts";
import type { Captured, Kept } from "../../../src/protocol/capture.ts";

/** A JSON string's inside. It says whether the bytes were UTF-8. */
function* asJsonText(kept: Kept): Generator<Uint8Array, boolean> {
  let exact = true;
  for (const piece of cutAt(kept, partialCharacter)) {
    const text = decodeExact(piece);
    exact &&= text !== undefined;
    yield encodeText(JSON.stringify(text ?? decodeText(piece)).slice(1, -1));
  }
  return exact;
}

/** The same bytes, with what `carried` says of the end of each piece moved to the next. */
function* cutAt(kept: Kept, carried: (piece: Uint8Array) => number): Generator<Uint8Array> {
  let held: Uint8Array = new Uint8Array();
  for (const piece of kept) {
    const all = held.length > 0 ? concat([held, piece]) : piece;
    const end = all.length - carried(all);
    held = all.subarray(end);
    yield all.subarray(0, end);
  }
  if (held.length > 0) yield held;
}

/** `fields` and a `CommandOutput` as one JSON object, in pieces: 24 MiB of NULs take six times that. */
export function* outputAsJson(fields: object, { truncated, ...streams }: Captured): Generator<Uint8Array> {
  yield encodeText(JSON.stringify({ ...fields, truncated }).slice(0, -1));
  for (const [name, kept] of Object.entries(streams)) {
    yield encodeText(`,"${name}":"`);
    if (!(yield* asJsonText(kept))) {
      yield encodeText(`","${name}Base64":"`);
      for (const piece of cutAt(kept, ({ length }) => length % 3)) yield encodeText(piece.toBase64());
    }
    yield encodeText('"');
  }
  yield encodeText("}");
}

export const JSON_REPLY = { "content-type": "application/json" };
