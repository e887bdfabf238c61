// A sandbox as E2B's control plane describes it. The Python SDK fails without `clientID`, `diskSizeMB` and the like.
import type { Env } from "../gateway/gateway.ts";
import type { E2bSandbox, Listed, Summary } from "../protocol/fleet.ts";
import { INSTANCES } from "../protocol/usage.ts";

/** The SDKs decide by this what they may ask for. */
const ENVD_VERSION = "0.6.4";
const CLIENT_ID = "sandloft";

export function cpuCountOf(vcpu: number): number {
  return Math.ceil(vcpu);
}

export function accessOf({ info, facts, token, trafficToken }: E2bSandbox, env: Env): object {
  return {
    sandboxID: info.id,
    templateID: facts.templateID,
    alias: facts.templateID,
    clientID: CLIENT_ID,
    envdVersion: ENVD_VERSION,
    envdAccessToken: token,
    trafficAccessToken: trafficToken,
    domain: env.PREVIEW_HOSTNAME,
  };
}

export function listedOf(
  summary: Omit<Summary, "costUsd">,
  facts: Pick<NonNullable<Listed["e2b"]>, "templateID" | "volumeMounts">,
): object {
  const { id, labels, createdAt, expiresAt, sleepAt, lastActiveAt, state, size } = summary;
  const { vcpu, memoryGiB, diskGB } = INSTANCES[size];
  return {
    sandboxID: id,
    templateID: facts.templateID,
    alias: facts.templateID,
    clientID: CLIENT_ID,
    envdVersion: ENVD_VERSION,
    metadata: labels,
    startedAt: createdAt,
    endAt: expiresAt ?? sleepAt ?? lastActiveAt,
    state: state === "asleep" ? "paused" : "running",
    cpuCount: cpuCountOf(vcpu),
    memoryMB: memoryGiB * 1024,
    diskSizeMB: diskGB * 1000,
    volumeMounts: facts.volumeMounts ?? [],
  };
}

export function detailOf(sandbox: E2bSandbox, env: Env): object {
  const { info, facts } = sandbox;
  const { allowPublicTraffic, maskRequestHost } = facts;
  return {
    ...accessOf(sandbox, env),
    ...listedOf(info, facts),
    allowInternetAccess: facts.allowInternetAccess ?? null,
    network: { ...facts.network, allowPublicTraffic, maskRequestHost },
    lifecycle: { onTimeout: info.onExpire === "sleep" ? "pause" : "kill", autoResume: info.autoWake },
  };
}
