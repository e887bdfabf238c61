import { Hono } from "hono";
import { failedWith } from "../../protocol/errors.ts";
import { answerErrors, serve } from "../../protocol/serve.ts";
import { shelfOperations } from "../../protocol/shelves.ts";
import type { Peers } from "./peers.ts";

const PAGE = 100;

type Kind = "template" | "volume";
type Info<K extends Kind> = Awaited<ReturnType<ReturnType<Peers[K]>["info"]>>;

/**
 * The names of templates and volumes. A name is entered before its shelf is made and struck after the
 * shelf is deleted, so a crash can leave a name with no shelf, which a listing skips, but never the reverse.
 */
export class Catalog {
  constructor(
    private readonly storage: DurableObjectStorage,
    readonly peers: Peers,
  ) {}

  async enter<T>(kind: Kind, name: string, create: () => Promise<T>): Promise<T> {
    await this.storage.put(`${kind}:${name}`, true);
    try {
      const created = await create();
      // A delete of the same name may have struck it meanwhile.
      await this.storage.put(`${kind}:${name}`, true);
      return created;
    } catch (error) {
      if (!(await this.#describe(kind, name))) await this.storage.delete(`${kind}:${name}`);
      throw error;
    }
  }

  async strike(kind: Kind, name: string): Promise<void> {
    await this.peers[kind](name).delete();
    await this.storage.delete(`${kind}:${name}`);
  }

  async list<K extends Kind>(kind: K, cursor = ""): Promise<{ items: Info<K>[]; cursor: string | null }> {
    const keys = await this.storage.list({ prefix: `${kind}:`, startAfter: `${kind}:${cursor}`, limit: PAGE });
    const names = Array.from(keys.keys(), (key) => key.slice(kind.length + 1));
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

/** `/templates` and `/volumes`, as they stand under `/v1`. */
export const shelfRoutes = new Hono<{ Bindings: Catalog }>();
answerErrors(shelfRoutes);
serve(shelfRoutes, shelfOperations, {
  createTemplate: ({ name, sandbox, checkpoint }, _request, catalog) =>
    catalog.enter("template", name, () => catalog.peers.template(name).create(sandbox, checkpoint)),
  async listTemplates(input, _request, catalog) {
    const { items, cursor } = await catalog.list("template", input.cursor);
    return { templates: items, cursor };
  },
  getTemplate: ({ name }, _request, catalog) => catalog.peers.template(name).info(),
  deleteTemplate: ({ name }, _request, catalog) => catalog.strike("template", name),
  createVolume: ({ name }, _request, catalog) =>
    catalog.enter("volume", name, () => catalog.peers.volume(name).create()),
  async listVolumes(input, _request, catalog) {
    const { items, cursor } = await catalog.list("volume", input.cursor);
    return { volumes: items, cursor };
  },
  getVolume: ({ name }, _request, catalog) => catalog.peers.volume(name).info(),
  deleteVolume: ({ name }, _request, catalog) => catalog.strike("volume", name),
});
