import type { Bodies } from "../../contracts/bodies.ts";
import { encodeText, randomName, streamOf } from "../../protocol/bytes.ts";
import { LIMITS, MiB } from "../../protocol/limits.ts";
import { memory, UNCOUNTED_BYTES } from "../../protocol/memory.ts";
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

/**
 * A call's input as an upload. A long one is sent once, piece by piece, and is gone from memory by the time that the
 * command runs. For that, its long fields are taken out of `input`.
 */
export function uploadOfJson(json: string | undefined, input: object, bodies: Bodies): Upload {
  if (json === undefined || json.length <= UNCOUNTED_BYTES) return heldUpload(json);
  dropLongFields(input);
  return sentOnce(encodeText(json), bodies);
}

function heldUpload(body: string | Uint8Array | undefined): Upload {
  return { streamed: false, open: () => ({ body: body as BodyInit }) };
}

export function dropLongFields(input: object): void {
  for (const [name, value] of Object.entries(input)) {
    if (name === "argv" || (typeof value === "string" && value.length > LIMITS.pathLength))
      Reflect.deleteProperty(input, name);
  }
}

function sentOnce(whole: Uint8Array, bodies: Bodies): Upload {
  const { length } = whole;
  const claim = memory.claims?.getStore();
  const unsent = piecesFrom(whole);
  async function* pieces(): AsyncGenerator<Uint8Array> {
    for (let piece = unsent.shift(); piece; piece = unsent.shift()) yield piece;
  }
  return {
    streamed: true,
    open: () => ({
      body: bodies.withLength(
        streamOf(pieces(), () => claim?.release("input")),
        length,
      ),
    }),
  };
}

function piecesFrom(whole: Uint8Array): Uint8Array[] {
  return Array.from({ length: Math.ceil(whole.length / HELD_BYTES) }, (_, i) =>
    whole.subarray(i * HELD_BYTES, (i + 1) * HELD_BYTES),
  );
}

/** Reading a small body is a wait for the caller, so call this before anything counts as activity. */
export async function uploadOf(raw: RawBody | undefined, bodies: Bodies): Promise<Upload> {
  if (typeof raw !== "object" || raw instanceof Uint8Array) return heldUpload(raw);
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
