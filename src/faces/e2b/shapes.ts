// A sandbox as E2B's control plane describes it. The Python SDK fails without `clientID`, `diskSizeMB` and the like.

import type { Summary } from "../../protocol/fleet.ts";
import { INSTANCES } from "../../protocol/usage.ts";
import type { Env } from "../gateway/gateway.ts";
import type { E2bFacts, E2bSandbox } from "./facet.ts";

/** The SDKs decide by this what they may ask for. */
const ENVD_VERSION = "0.6.4";
const CLIENT_ID = "sandloft";

export function cpuCountOf(vcpu: number): number {
  return Math.ceil(vcpu);
}

export function accessOf({ info, facts, tokens }: E2bSandbox, env: Env): object {
  return {
    sandboxID: info.id,
    templateID: facts.templateID,
    alias: facts.templateID,
    clientID: CLIENT_ID,
    envdVersion: ENVD_VERSION,
    envdAccessToken: tokens.owner,
    trafficAccessToken: tokens.visitor,
    domain: env.PREVIEW_HOSTNAME,
  };
}

export function listedOf(summary: Omit<Summary, "costUsd">, facts: E2bFacts): object {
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
