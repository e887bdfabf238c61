// The server on a project's port. It stands in for wrangler's own proxy, which has two faults:
// - workerd notices that a client has gone only when the connection is reset, or a write fails. Clients and wrangler's
//   proxy both close in the ordinary way, so a Worker that has not begun its reply never hears of a hang-up.
// - If a reply's body breaks before workerd has sent its head, as when an object is reset just as a stream begins,
//   workerd drops the connection. That proxy then answers with a bare 500, which tells a client nothing.
import { once } from "node:events";
import {
  Agent,
  createServer,
  type IncomingMessage,
  type OutgoingMessage,
  request,
  type ServerResponse,
} from "node:http";
import { connect, type Socket } from "node:net";
import { IMPOSED, LIMITS_VARIABLE } from "../profile/limits.ts";

export interface Address {
  host: string;
  port: number;
}

export interface Backend {
  /** Where a request goes. It waits while the Worker reloads. */
  addressFor(path: string): Promise<Address>;
  /** Goes up whenever a reload begins. */
  readonly reloads: number;
  log(request: IncomingMessage, reply: IncomingMessage, to: Address, ms: number): void;
}

/** Above workerd's own limit, so that workerd decides what is too long. */
const MAX_HEAD_BYTES = 1024 * 1024;
/**
 * workerd closes a connection that has been idle for 15 s, which may count from as early as its last request, since a
 * reply can wait in the kernel's buffers. So a connection is reused only within twice this time of that request.
 */
const REUSE_MS = 4000;
const RESTARTED =
  "Your worker restarted mid-request. Please try sending the request again. " +
  "Only GET or HEAD requests are retried automatically.";
/** Headers that describe one connection or the framing on it, and so are not copied. */
const OF_ONE_REQUEST = /^(connection|keep-alive|expect|upgrade|trailer|content-length)$/i;
const OF_ONE_REPLY = /^(connection|keep-alive|transfer-encoding|trailer|content-length)$/i;
const REFUSED_BY_NODE = /[^\t\x20-\x7e\x80-\xff]/g;

const agent = new Agent({ keepAlive: true, timeout: REUSE_MS });

/** Names and values in turn. The length goes last, since Node garbles a Content-Disposition that follows it. */
function headersOf({ rawHeaders, headers }: IncomingMessage, except: RegExp): string[] {
  const kept = rawHeaders.flatMap((name, index) =>
    index % 2 === 1 || except.test(name) ? [] : [name, (rawHeaders[index + 1] ?? "").replace(REFUSED_BY_NODE, " ")],
  );
  const length = headers["content-length"];
  return length === undefined ? kept : [...kept, "Content-Length", length];
}

/** Sends the head at once. `flushHeaders` would encode its bytes as UTF-8 a second time. */
function sendHead(message: OutgoingMessage): void {
  message.write(Buffer.alloc(0));
}

function clientAddress({ headers, socket }: IncomingMessage): string[] {
  return headers["cf-connecting-ip"] || !socket.remoteAddress ? [] : ["CF-Connecting-IP", socket.remoteAddress];
}

function reset(socket: Socket | null): void {
  if (socket && !socket.destroyed) socket.resetAndDestroy();
}

/** The error that the client would have made of the same break a moment later, after the head. */
function answerInterrupted(outgoing: ServerResponse, cause: Error): void {
  const message = `The Worker's reply broke off (${cause.message}). Check what the call did before you repeat it.`;
  const body = JSON.stringify({ error: { code: "OPERATION_INTERRUPTED", message, context: {} } });
  outgoing.writeHead(409, { "content-type": "application/json" }).end(body);
}

async function forward(backend: Backend, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const { method, url: path = "/", headers, socket: client } = incoming;
  const to = await backend.addressFor(path);
  if (client.destroyed) return;
  const [began, reloads] = [performance.now(), backend.reloads];
  const hasBody = headers["transfer-encoding"] !== undefined || Number(headers["content-length"]) > 0;
  const isRead = method === "GET" || method === "HEAD";
  // Node would send a POST that has no length in chunks, and the Worker would take that for a body.
  const noBody = hasBody || isRead || headers["content-length"] ? [] : ["Content-Length", "0"];
  const upstream = request({
    ...to,
    method,
    path,
    headers: [...headersOf(incoming, OF_ONE_REQUEST), ...clientAddress(incoming), ...noBody],
    agent,
    maxHeaderSize: MAX_HEAD_BYTES,
    insecureHTTPParser: true,
  });
  upstream.maxHeadersCount = 0;

  let reply: IncomingMessage | undefined;
  const hangUp = (): void => {
    if (reply?.complete && incoming.complete) return;
    reset(upstream.socket);
    upstream.destroy();
  };
  client.once("close", hangUp);
  upstream.on("close", () => {
    client.off("close", hangUp);
    // The Worker may answer without reading the whole body, and a client cannot send its next request until it has.
    if (hasBody) incoming.unpipe(upstream).resume();
  });

  upstream.on("response", (answer) => {
    reply = answer;
    backend.log(incoming, answer, to, performance.now() - began);
    outgoing.sendDate = false;
    try {
      outgoing.writeHead(answer.statusCode ?? 502, answer.statusMessage, headersOf(answer, OF_ONE_REPLY));
    } catch {
      // A preview's reply is written by the sandbox, and one that Node cannot send must not end the server.
      client.destroy();
      return;
    }
    if (answer.headers["content-length"] === undefined) sendHead(outgoing);
    answer.prependListener("end", () => {
      if (performance.now() - began > REUSE_MS) upstream.shouldKeepAlive = false;
    });
    // What did arrive is passed on first. The client then sees a reply that broke off.
    answer.on("error", () => client.destroySoon()).pipe(outgoing);
  });

  upstream.on("error", (error) => {
    if (reply || client.destroyed) return;
    if (backend.reloads === reloads) answerInterrupted(outgoing, error);
    else if (isRead && !hasBody) serve(backend, incoming, outgoing);
    else outgoing.writeHead(503, { "retry-after": "0" }).end(RESTARTED);
  });

  if (!hasBody) return void upstream.end();
  // A Worker may answer before the first byte of a slow body.
  if (headers["content-length"] === undefined) sendHead(upstream);
  incoming.pipe(upstream);
}

function serve(backend: Backend, incoming: IncomingMessage, outgoing: ServerResponse): void {
  forward(backend, incoming, outgoing).catch((error: Error) => outgoing.writeHead(400).end(error.message));
}

/** Passes on a WebSocket's handshake, and then bytes both ways. */
async function splice(backend: Backend, incoming: IncomingMessage, client: Socket, early: Buffer): Promise<void> {
  client.on("error", () => {});
  const to = await backend.addressFor(incoming.url ?? "/");
  if (client.destroyed) return;
  const upstream = connect({ ...to, noDelay: true });
  const fields = [...incoming.rawHeaders, ...clientAddress(incoming)];
  const head = fields.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`)).join("");
  upstream.write(`${incoming.method} ${incoming.url} HTTP/1.1\r\n${head}\r\n`, "latin1");
  upstream.write(early);
  upstream.on("error", () => client.destroySoon());
  client.on("error", () => reset(upstream));
  if (process.env[LIMITS_VARIABLE]) client.setTimeout(IMPOSED.idleSocketMs, () => client.destroy(new Error("Idle.")));
  client.pipe(upstream).pipe(client);
}

/** Listens as wrangler would: "localhost" is both loopback addresses, of which a machine may lack the second. */
export async function startFront({ host, port }: Address, backend: Backend): Promise<void> {
  const hosts = host === "localhost" ? ["127.0.0.1", "::1"] : [host === "*" ? undefined : host];
  for (const [index, each] of hosts.entries()) {
    const server = createServer(
      {
        maxHeaderSize: MAX_HEAD_BYTES,
        // A command may run for days, and closing an idle connection would race with the client's next request.
        requestTimeout: 0,
        keepAliveTimeout: 0,
        // An offer of HTTP/2, as Java and `curl --http2` make, is an ordinary request.
        shouldUpgradeCallback: ({ headers }) => headers.upgrade?.toLowerCase() === "websocket",
      },
      (incoming, outgoing) => serve(backend, incoming, outgoing),
    );
    server.maxHeadersCount = 0;
    server.on("upgrade", (incoming, client: Socket, early) => {
      splice(backend, incoming, client, early).catch(() => client.destroy());
    });
    await once(server.listen(port, each), "listening").catch((error: NodeJS.ErrnoException) => {
      if (index === 0 || error.code === "EADDRINUSE") throw error;
    });
  }
}
