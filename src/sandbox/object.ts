import { DurableObject } from "cloudflare:workers";
import { EGRESS_ORIGIN } from "../egress/proxy.ts";
import { afterUpload } from "../platform/unread.ts";
import type { EgressEntry } from "../protocol/network.ts";
import { type PreviewLabel, parseE2bHost, parsePreviewHost } from "../protocol/preview-host.ts";
import { ORIGINAL_URL, PREVIEW_ORIGIN, SANDBOX_ORIGIN, SHELVES_ORIGIN } from "./address.ts";
import { Core } from "./core.ts";
import type { Host } from "./host.ts";
import { previewFailure } from "./preview-page.ts";
import { sandboxRoutes } from "./routes.ts";
import { Catalog, shelfRoutes } from "./shelves/catalog.ts";
import { answerPeer, type PeerCall, type PeerReply, type Roles } from "./shelves/peers.ts";
import { Template } from "./shelves/template.ts";
import { Volume } from "./shelves/volume.ts";

/** A symbol, so that no field or method of a user's subclass can collide with it. */
export const core = Symbol("core");

/**
 * The Durable Object. By its name it is a sandbox, a template, a volume or the catalog of the last two,
 * so that a Worker needs one binding for them all.
 */
export class SandboxObject<Env = unknown> extends DurableObject<Env> {
  readonly [core]: Core;
  readonly #roles: Roles;
  readonly #catalog: Catalog;

  constructor(ctx: DurableObjectState, env: Env, host: Host) {
    super(ctx, env);
    this[core] = new Core(ctx, env, host);
    const { peers } = this[core].parts;
    this.#catalog = new Catalog(ctx.storage, peers);
    this.#roles = { sandbox: this[core], template: new Template(ctx, peers), volume: new Volume(ctx, peers) };
  }

  override async fetch(request: Request): Promise<Response> {
    const { url } = request;
    if (url.startsWith(`${SANDBOX_ORIGIN}/`))
      return afterUpload(request, sandboxRoutes.fetch(request, { core: this[core] }));
    if (url.startsWith(`${SHELVES_ORIGIN}/`)) return afterUpload(request, shelfRoutes.fetch(request, this.#catalog));
    if (url.startsWith(`${EGRESS_ORIGIN}/`)) return this[core].parts.egress.handle(request);
    return this.#preview(request);
  }

  override async alarm(): Promise<void> {
    await this[core].clock.ring();
  }

  /** For other objects of this class. */
  sandloftPeer(call: PeerCall): Promise<PeerReply> {
    return answerPeer(this.#roles, call);
  }

  /** For the proxy. */
  sandloftEgress(entry: EgressEntry, seq?: number): number {
    return this[core].parts.egress.record(entry, seq);
  }

  async #preview(inner: Request): Promise<Response> {
    const url = new URL(inner.headers.get(ORIGINAL_URL) ?? PREVIEW_ORIGIN);
    const {
      port = 0,
      token,
      id = "",
    }: Partial<PreviewLabel> = parsePreviewHost(url.hostname) ?? parseE2bHost(url.hostname) ?? {};
    const request = new Request(url, inner);
    request.headers.set("host", url.host);
    request.headers.set("x-forwarded-host", url.host);
    request.headers.set("x-forwarded-proto", url.protocol.slice(0, -1));
    request.headers.set("x-sandbox-name", id);
    try {
      const { previews } = this[core];
      return await (token ? previews.serve(port, token, request) : previews.serveE2b(port, request));
    } catch (error) {
      return afterUpload(request, previewFailure(error, request));
    }
  }
}

export function isInternal({ url }: Request): boolean {
  return [SANDBOX_ORIGIN, SHELVES_ORIGIN, PREVIEW_ORIGIN, EGRESS_ORIGIN].some((origin) => url.startsWith(`${origin}/`));
}
