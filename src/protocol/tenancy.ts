// How a tenant's objects are named apart from everyone else's.
import * as z from "zod";
import { randomName } from "./bytes.ts";
import { LIMITS } from "./limits.ts";

export const tenantId = z
  .string()
  .regex(/^[a-z0-9][a-z0-9._-]{0,62}$/, 'must be 1-63 lowercase letters, digits, ".", "_" or "-"');

/** Without a tenant, it is the operator's. */
export interface Address {
  tenant?: string;
  name: string;
}

/** No sandbox ID begins with a hyphen, so none can name a tenant's object. The operator's keep their plain names. */
export function scoped(tenant: string | undefined, name: string): string {
  return tenant === undefined ? name : `-tenant:${tenant}/${name}`;
}

export function addressOf(objectName: string): Address {
  const [, tenant, name = objectName] = /^-tenant:([^/]+)\/(.*)$/s.exec(objectName) ?? [];
  return { tenant, name };
}

/** Neither base 32 nor hex has both of these. */
const TENANT_MARK = "z9";

/** An ID that Sandloft chooses. A tenant's is marked, since a host with no token has nothing else to say that it is one. */
export function generatedId(tenant: string | undefined, from = randomName(LIMITS.generatedId)): string {
  return ((tenant === undefined ? "" : TENANT_MARK) + from).slice(0, LIMITS.generatedId);
}

export function isTenantsId(id: string): boolean {
  return id.startsWith(TENANT_MARK);
}
