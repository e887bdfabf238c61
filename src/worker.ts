import { serving } from "./cloudflare/memory.ts";
import { proxyToSandbox } from "./cloudflare/previews.ts";
import { afterUpload } from "./cloudflare/unread.ts";
import { api } from "./faces/api/app.ts";
import { serveBridge } from "./faces/bridge/routes.ts";
import { dashboard } from "./faces/dashboard/app.ts";
import { serveE2b, serveE2bPort } from "./faces/e2b/app.ts";
import type { Env } from "./faces/gateway/gateway.ts";
import { allowListedOrigins, refuseOtherOrigins } from "./faces/gateway/origins.ts";
import { identified } from "./faces/gateway/request-id.ts";
import { isSandboxHost, parseOpenHost } from "./protocol/preview-host.ts";
import { HEADER } from "./protocol/wire.ts";
import { previewFailure, unknownPreview } from "./sandbox/features/preview-page.ts";

export { ContainerProxy } from "./cloudflare/proxy.ts";
export { Registry } from "./cloudflare/registry.ts";
export { Sandbox } from "./faces/compat/sandbox.ts";

api.route("/", dashboard);
api.use("/mcp", refuseOtherOrigins, allowListedOrigins);
// Loaded on first use, so that no other request waits for the MCP package to start.
api.all("/mcp", async ({ req, env }) => (await import("./faces/mcp/app.ts")).serveMcp(req.raw, env));
api.on("ALL", ["/oauth/*", "/.well-known/*"], async ({ req, env, executionCtx }) =>
  (await import("./faces/mcp/oauth.ts")).serveOAuth(req.raw, env, executionCtx as ExecutionContext),
);

function toFace(request: Request, env: Env, ctx: ExecutionContext): Response | Promise<Response> {
  return serveE2b(request, env) ?? serveBridge(request, env) ?? api.fetch(request, env, ctx);
}

/** A sandbox's hosts are looked at first, so that no page of a sandbox's shares an origin with the API. */
async function route(request: Request, env: Env, ctx: ExecutionContext): Promise<Response> {
  const preview = (await proxyToSandbox(request, env)) ?? (await serveE2bPort(request, env));
  // What an app answers is its own.
  if (preview && !preview.headers.has(HEADER.refused)) return preview;
  const { hostname } = new URL(request.url);
  const isAstray = isSandboxHost(hostname) && !parseOpenHost(hostname);
  const reply = preview ?? (isAstray ? previewFailure(unknownPreview(), request) : toFace(request, env, ctx));
  return identified(request, await reply);
}

export default {
  fetch: (request, env, ctx) =>
    afterUpload(
      request,
      serving(() => route(request, env, ctx)),
    ),
} satisfies ExportedHandler<Env>;
