import { Hono } from "hono";
import { toPreview } from "../../cloudflare/previews.ts";
import { secretsEqual } from "../../protocol/bytes.ts";
import { idProblem } from "../../protocol/ids.ts";
import { parseOpenHost } from "../../protocol/preview-host.ts";
import { bearerOf, claimsOf } from "../../protocol/tokens.ts";
import { HEADER } from "../../protocol/wire.ts";
import { gatewayOfKey } from "../gateway/auth.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { control } from "./control.ts";
import { controlFailure, E2bError, failureResponse, insideFailure, notRunning } from "./errors.ts";
import { filesystem } from "./filesystem.ts";
import { apiOf, type InsideEnv } from "./inside.ts";
import { interpreter } from "./interpreter.ts";
import { processes } from "./processes.ts";
import { lookUp, objectNameOf } from "./requests.ts";
import { download, signedApi, upload } from "./transfers.ts";
import { receiveUpload } from "./uploads.ts";
import { volumeContent } from "./volume-content.ts";

const [ENVD_PORT, INTERPRETER_PORT] = [49983, 49999];
const CONTROL_PATH = /^\/(v[23]\/)?(sandboxes|snapshots|templates|volumes|secrets)(\/|$)/;

const inside = new Hono<InsideEnv>();
inside.onError((error) => failureResponse(insideFailure(error)));
inside.notFound(({ req }) =>
  failureResponse(new E2bError(404, `There is no route for ${req.method} ${req.path.slice(0, 200)}.`)),
);
inside.get("/health", async ({ env: { env, id }, req }) => {
  const token = req.header("x-access-token") ?? "";
  const { tenant } = claimsOf(token) ?? {};
  const sandbox = await lookUp(new Gateway(env, { tenant }), id);
  if (!sandbox || sandbox.info.state === "asleep" || (tenant && !secretsEqual(token, sandbox.tokens.owner)))
    throw notRunning();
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

/** These are told as they are, since E2B's proxy has no words for them. */
const OWN_REFUSALS = ["FORBIDDEN", "APP_PAUSED", "PRIVATE_PREVIEW"];

/** Serves a request for a server of the user's, and gives null for any other. What fails on the way is worded as E2B's proxy would. */
export async function serveE2bPort(request: Request, env: Env): Promise<Response | null> {
  const { id, port } = parseOpenHost(new URL(request.url).hostname) ?? {};
  if (id === undefined || idProblem(id) || port === ENVD_PORT || port === INTERPRETER_PORT) return null;
  const response = await toPreview(request, env.Sandbox, objectNameOf(env, id));
  const code = response.headers.get(HEADER.refused);
  if (!code || OWN_REFUSALS.includes(code) || response.headers.get("content-type")?.includes("html")) return response;
  const message =
    code === "SERVICE_NOT_RESPONDING" ? "The sandbox is running but port is not open" : "The sandbox was not found";
  return Response.json(
    { sandboxId: id, message, port, code: 502 },
    { status: 502, headers: { [HEADER.refused]: code } },
  );
}

function serveControl(request: Request, env: Env): Promise<Response> {
  const key =
    request.headers.get("x-api-key") ?? bearerOf(request) ?? request.headers.get("authorization") ?? undefined;
  return gatewayOfKey(env, request, key).then(
    (gateway) => control.fetch(request, gateway),
    (error) => failureResponse(controlFailure(error)),
  );
}

/** Serves what E2B's SDKs send, and gives null for anything else. */
export function serveE2b(request: Request, env: Env): Response | Promise<Response> | null {
  const { hostname, pathname } = new URL(request.url);
  const host = parseOpenHost(hostname);
  const id = host?.id ?? request.headers.get("e2b-sandbox-id") ?? undefined;
  const port = host?.port ?? Number(request.headers.get("e2b-sandbox-port") ?? ENVD_PORT);
  if (id === undefined) {
    if (pathname === "/files") return inside.fetch(request, { env, id: "" });
    if (pathname.startsWith("/volumecontent/")) return volumeContent.fetch(request, env);
    const upload = request.method === "PUT" && /^\/templates\/uploads\/([0-9a-f]{16,128})$/.exec(pathname)?.[1];
    if (upload) return receiveUpload(request, env, upload).catch((error) => failureResponse(controlFailure(error)));
    return CONTROL_PATH.test(pathname) ? serveControl(request, env) : null;
  }
  if (idProblem(id)) return failureResponse(notRunning());
  if (port === ENVD_PORT || port === INTERPRETER_PORT) return inside.fetch(request, { env, id });
  // On the API's own host, a sandbox's page would share the dashboard's origin.
  return failureResponse(new E2bError(400, "Reach this port by the host that getHost gives."));
}
