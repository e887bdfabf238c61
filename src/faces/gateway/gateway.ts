// How the faces reach objects. They share this, and know nothing of each other.

import { CALLER, internalRequest, stubOf } from "../../cloudflare/address.ts";
import { configOf } from "../../cloudflare/config.ts";
import { callerForEither } from "../../cloudflare/first-release.ts";
import type { SandboxNamespace } from "../../cloudflare/namespace.ts";
import { peersIn, reaching, registryOf } from "../../cloudflare/peers.ts";
import type { Creation, SandboxPeer } from "../../contracts/peers.ts";
import { createSandbox } from "../../fleet/creation.ts";
import { encodeText } from "../../protocol/bytes.ts";
import type { SandboxInfo } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { SandboxApi } from "../../sdk/sandbox.ts";

export interface Env {
  Sandbox: SandboxNamespace;
  Registry?: unknown;
  SANDLOFT_API_KEY?: string;
  SANDLOFT_CORS_ORIGINS?: string;
  PREVIEW_HOSTNAME?: string;
}

export function toSandbox(
  env: Env,
  id: string,
  path: string,
  init: RequestInit | Request,
  caller: Caller,
): Promise<Response> {
  const request = internalRequest("sandbox", path, init);
  request.headers.set(CALLER, JSON.stringify(callerForEither(caller)));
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

/** `createSandbox`, with the Worker's bindings. */
export function create(
  env: Env,
  named: string | undefined,
  creation: Creation,
  repeat: Parameters<typeof createSandbox>[3],
): Promise<SandboxInfo> {
  const reach = { peers: peersIn(() => env.Sandbox), fleet: registryOf(env), config: configOf(env) };
  return reaching(() => createSandbox(reach, named, creation, repeat));
}
