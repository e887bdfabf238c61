// The HTTP API of Cloudflare's sandbox bridge, as it stands under `/v1`.

import { Hono } from "hono";
import * as z from "zod";
import { bindingsOf } from "../../cloudflare/namespace.ts";
import { encodeText, randomName, streamOf } from "../../protocol/bytes.ts";
import type { CommandEvent } from "../../protocol/commands.ts";
import { shellWord } from "../../protocol/commands.ts";
import { exposablePort } from "../../protocol/control.ts";
import { errorBody, failedWith, ignoring, SandloftError } from "../../protocol/errors.ts";
import { numeric } from "../../protocol/fields.ts";
import { readJson, validate } from "../../protocol/operation.ts";
import { isWithin, resolveFrom, tidied } from "../../protocol/paths.ts";
import { isUpgrade } from "../../protocol/serve.ts";
import { EVENT_HEADERS, HEARTBEAT } from "../../protocol/sse.ts";
import { BYTES, WORKSPACE } from "../../protocol/wire.ts";
import type { Subscription } from "../../sdk/routes.ts";
import { mountOf } from "../gateway/bucket-options.ts";
import type { Env } from "../gateway/gateway.ts";
import { tunnelOptions, tunnelsOf } from "../gateway/tunnels.ts";
import { aboutRoutes } from "./about.ts";
import { BridgeError, failureResponse } from "./errors.ts";
import { type Asked, type Bindings, CREATION, ensured, inside, OK, route } from "./route.ts";

const command = z.object({
  argv: z.array(z.string()).min(1),
  timeout_ms: z.int().min(1).nullish(),
  cwd: z.string().nullish(),
});
const sessionId = z
  .string()
  .regex(/^(?!.*\.\.)[\w.-]{1,128}$/, 'must be 1-128 letters, digits, ".", "_" or "-"')
  .optional();
const newSession = z.object({
  id: sessionId,
  cwd: z.string().optional(),
  env: z.record(z.string(), z.string()).optional(),
});

const mounting = z
  .object({
    mountPath: z.string(),
    bucket: z.string().optional(),
    binding: z.string().optional(),
    options: z.looseObject({}),
  })
  .refine(({ bucket, binding }) => (bucket === undefined) !== (binding === undefined), 'Give "bucket" or "binding"');

/** The absolute form of a path that lies in the workspace, and null for any other. */
export function resolveWorkspacePath(path: string): string | null {
  const whole = tidied(resolveFrom(WORKSPACE, path));
  return isWithin(whole, WORKSPACE) ? whole : null;
}

function inWorkspace(path: string): string {
  const whole = resolveWorkspacePath(path);
  if (whole) return whole;
  throw new BridgeError(403, "invalid_request", `The path must be ${WORKSPACE}, or lie under it.`);
}

function sessionOf({ req }: Asked, otherwise?: string): string | undefined {
  return validate(z.object({ "Session-Id": sessionId }), { "Session-Id": req.header("session-id") ?? otherwise })[
    "Session-Id"
  ];
}

function fileOf(context: Asked): { path: string; session: string | undefined } {
  return { path: inWorkspace(`/${context.req.param("path")}`), session: sessionOf(context) };
}

function portOf({ req }: Asked): number {
  return validate(z.object({ port: numeric(exposablePort) }), { port: req.param("port") }).port;
}

/** Clients decode each frame alone, and an event's text never ends inside a character. */
async function* framesOf(source: Subscription<Exclude<CommandEvent, { type: "error" }>>): AsyncGenerator<Uint8Array> {
  const frame = (event: string, data: string): Uint8Array => encodeText(`event: ${event}\ndata: ${data}\n\n`);
  const failure = (code: string, error: string): Uint8Array => frame("error", JSON.stringify({ error, code }));
  try {
    for await (const event of source) {
      if (event?.type === "stdout" || event?.type === "stderr")
        yield frame(event.type, encodeText(event.data).toBase64());
      else if (event?.type !== "exit") yield encodeText(HEARTBEAT);
      else
        return yield event.timedOut
          ? failure("exec_error", "The command reached its timeout, and was killed.")
          : frame("exit", JSON.stringify({ exit_code: event.exitCode }));
    }
    yield failure("exec_transport_error", "The output ended before the command did.");
  } catch (error) {
    yield failure("exec_transport_error", errorBody(error).message);
  }
}

const routes = new Hono<{ Bindings: Bindings }>();
routes.notFound(({ req }) =>
  failureResponse(
    new BridgeError(404, "not_found", `The bridge has no route for ${req.method} ${req.path.slice(0, 200)}.`),
    "",
  ),
);

routes.post(
  "/sandbox",
  route("pool_error", async ({ json }, gateway) => {
    // An ID that Sandloft chooses may come from the warm pool, but a tenant's would not be base 32.
    const named = gateway.caller.tenant === undefined ? undefined : randomName(26);
    return json({ id: (await gateway.create(named, CREATION, { key: undefined, body: undefined })).id });
  }),
);

routes.delete(
  "/sandbox/:id",
  route("pool_error", async ({ body }, gateway, id) => {
    await gateway.api(id).call("destroy", {}).catch(ignoring("SANDBOX_NOT_FOUND"));
    return body(null, 204);
  }),
);

routes.get(
  "/sandbox/:id/running",
  inside("pool_error", async ({ json }, api) =>
    json({ running: (await api.exec({ command: "true" })).exitCode === 0 }),
  ),
);

routes.post(
  "/sandbox/:id/exec",
  inside("exec_transport_error", async (context, api) => {
    const { argv, timeout_ms, cwd } = await readJson(context.req.raw, command);
    const input = {
      command: argv.map((word) => shellWord(word)).join(" "),
      timeoutMs: timeout_ms ?? undefined,
      cwd: cwd ? inWorkspace(cwd) : undefined,
      session: sessionOf(context),
    };
    const source = await api.subscribe("exec", input);
    return new Response(streamOf(framesOf(source), source.close), { headers: EVENT_HEADERS });
  }),
);

routes.get(
  "/sandbox/:id/file/:path{.+}",
  inside("exec_transport_error", async (context, api) => {
    const { body } = await api.send("readFile", fileOf(context)).catch((error) => {
      throw failedWith(error, "FILE_NOT_FOUND", "NOT_DIRECTORY")
        ? new BridgeError(404, "workspace_read_not_found", error.message)
        : error;
    });
    return new Response(body, { headers: { "content-type": BYTES } });
  }),
);

routes.put(
  "/sandbox/:id/file/:path{.+}",
  inside("workspace_archive_write_error", async (context, api) => {
    await api.call("writeFile", fileOf(context), { body: context.req.raw.body ?? new Uint8Array() });
    return context.json(OK);
  }),
);

routes.post(
  "/sandbox/:id/persist",
  inside("workspace_archive_read_error", async ({ req }, api) => {
    const names =
      req
        .query("excludes")
        ?.split(",")
        .map((name) => name.trim())
        .filter(Boolean) ?? [];
    if (names.some((name) => name.split("/").includes("..")))
      throw new BridgeError(400, "invalid_request", 'excludes: a path may not have "..".');
    const exclude = names.map((name) => `/${name.replace(/^\.?\//, "")}`);
    const { body } = await api.send("readArchive", { path: WORKSPACE, exclude, sparse: false });
    return new Response(body, { headers: { "content-type": BYTES } });
  }),
);

routes.post(
  "/sandbox/:id/hydrate",
  inside("workspace_archive_write_error", async ({ req, json }, api) => {
    if (!req.raw.body || req.header("content-length") === "0")
      throw new BridgeError(400, "invalid_request", "The body must be a tar archive, and is empty.");
    await api.call("writeArchive", { path: WORKSPACE }, { body: req.raw.body });
    return json(OK);
  }),
);

routes.post(
  "/sandbox/:id/session",
  inside("session_error", async ({ req, json }, api) =>
    json({ id: (await api.call("createSession", await readJson(req.raw, newSession))).id }),
  ),
);

routes.delete(
  "/sandbox/:id/session/:session",
  inside("session_error", async ({ req, json }, api) => {
    const id = req.param("session") ?? "";
    await api.call("deleteSession", { id });
    return json({ success: true, sessionId: id, timestamp: new Date().toISOString() });
  }),
);

routes.get(
  "/sandbox/:id/pty",
  route("exec_transport_error", async (context, gateway, id) => {
    const { req, env } = context;
    if (!isUpgrade(req.raw)) throw new BridgeError(400, "invalid_request", "This route needs a WebSocket upgrade.");
    // Without a session, each socket has a terminal of its own.
    const { cols = "80", rows = "24", shell } = req.query();
    const query = new URLSearchParams({
      cols,
      rows,
      ...(shell && { shell }),
      session: sessionOf(context, req.query("session")) ?? `pty-${randomName(10)}`,
    });
    await ensured(gateway, id, env.request.signal);
    const response = await gateway.toSandbox(id, `/terminal?${query}`, env.request);
    if (response.status === 101) return response;
    throw SandloftError.from((await response.json<{ error: unknown }>()).error);
  }),
);

routes.post(
  "/sandbox/:id/tunnel/:port",
  inside("tunnel_error", async (context, api) =>
    context.json(await tunnelsOf(api).get(portOf(context), await readJson(context.req.raw, tunnelOptions))),
  ),
);

routes.delete(
  "/sandbox/:id/tunnel/:port",
  inside("tunnel_error", async (context, api) => {
    await tunnelsOf(api).destroy(portOf(context));
    return context.body(null, 204);
  }),
);

routes.post(
  "/sandbox/:id/mount",
  route("mount_error", async ({ req, env, json }, gateway, id) => {
    const { mountPath, bucket, binding, options } = await readJson(req.raw, mounting);
    // The Worker's own credentials are not a tenant's to use.
    const mount = mountOf(
      bucket ?? binding ?? "",
      mountPath,
      options,
      gateway.caller.tenant ? {} : bindingsOf(env.env),
    );
    await (await ensured(gateway, id, env.request.signal)).call("mount", mount);
    return json(OK);
  }),
);

routes.post(
  "/sandbox/:id/unmount",
  inside("unmount_error", async ({ req, json }, api) => {
    await api.call("unmount", { path: (await readJson(req.raw, z.object({ mountPath: z.string() }))).mountPath });
    return json(OK);
  }),
);

routes.route(
  "/",
  aboutRoutes(() => routes.routes),
);

/** Serves a request for one of the bridge's routes, and gives null for any other. */
export function serveBridge(request: Request, env: Env, prefix = "/v1"): Response | Promise<Response> | null {
  const url = new URL(request.url);
  const path = url.pathname.startsWith(prefix) ? url.pathname.slice(prefix.length) : "";
  if (!/^\/(sandbox(\/|$)|pool\/.|openapi(\.json|\.html)?$)/.test(path)) return null;
  url.pathname = path;
  return routes.fetch(new Request(url, request), { env, request, prefix });
}
