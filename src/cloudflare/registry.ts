import { DurableObject } from "cloudflare:workers";
import type { Fleet, ListQuery, StorageReport } from "../contracts/fleet.ts";
import { RegistryCore } from "../fleet/registry.ts";
import { serveFleet } from "../fleet/routes.ts";
import { CALLER } from "./address.ts";
import type { SandboxNamespace } from "./namespace.ts";
import { bindingsOf, namespaceOf } from "./namespace.ts";
import type { AssignCall } from "./peers.ts";
import { peersIn } from "./peers.ts";
import { platformOf } from "./platform.ts";
import { afterUpload } from "./unread.ts";

/** The object that lists all sandboxes, caps how many run, and sums their costs. Bind it under the name `Registry`. */
export class Registry extends DurableObject<{ Sandbox: SandboxNamespace }> {
  readonly #core: RegistryCore;

  constructor(ctx: DurableObjectState, env: { Sandbox: SandboxNamespace }) {
    super(ctx, env);
    const peers = peersIn(
      () => env.Sandbox,
      undefined,
      (objectId) => namespaceOf(objectId, bindingsOf(env), bindingsOf(ctx.exports)),
    );
    this.#core = new RegistryCore(platformOf(ctx, env, peers), (url, init) => fetch(url, init));
  }

  override async fetch(request: Request): Promise<Response> {
    return afterUpload(request, serveFleet(request, this.#core, JSON.parse(request.headers.get(CALLER) ?? "{}")));
  }

  override alarm(): Promise<void> {
    return this.#core.ring();
  }

  report(...args: Parameters<Fleet["report"]>): ReturnType<Fleet["report"]> {
    return this.#core.report(...args);
  }

  reportStorage(report: StorageReport): Promise<void> {
    return this.#core.reportStorage(report);
  }

  list(query: ListQuery): ReturnType<Fleet["list"]> {
    return this.#core.list(query);
  }

  assign(...[fit, fallback, _key, idempotency]: AssignCall): ReturnType<Fleet["assign"]> {
    return this.#core.assign(fit, fallback, idempotency);
  }
}
