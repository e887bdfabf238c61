import { Hono } from "hono";
import type { KeyValues } from "../contracts/database.ts";
import type { CatalogPeer, Exportable, Peers } from "../contracts/peers.ts";
import type { Platform } from "../contracts/platform.ts";
import type { TemplateInfo } from "../protocol/catalog.ts";
import { catalogOperations } from "../protocol/catalog.ts";
import { failedWith, ignoring } from "../protocol/errors.ts";
import type { ImportPart } from "../protocol/export.ts";
import { EXPORT_TYPE } from "../protocol/export.ts";
import type { Handlers } from "../protocol/serve.ts";
import { answerErrors, serve, wantsEvents } from "../protocol/serve.ts";
import { EVENT_HEADERS } from "../protocol/sse.ts";
import { noTenant } from "../protocol/tenants.ts";
import type { Caller } from "../protocol/tokens.ts";
import { audited, Trail } from "./audit-trail.ts";
import { presenceOf } from "./key.ts";
import { Notes } from "./notes.ts";

const PAGE = 100;

type Kind = "template" | "volume";
type Info<K extends Kind> = Awaited<ReturnType<ReturnType<Peers[K]>["info"]>>;

/**
 * The names of templates and volumes. A name is added before its object is filled, and removed after that is emptied.
 * So a crash can leave a name with nothing behind it, which a listing skips, but never the reverse.
 */
export class Catalog implements CatalogPeer {
  readonly peers: Peers;
  private readonly names: KeyValues;
  readonly #trail: Trail;
  readonly #notes: Notes;

  constructor(private readonly platform: Pick<Platform, "tenant" | "database" | "peers" | "clock" | "config">) {
    [this.peers, this.names, this.#trail] = [platform.peers, platform.database.kv, new Trail(platform)];
    this.#notes = new Notes(this.names);
  }

  /** Serves `/templates` and `/volumes`, as they stand under `/v1`. */
  async serve(request: Request, caller: Caller = {}): Promise<Response> {
    return routes.fetch(request, { catalog: this, caller, trail: this.#trail });
  }

  /** The name comes first and goes last, as in `add`. */
  async share(name: string, shared: boolean): Promise<TemplateInfo> {
    if (shared && this.platform.tenant === undefined && this.names.get(`template:${name}`))
      this.names.put(`shared:${name}`, true);
    const info = await this.peers.template(name).share(shared);
    if (!shared) this.names.delete(`shared:${name}`);
    return info;
  }

  async sharedNames(cursor: string): Promise<string[]> {
    return this.#page("shared", cursor);
  }

  async removeAll(): Promise<void> {
    for (const kind of ["template", "volume"] as const) {
      for (let names = this.#page(kind, ""); names.length > 0; names = this.#page(kind, "")) {
        for (const name of names) {
          await this.peers[kind](name).delete().catch(ignoring("TEMPLATE_NOT_FOUND", "VOLUME_NOT_FOUND"));
          this.names.delete(`${kind}:${name}`);
        }
      }
    }
    await this.#trail.flush();
    await this.platform.database.deleteAll();
  }

  #page(kind: Kind | "shared", cursor: string): string[] {
    const keys = this.names.list({ prefix: `${kind}:`, startAfter: `${kind}:${cursor}`, limit: PAGE });
    return Array.from(keys, ([key]) => key.slice(kind.length + 1));
  }

  async note(key: string): Promise<unknown> {
    return this.#notes.get(key);
  }

  async notes(prefix: string): Promise<[string, unknown][]> {
    return this.#notes.list(prefix);
  }

  async writeNotes(changes: Record<string, unknown>): Promise<void> {
    await this.#requireTenant();
    this.#notes.write(changes);
  }

  async sign(text: string): Promise<string> {
    await this.#requireTenant();
    return this.#notes.sign(text);
  }

  async isSigned(text: string, signature: string): Promise<boolean> {
    return this.#notes.isSigned(text, signature);
  }

  /** A Worker may name any tenant, and nothing would ever delete what it made for one that is gone. */
  async #requireTenant(): Promise<void> {
    const { tenant } = this.platform;
    if (tenant !== undefined && !(await this.peers.key(presenceOf(tenant)).get())) throw noTenant(tenant);
  }

  async add<T>(kind: Kind, name: string, create: () => Promise<T>): Promise<T> {
    await this.#requireTenant();
    this.names.put(`${kind}:${name}`, true);
    try {
      const created = await create();
      // A delete of the same name may have removed it meanwhile.
      this.names.put(`${kind}:${name}`, true);
      return created;
    } catch (error) {
      if (!(await this.#describe(kind, name))) this.names.delete(`${kind}:${name}`);
      throw error;
    }
  }

  async remove(kind: Kind, name: string): Promise<void> {
    await this.peers[kind](name).delete();
    if (kind === "template") this.names.delete(`shared:${name}`);
    // A create of the same name may have come meanwhile.
    if (!(await this.#describe(kind, name))) this.names.delete(`${kind}:${name}`);
  }

  async list<K extends Kind>(kind: K, cursor = ""): Promise<{ items: Info<K>[]; cursor: string | null }> {
    const isBorrowing = kind === "template" && this.platform.tenant !== undefined;
    const shared = isBorrowing ? await this.peers.of(undefined).catalog().sharedNames(cursor) : [];
    const names = [...new Set([...this.#page(kind, cursor), ...shared])].sort().slice(0, PAGE);
    const items = await Promise.all(names.map((name) => this.#describe(kind, name)));
    return { items: items.filter((item) => item !== undefined), cursor: names[PAGE - 1] ?? null };
  }

  async visitAll(): Promise<void> {
    for (const kind of ["template", "volume"] as const) {
      for (let cursor: string | null = ""; cursor !== null; ) ({ cursor } = await this.list(kind, cursor));
    }
  }

  async #describe<K extends Kind>(kind: K, name: string): Promise<Info<K> | undefined> {
    try {
      return (await this.peers[kind](name).info()) as Info<K>;
    } catch (error) {
      if (failedWith(error, "TEMPLATE_NOT_FOUND", "VOLUME_NOT_FOUND")) return undefined;
      throw error;
    }
  }
}

async function exported(source: Exportable<unknown>): Promise<Response> {
  return new Response(await source.export(), { headers: { "content-type": EXPORT_TYPE } });
}

async function imported(
  catalog: Catalog,
  kind: Kind,
  { name, ...part }: ImportPart & { name: string },
  request: Request,
): Promise<Response> {
  const body = request.body ?? new Blob([]).stream();
  const info = await catalog.add<unknown>(kind, name, () => catalog.peers[kind](name).import(part, body));
  return info ? Response.json(info, { status: 201 }) : new Response(null, { status: 204 });
}

/** Variables often hold what a key that can only read is not meant to have. */
function shownTo({ scopes }: Caller, template: TemplateInfo): TemplateInfo {
  if (!scopes || scopes.includes("manage")) return template;
  const services = template.services.map((spec) => ({ ...spec, env: undefined }));
  return { ...template, settings: { ...template.settings, env: undefined }, services };
}

type Bindings = { catalog: Catalog; caller: Caller; trail: Trail };

const routes = new Hono<{ Bindings: Bindings }>();
answerErrors(routes);
const handlers: Handlers<typeof catalogOperations, Bindings> = {
  createTemplate: (
    { name, sandbox, checkpoint, keepNetwork, rebuild = false, steps, ...rest },
    _request,
    { catalog },
  ) =>
    catalog.add("template", name, async () => {
      const template = catalog.peers.template(name);
      if (sandbox !== undefined) return template.create(sandbox, checkpoint, keepNetwork);
      const info = await template.build(steps && { steps, ...rest }, rebuild);
      return Response.json(info, { status: info.status === "ready" ? 200 : 202 });
    }),
  async templateLogs({ name }, request, { catalog }) {
    const template = catalog.peers.template(name);
    return wantsEvents(request)
      ? new Response(await template.followLogs(), { headers: EVENT_HEADERS })
      : template.logs();
  },
  exportTemplate: (input, _request, { catalog }) => exported(catalog.peers.template(input.name)),
  importTemplate: (input, request, { catalog }) => imported(catalog, "template", input, request),
  exportVolume: (input, _request, { catalog }) => exported(catalog.peers.volume(input.name)),
  importVolume: (input, request, { catalog }) => imported(catalog, "volume", input, request),
  async listTemplates(input, _request, { catalog, caller }) {
    const { items, cursor } = await catalog.list("template", input.cursor);
    return { templates: items.map((each) => shownTo(caller, each)), cursor };
  },
  getTemplate: async ({ name }, _request, { catalog, caller }) =>
    shownTo(caller, await catalog.peers.template(name).info()),
  shareTemplate: ({ name, shared }, _request, { catalog }) => catalog.share(name, shared),
  deleteTemplate: ({ name }, _request, { catalog }) => catalog.remove("template", name),
  createVolume: ({ name }, _request, { catalog }) =>
    catalog.add("volume", name, () => catalog.peers.volume(name).create()),
  async listVolumes(input, _request, { catalog }) {
    const { items, cursor } = await catalog.list("volume", input.cursor);
    return { volumes: items, cursor };
  },
  getVolume: ({ name }, _request, { catalog }) => catalog.peers.volume(name).info(),
  deleteVolume: ({ name }, _request, { catalog }) => catalog.remove("volume", name),
};
serve(routes, catalogOperations, audited(catalogOperations, handlers));
