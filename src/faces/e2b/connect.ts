// The Connect protocol, as far as E2B's SDKs speak it: JSON, in frames of a flag byte and a 32-bit length.

import type * as z from "zod";
import { concat, decodeText, encodeText, piecesIn, streamOf } from "../../protocol/bytes.ts";
import { LIMITS, MiB } from "../../protocol/limits.ts";
import { memory } from "../../protocol/memory.ts";
import { readJsonBody, validate } from "../../protocol/operation.ts";
import { E2bError, insideFailure } from "./errors.ts";

const HEAD_BYTES = 5;
const [MESSAGE, END] = [0, 2];

const CODES: Record<number, [code: string, status: number]> = {
  400: ["invalid_argument", 400],
  401: ["unauthenticated", 401],
  402: ["failed_precondition", 400],
  403: ["permission_denied", 403],
  404: ["not_found", 404],
  409: ["already_exists", 409],
  412: ["failed_precondition", 400],
  413: ["invalid_argument", 400],
  429: ["resource_exhausted", 429],
  501: ["unimplemented", 501],
  502: ["unavailable", 502],
  503: ["unavailable", 503],
  504: ["deadline_exceeded", 504],
  507: ["resource_exhausted", 507],
};

function connectError(error: unknown): [body: { code: string; message: string }, status: number] {
  const { status, message } = insideFailure(error);
  const [code, httpStatus] = CODES[status] ?? ["internal", 500];
  return [{ code, message }, httpStatus];
}

function parse<S extends z.ZodType>(schema: S, bytes: Uint8Array): z.output<S> {
  let value: unknown;
  try {
    value = JSON.parse(decodeText(bytes) || "{}");
  } catch {
    throw new E2bError(400, "The message is not JSON, which is the only codec here.");
  }
  return validate(schema, value);
}

function frame(flag: number, message: unknown): Uint8Array {
  const bytes = concat([Uint8Array.of(flag, 0, 0, 0, 0), encodeText(JSON.stringify(message))]);
  new DataView(bytes.buffer).setUint32(1, bytes.length - HEAD_BYTES);
  return bytes;
}

/** The messages of a framed request, as they arrive. */
export async function* messagesOf<S extends z.ZodType>(request: Request, schema: S): AsyncGenerator<z.output<S>> {
  let [pieces, size, needed]: [Uint8Array[], number, number] = [[], 0, HEAD_BYTES];
  for await (const piece of piecesIn(request.body, true)) {
    pieces.push(piece);
    for (size += piece.length; size >= needed; ) {
      const all = pieces.length === 1 ? (pieces[0] as Uint8Array) : concat(pieces);
      const end = HEAD_BYTES + new DataView(all.buffer, all.byteOffset).getUint32(1);
      if (all[0] !== MESSAGE) throw new E2bError(400, "A frame is compressed, or of an unknown kind.");
      if (end > LIMITS.jsonBytes) throw new E2bError(413, `A message may be at most ${LIMITS.jsonBytes / MiB} MiB.`);
      if (needed !== end) (await memory.hold("request", 3 * end))?.handOn();
      [pieces, needed] = [[all], end];
      if (size < end) break;
      yield parse(schema, all.subarray(HEAD_BYTES, end));
      [pieces, size, needed] = [[all.subarray(end)], size - end, HEAD_BYTES];
    }
  }
  if (size > 0) throw new E2bError(400, "The request ended inside a frame.");
}

export async function firstMessage<S extends z.ZodType>(request: Request, schema: S): Promise<z.output<S>> {
  let message: z.output<S> | undefined;
  for await (const next of messagesOf(request, schema)) {
    if (message !== undefined) throw new E2bError(400, "The request has more than one message.");
    message = next;
  }
  if (message === undefined) throw new E2bError(400, "The request has no message.");
  return message;
}

export async function unary<S extends z.ZodType>(
  request: Request,
  schema: S,
  answer: (message: z.output<S>) => Promise<object>,
): Promise<Response> {
  try {
    return Response.json(await answer(parse(schema, await readJsonBody(request))));
  } catch (error) {
    const [body, status] = connectError(error);
    return Response.json(body, { status });
  }
}

/** `messages` is given a signal that aborts when the client has left. A failure is the last frame. */
export async function streaming(messages: (left: AbortSignal) => AsyncGenerator<object>): Promise<Response> {
  const left = new AbortController();
  const source = messages(left.signal);
  // Once the reply has begun, a proxy on the way may stop passing on the request.
  const first = source.next();
  await first.catch(() => {});
  async function* frames(): AsyncGenerator<Uint8Array> {
    try {
      for (let next = await first; !next.done; next = await source.next()) yield frame(MESSAGE, next.value);
      yield frame(END, {});
    } catch (error) {
      if (!left.signal.aborted) yield frame(END, { error: connectError(error)[0] });
    }
  }
  const headers = { "content-type": "application/connect+json", "cache-control": "no-cache, no-transform" };
  return new Response(
    streamOf(frames(), () => left.abort()),
    { headers },
  );
}
