import type { Clock } from "../contracts/clock.ts";
import { SandloftError } from "../protocol/errors.ts";
import { within } from "../protocol/waiting.ts";

/** A peer may have to save a sandbox before it can answer. */
const PEER_MS = 20 * 60_000;

/** A call of another object, made while a lock is held: it has a deadline, and ends when `signal` aborts. */
export function askPeer<T>(
  clock: Clock,
  signal: AbortSignal | undefined,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const error = (): Error =>
    new SandloftError("OPERATION_INTERRUPTED", `Another object did not answer in ${PEER_MS / 60_000} minutes.`);
  return within(clock, { ms: PEER_MS, error, outer: signal }, call);
}
