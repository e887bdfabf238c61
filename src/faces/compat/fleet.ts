import * as z from "zod";
import { SandloftError } from "../../protocol/errors.ts";
import { validate } from "../../protocol/operation.ts";
import { tenantId } from "../../protocol/tenancy.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { WORKER } from "../../sandbox/accounting/audit.ts";
import { Fleet, fleetTable } from "../../sdk/fleet.ts";
import { Routes } from "../../sdk/routes.ts";
import type { Env } from "../gateway/gateway.ts";
import { Gateway } from "../gateway/gateway.ts";
import { translate } from "./translate.ts";

/** Without a tenant, the operator. */
export interface Owner {
  tenant?: string;
}

export function callerFor(owner: Owner): Caller {
  try {
    return { ...WORKER, ...validate(z.strictObject({ tenant: tenantId.optional() }), owner) };
  } catch (error) {
    throw error instanceof SandloftError ? translate(error) : error;
  }
}

/**
 * Lists sandboxes, reads usage and the audit trail, and manages tenants, from a Worker that binds the Registry.
 *
 * @example
 * const { costUsd } = await getFleet(env, { tenant: "acme" }).usage();
 */
export function getFleet(env: Pick<Env, "Sandbox" | "Registry">, owner: Owner = {}): Fleet {
  const gateway = new Gateway(env, callerFor(owner));
  const send = (path: string, init: RequestInit): Promise<Response> =>
    /^\/(audit|destroyed)/.test(path) ? gateway.toAudit(path, init) : gateway.toRegistry(path, init);
  return new Fleet(new Routes(fleetTable, send, translate));
}
