import { Hono } from "hono";
import type { KeyValues } from "../contracts/database.ts";
import type { Exportable, Peers } from "../contracts/peers.ts";
import { catalogOperations } from "../protocol/catalog.ts";
import { failedWith } from "../protocol/errors.ts";
import type { ImportPart } from "../protocol/export.ts";
import { EXPORT_TYPE } from "../protocol/export.ts";
import { answerErrors, serve, wantsEvents } from "../protocol/serve.ts";
import { EVENT_HEADERS } from "../protocol/sse.ts";

const PAGE = 100;

type Kind = "template" | "volume";
type Info<K extends Kind> = Awaited<ReturnType<ReturnType<Peers[K]>["info"]>>;

/**
 * The names of templates and volumes. A name is added before its object is filled, and removed after that is emptied.
 * So a crash can leave a name with nothing behind it, which a listing skips, but never the reverse.
 */
export class Catalog {
  constructor(
    private readonly names: KeyValues,
    readonly peers: Peers,
  ) {}

  /** Serves `/templates` and `/volumes`, as they stand under `/v1`. */
  async serve(request: Request): Promise<Response> {
    return routes.fetch(request, this);
  }

  async add<T>(kind: Kind, name: string, create: () => Promise<T>): Promise<T> {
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
    // A create of the same name may have come meanwhile.
    if (!(await this.#describe(kind, name))) this.names.delete(`${kind}:${name}`);
  }

  async list<K extends Kind>(kind: K, cursor = ""): Promise<{ items: Info<K>[]; cursor: string | null }> {
    const keys = this.names.list({ prefix: `${kind}:`, startAfter: `${kind}:${cursor}`, limit: PAGE });
    const names = Array.from(keys, ([key]) => key.slice(kind.length + 1));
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

const routes = new Hono<{ Bindings: Catalog }>();
answerErrors(routes);
serve(routes, catalogOperations, {
  createTemplate: ({ name, sandbox, checkpoint, keepNetwork, rebuild = false, steps, ...rest }, _request, catalog) =>
    catalog.add("template", name, async () => {
      const template = catalog.peers.template(name);
      if (sandbox !== undefined) return template.create(sandbox, checkpoint, keepNetwork);
      const info = await template.build(steps && { steps, ...rest }, rebuild);
      return Response.json(info, { status: info.status === "ready" ? 200 : 202 });
    }),
  async templateLogs({ name }, request, catalog) {
    const template = catalog.peers.template(name);
    return wantsEvents(request)
      ? new Response(await template.followLogs(), { headers: EVENT_HEADERS })
      : template.logs();
  },
  exportTemplate: (input, _request, catalog) => exported(catalog.peers.template(input.name)),
  importTemplate: (input, request, catalog) => imported(catalog, "template", input, request),
  exportVolume: (input, _request, catalog) => exported(catalog.peers.volume(input.name)),
  importVolume: (input, request, catalog) => imported(catalog, "volume", input, request),
  async listTemplates(input, _request, catalog) {
    const { items, cursor } = await catalog.list("template", input.cursor);
    return { templates: items, cursor };
  },
  getTemplate: ({ name }, _request, catalog) => catalog.peers.template(name).info(),
  deleteTemplate: ({ name }, _request, catalog) => catalog.remove("template", name),
  createVolume: ({ name }, _request, catalog) => catalog.add("volume", name, () => catalog.peers.volume(name).create()),
  async listVolumes(input, _request, catalog) {
    const { items, cursor } = await catalog.list("volume", input.cursor);
    return { volumes: items, cursor };
  },
  getVolume: ({ name }, _request, catalog) => catalog.peers.volume(name).info(),
  deleteVolume: ({ name }, _request, catalog) => catalog.remove("volume", name),
});
