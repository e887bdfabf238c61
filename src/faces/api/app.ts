import { Hono } from "hono";
import { createOperation } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { sandboxId } from "../../protocol/ids.ts";
import { parseInput, readJsonBody, validate } from "../../protocol/operation.ts";
import { answerErrors } from "../../protocol/serve.ts";
import { requireKeyScopes, requireOperator } from "../../protocol/tokens.ts";
import { gatewayOf } from "../gateway/auth.ts";
import type { Env, Gateway } from "../gateway/gateway.ts";
import { allowListedOrigins } from "../gateway/origins.ts";
import { docsPage } from "./docs.ts";
import { openApiDocument } from "./openapi.ts";
import { configWarnings } from "./warnings.ts";

/** What follows the first `count` segments of the path, as it was sent. */
function rest(url: URL, count: number): string {
  const segments = url.pathname.split("/").slice(count + 1);
  return `/${segments.join("/")}${url.search}`;
}

/** The HTTP API. It checks the key and finds the object, which does the rest. */
export const api = new Hono<{ Bindings: Env; Variables: { gateway: Gateway } }>();
answerErrors(api);

api.get("/health", (context) => context.json({ ok: true }));
api.get("/openapi.json", (context) => context.json(openApiDocument()));
api.get("/docs", (context) =>
  context.html(docsPage(), 200, {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'",
  }),
);

api.use("/v1/*", allowListedOrigins);

api.all("/v1/sandboxes/:id/*", async ({ env, req }) => {
  const url = new URL(req.url);
  // A browser can set no header on a WebSocket, a link or an EventSource.
  const gateway = await gatewayOf(env, req.raw, url.searchParams.get("token") ?? undefined);
  if (url.searchParams.has("token")) url.searchParams.delete("token");
  return gateway.toSandbox(validate(sandboxId, req.param("id")), rest(url, 3), req.raw);
});

api.use("/v1/*", async ({ env, req, set }, next) => {
  const gateway = await gatewayOf(env, req.raw);
  const { caller } = gateway;
  if (caller.token) throw new SandloftError("FORBIDDEN", "This needs the API key, not a sandbox's token.");
  const what = `${req.method} ${req.path.slice(0, 200)}`;
  requireKeyScopes(caller, what, req.method === "GET" ? "read" : "manage");
  if (/^\/v1\/(templates|volumes)\/[^/]+\/(export|logs)$/.test(req.path)) requireKeyScopes(caller, what, "manage");
  set("gateway", gateway);
  return next();
});

api.post("/v1/sandboxes", async ({ req, get, json }) => {
  const body = parseInput(createOperation, req.url, {}, await readJsonBody(req.raw));
  const { id, from, filesOnly, ...settings } = body;
  return json(
    await get("gateway").create(id, { settings, from, filesOnly }, { key: req.header("idempotency-key"), body }),
    201,
  );
});

api.get("/v1/config", ({ env, get, json }) => {
  requireOperator(get("gateway").caller);
  return json({ warnings: configWarnings(env) });
});

api.on("ALL", ["/v1/:fleet{sandboxes|usage|pool}", "/v1/tenants/*"], ({ req, get }) =>
  get("gateway").toRegistry(rest(new URL(req.url), 1), req.raw),
);
api.on("ALL", ["/v1/audit", "/v1/destroyed/*"], ({ req, get }) =>
  get("gateway").toAudit(rest(new URL(req.url), 1), req.raw),
);
api.all("/v1/:kind{templates|volumes}/*", ({ req, get }) =>
  get("gateway").toCatalog(rest(new URL(req.url), 1), req.raw),
);
