import type { Clock } from "../contracts/clock.ts";
import { MiB } from "../protocol/limits.ts";

/** A few ms of hashing or parsing. */
const SLICE_BYTES = MiB;

/**
 * Runs work that yields how many bytes it has dealt with, and lets other calls in between slices of it. Work is
 * counted in bytes because time stands still in a deployed Worker while code runs.
 */
export async function withBreaks(clock: Clock, work: Iterable<number> | AsyncIterable<number>): Promise<void> {
  let bytes = 0;
  for await (const step of work) {
    bytes += step;
    if (bytes < SLICE_BYTES) continue;
    bytes = 0;
    await clock.sleep(0);
  }
}
