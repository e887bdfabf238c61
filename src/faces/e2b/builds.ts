// E2B's template builds and tags.

import { type Context, Hono } from "hono";
import * as z from "zod";
import { encodeText } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { ignoring } from "../../protocol/errors.ts";
import { LIMITS } from "../../protocol/limits.ts";
import { readJson, validate } from "../../protocol/operation.ts";

import { recipe as recipeSchema } from "../../protocol/recipe.ts";
import { SIZES } from "../../protocol/settings.ts";
import { iso } from "../../protocol/time.ts";
import { INSTANCES } from "../../protocol/usage.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { E2bError, unsupported } from "./errors.ts";

import { step, Translation } from "./recipe.ts";
import { withHome } from "./requests.ts";
import { findTemplate, resolveTemplate } from "./snapshots.ts";
import { type Build, checkedTags, DEFAULT_TAG, parseName, Tags } from "./tags.ts";
import { describeUpload, readUpload, uploadsTooLarge } from "./uploads.ts";

/** What the default image can stand in for. */
const LIKE_DEFAULT = /^(e2bdev\/base|debian:(12|bookworm)|python:3(\.11)?|node:(24|lts)|oven\/bun)(-slim)?(:latest)?$/;
const PAGE = 100;

const request = z.object({
  name: z.string().max(256),
  tags: z.array(z.string()).nullish(),
  cpuCount: z.number().nullish(),
  memoryMB: z.number().nullish(),
  minFreeDiskMb: z.number().nullish(),
});
const start = z.object({
  fromImage: z.string().max(256).nullish(),
  fromTemplate: z.string().max(256).nullish(),
  fromImageRegistry: z.unknown().optional(),
  force: z.boolean().nullish(),
  steps: z.array(step).max(LIMITS.recipeSteps).default([]),
  startCmd: z.string().nullish(),
  readyCmd: z.string().nullish(),
});

function sizeFor({ cpuCount, memoryMB, minFreeDiskMb }: z.infer<typeof request>): string | undefined {
  if (!cpuCount && !memoryMB && !minFreeDiskMb) return undefined;
  const size = SIZES.filter((each) => each.startsWith("standard")).find((each) => {
    const { vcpu, memoryGiB, diskGB } = INSTANCES[each];
    // The default image takes up to 2 GB of the disk.
    return (
      vcpu >= (cpuCount ?? 0) && memoryGiB * 1024 >= (memoryMB ?? 0) && (diskGB - 2) * 1000 >= (minFreeDiskMb ?? 0)
    );
  });
  if (size) return size;
  throw unsupported("that size", "The largest has 4 CPUs, 12 GiB of memory and 20 GB of disk.");
}

/** No image can be pulled, so one of wrangler.toml or a template has to stand in, under the image's name. */
function baseOf(
  gateway: Gateway,
  { fromImage, fromTemplate }: z.infer<typeof start>,
): ReturnType<typeof resolveTemplate> {
  if (fromTemplate) return resolveTemplate(gateway, fromTemplate);
  const image = fromImage ?? "e2bdev/base";
  const standIn = image
    .toLowerCase()
    .replace(/:latest$/, "")
    .replace(/[^a-z0-9]+/g, "-");
  return resolveTemplate(gateway, standIn).catch((error) => {
    if (!(error instanceof E2bError)) throw error;
    if (image.startsWith("e2bdev/code-interpreter")) return resolveTemplate(gateway, "code-interpreter-v1");
    if (LIKE_DEFAULT.test(image)) return resolveTemplate(gateway, "base");
    const remedy = `Add it to wrangler.toml as the image ${standIn}, with Sandloft's agent in it, or begin from the base image.`;
    throw new E2bError(404, `Sandloft pulls no image, and has none for ${image}. ${remedy}`);
  });
}

async function begin(gateway: Gateway, build: Build, asked: z.infer<typeof start>): Promise<Build> {
  const base = await baseOf(gateway, asked);
  const translation = new Translation(base.defaults ?? {}, Boolean(base.settings.env?.PATH));
  let uploaded = 0;
  for (const [i, each] of asked.steps.entries()) {
    const archive = each.type === "COPY" ? await readUpload(gateway, each.filesHash ?? "") : undefined;
    uploaded += archive?.length ?? 0;
    if (uploaded > LIMITS.buildUploadBytes) throw uploadsTooLarge();
    translation.add(each, i + 1, archive?.toBase64());
  }
  const { startCmd, readyCmd } = asked;
  const { steps, origins, defaults } = translation;
  const recipe = validate(recipeSchema, {
    ...(base.from ? { from: base.from } : { image: base.settings.image }),
    size: build.size,
    persist: withHome(base.settings.persist),
    steps,
    services: startCmd || readyCmd ? [translation.service(startCmd || "true", readyCmd || "sleep 20")] : undefined,
  });
  // The same steps give the same template, which is then not built again. An archive's bytes differ with its times.
  const isForced = asked.force || asked.steps.some(({ force }) => force);
  const basis = JSON.stringify([
    build.name,
    asked.steps,
    { ...recipe, steps: undefined },
    base.edition,
    isForced && build.id,
  ]);
  const template = `${build.name.replace(/^[_-]+/, "").slice(0, 48) || "e2b"}.${hashOf(encodeText(basis)).slice(0, 12)}`;
  const begun = { ...build, template, from: base.from, defaults, origins };
  const earlier = await gateway.catalog.call("getTemplate", { name: template }).catch(ignoring("TEMPLATE_NOT_FOUND"));
  if (!earlier || earlier.status === "failed")
    await gateway.catalog.call("createTemplate", { ...recipe, name: template });
  return begun;
}

async function findBuild({ env: gateway, req }: Context<{ Bindings: Gateway }>): Promise<Build> {
  const build = await new Tags(gateway).build(req.param("build") ?? "");
  if (build && build.name === req.param("id")) return build;
  throw new E2bError(404, "There is no such build. It may have been replaced.");
}

export const builds = new Hono<{ Bindings: Gateway }>();

builds.post("/v3/templates", async ({ env: gateway, req, json }) => {
  const asked = await readJson(req.raw, request);
  const { name, tag } = parseName(asked.name);
  if (!/^[\w-]{1,128}$/.test(name)) throw new E2bError(400, 'A name has 1-128 letters, digits, "-" or "_".');
  if (await findTemplate(gateway, name))
    throw new E2bError(409, `'${name}' is the name of a snapshot or a template. Give the build another.`);
  const given = checkedTags([...(tag === undefined ? [] : [tag]), ...(asked.tags ?? [])]);
  const tags = given.length > 0 ? given : [DEFAULT_TAG];
  const build = { id: crypto.randomUUID(), name, tags, createdAt: Date.now(), size: sizeFor(asked) };
  await new Tags(gateway).keep(build);
  return json({ templateID: name, buildID: build.id, public: false, names: [name], aliases: [name], tags }, 202);
});

builds.get("/templates/:id/files/:hash{[0-9a-f]{16,128}}", async ({ env: gateway, req, json }) =>
  json(await describeUpload(gateway, new URL(req.url).origin, req.param("hash")), 201),
);

builds.post("/v2/templates/:id/builds/:build", async (context) => {
  const { env: gateway, req } = context;
  const [asked, waiting, tags] = [await readJson(req.raw, start), await findBuild(context), new Tags(gateway)];
  if (waiting.template || waiting.error) throw new E2bError(400, "This build has been started already.");
  if (asked.fromImageRegistry) throw unsupported("a registry's login", "It pulls no image: add one to wrangler.toml.");
  const build = await begin(gateway, waiting, asked).catch((error): Build => {
    if (error instanceof E2bError && error.status === 404) return { ...waiting, error: error.message };
    throw error;
  });
  await tags.keep(build);
  if (build.template) await tags.point(build.tags, build);
  await tags.tidy(build.name);
  return context.body(null, 202);
});

builds.get("/templates/:id/builds/:build/status", async (context) => {
  const { env: gateway, req } = context;
  const { id, name, template, createdAt, origins = [], error: refusal } = await findBuild(context);
  const common = { templateID: name, buildID: id, logs: [] };
  if (!template) {
    const reason = refusal && { message: refusal, step: "base", logEntries: [] };
    return context.json({ ...common, status: reason ? "error" : "waiting", logEntries: [], reason });
  }
  const { status, log } = await gateway.catalog.call("templateLogs", { name: template });
  const offset = validate(z.coerce.number().int().min(0).default(0), req.query("logsOffset"));
  // The last line may be unfinished.
  const lines = log
    .split("\n")
    .slice(0, -1)
    .slice(offset, offset + PAGE);
  const timestamp = iso(status === "building" ? Date.now() : createdAt);
  const logEntries = lines.map((message) => ({ timestamp, level: "info", message }));
  if (status !== "failed") {
    if (status === "ready" && lines.length === 0) await new Tags(gateway).tidy(name);
    return context.json({ ...common, status, logEntries, logs: lines });
  }
  const { error = "" } = await gateway.catalog.call("getTemplate", { name: template });
  const [, number, cause] = /^Step (\d+) of \d+ (.*)$/s.exec(error) ?? [];
  const step = number ? origins[Number(number) - 1] : error.startsWith("Keeping") ? "finalize" : "base";
  const reason = { message: number ? `Step ${step} ${cause}` : error, step, logEntries: [] };
  return context.json({ ...common, status: "error", logEntries, logs: lines, reason });
});

builds.post("/templates/tags", async ({ env: gateway, req, json }) => {
  const asked = await readJson(req.raw, z.object({ target: z.string().max(512), tags: z.array(z.string()).min(1) }));
  const [tags, wanted] = [new Tags(gateway), checkedTags(asked.tags)];
  const build = await tags.resolve(asked.target);
  if (!build) throw new E2bError(404, `template '${asked.target}' not found`);
  await tags.point(wanted, build);
  await tags.tidy(build.name);
  return json({ buildID: build.id, tags: wanted }, 201);
});

builds.delete("/templates/tags", async ({ env: gateway, req, body }) => {
  const asked = await readJson(req.raw, z.object({ name: z.string().max(256), tags: z.array(z.string()).min(1) }));
  const [tags, unwanted, { name, tag }] = [new Tags(gateway), checkedTags(asked.tags), parseName(asked.name)];
  if (tag !== undefined || unwanted.includes(DEFAULT_TAG))
    throw new E2bError(400, `Give a name without a tag. The tag "${DEFAULT_TAG}" goes only with its template.`);
  if ((await tags.of(name)).length === 0) throw new E2bError(404, `template '${name}' not found`);
  await tags.remove(name, unwanted);
  return body(null, 204);
});

builds.get("/templates/:id/tags", async ({ env: gateway, req, json }) => {
  const all = await new Tags(gateway).of(parseName(req.param("id")).name);
  if (all.length === 0) throw new E2bError(404, `template '${req.param("id")}' not found`);
  return json(all.map(([tag, { build, createdAt }]) => ({ tag, buildID: build, createdAt: iso(createdAt) })));
});
