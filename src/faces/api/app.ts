import { Hono } from "hono";
import { toCatalog } from "../../cloudflare/address.ts";
import { reaching } from "../../cloudflare/peers.ts";
import { createOperation } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { sandboxId } from "../../protocol/ids.ts";
import { parseInput, readJsonBody, validate } from "../../protocol/operation.ts";
import { answerErrors } from "../../protocol/serve.ts";
import { callerOf } from "../gateway/auth.ts";
import { create, type Env, requireRegistry, toSandbox } from "../gateway/gateway.ts";
import { allowListedOrigins } from "../gateway/origins.ts";
import { DOCS_STYLE, docsPage } from "./docs.ts";
import { openApiDocument } from "./openapi.ts";
import { configWarnings } from "./warnings.ts";

/** What follows the first `count` segments of the path, as it was sent. */
function rest(url: URL, count: number): string {
  const segments = url.pathname.split("/").slice(count + 1);
  return `/${segments.join("/")}${url.search}`;
}

/** The HTTP API. It checks the key and finds the object, which does the rest. */
export const api = new Hono<{ Bindings: Env }>();
answerErrors(api);

api.get("/health", (context) => context.json({ ok: true }));
api.get("/openapi.json", (context) => context.json(openApiDocument()));
api.get("/docs", (context) =>
  context.html(docsPage(), 200, { "content-security-policy": "default-src 'none'; style-src 'self'" }),
);
api.get("/docs.css", (context) => context.body(DOCS_STYLE, 200, { "content-type": "text/css" }));
api.use("/v1/*", allowListedOrigins);

api.all("/v1/sandboxes/:id/*", ({ env, req }) => {
  const url = new URL(req.url);
  // A browser can set no header on a WebSocket, a link or an EventSource.
  const caller = callerOf(env, req.raw, url.searchParams.get("token") ?? undefined);
  if (url.searchParams.has("token")) url.searchParams.delete("token");
  return toSandbox(env, validate(sandboxId, req.param("id")), rest(url, 3), req.raw, caller);
});

api.use("/v1/*", ({ env, req }, next) => {
  if (callerOf(env, req.raw).token)
    throw new SandloftError("FORBIDDEN", "This needs the API key, not a sandbox's token.");
  return next();
});

api.post("/v1/sandboxes", async (context) => {
  const { env, req } = context;
  const body = parseInput(createOperation, req.url, {}, await readJsonBody(req.raw));
  const { id, from, filesOnly, ...settings } = body;
  return context.json(
    await create(env, id, { settings, from, filesOnly }, { key: req.header("idempotency-key"), body }),
    201,
  );
});

api.get("/v1/config", (context) => context.json({ warnings: configWarnings(context.env) }));

api.all("/v1/:fleet{sandboxes|usage|pool}", ({ env, req }) =>
  reaching(() => requireRegistry(env).fetch(`http://registry${rest(new URL(req.url), 1)}`, req.raw as RequestInit)),
);

api.all("/v1/:kind{templates|volumes}/*", ({ env, req }) =>
  reaching(() => toCatalog(env.Sandbox, rest(new URL(req.url), 1), req.raw)),
);
