import { Hono } from "hono";
import type { Trail } from "../catalog/audit-trail.ts";
import { audited } from "../catalog/audit-trail.ts";
import { fleetOperations } from "../protocol/fleet.ts";
import type { Handlers } from "../protocol/serve.ts";
import { answerErrors, serve } from "../protocol/serve.ts";
import { tenantOperations } from "../protocol/tenants.ts";
import type { Caller } from "../protocol/tokens.ts";
import { requireOperator } from "../protocol/tokens.ts";
import type { RegistryCore } from "./registry.ts";

/** `key=value`, `key:value` or a bare key. */
function labelOf(text: string): [string, string?] {
  const at = text.includes("=") ? text.indexOf("=") : text.indexOf(":");
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

type Bindings = { registry: RegistryCore; caller: Caller; trail: Trail };

const routes = new Hono<{ Bindings: Bindings }>();
answerErrors(routes);
routes.use("/pool", ({ env }, next) => {
  requireOperator(env.caller);
  return next();
});
serve(routes, fleetOperations, {
  async listSandboxes(
    { own, state, label, search, sort, cursor, limit = 100 },
    _request,
    { registry, caller: { tenant } },
  ) {
    const page = await registry.list({
      tenant: tenant ?? (own ? null : undefined),
      states: state,
      labels: label?.map(labelOf),
      search,
      sort,
      cursor,
      limit,
    });
    return { ...page, sandboxes: page.sandboxes.map(({ objectId: _, face: __, ...summary }) => summary) };
  },
  fleetUsage: (asked, _request, { registry, caller }) => registry.usage(asked, caller.tenant),
  getPool: (_input, _request, { registry }) => registry.describePool(),
  warmPool: (_input, _request, { registry }) => registry.warmPool(),
  emptyPool: (_input, _request, { registry }) => registry.emptyPool(),
});

routes.use("/tenants/*", ({ env: { caller }, req }, next) => {
  if (req.method !== "GET" || req.path !== `/tenants/${caller.tenant}`) requireOperator(caller);
  return next();
});
const tenantHandlers: Handlers<typeof tenantOperations, Bindings> = {
  createTenant: (input, _request, { registry }) => registry.tenants.create(input),
  listTenants: ({ cursor }, _request, { registry }) => registry.tenants.list(cursor),
  getTenant: ({ id }, _request, { registry }) => registry.tenants.get(id),
  updateTenant: (input, _request, { registry }) => registry.tenants.update(input),
  deleteTenant: ({ id }, _request, { registry }) => registry.deleteTenant(id),
  createKey: (input, _request, { registry }) => registry.tenants.createKey(input),
  listKeys: ({ id, cursor }, _request, { registry }) => registry.tenants.listKeys(id, cursor),
  revokeKey: ({ id, keyId }, _request, { registry }) => registry.tenants.revokeKey(id, keyId),
};
// A tenant's own entries go with it, so its making and its deletion are in the operator's.
const seenBy = (name: string, input: object): string | undefined =>
  name === "createTenant" || name === "deleteTenant" || !("id" in input) ? undefined : String(input.id);
serve(routes, tenantOperations, audited(tenantOperations, tenantHandlers, seenBy));

/** `/sandboxes`, `/usage`, `/pool` and `/tenants`, as they stand under `/v1`. */
export async function serveFleet(request: Request, registry: RegistryCore, caller: Caller = {}): Promise<Response> {
  return routes.fetch(request, { registry, caller, trail: registry.trail });
}
