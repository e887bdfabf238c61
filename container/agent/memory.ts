import { totalmem } from "node:os";
import { MiB } from "../../src/protocol/limits.ts";

/** What the agent and all that it runs may use together. */
export const MEMORY_BYTES = Math.min(process.constrainedMemory() || Number.POSITIVE_INFINITY, totalmem());

/** `bytes`, or less on an instance so small that a few buffers of that size would fill it. */
export function shareOfMemory(bytes: number): number {
  return Math.min(bytes, Math.floor(MEMORY_BYTES / 32));
}

/** During work, garbage is left until the agent has grown by `bytes` and by `share` of its size. Afterwards, by less. */
const GROWTH = { bytes: 12 * MiB, share: 0.1, whenIdle: 4 * MiB };
/** The work gets at least this many times as long as the last collection took. */
const WORK_PER_COLLECTION = 8;
const IDLE_AFTER_MS = 1000;

let collectedAt = process.memoryUsage.rss();
let notBefore = 0;
let whenIdle: NodeJS.Timeout | undefined;

/**
 * Call during work that makes much garbage. The engine sizes its heap by the machine's memory, and would let the
 * agent grow several times over, at the expense of the user's programs.
 */
export function limitGarbage(): void {
  whenIdle?.refresh();
  if (performance.now() < notBefore) return;
  const size = process.memoryUsage.rss();
  collectedAt = Math.min(collectedAt, size);
  const growth = size - collectedAt;
  if (growth > Math.max(GROWTH.bytes, size * GROWTH.share)) collect();
  if (growth < GROWTH.whenIdle) return;
  // What the work itself holds is free only once it is over.
  whenIdle ??= setTimeout(() => {
    whenIdle = undefined;
    collect();
  }, IDLE_AFTER_MS).unref();
}

function collect(): void {
  const startedAt = performance.now();
  Bun.gc(true);
  notBefore = performance.now() + (performance.now() - startedAt) * WORK_PER_COLLECTION;
  collectedAt = process.memoryUsage.rss();
}
