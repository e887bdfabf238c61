import { describeSystem } from "../catalog/copy.ts";
import type { Machine } from "../contracts/machine.ts";
import { withoutCredentials } from "../egress/mounts.ts";
import { withoutValues } from "../egress/secrets.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { iso, isoOrNull } from "../protocol/time.ts";
import { isImageOutdated } from "./lifecycle/upkeep.ts";
import type { Activity } from "./state/activity.ts";
import { describeTimes } from "./state/deadlines.ts";
import { shownState, startOf } from "./state/record.ts";
import type { RecordView } from "./state/records.ts";

export function describeSandbox(records: RecordView, activity: Activity, machine: Machine): SandboxInfo {
  const { current, settings, store } = records;
  const { failing, system, dueAt } = current.saves;
  const { head } = store.versions;
  const state = shownState(current.run);
  return {
    id: current.id,
    tenant: current.tenant,
    // The platform does not wake the object when a container goes.
    state: state === "running" && !machine.running ? "asleep" : state,
    ...describeTimes(current, settings, activity.lastActiveAt),
    version: head?.number ?? 0,
    savedAt: isoOrNull(head?.createdAt),
    nextSaveAt: dueAt === undefined ? undefined : iso(dueAt),
    storedBytes: store.storedBytes,
    unsavedSince: failing && iso(failing.since),
    saveError: failing?.error,
    system: describeSystem(system),
    imageOutdated: isImageOutdated(current, settings.image, machine) || undefined,
    location: current.starts.location ?? null,
    ...settings,
    network: withoutValues(settings.network),
    mounts: withoutCredentials(settings.mounts),
    mountErrors: startOf(current)?.mountErrors,
  };
}
