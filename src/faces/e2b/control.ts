import { type Context, Hono } from "hono";
import * as z from "zod";
import type { ListQuery } from "../../contracts/fleet.ts";
import { ignoring } from "../../protocol/errors.ts";
import { KEY_SCOPES, readJson, validate } from "../../protocol/operation.ts";
import { type SettingsPatch, settingsPatch } from "../../protocol/settings.ts";
import { requireKeyScopes } from "../../protocol/tokens.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { builds } from "./builds.ts";
import { controlFailure, E2bError, failureResponse, unsupported } from "./errors.ts";
import type { E2bFacts } from "./facet.ts";
import { E2B, slotOf } from "./facet.ts";
import { egress, networkOf, shown } from "./network.ts";
import { START_SERVICE } from "./recipe.ts";
import { findSandbox, pageSize, refuseMemory, withHome } from "./requests.ts";
import { accessOf, cpuCountOf, detailOf, listedOf } from "./shapes.ts";
import { resolveTemplate, snapshots } from "./snapshots.ts";
import { dismissKeeper } from "./volume-access.ts";
import { storedName, volumes } from "./volumes.ts";

const DEFAULT_SECONDS = 300;
/** Until a new sandbox is up and its timeout begins, this deadline stands in, so that none is ever without one. */
const STARTING_SECONDS = 600;

const READY_SECONDS = 300;

const seconds = z
  .number()
  .min(0)
  .max(365 * 86_400);
const flag = z.boolean().nullish();
const texts = z.record(z.string(), z.string()).nullish();
const timed = z.object({ timeout: seconds.nullish(), memory: flag });

const creation = timed.extend({
  templateID: z.string().max(256).default("base"),
  metadata: texts,
  envVars: texts,
  allow_internet_access: flag,
  network: egress
    .extend({
      allowPublicTraffic: flag,
      maskRequestHost: z
        .string()
        .regex(/^([\w.:-]|\$\{PORT\}){1,255}$/, "must be a host")
        .nullish(),
      httpsPorts: z.array(z.int()).nullish(),
    })
    .nullish(),
  autoPause: flag,
  autoPauseMemory: flag,
  autoResume: z.object({ enabled: flag }).nullish(),
  volumeMounts: z.array(z.object({ name: z.string(), path: z.string() })).nullish(),
  mcp: z.unknown().optional(),
  iam: z.unknown().optional(),
});

/** Idleness never ends a sandbox before its timeout. It does end one that woke by itself, and so has none. */
function deadlineIn(timeout: number): SettingsPatch {
  const expiresAt = new Date(Date.now() + Math.max(timeout, 1) * 1000).toISOString();
  return { expiresAt, sleepAfter: Math.max(timeout + 1, DEFAULT_SECONDS) };
}

async function untilReady(api: SandboxApi): Promise<void> {
  const name = START_SERVICE;
  for (const giveUpAt = Date.now() + READY_SECONDS * 1000; ; ) {
    const service = await api.call("getService", { name, waitMs: 20_000 }).catch(ignoring("SERVICE_NOT_FOUND"));
    if (!service || service.status === "running" || service.status === "stopped") return;
    if (service.status !== "failing" && Date.now() < giveUpAt) continue;
    const { stdout, stderr } = await api.call("serviceLogs", { name });
    const what = service.status === "failing" ? "keeps failing" : `was not ready in ${READY_SECONDS} s`;
    throw new E2bError(400, `The template's start command ${what}: ${(stdout + stderr).slice(-500)}`);
  }
}

/** Wakes a sandbox and begins its timeout. With `keepLater`, a deadline that is further off stays. */
async function begin(
  gateway: Gateway,
  id: string,
  timeout: number | null | undefined,
  keepLater = false,
): Promise<object> {
  const api = gateway.api(id);
  const { expiresAt } = await api.call("wake", {});
  const sandbox = await findSandbox(gateway, id);
  if (sandbox.facts.hasStart) await untilReady(api);
  const deadline = deadlineIn(timeout ?? DEFAULT_SECONDS);
  if (!keepLater || !expiresAt || Date.parse(expiresAt) < Date.parse(deadline.expiresAt as string))
    await api.call("update", deadline);
  return accessOf(sandbox, gateway.env);
}

async function findRunning({ env: gateway, req }: Context<{ Bindings: Gateway }>): ReturnType<typeof findSandbox> {
  const sandbox = await findSandbox(gateway, req.param("id") ?? "");
  if (sandbox.info.state === "asleep")
    throw new E2bError(404, `sandbox "${sandbox.info.id}" is paused. Connect to it first.`);
  return sandbox;
}

/** E2B's control plane, under both of its path versions. */
export const control = new Hono<{ Bindings: Gateway }>();
control.onError((error) => failureResponse(controlFailure(error)));
control.use(({ env: gateway, req }, next) => {
  // Whoever is told of one sandbox is given its token, which can do everything there.
  const isListing = req.method === "GET" && /^(\/v2)?\/(sandboxes|snapshots)$/.test(req.path);
  requireKeyScopes(gateway.caller, "E2B's API", ...(isListing ? (["read"] as const) : KEY_SCOPES));
  return next();
});
control.route("/", builds);
control.route("/", snapshots);
control.route("/", volumes);

control.on("POST", ["/sandboxes", "/v2/sandboxes"], async (context) => {
  const { env: gateway, req } = context;
  const asked = await readJson(req.raw, creation);
  const { templateID, allow_internet_access: internet, volumeMounts } = asked;
  const network = asked.network ?? {};
  refuseMemory(asked.autoPauseMemory);
  if (asked.mcp) throw unsupported("the mcp option", "Its own MCP server is at /mcp.");
  if (asked.iam || network.httpsPorts?.length) throw unsupported("iam or httpsPorts", "Leave them out.");
  const { from, settings: inherited, defaults, hasStart } = await resolveTemplate(gateway, templateID);
  const settings = validate(settingsPatch, {
    ...inherited,
    persist: withHome(inherited.persist),
    keepSystem: true,
    keepVariables: true,
    destroyAfter: "never",
    ...deadlineIn((asked.timeout ?? DEFAULT_SECONDS) + STARTING_SECONDS),
    onExpire: asked.autoPause ? "sleep" : "destroy",
    autoWake: asked.autoResume?.enabled ?? false,
    env: { ...inherited.env, ...asked.envVars },
    labels: asked.metadata ?? {},
    network: networkOf(network, internet),
    volumes: volumeMounts?.map(({ name, path }) => ({ name: storedName(name), path })) ?? [],
  });
  // E2B's SDK asks for the internet unless it is told otherwise, which is no reason to drop a template's policy.
  if (settings.network === "open" && inherited.network) delete settings.network;
  const face = slotOf({
    templateID,
    defaults,
    hasStart,
    network: shown(network),
    allowInternetAccess: internet ?? undefined,
    allowPublicTraffic: network.allowPublicTraffic ?? true,
    maskRequestHost: network.maskRequestHost ?? undefined,
    volumeMounts: volumeMounts ?? undefined,
  });
  const repeat = { key: req.header("idempotency-key"), body: asked };
  for (const { name } of settings.volumes ?? []) await dismissKeeper(gateway, name);
  const { id } = await gateway.create(undefined, { settings, from, face }, repeat);
  // Frameworks work in /workspace as the default user. An image that lacks that user just keeps it root's.
  const handed = ["/workspace", ...(settings.volumes ?? []).map(({ path }) => path)];
  const handOver = gateway.api(id).exec({ argv: ["chown", `${defaults?.user ?? "user"}:`, ...handed] });
  const [access] = await Promise.all([begin(gateway, id, asked.timeout), handOver]).catch(async (error) => {
    // The caller never learns its ID.
    await gateway
      .api(id)
      .call("destroy", {})
      .catch(() => {});
    throw error;
  });
  return context.json(access, 201);
});

control.on(
  "POST",
  ["/sandboxes/:id/connect", "/v2/sandboxes/:id/connect", "/sandboxes/:id/resume"],
  async (context) => {
    const { timeout, memory } = await readJson(context.req.raw, timed);
    refuseMemory(memory);
    const { info } = await findSandbox(context.env, context.req.param("id"));
    return context.json(await begin(context.env, info.id, timeout, true), info.state === "asleep" ? 201 : 200);
  },
);

control.on("GET", ["/sandboxes", "/v2/sandboxes"], async (context) => {
  const { req } = context;
  const schema = z.object({
    state: z.array(z.enum(["running", "paused"])),
    metadata: z.string().max(16_384).default(""),
    startedAfter: z.iso.datetime({ offset: true }).optional(),
    template: z.string().optional(),
    order: z.enum(["asc", "desc"]).optional(),
    nextToken: z
      .string()
      .regex(/^\d{1,15}$/, "must be the token of an earlier page")
      .optional(),
  });
  const state =
    req.queries("state")?.flatMap((each) => each.split(",")) ?? (req.path === "/sandboxes" ? ["running"] : []);
  const asked = validate(schema, { ...req.query(), state });
  // Each key and value is escaped once more than a query needs.
  const again = (text: string): string => new URLSearchParams(`=${text.replaceAll("+", "%2B")}`).get("") ?? text;
  const labels: ListQuery["labels"] = Array.from(new URLSearchParams(asked.metadata), ([key, value]) => [
    again(key),
    again(value),
  ]);
  if (labels.length > 32) throw new E2bError(400, "metadata: at most 32 pairs can be asked for.");
  const states = asked.state.flatMap((each) =>
    each === "paused" ? (["asleep"] as const) : (["starting", "running", "stopping"] as const),
  );
  const { sandboxes, cursor } = await context.env.list({
    states: states.length > 0 ? states : undefined,
    labels,
    cursor: asked.nextToken,
    limit: pageSize(req.query("limit")),
    oldestFirst: asked.order === "asc",
    face: { name: E2B, group: asked.template },
    createdFrom: asked.startedAfter && new Date(asked.startedAfter).toISOString(),
  });
  if (cursor) context.header("x-next-token", cursor);
  return context.json(sandboxes.map((each) => listedOf(each, each.face?.facts as E2bFacts)));
});

control.get("/sandboxes/:id", async (context) =>
  context.json(detailOf(await findSandbox(context.env, context.req.param("id")), context.env.env)),
);

control.delete("/sandboxes/:id", async (context) => {
  const { info } = await findSandbox(context.env, context.req.param("id"));
  await context.env.api(info.id).call("destroy", {});
  return context.body(null, 204);
});

control.post("/sandboxes/:id/timeout", async (context) => {
  const { timeout } = await readJson(context.req.raw, z.object({ timeout: seconds }));
  await context.env.api((await findRunning(context)).info.id).call("update", deadlineIn(timeout));
  return context.body(null, 204);
});

control.post("/sandboxes/:id/pause", async (context) => {
  // Older SDKs ask for memory in every pause, so that cannot be refused. The disk is kept.
  await readJson(context.req.raw, timed);
  const { info } = await findSandbox(context.env, context.req.param("id"));
  const api = context.env.api(info.id);
  // First, so that a timeout which falls during the save cannot destroy what is being saved.
  await api.call("update", { expiresAt: null });
  if (info.state === "asleep") throw new E2bError(409, `sandbox "${info.id}" is already paused`);
  await api.call("sleep", {}).catch(async (error) => {
    const leftSeconds = (Date.parse(info.expiresAt ?? "") - Date.now()) / 1000;
    if (info.expiresAt) await api.call("update", deadlineIn(Math.max(leftSeconds, DEFAULT_SECONDS)));
    throw error;
  });
  return context.body(null, 204);
});

control.post("/sandboxes/:id/fork", async (context) => {
  const { env: gateway, req } = context;
  const { count, timeout } = await readJson(req.raw, timed.extend({ count: z.int().min(1).max(20).nullish() }));
  const { info, facts } = await findSandbox(gateway, req.param("id"));
  const copy = async (id: string): Promise<string> => {
    await gateway.countCreate();
    return (await gateway.peer(id).forkFor(slotOf(facts), deadlineIn(STARTING_SECONDS), gateway.caller)).id;
  };
  // The others are copies of the first, which is asleep. So all are of one moment, and the disk is captured once.
  const first = await copy(info.id);
  const others = Array.from({ length: (count ?? 1) - 1 }, () => copy(first));
  await Promise.allSettled(others);
  const forks = [Promise.resolve(first), ...others].map(async (made) => {
    try {
      return { sandbox: await begin(gateway, await made, timeout) };
    } catch (error) {
      await made.then((id) => gateway.api(id).call("destroy", {})).catch(() => {});
      const { status, message } = controlFailure(error);
      return { error: { code: status, message } };
    }
  });
  return context.json(await Promise.all(forks), 201);
});

control.put("/sandboxes/:id/network", async (context) => {
  const { allow_internet_access: internet, ...rules } = await readJson(
    context.req.raw,
    egress.extend({ allow_internet_access: flag }),
  );
  const { info, facts } = await findRunning(context);
  await context.env.api(info.id).call("update", { network: networkOf(rules, internet) });
  await context.env.peer(info.id).keepFacts(
    slotOf({
      ...facts,
      network: shown(rules),
      allowInternetAccess: internet ?? undefined,
    }),
  );
  return context.body(null, 204);
});

control.get("/sandboxes/:id/metrics", async (context) => {
  const { start = 0, end = Number.POSITIVE_INFINITY } = validate(
    z.object({ start: z.coerce.number().optional(), end: z.coerce.number().optional() }),
    context.req.query(),
  );
  const { info } = await findSandbox(context.env, context.req.param("id"));
  const { samples, vcpu, memoryTotalBytes, diskTotalBytes } = await context.env.api(info.id).call("metrics", {});
  const all = samples.map((sample) => ({
    timestamp: sample.at,
    timestampUnix: Math.floor(Date.parse(sample.at) / 1000),
    cpuCount: cpuCountOf(vcpu),
    cpuUsedPct: Math.min(100, sample.cpuPercent / cpuCountOf(vcpu)),
    memUsed: sample.memoryBytes,
    memTotal: memoryTotalBytes,
    memCache: sample.cacheBytes,
    diskUsed: sample.diskBytes,
    diskTotal: diskTotalBytes,
  }));
  return context.json(all.filter(({ timestampUnix }) => timestampUnix >= start && timestampUnix <= end));
});

control.all("*", ({ req }) => {
  const instead = req.path.startsWith("/secrets")
    ? "Put the value in a header rule."
    : "The docs list what is supported.";
  throw new E2bError(501, `Sandloft does not implement ${req.method} ${req.path.slice(0, 200)}. ${instead}`);
});
