import * as z from "zod";
import { duration } from "./duration.ts";
import { SandloftError } from "./errors.ts";
import { timestamp } from "./fields.ts";
import type { Operation } from "./operation.ts";
import { KEY_SCOPES } from "./operation.ts";
import { tenantId } from "./tenancy.ts";

/** E2B's SDKs and CLI refuse a key of any other form. */
export const TENANT_KEY = /^e2b_[0-9a-f]{64}$/;

/** For how long a Worker goes by what it last learnt of a key, or of a tenant's existence. */
export const KEY_TRUST_MS = 20_000;

export function noTenant(id: string): SandloftError {
  return new SandloftError("TENANT_NOT_FOUND", `There is no tenant '${id}'.`);
}

const limits = z.strictObject({
  maxRunning: z.int().min(1).nullable().describe("Unless set, half of the deployment's. It never gets the last place."),
  monthlyBudgetUsd: z.number().min(0).nullable(),
});

const tenant = limits.extend({
  id: z.string(),
  status: z.enum(["active", "deleting"]),
  createdAt: timestamp,
  running: z.int(),
  monthUsd: z.number().describe("Its cost in this calendar month, in UTC."),
});
export type TenantInfo = z.infer<typeof tenant>;
export type TenantLimits = z.infer<typeof limits>;

const key = z.object({
  id: z.string(),
  name: z.string().optional(),
  scopes: z.array(z.enum(KEY_SCOPES)),
  createdAt: timestamp,
  expiresAt: timestamp.nullable(),
});
export type KeyInfo = z.infer<typeof key>;

const byId = z.strictObject({ id: tenantId });
const cursor = z.string().max(256).optional();
const next = z.string().nullable().describe("Pass it back for the next hundred.");

/** These paths are relative to `/v1`. All need the operator's key, but a tenant may ask `getTenant` about itself. */
export const tenantOperations = {
  createTenant: {
    method: "POST",
    path: "/tenants",
    summary: "Create a tenant: a namespace of sandboxes, templates and volumes, with its own keys, cap and bill.",
    input: byId.extend(limits.partial().shape),
    output: tenant,
    status: 201,
  },
  listTenants: {
    method: "GET",
    path: "/tenants",
    summary: "List the tenants by ID.",
    input: z.strictObject({ cursor }),
    output: z.object({ tenants: z.array(tenant), cursor: next }),
  },
  getTenant: { method: "GET", path: "/tenants/:id", summary: "Describe a tenant.", input: byId, output: tenant },
  updateTenant: {
    method: "PATCH",
    path: "/tenants/:id",
    summary: "Change a tenant's limits. Sandboxes that are running hear of a budget within five minutes.",
    input: byId.extend(limits.partial().shape),
    output: tenant,
  },
  deleteTenant: {
    method: "DELETE",
    path: "/tenants/:id",
    summary: 'Revoke its keys, and delete all that it has. It is "deleting" until that is done.',
    input: byId,
  },
  createKey: {
    method: "POST",
    path: "/tenants/:id/keys",
    summary: "Make a key for a tenant. It is shown this once, and stored only as a hash.",
    input: byId.extend({
      name: z.string().max(128).optional(),
      scopes: z.array(z.enum(KEY_SCOPES)).min(1).max(KEY_SCOPES.length).optional().describe("All five unless set."),
      expiresIn: duration().optional().describe("Never, unless set."),
    }),
    output: key.extend({ key: z.string() }),
    status: 201,
  },
  listKeys: {
    method: "GET",
    path: "/tenants/:id/keys",
    summary: "List a tenant's keys by ID.",
    input: byId.extend({ cursor }),
    output: z.object({ keys: z.array(key), cursor: next }),
  },
  revokeKey: {
    method: "DELETE",
    path: "/tenants/:id/keys/:keyId",
    summary: "Revoke a key. It stops working within 20 s.",
    input: byId.extend({ keyId: z.string().max(64) }),
  },
} as const satisfies Record<string, Operation>;
