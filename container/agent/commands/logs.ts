// Hundreds of processes may each keep a log, which together could outgrow a small instance.

import { continuationBytes, Tail } from "../../../src/protocol/capture.ts";
import { LIMITS, MiB } from "../../../src/protocol/limits.ts";
import type { Log } from "../../../src/protocol/sync.ts";
import { LOG_JSON_BYTES } from "../../../src/protocol/sync.ts";
import { limitGarbage, MEMORY_BYTES } from "../memory.ts";

const ALL_LOGS_BYTES = MEMORY_BYTES / 8;

const logs = new Set<WeakRef<Tail>>();
let unchecked = 0;

export function newLog(): Tail {
  const log = new Tail(LIMITS.logBytes);
  logs.add(new WeakRef(log));
  noteLogged(1024);
  return log;
}

/** Call it after each write. Once all logs together are too long, the longest lose their beginnings. */
export function noteLogged(bytes: number): void {
  unchecked += bytes;
  if (unchecked < MiB) return;
  unchecked = 0;
  for (const log of logs) if (!log.deref()) logs.delete(log);
  const all = [...logs].flatMap((log) => log.deref() ?? []);
  const total = (): number => all.reduce((sum, { size }) => sum + size, 0);
  for (let most = LIMITS.logBytes / 2; total() > ALL_LOGS_BYTES; most = Math.floor(most / 2)) {
    for (const log of all) log.trim(most);
  }
  limitGarbage();
}

/** What one piece adds to a `Log` as JSON, beside its bytes. */
const PIECE_JSON_BYTES = 20;

/** The end of a log after position `from`, as much of it as the object takes. */
export function logAfter(tail: Tail, from: number): Log {
  const end = tail.dropped.stdout + tail.dropped.stderr + tail.size;
  const pieces: Log["pieces"] = [];
  let [start, room] = [end, LOG_JSON_BYTES];
  for (const { stream, bytes } of tail.pieces().reverse()) {
    const most = Math.min(
      start - from,
      start - end + LIMITS.keptLogBytes,
      Math.floor((room - PIECE_JSON_BYTES) * 0.75),
    );
    if (most <= 0) break;
    let kept = bytes.subarray(Math.max(0, bytes.length - most));
    // A log that is cut short begins with a whole character. One that goes on from an earlier answer must not skip.
    if (kept.length < bytes.length && start - kept.length > from) kept = kept.subarray(continuationBytes(kept));
    pieces.push([stream, kept.toBase64()]);
    start -= kept.length;
    room -= Math.ceil(kept.length / 0.75) + PIECE_JSON_BYTES;
    if (kept.length < bytes.length) break;
  }
  return { start, end, pieces: pieces.reverse() };
}
