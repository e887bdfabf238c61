import { Hono } from "hono";
import type { KeyValues } from "../contracts/database.ts";
import type { Peers } from "../contracts/peers.ts";
import { catalogOperations } from "../protocol/catalog.ts";
import { failedWith } from "../protocol/errors.ts";
import { answerErrors, serve } from "../protocol/serve.ts";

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

  async #describe<K extends Kind>(kind: K, name: string): Promise<Info<K> | undefined> {
    try {
      return (await this.peers[kind](name).info()) as Info<K>;
    } catch (error) {
      if (failedWith(error, "TEMPLATE_NOT_FOUND", "VOLUME_NOT_FOUND")) return undefined;
      throw error;
    }
  }
}

const routes = new Hono<{ Bindings: Catalog }>();
answerErrors(routes);
serve(routes, catalogOperations, {
  createTemplate: ({ name, sandbox, checkpoint }, _request, catalog) =>
    catalog.add("template", name, () => catalog.peers.template(name).create(sandbox, checkpoint)),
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
