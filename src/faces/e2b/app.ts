import { Hono } from "hono";
import { toPreview } from "../../cloudflare/previews.ts";
import { idProblem } from "../../protocol/ids.ts";
import { parseOpenHost } from "../../protocol/preview-host.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { Env } from "../gateway/gateway.ts";
import { control } from "./control.ts";
import { E2bError, failureResponse, insideFailure, notRunning } from "./errors.ts";
import { filesystem } from "./filesystem.ts";
import { apiOf, type InsideEnv } from "./inside.ts";
import { interpreter } from "./interpreter.ts";
import { processes } from "./processes.ts";
import { lookUp } from "./requests.ts";
import { download, signedApi, upload } from "./transfers.ts";

const [ENVD_PORT, INTERPRETER_PORT] = [49983, 49999];
const CONTROL_PATH = /^\/(v[23]\/)?(sandboxes|snapshots|templates|volumes|volumecontent|secrets)(\/|$)/;

const inside = new Hono<InsideEnv>();
inside.onError((error) => failureResponse(insideFailure(error)));
inside.notFound(({ req }) =>
  failureResponse(new E2bError(404, `There is no route for ${req.method} ${req.path.slice(0, 200)}.`)),
);
inside.get("/health", async ({ env: { env, id } }) => {
  if (((await lookUp(env, id))?.info.state ?? "asleep") === "asleep") throw notRunning();
  return new Response(null, { status: 204 });
});
inside.on(["GET", "POST"], "/files", async (context) => {
  const { env, req } = context;
  const api = req.header("x-access-token") && env.id ? apiOf(context) : await signedApi(env.env, req.raw, env.id);
  return (req.method === "POST" ? upload : download)(api, req.raw);
});
inside.route("/process.Process", processes);
inside.route("/filesystem.Filesystem", filesystem);
inside.route("/", interpreter);

/** A server of the user's. What fails on the way to it is worded as E2B's proxy would. */
async function toPort(request: Request, env: Env, id: string, port: number): Promise<Response> {
  const response = await toPreview(request, env.Sandbox, id);
  const code = response.headers.get(HEADER.refused);
  if (!code || code === "FORBIDDEN" || code === "APP_PAUSED" || response.headers.get("content-type")?.includes("html"))
    return response;
  const message =
    code === "SERVICE_NOT_RESPONDING" ? "The sandbox is running but port is not open" : "The sandbox was not found";
  return Response.json({ sandboxId: id, message, port, code: 502 }, { status: 502 });
}

/** Serves what E2B's SDKs send, and gives null for anything else. */
export function serveE2b(request: Request, env: Env): Response | Promise<Response> | null {
  const { hostname, pathname } = new URL(request.url);
  const host = parseOpenHost(hostname);
  const id = host?.id ?? request.headers.get("e2b-sandbox-id") ?? undefined;
  const port = host?.port ?? Number(request.headers.get("e2b-sandbox-port") ?? ENVD_PORT);
  if (id === undefined) {
    if (pathname === "/files") return inside.fetch(request, { env, id: "" });
    return CONTROL_PATH.test(pathname) ? control.fetch(request, env) : null;
  }
  if (idProblem(id)) return failureResponse(notRunning());
  if (port === ENVD_PORT || port === INTERPRETER_PORT) return inside.fetch(request, { env, id });
  // On the API's own host, a sandbox's page would share the dashboard's origin.
  return host
    ? toPort(request, env, id, port)
    : failureResponse(new E2bError(400, "Reach this port by the host that getHost gives."));
}
