// A call that has a raw body carries its JSON in the URL, and Cloudflare takes a URL of at most 16 kB. Longer JSON goes
// in front of the body, and the parameter `requestBytes` says how long it is.

import { concat, decodeText, encodeText, piecesIn, streamOf } from "./bytes.ts";
import { SandloftError } from "./errors.ts";
import { LIMITS } from "./limits.ts";

const PARAMETER = "requestBytes";
const LONGEST_PATH = 8000;

type Body = string | Uint8Array | ReadableStream<Uint8Array>;

async function* joined(first: Uint8Array, rest: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  if (first.length > 0) yield first;
  yield* rest;
}

/** The path and the body to send, with the JSON moved if the path is too long for it. */
export function shorten(path: string, body: Body): [path: string, body: Body] {
  const [route, query] = path.split("?");
  const json = path.length > LONGEST_PATH && new URLSearchParams(query).get("request");
  if (!json) return [path, body];
  const front = encodeText(json);
  return [
    `${route}?${PARAMETER}=${front.length}`,
    body instanceof ReadableStream
      ? streamOf(joined(front, piecesIn(body)))
      : concat([front, typeof body === "string" ? encodeText(body) : body]),
  ];
}

/** The reverse of `shorten`. Any other request is given back as it is. */
export async function unshorten(request: Request): Promise<Request> {
  const url = new URL(request.url);
  if (!url.searchParams.has(PARAMETER)) return request;
  const wanted = Number(url.searchParams.get(PARAMETER));
  if (!Number.isInteger(wanted) || wanted < 1 || wanted > LIMITS.uploadJsonBytes) {
    throw new SandloftError("VALIDATION_FAILED", `${PARAMETER} must be from 1 to ${LIMITS.uploadJsonBytes}.`);
  }
  const pieces = piecesIn(request.body, true);
  const read: Uint8Array[] = [];
  for (let size = 0; size < wanted; ) {
    const { done, value } = await pieces.next();
    if (done) throw new SandloftError("VALIDATION_FAILED", `The body is shorter than ${PARAMETER} says.`);
    size += value.length;
    read.push(value);
  }
  const front = concat(read);
  url.searchParams.delete(PARAMETER);
  url.searchParams.set("request", decodeText(front.subarray(0, wanted)));
  const headers = new Headers(request.headers);
  const length = headers.get("content-length");
  if (length !== null) headers.set("content-length", String(Number(length) - wanted));
  const body = streamOf(joined(front.subarray(wanted), pieces));
  return new Request(url.href, { method: request.method, headers, body, signal: request.signal });
}
