import { piecesOf, withLength } from "../platform/streams.ts";
import { encodeText, streamOf } from "../protocol/bytes.ts";
import { errorBody, type SandloftError } from "../protocol/errors.ts";
import { KiB } from "../protocol/limits.ts";
import { encodeEvent, HEARTBEAT } from "../protocol/sse.ts";
import { HEADER } from "../protocol/wire.ts";
import type { Activity } from "./activity.ts";

/** A reply this small is read at once, which is faster, and leaves nothing open if the caller never reads it. */
const SMALL_BYTES = 128 * KiB;

export interface RelayOptions {
  activity: Activity;
  /** Waiting for the container is not activity. Data is, heartbeats apart. */
  passive?: boolean;
  /** For a stream of events: what to end it with if the container goes away. Any other stream just breaks. */
  explain?: (error: unknown) => Promise<SandloftError>;
}

async function* tracked(body: ReadableStream, signal: AbortSignal, options: RelayOptions): AsyncGenerator<Uint8Array> {
  const { activity, passive, explain } = options;
  const pieces = piecesOf(body, signal);
  try {
    for (;;) {
      // Only the wait for the container counts, so a reader that has stalled or left keeps nothing awake.
      const { done, value } = await (passive ? pieces.next() : activity.during(() => pieces.next()));
      if (done) return;
      if (passive && value.length !== HEARTBEAT.length) activity.touch();
      yield value;
    }
  } catch (error) {
    if (!explain || signal.aborted) throw error;
    // The break may have come in the middle of an event.
    yield encodeText("\n\n");
    yield encodeEvent({ type: "error", error: errorBody(await explain(error)) });
  }
}

/** A container's response body, for passing on. */
export async function relayBody(response: Response, options: RelayOptions): Promise<BodyInit | null> {
  if (!response.body) return null;
  const declared = response.headers.get("content-length");
  if (declared !== null && Number(declared) <= SMALL_BYTES && !response.headers.has("content-encoding")) {
    return response.arrayBuffer();
  }
  const left = new AbortController();
  const { body } = response;
  const stream = streamOf(tracked(body, left.signal, options), () => {
    left.abort();
    if (!body.locked) body.cancel().catch(() => {});
  });
  return withLength(stream, declared ?? response.headers.get(HEADER.length));
}

/** Codes that only report how a socket closed, and cannot be sent. */
function sendable(code: number): number {
  return code === 1005 ? 1000 : code === 1006 || code === 1015 ? 1011 : code;
}

function join(from: WebSocket, to: WebSocket, onData: () => void): void {
  const close = (socket: WebSocket, code: number, reason: string): void => {
    try {
      socket.close(sendable(code), reason.slice(0, 40));
    } catch {
      // It has closed already.
    }
  };
  from.binaryType = "arraybuffer";
  from.accept();
  from.addEventListener("message", ({ data }) => {
    onData();
    try {
      to.send(data);
    } catch {
      close(from, 1011, "The other side has gone.");
    }
  });
  from.addEventListener("close", ({ code, reason }) => {
    close(to, code, reason);
    close(from, code, reason);
  });
  from.addEventListener("error", () => close(to, 1011, "The connection was lost."));
}

/** Passes an accepted WebSocket on message by message, so that data counts as activity and silence does not. */
export function relaySocket(response: Response, activity: Activity): Response {
  const inner = response.webSocket as WebSocket;
  const { 0: client, 1: outer } = new WebSocketPair();
  join(outer, inner, () => activity.use());
  join(inner, outer, () => activity.use());
  const headers = new Headers();
  for (const [name, value] of response.headers) {
    if (name === "sec-websocket-protocol" || name === "set-cookie") headers.append(name, value);
  }
  return new Response(null, { status: 101, webSocket: client, headers });
}
