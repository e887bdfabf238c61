import type { Bodies } from "../../contracts/bodies.ts";
import { encodeText, randomName, streamOf } from "../../protocol/bytes.ts";
import { MiB } from "../../protocol/limits.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { OnCaller } from "../state/activity.ts";
import type { RawBody } from "./call.ts";

/** An upload up to this size is held, so that it can be sent again. */
const HELD_BYTES = MiB;

/** A caller's body, in a form in which the agent can tell whether all of it came. */
export interface Upload {
  /** It can be sent only once. */
  streamed: boolean;
  open(onCaller: OnCaller): { body?: BodyInit; headers?: Record<string, string> };
}

async function* asItComes(pieces: AsyncIterator<Uint8Array>, onCaller: OnCaller): AsyncGenerator<Uint8Array> {
  for (let next = await onCaller(pieces.next()); !next.done; next = await onCaller(pieces.next())) yield next.value;
}

/** workerd ends a body that broke off as if it were whole, so a whole one is told by the mark at its end. */
async function* marked(pieces: AsyncIterable<Uint8Array>, mark: string): AsyncGenerator<Uint8Array> {
  try {
    yield* pieces;
  } catch {
    return;
  }
  yield encodeText(mark);
}

/** Reading a small body is a wait for the caller, so call this before anything counts as activity. */
export async function uploadOf(raw: RawBody | undefined, bodies: Bodies): Promise<Upload> {
  if (typeof raw !== "object" || raw instanceof Uint8Array)
    return { streamed: false, open: () => ({ body: raw as BodyInit }) };
  const { stream, length } = raw;
  if (length !== undefined && length <= HELD_BYTES) return uploadOf(await new Response(stream).bytes(), bodies);
  const open: Upload["open"] = (onCaller) => {
    const pieces = asItComes(bodies.piecesOf(stream), onCaller);
    if (length !== undefined) return { body: bodies.withLength(streamOf(pieces), length) };
    const mark = `~${randomName(31)}`;
    return { body: streamOf(marked(pieces, mark)), headers: { [HEADER.endMark]: mark } };
  };
  return { streamed: true, open };
}
