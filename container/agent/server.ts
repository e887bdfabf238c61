import http from "node:http";
import type { Server } from "bun";
import { Hono } from "hono";
import { secretsEqual } from "../../src/protocol/bytes.ts";
import { kernelOperations } from "../../src/protocol/code.ts";
import { errorResponse, SandloftError } from "../../src/protocol/errors.ts";
import { jobRunnerOperations } from "../../src/protocol/jobs.ts";
import { LIMITS, MiB } from "../../src/protocol/limits.ts";
import { agentOperations } from "../../src/protocol/operations.ts";
import { answerErrors, serve } from "../../src/protocol/serve.ts";
import { HEADER, PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { Buckets } from "./buckets/buckets.ts";
import { Cancellations } from "./cancellations.ts";
import { execHandlers } from "./commands/exec.ts";
import { Jobs } from "./commands/jobs.ts";
import type { BackgroundProcess } from "./commands/process.ts";
import { processHandlers } from "./commands/processes.ts";
import { Sessions } from "./commands/sessions.ts";
import { Supervisor } from "./commands/supervisor.ts";
import type { Environment } from "./environment.ts";
import { fileHandlers, onPath } from "./files/handlers.ts";
import { search } from "./files/search.ts";
import { type Gate, refusal } from "./gate.ts";
import { Contexts } from "./kernels/contexts.ts";
import { kernelHandlers } from "./kernels/handlers.ts";
import { SeenCalls } from "./once.ts";
import { proxy } from "./ports/proxy.ts";
import { tunnel } from "./ports/tunnel.ts";
import { type Peer, upgrader, websocket } from "./sockets.ts";
import { serveSync } from "./sync/routes.ts";
import { terminalPeers } from "./terminals.ts";
import { withCheckedBody } from "./upload.ts";

export interface AgentOptions {
  port: number;
  tokenHash: string;
  gate: Gate;
  environment: Environment;
}

/**
 * A call whose body is a stream has its JSON in the URL, where percent-encoding can triple it. Bun's own limit on a
 * request's head is 16 KiB. It reserves no memory for a higher one.
 */
const MAX_HEAD_BYTES = 3 * LIMITS.jsonBytes + MiB;

/** See `HEADER.empty`. A reply to HEAD cannot be given a body, so its connection is not reused. */
function padded(request: Request, response: Response): Response {
  const { status, headers } = response;
  if (request.method === "HEAD") headers.set("connection", "close");
  if (request.method === "HEAD" || !([204, 205, 304].includes(status) || headers.get(HEADER.length) === "0")) {
    return response;
  }
  headers.set(HEADER.empty, String(status));
  headers.delete("content-length");
  return new Response("-", { headers });
}

export function startAgent({ port, tokenHash, gate, environment }: AgentOptions): Server<Peer> {
  const sessions = new Sessions(environment);
  const cancellations = new Cancellations();
  const processes = new Map<string, BackgroundProcess>();
  const supervisor = new Supervisor(sessions, processes, gate);
  const jobs = new Jobs(sessions);
  const contexts = new Contexts(environment);
  const buckets = new Buckets();
  const seen = new SeenCalls();
  const upgrade = upgrader(() => server);
  const terminal = terminalPeers(sessions);
  const app = new Hono<{ Bindings: object }>();
  answerErrors(app);
  serveSync(app, { gate, environment, supervisor, jobs, contexts, buckets, tokenHash });
  serve(app, agentOperations, {
    ...execHandlers(sessions, cancellations, jobs),
    ...processHandlers(sessions, processes),
    ...fileHandlers(sessions),
    search: (input, { signal }) =>
      onPath(sessions.resolve(input.path ?? ".", input.session), (path) => search(path, input, signal)),
    terminal: (options, request) => upgrade(request, terminal(options)),
    tunnel: ({ port }, request) => tunnel(port, request, upgrade, supervisor.hasPort(port)),
  });
  serve(app, jobRunnerOperations, {
    runJob(input) {
      jobs.start(input);
      return {};
    },
  });
  serve(app, kernelOperations, kernelHandlers(contexts, cancellations, sessions));

  function route(request: Request): Response | Promise<Response> {
    const token = request.headers.get(HEADER.token) ?? "";
    if (!secretsEqual(Bun.SHA256.hash(token, "hex"), tokenHash)) {
      return errorResponse(new SandloftError("UNAUTHORIZED", "Only this sandbox's own object may call its agent."));
    }
    const call = request.headers.get(HEADER.call);
    if (call !== null && !seen.isFirst(call)) return refusal("repeated");
    const target = request.headers.get(HEADER.target);
    if (target !== null) return gate.admit(request, () => proxy(withCheckedBody(request), JSON.parse(target), upgrade));
    const fromObjectItself = request.url.startsWith("/sync/", request.url.indexOf("/", "http://".length));
    return fromObjectItself
      ? app.fetch(request, {})
      : gate.admit(request, () => app.fetch(withCheckedBody(request), {}));
  }

  // Bun.serve has no option for this, and follows the setting of node:http.
  Object.assign(http, { maxHeaderSize: MAX_HEAD_BYTES });
  const server: Server<Peer> = Bun.serve<Peer>({
    port,
    hostname: "0.0.0.0",
    development: false,
    idleTimeout: 0,
    maxRequestBodySize: Number.MAX_SAFE_INTEGER,
    websocket,
    async fetch(request) {
      const response = padded(request, await route(request));
      response.headers.set(HEADER.protocol, String(PROTOCOL_VERSION));
      return response;
    },
  });
  return server;
}
