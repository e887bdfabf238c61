// E2B's snapshots are our templates.

import { Hono } from "hono";
import * as z from "zod";
import { randomName } from "../../protocol/bytes.ts";
import type { TemplateInfo } from "../../protocol/catalog.ts";
import { ignoring } from "../../protocol/errors.ts";
import { storageName } from "../../protocol/fields.ts";
import { readJson, validate } from "../../protocol/operation.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { E2bError, unsupported } from "./errors.ts";
import type { Defaults } from "./facet.ts";
import { START_SERVICE } from "./recipe.ts";
import { findSandbox, pageSize, refuseMemory } from "./requests.ts";
import { parseName, Tags } from "./tags.ts";

const BUILT_IN = ["base", "code-interpreter-v1"];
/** The name of a template that one of E2B's builds made. */
const BUILT = /\.[0-9a-f]{12}$/;
const UNNAMED = "snapshot-";

/** An E2B name may have a team before it and a tag after it. */
function nameOf(id: string): string {
  return id.replace(/^.*\//, "").replace(/:default$/, "");
}

export async function findTemplate(gateway: Gateway, id: string): Promise<TemplateInfo | undefined> {
  if (!storageName.safeParse(nameOf(id)).success) return undefined;
  return gateway.catalog.call("getTemplate", { name: nameOf(id) }).catch(ignoring("TEMPLATE_NOT_FOUND"));
}

/** What a `templateID` stands for: the default image, a build, a snapshot, or an image of wrangler.toml. */
export async function resolveTemplate(
  gateway: Gateway,
  id: string,
): Promise<{ from?: string; settings: SettingsPatch; defaults?: Defaults; hasStart?: boolean; edition?: unknown }> {
  if (id === "base") return { settings: {} };
  const build = BUILT_IN.includes(id) ? undefined : await new Tags(gateway).resolve(id);
  const template = BUILT_IN.includes(id) ? undefined : await findTemplate(gateway, build?.template ?? id);
  if (template) {
    // Its settings are not known yet.
    if (build && template.status === "building" && !template.readyVersion)
      throw new E2bError(400, `template '${id}' is still being built`);
    const hasStart = template.services.some(({ name }) => name === START_SERVICE);
    const edition = [template.createdAt, template.readyVersion];
    return { from: template.name, settings: template.settings, defaults: build?.defaults, hasStart, edition };
  }
  // Any sandbox can say, and one that is only asked is never created.
  const images = await gateway.peer("-images").images();
  if (BUILT_IN.includes(id)) return { settings: images.includes("data") ? { image: "data" } : {} };
  if (images.includes(id)) return { settings: { image: id } };
  throw new E2bError(
    404,
    `template '${id}' not found. Use a snapshot, or one of: ${[...BUILT_IN, ...images].join(", ")}.`,
  );
}

function snapshotOf({ name }: TemplateInfo): object {
  return { snapshotID: `${name}:default`, names: name.startsWith(UNNAMED) ? [] : [`${name}:default`] };
}

export const snapshots = new Hono<{ Bindings: Gateway }>();

snapshots.post("/sandboxes/:id/snapshots", async (context) => {
  const { env: gateway, req } = context;
  const asked = await readJson(req.raw, z.object({ name: z.string().nullish(), memory: z.boolean().nullish() }));
  refuseMemory(asked.memory);
  const name = nameOf(asked.name ?? UNNAMED + randomName(16));
  if (name.includes(":")) throw unsupported("tags", "Give each snapshot a name of its own.");
  validate(z.object({ name: storageName }), { name });
  if ((await new Tags(gateway).of(name.toLowerCase())).length > 0)
    throw new E2bError(409, `'${name}' is the name of a build. Give the snapshot another.`);
  const { info } = await findSandbox(gateway, req.param("id"));
  return context.json(snapshotOf(await gateway.catalog.call("createTemplate", { name, sandbox: info.id })), 201);
});

snapshots.get("/snapshots", async (context) => {
  const { sandboxID, name, limit, nextToken } = context.req.query();
  const most = pageSize(limit);
  const found: TemplateInfo[] = [];
  for (let cursor: string | null | undefined = nextToken; cursor !== null && found.length <= most; ) {
    const page: { templates: TemplateInfo[]; cursor: string | null } = await context.env.catalog.call("listTemplates", {
      cursor,
    });
    found.push(
      ...page.templates.filter(
        (each) =>
          (sandboxID ? each.sandbox === sandboxID : !BUILT.test(each.name)) && (!name || each.name === nameOf(name)),
      ),
    );
    cursor = page.cursor;
  }
  if (found.length > most) context.header("x-next-token", found[most - 1]?.name);
  return context.json(found.slice(0, most).map(snapshotOf));
});

snapshots.delete("/templates/:id", async (context) => {
  const { env: gateway, req } = context;
  const [tags, { name }] = [new Tags(gateway), parseName(req.param("id"))];
  const tagged = (await tags.of(name)).map(([tag]) => tag);
  if (tagged.length > 0) {
    await tags.remove(name, tagged);
    return context.body(null, 204);
  }
  const template = await findTemplate(gateway, req.param("id"));
  if (!template) throw new E2bError(404, `template '${req.param("id")}' not found`);
  await gateway.catalog.call("deleteTemplate", { name: template.name });
  return context.body(null, 204);
});

snapshots.get("/templates/aliases/:alias", async (context) => {
  const [tags, alias] = [new Tags(context.env), context.req.param("alias")];
  const { name, tag } = parseName(alias);
  const isBuilt = (await tags.of(name)).some(([each]) => each === (tag ?? each));
  if (!isBuilt) await resolveTemplate(context.env, alias);
  return context.json({ templateID: isBuilt ? name : alias, public: false });
});
