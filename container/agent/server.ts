import type { Server } from "bun";
import { Hono } from "hono";
import { secretsEqual } from "../../src/protocol/bytes.ts";
import { errorResponse, SandloftError } from "../../src/protocol/errors.ts";
import { agentOperations } from "../../src/protocol/operations.ts";
import { answerErrors, serve } from "../../src/protocol/serve.ts";
import { HEADER, PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { execHandlers } from "./commands/exec.ts";
import { processHandlers } from "./commands/processes.ts";
import { Sessions } from "./commands/sessions.ts";
import type { Environment } from "./environment.ts";
import { fileHandlers } from "./files/handlers.ts";
import type { Gate } from "./gate.ts";
import { serveSync } from "./sync/routes.ts";
import { type Attachment, terminalSockets } from "./terminals.ts";

export interface AgentOptions {
  port: number;
  tokenHash: string;
  gate: Gate;
  environment: Environment;
}

export function startAgent({ port, tokenHash, gate, environment }: AgentOptions): Server<Attachment> {
  const sessions = new Sessions(environment);
  const app = new Hono<{ Bindings: object }>();
  answerErrors(app);
  serveSync(app, gate, environment);
  serve(app, agentOperations, {
    ...execHandlers(sessions),
    ...processHandlers(sessions),
    ...fileHandlers(sessions),
    terminal(options, request) {
      const headers = { [HEADER.protocol]: String(PROTOCOL_VERSION) };
      // Bun has answered by itself after an upgrade, and drops this response.
      if (server.upgrade(request, { data: { options }, headers })) return new Response(null);
      throw new SandloftError("UPGRADE_REQUIRED", "A terminal needs a WebSocket upgrade request.");
    },
  });

  function route(request: Request): Response | Promise<Response> {
    const token = request.headers.get(HEADER.token) ?? "";
    if (!secretsEqual(Bun.SHA256.hash(token, "hex"), tokenHash)) {
      return errorResponse(new SandloftError("UNAUTHORIZED", "Only this sandbox's own object may call its agent."));
    }
    const fromObjectItself = request.url.startsWith("/sync/", request.url.indexOf("/", "http://".length));
    return fromObjectItself ? app.fetch(request, {}) : gate.admit(request, () => app.fetch(request, {}));
  }

  const server = Bun.serve<Attachment>({
    port,
    hostname: "0.0.0.0",
    development: false,
    idleTimeout: 0,
    maxRequestBodySize: Number.MAX_SAFE_INTEGER,
    websocket: terminalSockets(sessions),
    async fetch(request) {
      const response = await route(request);
      response.headers.set(HEADER.protocol, String(PROTOCOL_VERSION));
      return response;
    },
  });
  return server;
}
