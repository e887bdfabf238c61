import type { SandboxInfo } from "../../protocol/control.ts";
import { toMs } from "../../protocol/duration.ts";
import type { Settings } from "../../protocol/settings.ts";
import { earliest, iso, isoOrNull } from "../../protocol/time.ts";
import type { SandboxRecord, SaveState } from "./record.ts";
import { shownState } from "./record.ts";

/** Times in ms since the epoch. An absent one is not pending. */
export interface Deadlines {
  /** For idleness or by expiry, whichever is first. */
  sleepAt?: number;
  destroyAt?: number;
}

/** When `expiresAt` does `action`, if it does. */
export function expiryOf(settings: Settings, action: Settings["onExpire"]): number | undefined {
  return settings.expiresAt !== null && settings.onExpire === action ? Date.parse(settings.expiresAt) : undefined;
}

/** While saves fail, a stop is tried again no sooner than the save is. */
export function afterFailedSave(time: number | undefined, { failing, dueAt = 0 }: SaveState): number | undefined {
  return time !== undefined && failing ? Math.max(time, dueAt) : time;
}

export function deadlinesOf(
  { run, saves }: Pick<SandboxRecord, "run" | "saves">,
  settings: Settings,
  lastActiveAt: number,
): Deadlines {
  const state = shownState(run);
  const kept = settings.keepAlive && state !== "asleep";
  const idleFor = (limit: Settings["destroyAfter"]): number | undefined =>
    kept || limit === "never" ? undefined : lastActiveAt + toMs(limit);
  const sleepAt = state === "running" ? earliest(idleFor(settings.sleepAfter), expiryOf(settings, "sleep")) : undefined;
  return {
    sleepAt: afterFailedSave(sleepAt, saves),
    destroyAt: earliest(idleFor(settings.destroyAfter), expiryOf(settings, "destroy")),
  };
}

/** The times that info and listings show. */
export function describeTimes(
  record: SandboxRecord,
  settings: Settings,
  lastActiveAt: number,
): Pick<SandboxInfo, "createdAt" | "lastActiveAt" | "sleepAt" | "destroyAt"> {
  const { sleepAt, destroyAt } = deadlinesOf(record, settings, lastActiveAt);
  return {
    createdAt: iso(record.identity.createdAt),
    lastActiveAt: iso(lastActiveAt),
    sleepAt: isoOrNull(sleepAt),
    destroyAt: isoOrNull(destroyAt),
  };
}
