// Reads the record as release 0.1.0 stored it: flat, with no `format`. The next write stores the present form.

import type { Snapshot } from "../../contracts/peers.ts";
import { randomName } from "../../protocol/bytes.ts";
import type { SandboxInfo, State } from "../../protocol/control.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import { fromNewerRelease } from "../../store/migrations.ts";
import type { Store } from "../../store/store.ts";
import type { Reading } from "./reading.ts";
import { firstReading } from "./reading.ts";
import type { ExposedPort, Phase, Rescue, SandboxRecord, Start } from "./record.ts";
import { OWN_STORE, RECORD_FORMAT, stampOf } from "./record.ts";

export interface FirstRecord {
  format?: undefined;
  id: string;
  createdAt: number;
  incarnation?: string;
  idempotencyKey?: string;
  pooled?: true;
  e2b?: unknown;
  signingKey?: string;
  meter?: Reading;
  reportAt?: number;
  reportedSeq?: number;
  settings: SettingsPatch;
  doomed?: true;
  state: State;
  stateSince: number;
  lastActiveAt: number;
  boot: number;
  token?: string;
  sealed?: boolean;
  internet?: boolean;
  enforced?: string;
  socketAt?: number;
  placementId?: string | null;
  location?: SandboxInfo["location"];
  exitCode?: number;
  stopping?: { reason: string; saved?: true };
  rewriting?: true;
  saveAt?: number;
  unsaved?: { since: number; error: string };
  lostChanges?: true;
  collectAt?: number;
  system?: Snapshot;
  rescue?: Snapshot;
  ports: Record<number, ExposedPort>;
  host?: unknown;
}

function phaseOf(old: FirstRecord): Phase {
  const { token = "", sealed = false, internet = true, stopping } = old;
  const proxied = old.enforced?.startsWith("proxied") || undefined;
  const start: Start = { at: old.stateSince, token, sealed, internet, proxied };
  if (old.doomed) return { state: "destroying" };
  if (old.state === "asleep") return { state: "asleep", exitCode: old.exitCode };
  if (old.state === "stopping") {
    const reason = stopping?.reason ?? "";
    return stopping?.saved ? { state: "stopping", start, reason } : { state: "saving", start, reason, by: "caller" };
  }
  return { state: old.state === "running" && old.rewriting ? "rewriting" : old.state, start };
}

/** It has no heads on record. The sandbox's own store shows whether it has moved since, and a volume cannot. */
function rescueOf(snapshot: Snapshot, { volumes = [] }: SettingsPatch, { versions: { head } }: Store): Rescue {
  const heads = Object.fromEntries(volumes.flatMap(({ name, readOnly }) => (readOnly ? [] : [[name, "unknown"]])));
  if ((head?.createdAt ?? 0) <= snapshot.takenAt) heads[OWN_STORE] = stampOf(head);
  return { ...snapshot, heads };
}

export function upgradeRecord(old: SandboxRecord | FirstRecord, store: Store): SandboxRecord {
  if (old.format === RECORD_FORMAT) return old;
  if (old.format !== undefined) throw fromNewerRelease(`record format ${RECORD_FORMAT}`);
  const { id, createdAt, incarnation = String(createdAt), idempotencyKey, pooled, settings, ports, host } = old;
  return {
    format: RECORD_FORMAT,
    id,
    identity: { createdAt, incarnation, idempotencyKey, pooled },
    face: old.e2b === undefined ? undefined : { name: "e2b", facts: old.e2b },
    host,
    settings,
    run: { ...phaseOf(old), since: old.stateSince },
    starts: { count: old.boot, placementId: old.placementId, location: old.location },
    saves: {
      dueAt: old.saveAt,
      failing: old.unsaved,
      loss: old.lostChanges && {},
      collectAt: old.collectAt,
      system: old.system,
      rescue: old.rescue && rescueOf(old.rescue, settings, store),
    },
    activity: { lastAt: old.lastActiveAt, socketAt: old.socketAt },
    meter: old.meter ?? firstReading(store.clock.now()),
    report: { dueAt: old.reportAt, eventSeq: old.reportedSeq ?? 0 },
    signingKey: old.signingKey ?? randomName(52),
    ports,
  };
}
