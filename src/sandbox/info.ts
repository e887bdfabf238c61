import { withoutValues } from "../egress/secrets.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { deadlinesOf } from "./deadlines.ts";
import type { Parts } from "./parts.ts";
import type { SystemSnapshot } from "./record.ts";

export function iso(time: number): string {
  return new Date(time).toISOString();
}

export function isoOrNull(time: number | undefined): string | null {
  return time === undefined ? null : iso(time);
}

export function describeSystem(system: SystemSnapshot | undefined): SandboxInfo["system"] {
  return system ? { takenAt: iso(system.takenAt), expiresAt: iso(system.expiresAt) } : null;
}

export function describeSandbox({ records, activity, machine }: Parts): SandboxInfo {
  const { id, state, createdAt, unsaved, system, location = null } = records.current;
  const { head } = records.store.versions;
  // Read once: while the sandbox is busy it follows the clock.
  const { lastActiveAt } = activity;
  const deadlines = deadlinesOf(records.current, records.settings, lastActiveAt);
  return {
    id,
    // The platform does not wake the object when a container goes.
    state: state === "running" && !machine.running ? "asleep" : state,
    createdAt: iso(createdAt),
    lastActiveAt: iso(lastActiveAt),
    sleepAt: isoOrNull(deadlines.sleepAt),
    destroyAt: isoOrNull(deadlines.destroyAt),
    version: head?.number ?? 0,
    savedAt: isoOrNull(head?.createdAt),
    storedBytes: records.store.storedBytes,
    unsavedSince: unsaved && iso(unsaved.since),
    saveError: unsaved?.error,
    system: describeSystem(system),
    location,
    ...records.settings,
    network: withoutValues(records.settings.network),
  };
}
