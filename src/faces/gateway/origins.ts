// Which web pages may call the Worker from a browser.

import type { MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import { listIn } from "../../cloudflare/config.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { isUpgrade } from "../../protocol/serve.ts";
import { HEADER, REQUEST_ID_HEADER } from "../../protocol/wire.ts";
import type { Env } from "./gateway.ts";

function isListed(env: Env, origin: string): boolean {
  return listIn(env.SANDLOFT_CORS_ORIGINS).some((each) => each === "*" || each.replace(/\/$/, "") === origin);
}

const withCors = cors({
  origin: (origin, { env }) => (isListed(env, origin) ? origin : null),
  exposeHeaders: [
    "content-range",
    "content-disposition",
    HEADER.lostChanges,
    "retry-after",
    "www-authenticate",
    REQUEST_ID_HEADER,
    "mcp-session-id",
    "mcp-protocol-version",
    HEADER.length,
  ],
  maxAge: 7200,
});

/** Answers preflights, and lets the pages of SANDLOFT_CORS_ORIGINS read replies. */
export const allowListedOrigins: MiddlewareHandler<{ Bindings: Env }> = (context, next) =>
  context.req.header("origin") && !isUpgrade(context.req.raw) ? withCors(context, next) : next();

/** MCP's specification has a server refuse any other page's request, and not only hide the reply from it. */
export const refuseOtherOrigins: MiddlewareHandler<{ Bindings: Env }> = ({ env, req }, next) => {
  const origin = req.header("origin");
  if (origin === undefined || origin === new URL(req.url).origin || isListed(env, origin)) return next();
  const message = `Pages of ${origin.slice(0, 200)} may not call this server. Add the origin to SANDLOFT_CORS_ORIGINS.`;
  throw new SandloftError("FORBIDDEN", message);
};
