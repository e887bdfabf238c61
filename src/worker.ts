import { api } from "./api/app.ts";
import { dashboard } from "./dashboard/app.ts";
import { serveE2b } from "./e2b/app.ts";
import type { Env } from "./gateway/gateway.ts";
import { afterUpload } from "./platform/unread.ts";
import { proxyToSandbox } from "./sandbox/address.ts";

export { Sandbox } from "./compat/sandbox.ts";
export { ContainerProxy } from "./egress/proxy.ts";
export { Registry } from "./registry/registry.ts";

api.route("/", dashboard);
// Loaded on first use, so that no other request waits for the MCP package to start.
api.all("/mcp", async ({ req, env }) => (await import("./mcp/app.ts")).serveMcp(req.raw, env));

export default {
  // A sandbox's hosts are looked at first, so that no page of a sandbox's shares an origin with the API.
  fetch: async (request, env, ctx) =>
    afterUpload(
      request,
      (await proxyToSandbox(request, env)) ?? serveE2b(request, env) ?? api.fetch(request, env, ctx),
    ),
} satisfies ExportedHandler<Env>;
