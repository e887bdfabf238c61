// How the faces reach objects. They share this, and know nothing of each other.
import type { SandboxNamespace } from "../platform/namespace.ts";
import { registryOf, variablesOf } from "../platform/variables.ts";
import { encodeText, randomName } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import type { RegistryStub } from "../protocol/fleet.ts";
import { LIMITS } from "../protocol/limits.ts";
import { fitOf } from "../protocol/settings.ts";
import { CALLER, SANDBOX_ORIGIN, stubOf } from "../sandbox/address.ts";
import type { Creation } from "../sandbox/configuration.ts";
import type { SandboxPeer } from "../sandbox/core.ts";
import { reach } from "../sandbox/shelves/peers.ts";
import { SandboxApi } from "../sdk/sandbox.ts";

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

export interface Caller {
  /** A sandbox token, for the object to check. Without one, the caller has shown the API key. */
  token?: string;
  /** The call is E2B's: only for a sandbox made through that face, and never answered from a sleeper's store. */
  e2b?: boolean;
}

export function toSandbox(env: Env, id: string, path: string, init: RequestInit, caller: Caller): Promise<Response> {
  const request = new Request(SANDBOX_ORIGIN + path, init);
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
  return reach(env.Sandbox, env.Sandbox.idFromName(id), "sandbox", locationHint);
}

export function requireRegistry(env: Env): RegistryStub {
  const registry = registryOf(env);
  if (registry) return registry;
  const message = 'This needs the Registry. Export it from "sandloft", and bind it under that name in wrangler.toml.';
  throw new SandloftError("NOT_SUPPORTED", message);
}

/** Creates and starts a sandbox, or takes one from the warm pool. The same `key` leads to the same sandbox. */
export function createSandbox(
  env: Env,
  named: string | undefined,
  creation: Creation,
  key?: string,
): Promise<SandboxInfo> {
  const idempotencyKey = key && hashOf(encodeText(key));
  const { settings, from } = creation;
  const fallback = named ?? (idempotencyKey?.slice(0, LIMITS.generatedId) || randomName(LIMITS.generatedId));
  return reaching(async () => {
    const plain = from === undefined && !settings.volumes?.length && !settings.locationHint;
    const { id, warm } =
      named === undefined && variablesOf(env).WARM_POOL_SIZE > 0
        ? await requireRegistry(env).assign(plain ? fitOf(settings) : undefined, fallback, idempotencyKey)
        : { id: fallback, warm: false };
    return peerOf(env, id, settings.locationHint).create(
      { ...creation, idempotencyKey: idempotencyKey || undefined },
      warm,
    );
  });
}
