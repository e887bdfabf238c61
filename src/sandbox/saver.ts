import type { SaveResult } from "../protocol/control.ts";
import { toMs } from "../protocol/duration.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { Parts } from "./parts.ts";

/** Collection deletes rows, which are billed, so it waits to take several saves' garbage at once. */
export const COLLECT_AFTER_MS = 5 * 60_000;
const LONGEST_RETRY_MS = 5 * 60_000;

export function headAsResult({ records }: Parts): SaveResult {
  const { store } = records;
  return { version: store.versions.head?.number ?? 0, storedBytes: store.storedBytes, uploadedBytes: 0, filesRead: 0 };
}

/** Saves a running container, and records when the next save is due. Call it under the lifecycle's lock. */
export async function saveNow(parts: Parts, signal: AbortSignal): Promise<SaveResult & { leaving: boolean }> {
  const { records, activity, disk, events } = parts;
  const usesBefore = activity.uses;
  const wasUsing = activity.using;
  const { changed, quiet, leaving, uploadedBytes, filesRead } = await disk.save(signal);
  const result = { ...headAsResult(parts), uploadedBytes, filesRead };
  if (changed) events.add("saved", `Version ${result.version}, with ${uploadedBytes} new bytes.`);
  const settled = quiet && !wasUsing && activity.uses === usesBefore;
  records.update({
    saveAt: settled ? undefined : Date.now() + toMs(records.settings.saveEvery),
    collectAt: records.stored?.collectAt ?? (changed ? Date.now() + COLLECT_AFTER_MS : undefined),
    unsaved: undefined,
    rescue: undefined,
  });
  return { ...result, leaving };
}

/** Notes a failed save of a container that is still there, and gives the error for the caller. */
export function saveFailed({ records, events }: Parts, cause: unknown): SandloftError {
  const error =
    cause instanceof SandloftError ? cause : new SandloftError("SAVE_FAILED", `The save failed: ${messageOf(cause)}`);
  const now = Date.now();
  const since = records.stored?.unsaved?.since ?? now;
  // Waiting half as long as it has been failing backs off with no counter to store.
  const retryMs = Math.min(Math.max((now - since) / 2, toMs(records.settings.saveEvery)), LONGEST_RETRY_MS);
  events.add("save-failed", error.message);
  records.update({
    unsaved: { since, error: error.message.slice(0, 2048) },
    saveAt: now + retryMs,
    collectAt: Math.min(records.stored?.collectAt ?? Number.POSITIVE_INFINITY, now + COLLECT_AFTER_MS),
  });
  return error;
}

/** Takes a platform snapshot. A failure is an event, never a reason to lose files or keep paying. */
export async function takeSnapshot(parts: Parts, kind: "system" | "rescue", signal: AbortSignal): Promise<boolean> {
  const { records, machine, events } = parts;
  try {
    records.update({ [kind]: await machine.snapshot(records.settings.image, signal) });
    return true;
  } catch (error) {
    signal.throwIfAborted();
    events.add("snapshot-failed", `The platform took no snapshot: ${messageOf(error)}`);
    return false;
  }
}
