// From what a request shows to who is calling.
import { hashOfKey, presenceOf } from "../../catalog/key.ts";
import { listIn } from "../../cloudflare/config.ts";
import { peersIn } from "../../cloudflare/peers.ts";
import type { Grant } from "../../contracts/peers.ts";
import { secretsEqual } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { tenantId } from "../../protocol/tenancy.ts";
import { KEY_TRUST_MS, noTenant, TENANT_KEY } from "../../protocol/tenants.ts";
import { iso } from "../../protocol/time.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { bearerOf, claimsOf, TOKEN_PREFIX } from "../../protocol/tokens.ts";
import { TENANT_HEADER } from "../../protocol/wire.ts";
import { type Env, Gateway } from "./gateway.ts";
import { spend } from "./rates.ts";
import { requestIdOf } from "./request-id.ts";

const MOST_KNOWN = 10_000;
/** By hash, the keys that this isolate has found good. The operator's have no grant. */
const known = new Map<string, { grant?: Grant; askedAt: number }>();

function remember(hash: string, askedAt: number, grant?: Grant): void {
  if (known.size >= MOST_KNOWN) known.clear();
  known.set(hash, { grant, askedAt });
}

/** Several keys, with commas between, let one be replaced while the other is still in use. */
function keysOf(env: Env): string[] {
  const keys = listIn(env.SANDLOFT_API_KEY);
  if (keys.length > 0) return keys;
  const remedy = "Run `wrangler secret put SANDLOFT_API_KEY`, or for local use put that variable in .dev.vars.";
  throw new SandloftError("API_KEY_NOT_CONFIGURED", `No API key is configured, so every call is refused. ${remedy}`);
}

async function grantOf(env: Env, hash: string): Promise<Grant | undefined> {
  const [last, now] = [known.get(hash), Date.now()];
  if (last?.grant && now < last.askedAt + KEY_TRUST_MS) return last.grant;
  const grant = await peersIn(() => env.Sandbox)
    .key(hash)
    .get();
  if (grant) remember(hash, now, grant);
  else known.delete(hash);
  return grant;
}

/** Compares with every one of the operator's keys, so that the time taken tells nothing of any key's length or place. */
export async function holderOf(env: Env, hash: string, mayBeTenants = true): Promise<Caller> {
  if (keysOf(env).filter((key) => secretsEqual(hash, hashOfKey(key))).length > 0) {
    remember(hash, Date.now());
    return { keyId: `operator_${hash.slice(0, 4)}` };
  }
  const grant = mayBeTenants && (await grantOf(env, hash));
  if (!grant)
    throw new SandloftError(
      "UNAUTHORIZED",
      "The API key is wrong. Use SANDLOFT_API_KEY, or a tenant's key that has not been revoked.",
    );
  if (grant.expires === undefined || grant.expires > Date.now()) return grant;
  throw new SandloftError("UNAUTHORIZED", `The API key expired at ${iso(grant.expires)}.`);
}

/** For what anybody may try, by the address that it comes from. */
export function countAttempt(env: Env, request: Request): Promise<void> {
  return spend(
    env.SANDLOFT_KEY_LIMIT,
    request.headers.get("cf-connecting-ip") ?? "",
    "attempts have come from this address",
  );
}

/** A guess is counted before it is checked, so that one over the limit learns nothing even if it is right. */
export async function gatewayOfKey(env: Env, request: Request, key: string | undefined): Promise<Gateway> {
  if (keysOf(env) && !key)
    throw new SandloftError("UNAUTHORIZED", 'The API key is missing. Send "Authorization: Bearer <SANDLOFT_API_KEY>".');
  const hash = hashOfKey(key ?? "");
  if (!known.has(hash)) await countAttempt(env, request);
  const holder = await holderOf(env, hash, TENANT_KEY.test(key ?? ""));
  const tenant = request.headers.get(TENANT_HEADER) ?? holder.tenant;
  if (tenant !== undefined && tenant !== holder.tenant) {
    if (holder.scopes) throw new SandloftError("FORBIDDEN", "Only the operator's key can act for another tenant.");
    if (!tenantId.safeParse(tenant).success || !(await grantOf(env, presenceOf(tenant))))
      throw noTenant(tenant.slice(0, 100));
  }
  return new Gateway(env, { ...holder, tenant, requestId: requestIdOf(request) });
}

/** A token is only passed on, to the tenant that it names, since its sandbox alone can check it. */
export function gatewayOfToken(env: Env, request: Request, token: string, face?: string): Gateway {
  const tenant = claimsOf(token)?.tenant;
  if ((request.headers.get(TENANT_HEADER) ?? tenant) !== tenant)
    throw new SandloftError("UNAUTHORIZED", "The token is not one of that tenant's.");
  return new Gateway(env, { token, face, tenant, requestId: requestIdOf(request) });
}

export async function gatewayOf(env: Env, request: Request, queryToken?: string): Promise<Gateway> {
  const given = bearerOf(request);
  const token = given ?? queryToken;
  if (token?.startsWith(TOKEN_PREFIX) && /^[\w.-]+$/.test(token) && keysOf(env))
    return gatewayOfToken(env, request, token);
  // URLs are logged, so a key is never taken from one.
  return gatewayOfKey(env, request, given);
}
