// Requests for users' servers. They pass through here because the platform cannot reach a server that
// listens on the loopback alone, and reuses connections that an HTTP/1.0 server is about to close.
import { isUpgrade } from "../../../src/protocol/serve.ts";
import type { PortTarget } from "../../../src/protocol/sync.ts";
import { HEADER, withoutOwnHeaders } from "../../../src/protocol/wire.ts";
import { refusal } from "../gate.ts";
import { PAUSE_ABOVE, type Peer, type Socket, sendData, type Upgrade } from "../sockets.ts";
import { authority, findListener } from "./find.ts";

const HOP_BY_HOP = ["connection", "keep-alive", "transfer-encoding", "upgrade", "expect"];
const HANDSHAKE = ["key", "version", "protocol", "extensions"].map((name) => `sec-websocket-${name}`);

/** Where each port was last found. */
const addresses = new Map<number, string>();

function passedOn(from: Headers): Headers {
  const headers = withoutOwnHeaders(from);
  for (const name of HOP_BY_HOP) headers.delete(name);
  return headers;
}

async function relayHttp(url: string, request: Request, headers: Headers): Promise<Response> {
  const { method, body, signal } = request;
  const init = { method, headers, body, signal, redirect: "manual", decompress: false, timeout: false } as const;
  const response = await fetch(`http://${url}`, init);
  const { status, statusText } = response;
  const reply = passedOn(response.headers);
  const length = reply.get("content-length");
  if (length !== null) reply.set(HEADER.length, length);
  return replyOf(response.body, { status, statusText, headers: reply });
}

function replyOf(body: Buffer | ReadableStream | null, init: ResponseInit & { headers: Headers }): Response {
  // Bun would give an untyped body a type of its own.
  if (!init.headers.has("content-type")) init.headers.set(HEADER.untyped, "1");
  return new Response(body, init);
}

/** The server's answer to an upgrade, whether or not it agreed. Bun has this event for its `ws` module. */
interface Handshake {
  statusCode: number;
  statusMessage: string;
  rawHeaders: string[];
  body: Buffer;
}

function headersOf({ rawHeaders }: Handshake): Headers {
  return passedOn(new Headers(rawHeaders.flatMap((name, i) => (i % 2 ? [] : [[name, rawHeaders[i + 1] ?? ""]]))));
}

async function relaySocket(url: string, request: Request, headers: Headers, upgrade: Upgrade): Promise<Response> {
  const protocols = headers.get("sec-websocket-protocol")?.split(/\s*,\s*/);
  for (const name of HANDSHAKE) headers.delete(name);
  const inner = new WebSocket(`ws://${url}`, { protocols, headers: headers.toJSON() });
  const answered = Promise.withResolvers<Handshake>();
  // The server may speak before the other side is there.
  const outer = Promise.withResolvers<Socket>();
  inner.addEventListener("handshake", (event) => {
    const handshake: Handshake = (event as MessageEvent).data;
    if (handshake.statusCode === 101) inner.onopen = () => answered.resolve(handshake);
    else answered.resolve(handshake);
  });
  inner.onerror = answered.reject;
  inner.onmessage = ({ data }) =>
    void outer.promise.then((socket) => {
      sendData(socket, data);
      if (socket.getBufferedAmount() > PAUSE_ABOVE) inner.pause();
    });
  inner.onclose = ({ code, reason }) =>
    void outer.promise.then((socket) => socket.close(code === 1006 ? 1011 : code, reason));
  const handshake = await answered.promise;
  const reply = headersOf(handshake);
  if (handshake.statusCode !== 101) {
    // Bun gives only as much of the body as came with the head.
    reply.set(HEADER.length, String(handshake.body.length));
    reply.delete("content-length");
    return replyOf(handshake.body, {
      status: handshake.statusCode,
      statusText: handshake.statusMessage,
      headers: reply,
    });
  }
  for (const name of ["sec-websocket-accept", "sec-websocket-extensions", "date"]) reply.delete(name);
  request.headers.delete("sec-websocket-protocol");
  const peer: Peer = {
    open: outer.resolve,
    message(socket, message) {
      inner.send(message);
      if (inner.bufferedAmount > PAUSE_ABOVE) void pauseUntilSent(socket, inner);
    },
    drain: () => inner.resume(),
    close: (code, reason) => (code === 1006 ? inner.terminate() : inner.close(code === 1005 ? 1000 : code, reason)),
  };
  return upgrade(request, peer, reply);
}

/** A client's WebSocket has no event for room to write. */
async function pauseUntilSent(source: Socket, inner: WebSocket): Promise<void> {
  source.pause();
  while (inner.readyState === WebSocket.OPEN && inner.bufferedAmount > PAUSE_ABOVE) await Bun.sleep(10);
  source.resume();
}

export async function proxy(request: Request, { port, host, waitMs }: PortTarget, upgrade: Upgrade): Promise<Response> {
  const headers = passedOn(request.headers);
  headers.set("host", host);
  const path = request.url.slice(request.url.indexOf("/", "http://".length));
  const relay = (address: string): Promise<Response> =>
    (isUpgrade(request) ? relaySocket : relayHttp)(authority(address, port) + path, request, headers, upgrade);

  // Only a read can be tried at the old address first, since only a read can be sent twice.
  const last = request.method === "GET" ? addresses.get(port) : undefined;
  const response = last && (await relay(last).catch(() => undefined));
  if (response) return response;
  addresses.delete(port);
  const address = await findListener(port, waitMs, request.signal);
  if (!address) return refusal("not-listening");
  addresses.set(port, address);
  return relay(address).catch(() => refusal("no-answer"));
}
