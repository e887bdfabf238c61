import { type Bytes, encodeText } from "./bytes.ts";
import { EVENT_STREAM } from "./wire.ts";

/** A comment, which every reader of server-sent events skips. */
export const HEARTBEAT = ": heartbeat\n\n";

/** `no-transform` stops Cloudflare compressing the stream, which would hold events back. */
export const EVENT_HEADERS = { "content-type": EVENT_STREAM, "cache-control": "no-cache, no-transform" };

export function encodeEvent(event: unknown): Bytes {
  return encodeText(`data: ${JSON.stringify(event)}\n\n`);
}
