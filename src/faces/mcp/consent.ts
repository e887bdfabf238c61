// The page on which a user, with a key, lets a client use one sandbox.
import type { ConsentDescription, OAuthHelpers } from "@cloudflare/workers-oauth-provider";
import { AuthorizationError, authorizationErrorRedirect } from "@cloudflare/workers-oauth-provider";
import * as z from "zod";
import { Trail } from "../../catalog/audit-trail.ts";
import { hashOfKey } from "../../catalog/key.ts";
import { systemClock } from "../../cloudflare/clock.ts";
import { configOf } from "../../cloudflare/config.ts";
import { peersIn } from "../../cloudflare/peers.ts";
import { failedWith } from "../../protocol/errors.ts";
import { escapeHtml } from "../../protocol/format.ts";
import { newSandboxId } from "../../protocol/ids.ts";
import { validate } from "../../protocol/operation.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { holderOf } from "../gateway/auth.ts";
import type { Env } from "../gateway/gateway.ts";

/** The library begins each token with its user's ID, and so with this. */
export const USER_PREFIX = "mcp-";

/** The library stores it encrypted, under a key that only the client's tokens unlock. */
export interface Approval {
  keyHash: string;
  sandbox: string;
}

const STYLE =
  ":root{color-scheme:light dark}body{font:16px/1.5 system-ui;max-width:30em;margin:10vh auto;padding:1em}input{display:block;width:100%;box-sizing:border-box}input,button{font:inherit;padding:.4em .8em}[role=alert]{color:#d33}";

function page(content: string, status: number, headers = new Headers()): Response {
  headers.set("content-type", "text/html; charset=utf-8");
  headers.set("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'");
  headers.set("cache-control", "no-store");
  const head = `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Sandloft</title><style>${STYLE}</style>`;
  return new Response(`${head}<main>${content}</main></html>`, { status, headers });
}

function formOf(
  { clientName, redirectHost, redirectIsLoopback }: ConsentDescription,
  handle: string,
  named: string | undefined,
  problem = "",
): string {
  const where = redirectIsLoopback ? "That is a program on this computer. " : "";
  return `<h1>Let ${escapeHtml(clientName)} use a sandbox?</h1>
<p>It chose that name itself. Access goes to <strong>${escapeHtml(redirectHost)}</strong>. ${where}Go on only if you have just asked it to connect.</p>
<p>In this one sandbox, it can run commands, and read and change files, as far as your key can. It never sees the key, and loses access when that is revoked.</p>
<form method="post"><input type="hidden" name="handle" value="${escapeHtml(handle)}">
<p><label>Sandbox, made on first use <input name="sandbox" required value="${escapeHtml(named ?? "mcp")}"${named === undefined ? "" : " readonly"}></label></p>
<p><label>API key <input name="key" type="password" required autocomplete="off"></label></p>
<p role="alert">${escapeHtml(problem)}</p>
<p><button name="decision" value="allow">Allow</button> <button name="decision" value="deny" formnovalidate>Deny</button></p></form>`;
}

function redirect(location: string, headers = new Headers()): Response {
  headers.set("location", location);
  return new Response(null, { status: 302, headers });
}

function record(
  env: Env,
  caller: Caller,
  sandbox: string,
  { clientName, redirectHost }: ConsentDescription,
): Promise<void> {
  const trail = new Trail({ clock: systemClock, config: configOf(env), peers: peersIn(() => env.Sandbox) });
  trail.note(caller, () => ({
    sandbox,
    operation: "approveClient",
    detail: { name: clientName.slice(0, 100).toWellFormed(), host: redirectHost },
  }));
  return trail.flush();
}

async function decide(request: Request, env: Env, oauth: OAuthHelpers): Promise<Response> {
  const asked = await oauth.parseAuthRequest(new Request(request.url));
  // The library asks it only of clients that have no secret.
  if (!asked.codeChallenge) return redirect(authorizationErrorRedirect(asked, "invalid_request", "PKCE is required."));
  const client = await oauth.describeConsent(asked);
  const named =
    URL.parse(new URL(request.url).searchParams.get("resource") ?? "")?.searchParams.get("sandbox") ?? undefined;
  if (request.method !== "POST") {
    const { handle, headers } = await oauth.beginConsent(asked);
    return page(formOf(client, handle, named), 200, headers);
  }

  const form = new URLSearchParams(await request.text());
  const handle = form.get("handle") ?? "";
  if (form.get("decision") !== "allow")
    return new Response(null, { status: 302, headers: (await oauth.denyConsent(request, handle)).headers });
  try {
    const { sandbox } = validate(z.object({ sandbox: newSandboxId }), {
      sandbox: named ?? form.get("sandbox")?.trim(),
    });
    const keyHash = hashOfKey(form.get("key")?.trim() ?? "");
    const caller = await holderOf(env, keyHash);
    const approved = await oauth.approveConsent(request, handle, { scope: [] });
    await record(env, caller, sandbox, client);
    const userId = USER_PREFIX + hashOfKey(`${keyHash}/${sandbox}`).slice(0, 32);
    const props: Approval = { keyHash, sandbox };
    const { redirectTo } = await oauth.completeAuthorization({
      request: approved.request,
      userId,
      metadata: {},
      scope: [],
      props,
    });
    return redirect(redirectTo, approved.headers);
  } catch (error) {
    if (!failedWith(error, "UNAUTHORIZED", "VALIDATION_FAILED")) throw error;
    return page(formOf(client, handle, named, error.message), 400);
  }
}

export function serveConsent(request: Request, env: Env, oauth: OAuthHelpers): Promise<Response> {
  return decide(request, env, oauth).catch((error) => {
    if (!(error instanceof AuthorizationError)) throw error;
    if (error.redirectTo) return redirect(error.redirectTo);
    return page(
      `<h1>This request cannot be approved</h1><p role="alert">${escapeHtml(error.description)}</p><p>Connect again from the client.</p>`,
      400,
    );
  });
}
