// OAuth for clients that can take no key. A grant is of one sandbox, and is good for as long as the key that approved it.
import { OAuthAuthorizationServer } from "@cloudflare/workers-oauth-provider";
import { OAUTH, stubOf } from "../../cloudflare/address.ts";
import type { OAuthStore } from "../../cloudflare/oauth-store.ts";
import { reach } from "../../cloudflare/peers.ts";
import { readBounded } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { KiB } from "../../protocol/limits.ts";
import { bearerOf } from "../../protocol/tokens.ts";
import { countAttempt, holderOf } from "../gateway/auth.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { requestIdOf } from "../gateway/request-id.ts";
import type { Approval } from "./consent.ts";
import { serveConsent, USER_PREFIX } from "./consent.ts";

const RESOURCE_METADATA = "/.well-known/oauth-protected-resource";
const [AUTHORIZE, REGISTER] = ["/oauth/authorize", "/oauth/register"];
/** Anybody may send one, and a registration is stored. */
const BODY_BYTES = 8 * KiB;
const IDLE_SECONDS = 30 * 86_400;

type Storage = { OAUTH_KV: OAuthStore };

function storageOf(env: Env): Storage {
  return { OAUTH_KV: reach(stubOf(env.Sandbox, OAUTH), "oauth") };
}

function serverAt({ origin, protocol, hostname }: URL): OAuthAuthorizationServer<Storage> {
  if (protocol !== "https:" && !["localhost", "127.0.0.1", "[::1]"].includes(hostname)) {
    throw new SandloftError(
      "NOT_SUPPORTED",
      "OAuth needs https, except on localhost. Use a key or a token in a header.",
    );
  }
  return new OAuthAuthorizationServer({
    issuer: origin,
    resources: [`${origin}/mcp`],
    authorizeEndpoint: AUTHORIZE,
    clientRegistrationEndpoint: REGISTER,
    refreshTokenIdleTTL: IDLE_SECONDS,
  });
}

/** The sandbox that the client's URL names goes with it through discovery, and so reaches the page of consent. */
function sandboxQuery({ searchParams }: URL): string {
  const sandbox = searchParams.get("sandbox");
  return sandbox === null ? "" : `?${new URLSearchParams({ sandbox })}`;
}

/** Tells a client that was refused where to ask for access. */
export function challenged(request: Request, response: Response): Response {
  if (response.status !== 401) return response;
  const url = new URL(request.url);
  const error = bearerOf(request) ? 'error="invalid_token", ' : "";
  response.headers.set(
    "www-authenticate",
    `Bearer ${error}resource_metadata="${url.origin}${RESOURCE_METADATA}/mcp${sandboxQuery(url)}"`,
  );
  return response;
}

/** Nothing unless the request has a token of this server's. */
export async function approvedFor(
  env: Env,
  request: Request,
): Promise<{ gateway: Gateway; sandbox: string } | undefined> {
  const [token, url] = [bearerOf(request), new URL(request.url)];
  if (!token?.startsWith(USER_PREFIX) || token.split(":").length !== 3) return undefined;
  const valid = await serverAt(url).validateToken<Approval>(`${url.origin}/mcp`, token, storageOf(env));
  if (!valid) throw new SandloftError("UNAUTHORIZED", "The access token has expired, or was revoked.");
  const { keyHash, sandbox } = valid.props;
  return { gateway: new Gateway(env, { ...(await holderOf(env, keyHash)), requestId: requestIdOf(request) }), sandbox };
}

/** `/oauth` and `/.well-known`. */
export async function serveOAuth(sent: Request, env: Env, context: ExecutionContext): Promise<Response> {
  const url = new URL(sent.url);
  const server = serverAt(url);
  if (url.pathname === RESOURCE_METADATA || url.pathname === `${RESOURCE_METADATA}/mcp`) {
    const resource = `${url.origin}/mcp${sandboxQuery(url)}`;
    const metadata = {
      resource,
      authorization_servers: [url.origin],
      bearer_methods_supported: ["header"],
      resource_name: "Sandloft",
    };
    return Response.json(metadata, {
      headers: { "access-control-allow-origin": "*", "access-control-allow-headers": "*" },
    });
  }
  if (url.pathname === REGISTER || url.pathname === AUTHORIZE) await countAttempt(env, sent);
  const tooLong = (): SandloftError =>
    new SandloftError("VALIDATION_FAILED", `The body is over ${BODY_BYTES / KiB} KiB.`);
  const request = new Request(sent, {
    body:
      sent.body &&
      (await readBounded(sent, { bytes: BODY_BYTES, error: tooLong, room: ["request", 1], keepRest: true })),
  });
  if (url.pathname === AUTHORIZE) return serveConsent(request, env, server.getOAuthApi(storageOf(env)));
  return server.fetch(request, storageOf(env), context);
}
