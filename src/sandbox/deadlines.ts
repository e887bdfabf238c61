import { toMs } from "../protocol/duration.ts";
import type { Settings } from "../protocol/settings.ts";
import type { SandboxRecord } from "./record.ts";

/** Times in ms since the epoch. An absent one is not pending. */
export interface Deadlines {
  /** For idleness or by expiry, whichever is first. */
  sleepAt?: number;
  destroyAt?: number;
  saveAt?: number;
  collectAt?: number;
  reportAt?: number;
  budgetAt?: number;
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  const pending = times.filter((time) => time !== undefined);
  return pending.length > 0 ? Math.min(...pending) : undefined;
}

export function deadlinesOf(record: SandboxRecord, settings: Settings, lastActiveAt: number): Deadlines {
  const running = record.state === "running";
  const kept = settings.keepAlive && record.state !== "asleep";
  const expiry = (action: Settings["onExpire"]): number | undefined =>
    settings.expiresAt !== null && settings.onExpire === action ? Date.parse(settings.expiresAt) : undefined;
  const idleFor = (limit: Settings["destroyAfter"]): number | undefined =>
    kept || limit === "never" ? undefined : lastActiveAt + toMs(limit);

  const wanted = running ? earliest(idleFor(settings.sleepAfter), expiry("sleep")) : undefined;
  return {
    // While saves fail, a sleep is tried again no sooner than the save is.
    sleepAt: wanted !== undefined && record.unsaved ? Math.max(wanted, record.saveAt ?? 0) : wanted,
    destroyAt: earliest(idleFor(settings.destroyAfter), expiry("destroy")),
    saveAt: running ? record.saveAt : undefined,
    collectAt: record.collectAt,
    reportAt: record.reportAt,
  };
}
