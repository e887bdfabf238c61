import { SandloftError } from "./errors.ts";
import { BYTES, HEADER } from "./wire.ts";

export interface RangeReply {
  start: number;
  /** Exclusive. */
  end: number;
  init: { status: number; headers: Record<string, string> };
}

/** Which bytes of a file to send for a Range header, and with what status and headers. */
export function rangeReply(range: string | null, size: number): RangeReply {
  // A file is never served as its own type, so that no page of a sandbox's can run on the API's origin.
  const headers = { "content-type": BYTES, "accept-ranges": "bytes", [HEADER.length]: String(size) };
  if (range === null) return { start: 0, end: size, init: { status: 200, headers } };
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(range.trim()) ?? [];
  const start = first ? Number(first) : last ? Math.max(0, size - Number(last)) : size;
  const end = first && last ? Math.min(size, Number(last) + 1) : size;
  if (start >= end) {
    const message = `Range ${range.slice(0, 100)} is not one range, such as "bytes=0-99", of this file's ${size} bytes.`;
    throw new SandloftError("RANGE_NOT_SATISFIABLE", message, { size });
  }
  const partial = { [HEADER.length]: String(end - start), "content-range": `bytes ${start}-${end - 1}/${size}` };
  return { start, end, init: { status: 206, headers: { ...headers, ...partial } } };
}
