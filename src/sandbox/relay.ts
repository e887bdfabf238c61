import { piecesOf, withLength } from "../platform/streams.ts";
import { encodeText, streamOf } from "../protocol/bytes.ts";
import { toMs } from "../protocol/duration.ts";
import { errorBody, type SandloftError } from "../protocol/errors.ts";
import { KiB, MiB } from "../protocol/limits.ts";
import { encodeEvent, HEARTBEAT } from "../protocol/sse.ts";
import { HEADER } from "../protocol/wire.ts";
import type { Activity } from "./activity.ts";
import type { Parts } from "./parts.ts";
import type { Records } from "./record.ts";

/** A reply this small is read at once, which is faster, and leaves nothing open if the caller never reads it. */
const SMALL_BYTES = 128 * KiB;
const LARGE_BYTES = 8 * MiB;
const SHORTEST_SLEEP_MS = 5 * 60_000;

export interface RelayOptions {
  /** Without it, nothing counts. */
  activity?: Activity;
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
      const { done, value } = await (passive || !activity ? pieces.next() : activity.during(() => pieces.next()));
      if (done) return;
      if (passive && value.length !== HEARTBEAT.length) activity?.touch();
      yield value;
    }
  } catch (error) {
    if (!explain || signal.aborted) throw error;
    // The break may have come in the middle of an event.
    yield encodeText("\n\n");
    yield encodeEvent({ type: "error", error: errorBody(await explain(error)) });
  }
}

function isSmall({ headers }: Response): boolean {
  return Number(headers.get("content-length") ?? Number.NaN) <= SMALL_BYTES && !headers.has("content-encoding");
}

/** A container's response body, for passing on. */
export async function relayBody(response: Response, options: RelayOptions): Promise<BodyInit | null> {
  if (!response.body) return null;
  if (isSmall(response)) return response.arrayBuffer();
  const left = new AbortController();
  const { body } = response;
  const stream = streamOf(tracked(body, left.signal, options), () => {
    left.abort();
    if (!body.locked) body.cancel().catch(() => {});
  });
  return withLength(stream, response.headers.get("content-length") ?? response.headers.get(HEADER.length));
}

/**
 * Hands an accepted WebSocket on for workerd to carry, so that a slow reader slows the writer. Relayed message by
 * message, the difference would pile up in the object's memory. The clock asks the agent whether data has flowed.
 */
export function relaySocket(response: Response, records: Records): Response {
  records.update({ socketAt: Date.now() });
  const headers = new Headers();
  for (const [name, value] of response.headers) {
    if (name === "sec-websocket-protocol" || name === "set-cookie") headers.append(name, value);
  }
  return new Response(null, { status: 101, webSocket: response.webSocket, headers });
}

/**
 * Likewise for a large file, since every byte that the object's own code reads is copied once more. The agent sees a
 * reader's progress only each time that the buffers on the way have drained, so a short `sleepAfter` rules this out.
 */
export function relayDownload({ body, headers }: Response, { records, activity }: Parts): ReadableStream | undefined {
  const length = Number(headers.get(HEADER.length));
  const isLarge = Number.isSafeInteger(length) && length >= LARGE_BYTES && headers.has(HEADER.noted);
  if (!body || !isLarge || toMs(records.settings.sleepAfter) < SHORTEST_SLEEP_MS) return undefined;
  const { readable, writable } = new FixedLengthStream(length);
  activity.downloads++;
  body
    .pipeTo(writable)
    .catch(() => {})
    .finally(() => {
      activity.downloads--;
      activity.touch();
    });
  return readable;
}
