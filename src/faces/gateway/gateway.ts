// How the faces reach objects. They share this, and know nothing of each other.

import { CALLER, internalRequest, stubOf } from "../../cloudflare/address.ts";
import { configOf } from "../../cloudflare/config.ts";
import type { SandboxNamespace } from "../../cloudflare/namespace.ts";
import { peersIn, registryOf } from "../../cloudflare/peers.ts";
import type { Creation, SandboxPeer } from "../../contracts/peers.ts";
import { encodeText, randomName } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import type { SandboxInfo } from "../../protocol/control.ts";
import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { fitOf } from "../../protocol/setting-effects.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { keyReused } from "../../sandbox/peer.ts";
import { SandboxApi } from "../../sdk/sandbox.ts";

export interface Env {
  Sandbox: SandboxNamespace;
  Registry?: unknown;
  SANDLOFT_API_KEY?: string;
  SANDLOFT_CORS_ORIGINS?: string;
  PREVIEW_HOSTNAME?: string;
}

/** Turns the platform's failures to reach an object into ours. */
export async function reaching<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof SandloftError) throw error;
    const message = `The object was reset during this call (${messageOf(error)}). Check what the call did before you repeat it.`;
    throw new SandloftError("OPERATION_INTERRUPTED", message);
  }
}

export function toSandbox(
  env: Env,
  id: string,
  path: string,
  init: RequestInit | Request,
  caller: Caller,
): Promise<Response> {
  const request = internalRequest("sandbox", path, init);
  request.headers.set(CALLER, JSON.stringify(caller));
  request.headers.delete("authorization");
  return reaching(() => stubOf(env.Sandbox, id).fetch(request));
}

export function sandboxApi(env: Env, id: string, caller: Caller = {}, signal?: AbortSignal): SandboxApi {
  return new SandboxApi((path, init) => {
    const body = typeof init.body === "string" ? encodeText(init.body) : init.body;
    // Without a length the object would take it for a stream, which costs a round trip and cannot be sent again.
    const length = body instanceof Uint8Array && { "content-length": String(body.length) };
    return toSandbox(env, id, path, { ...init, headers: { ...init.headers, ...length }, body, signal }, caller);
  });
}

export function peerOf(env: Env, id: string, locationHint?: DurableObjectLocationHint | null): SandboxPeer {
  return peersIn(() => env.Sandbox).sandbox(id, locationHint);
}

export function requireRegistry(env: Env): NonNullable<ReturnType<typeof registryOf>> {
  const registry = registryOf(env);
  if (registry) return registry;
  const message = 'This needs the Registry. Export it from "sandloft", and bind it under that name in wrangler.toml.';
  throw new SandloftError("NOT_SUPPORTED", message);
}

/** The same for two bodies that differ only in the order of their fields. */
function digestOfBody(body: unknown): string {
  const sorted = (_key: string, value: unknown): unknown =>
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return hashOf(encodeText(JSON.stringify(body, sorted)));
}

/**
 * Creates and starts a sandbox, or takes one from the warm pool. With the same `repeat.key` and the same `repeat.body`,
 * it leads to the same sandbox.
 */
export function createSandbox(
  env: Env,
  named: string | undefined,
  creation: Creation,
  repeat: { key: string | undefined; body: unknown },
): Promise<SandboxInfo> {
  const idempotency = repeat.key ? { key: hashOf(encodeText(repeat.key)), body: digestOfBody(repeat.body) } : undefined;
  const { settings, from } = creation;
  const fallback = named ?? idempotency?.key.slice(0, LIMITS.generatedId) ?? randomName(LIMITS.generatedId);
  return reaching(async () => {
    const plain = named === undefined && from === undefined && !settings.volumes?.length && !settings.locationHint;
    const fit = plain && configOf(env).fleet.pool.size > 0 ? fitOf(settings) : undefined;
    const assigned = fit || idempotency ? await registryOf(env)?.assign(fit, fallback, idempotency) : undefined;
    if (assigned?.reused) throw keyReused();
    const keyed = { ...creation, idempotencyKey: idempotency?.key, requestDigest: idempotency?.body };
    return peerOf(env, assigned?.id ?? fallback, settings.locationHint).create(keyed, assigned?.warm);
  });
}
