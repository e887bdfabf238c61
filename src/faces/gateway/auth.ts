import { listIn } from "../../cloudflare/config.ts";
import { encodeText, secretsEqual } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { TOKEN_PREFIX } from "../../protocol/tokens.ts";
import type { Env } from "./gateway.ts";

/** Several keys, with commas between, let one be replaced while the other is still in use. */
function keysOf(env: Env): string[] {
  const keys = listIn(env.SANDLOFT_API_KEY);
  if (keys.length > 0) return keys;
  const remedy = "Run `wrangler secret put SANDLOFT_API_KEY`, or for local use put that variable in .dev.vars.";
  throw new SandloftError("API_KEY_NOT_CONFIGURED", `No API key is configured, so every call is refused. ${remedy}`);
}

/** Compares hashes, and every key, so that the time taken tells nothing of any key's length or place. */
export function requireKey(env: Env, given: string | undefined): void {
  const hash = hashOf(encodeText(given ?? ""));
  const matches = keysOf(env).filter((key) => secretsEqual(hash, hashOf(encodeText(key))));
  if (matches.length > 0) return;
  const missing = 'The API key is missing. Send "Authorization: Bearer <SANDLOFT_API_KEY>".';
  throw new SandloftError("UNAUTHORIZED", given ? "The API key is wrong. Use SANDLOFT_API_KEY." : missing);
}

/** Checks an API key. A token is only passed on, since its sandbox alone can check it. */
export function callerOf(env: Env, request: Request, queryToken?: string): Caller {
  const given = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
  const token = given ?? queryToken;
  if (token?.startsWith(TOKEN_PREFIX) && /^[\w.-]+$/.test(token) && keysOf(env)) return { token };
  // URLs are logged, so the key is never taken from one.
  requireKey(env, given);
  return {};
}
