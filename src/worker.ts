import { api } from "./api/app.ts";
import { serveE2b } from "./e2b/app.ts";
import type { Env } from "./gateway/gateway.ts";
import { proxyToSandbox } from "./sandbox/address.ts";

export { Sandbox } from "./compat/sandbox.ts";
export { ContainerProxy } from "./egress/proxy.ts";
export { Registry } from "./registry/registry.ts";

export default {
  // A preview's host is looked at first, so that no page of a sandbox's shares an origin with the API.
  fetch: async (request, env, ctx) =>
    (await proxyToSandbox(request, env)) ?? serveE2b(request, env) ?? api.fetch(request, env, ctx),
} satisfies ExportedHandler<Env>;
