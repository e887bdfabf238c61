// How the faces reach objects. They share this, and know nothing of each other.

import { getPath } from "hono/utils/url";
import { AUDIT, catalogOf, internalRequest, signed, stubOf, toCatalog } from "../../cloudflare/address.ts";
import { configOf } from "../../cloudflare/config.ts";
import { callerForEither } from "../../cloudflare/first-release.ts";
import type { SandboxNamespace } from "../../cloudflare/namespace.ts";
import { peersIn, reaching, registryOf } from "../../cloudflare/peers.ts";
import type { Fleet, ListQuery } from "../../contracts/fleet.ts";
import type { CatalogPeer, Creation, SandboxPeer } from "../../contracts/peers.ts";
import { createSandbox } from "../../fleet/creation.ts";
import { encodeText } from "../../protocol/bytes.ts";
import type { SandboxInfo } from "../../protocol/control.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { fleetOperations } from "../../protocol/fleet.ts";
import { scoped } from "../../protocol/tenancy.ts";
import type { Caller } from "../../protocol/tokens.ts";
import { requireKeyScopes } from "../../protocol/tokens.ts";
import { Routes } from "../../sdk/routes.ts";
import { SandboxApi } from "../../sdk/sandbox.ts";
import { spend } from "./rates.ts";

export interface Env {
  Sandbox: SandboxNamespace;
  Registry?: unknown;
  SANDLOFT_API_KEY?: string;
  SANDLOFT_CORS_ORIGINS?: string;
  SANDLOFT_KEY_LIMIT?: RateLimit;
  SANDLOFT_CREATE_LIMIT?: RateLimit;
  PREVIEW_HOSTNAME?: string;
}

/** A fork, or the first part of an import. */
function makesSandbox(request: Request): boolean {
  const path = getPath(request);
  return path === "/fork" || (path === "/import" && !Number(new URL(request.url).searchParams.get("offset")));
}

/** One caller's way to the objects. Every name that passes through it is one of that caller's tenant. */
export class Gateway {
  constructor(
    readonly env: Env,
    readonly caller: Caller,
  ) {}

  get catalog(): ReturnType<typeof catalogOf> {
    return catalogOf(this.env.Sandbox, this.caller);
  }

  get fleet(): Routes<typeof fleetOperations> {
    return new Routes(fleetOperations, (path, init) => this.toRegistry(path, init));
  }

  get catalogPeer(): CatalogPeer {
    return peersIn(() => this.env.Sandbox)
      .of(this.caller.tenant)
      .catalog();
  }

  peer(id: string): SandboxPeer {
    return peersIn(() => this.env.Sandbox)
      .of(this.caller.tenant)
      .sandbox(id);
  }

  api(id: string, signal?: AbortSignal): SandboxApi {
    return new SandboxApi((path, init) => {
      const body = typeof init.body === "string" ? encodeText(init.body) : init.body;
      // Without a length the object would take it for a stream, which costs a round trip and cannot be sent again.
      const length = body instanceof Uint8Array && { "content-length": String(body.length) };
      return this.toSandbox(id, path, { ...init, headers: { ...init.headers, ...length }, body, signal });
    });
  }

  async toSandbox(id: string, path: string, init: RequestInit | Request): Promise<Response> {
    const { env, caller } = this;
    const objectName = scoped(caller.tenant, id);
    const request = signed(internalRequest("sandbox", path, init), { ...callerForEither(caller), objectName });
    // A token is not checked yet, and a forged one must not use up its tenant's creates.
    if (env.SANDLOFT_CREATE_LIMIT && caller.token === undefined && makesSandbox(request)) await this.countCreate();
    return reaching(() => stubOf(env.Sandbox, objectName).fetch(request));
  }

  toCatalog(path: string, init: RequestInit | Request): Promise<Response> {
    return reaching(() => toCatalog(this.env.Sandbox, path, init, this.caller));
  }

  toAudit(path: string, init: RequestInit | Request): Promise<Response> {
    return reaching(() =>
      stubOf(this.env.Sandbox, AUDIT).fetch(signed(internalRequest("audit", path, init), this.caller)),
    );
  }

  toRegistry(path: string, init: RequestInit | Request): Promise<Response> {
    return reaching(() =>
      this.#registry.fetch(signed(new Request(`http://registry${path}`, init as RequestInit), this.caller)),
    );
  }

  /** Only the sandboxes that this caller's IDs name, unless the query has a `tenant` of its own. */
  list(query: ListQuery): ReturnType<Fleet["list"]> {
    return this.#registry.list({ tenant: this.caller.tenant ?? null, ...query });
  }

  async create(
    named: string | undefined,
    creation: Creation,
    repeat: Parameters<typeof createSandbox>[3],
  ): Promise<SandboxInfo> {
    const { env, caller } = this;
    requireKeyScopes(caller, "create", "manage");
    await this.countCreate();
    const reach = { peers: peersIn(() => env.Sandbox), fleet: registryOf(env), config: configOf(env) };
    return reaching(() => createSandbox(reach, named, { ...creation, by: caller }, repeat));
  }

  countCreate(): Promise<void> {
    return spend(this.env.SANDLOFT_CREATE_LIMIT, scoped(this.caller.tenant, "creates"), "sandboxes have been created");
  }

  get #registry(): NonNullable<ReturnType<typeof registryOf>> {
    const registry = registryOf(this.env);
    if (registry) return registry;
    const message = 'This needs the Registry. Export it from "sandloft", and bind it under that name in wrangler.toml.';
    throw new SandloftError("NOT_SUPPORTED", message);
  }
}
