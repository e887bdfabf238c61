import { DurableObject } from "cloudflare:workers";
import { Alias } from "../catalog/alias.ts";
import { AuditLog } from "../catalog/audit-log.ts";
import { Catalog } from "../catalog/catalog.ts";
import { Holders } from "../catalog/holders.ts";
import { Key } from "../catalog/key.ts";
import type { Host } from "../contracts/host.ts";
import type { SandboxPeer } from "../contracts/peers.ts";
import type { SandboxPlatform } from "../contracts/platform.ts";
import { errorResponse, SandloftError } from "../protocol/errors.ts";
import type { EgressEntry } from "../protocol/network.ts";
import type { Address } from "../protocol/tenancy.ts";
import { addressOf } from "../protocol/tenancy.ts";
import { HEADER } from "../protocol/wire.ts";
import { SandboxCore } from "../sandbox/sandbox.ts";
import { RECORD_KEY } from "../sandbox/state/records.ts";
import { hasSchema, readMeta } from "../store/database.ts";
import { Template } from "../templates/template.ts";
import { Volume } from "../volumes/volume.ts";
import type { ObjectRole, Route } from "./address.ts";
import { CALLER, originalOf, roleOf, routeOf } from "./address.ts";
import { ContainerMachine } from "./machine.ts";
import { serving } from "./memory.ts";
import type { SandboxNamespace } from "./namespace.ts";
import { bindingsOf, namespaceOf } from "./namespace.ts";
import { OAuthStore } from "./oauth-store.ts";
import type { PeerCall, PeerReply } from "./peers.ts";
import { answerPeer, peersIn } from "./peers.ts";
import { platformOf } from "./platform.ts";
import { routeToHandler } from "./proxy.ts";
import { afterUpload } from "./unread.ts";

/** Symbols, so that no field or method of a user's subclass can collide with them. */
export const core = Symbol("core");
export const ownNamespace = Symbol("ownNamespace");
export const serveHost = Symbol("serveHost");
export const learnName = Symbol("learnName");

type Built =
  | { kind: "sandbox"; peer: SandboxPeer; core: SandboxCore }
  | { kind: "template" | "volume" | "holders" | "oauth"; peer: { ring(): Promise<void> } }
  | { kind: "alias" | "key"; peer: Alias | Key }
  | { kind: "audit"; peer: AuditLog }
  | { kind: "catalog"; peer: Catalog };

function build(role: ObjectRole, platform: SandboxPlatform, host: Host): Built {
  switch (role.kind) {
    case "template":
      return { kind: role.kind, peer: new Template(role.name, platform) };
    case "volume":
      return { kind: role.kind, peer: new Volume(role.name, platform) };
    case "holders":
      return { kind: role.kind, peer: new Holders(platform) };
    case "alias":
      return { kind: role.kind, peer: new Alias(platform.database) };
    case "catalog":
      return { kind: role.kind, peer: new Catalog(platform) };
    case "key":
      return { kind: role.kind, peer: new Key(platform.database) };
    case "audit":
      return { kind: role.kind, peer: new AuditLog(platform) };
    case "oauth":
      return { kind: role.kind, peer: new OAuthStore(platform) };
    case "sandbox": {
      const core = new SandboxCore(platform, host);
      return { kind: role.kind, peer: core.peer, core };
    }
  }
}

/**
 * The Durable Object. Its name makes it a sandbox, a template, a volume, the catalog of the last two, an
 * alias, a key, the audit log, OAuth's store or the record of who holds each pack, so that a Worker needs one binding
 * for them all. It is built for that one role.
 */
export abstract class SandboxObject<Env = unknown> extends DurableObject<Env> {
  readonly #built: Built;
  #namespace: SandboxNamespace | undefined;
  #address: Address | undefined;

  constructor(ctx: DurableObjectState, env: Env, host: Host) {
    super(ctx, env);
    this[learnName](ctx.id.name);
    // An instance that was reached by its raw ID has only its record to go by, until a call brings its name.
    const address = (): Partial<Address> => {
      if (this.#address === undefined && hasSchema(ctx.storage)) {
        const { id, tenant } = readMeta<{ id: string; tenant?: string }>(ctx.storage, RECORD_KEY) ?? {};
        if (id !== undefined) this.#address = { name: id, tenant };
      }
      return this.#address ?? {};
    };
    const peers = peersIn(
      () => this[ownNamespace],
      () => address().tenant,
    );
    const machine = new ContainerMachine(ctx, String(bindingsOf(env).SANDLOFT_IMAGE_REVISION ?? ""));
    this.#built = build(
      roleOf(this.#address?.name),
      Object.assign(platformOf(ctx, env, peers, address), { machine }),
      host,
    );
  }

  [learnName](objectName: string | undefined): void {
    if (objectName !== undefined) this.#address ??= addressOf(objectName);
  }

  get [core](): SandboxCore {
    if (this.#built.kind === "sandbox") return this.#built.core;
    throw new SandloftError("VALIDATION_FAILED", `This object is a ${this.#built.kind}, and not a sandbox.`);
  }

  get [ownNamespace](): SandboxNamespace {
    this.#namespace ??= namespaceOf(this.ctx.id.toString(), bindingsOf(this.env), bindingsOf(this.ctx.exports));
    return this.#namespace;
  }

  /** Serves what is for the hosting class: a call of its own if there is `call`, and otherwise a visitor's request. */
  abstract [serveHost](request: Request, call?: string): Promise<Response>;

  override async fetch(request: Request): Promise<Response> {
    let route: Route | undefined;
    try {
      route = routeOf(request);
    } catch (error) {
      return afterUpload(request, errorResponse(error));
    }
    if (route === undefined) return this[serveHost](request);
    if (route === "sandbox")
      return afterUpload(
        request,
        serving(() => this.#serveApi(request)),
      );
    if ((this.#built.kind === "catalog" || this.#built.kind === "audit") && route === this.#built.kind)
      return afterUpload(request, this.#built.peer.serve(request, JSON.parse(request.headers.get(CALLER) ?? "{}")));
    if (route === "egress") return this.#serveOutbound(request);
    const original = originalOf(request);
    if (route === "host") return this[serveHost](original, new URL(request.url).searchParams.get("call") ?? "");
    const response = await this[core].preview(original);
    return response.headers.has(HEADER.refused) ? afterUpload(original, response) : response;
  }

  override async alarm(): Promise<void> {
    const built = this.#built;
    if (built.kind === "sandbox") await built.core.ring();
    else if ("ring" in built.peer) await built.peer.ring();
  }

  /** For other objects, and for the Worker's gateway. */
  sandloftPeer(call: PeerCall): Promise<PeerReply> {
    const built = this.#built;
    if (built.kind !== call.role) throw new TypeError(`This object is no ${call.role}.`);
    this[learnName](call.objectName);
    return answerPeer(built.peer, call);
  }

  /** For the proxy. */
  sandloftEgress(entry: EgressEntry, seq?: number): number {
    return this[core].views.egressLog.record(entry, seq);
  }

  async #serveApi(request: Request): Promise<Response> {
    const caller = request.headers.get(CALLER);
    if (caller === null)
      return errorResponse(new SandloftError("UNAUTHORIZED", "The request does not say who is calling."));
    const { objectName, ...who } = JSON.parse(caller);
    this[learnName](objectName);
    return this[core].serve(request, who);
  }

  /** For a class whose handlers the proxy cannot find by itself. */
  async #serveOutbound(inner: Request): Promise<Response> {
    const { routing } = this[core];
    if (!routing) return new Response("The sandbox's class has no outbound handlers now.", { status: 502 });
    const request = originalOf(inner, decodeURIComponent(new URL(inner.url).pathname.slice(1)));
    return routeToHandler(new Request(request, { redirect: "manual" }), this.env, this.ctx.id.toString(), routing);
  }
}
