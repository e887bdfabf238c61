import type { Server, ServerWebSocket, WebSocketHandler } from "bun";
import { SandloftError } from "../../src/protocol/errors.ts";
import { LIMITS, MiB } from "../../src/protocol/limits.ts";
import { HEADER, PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { noteTraffic } from "./traffic.ts";

export type Socket = ServerWebSocket<Peer>;

/** What is behind one WebSocket: a terminal, a tunnel or a user's server. */
export interface Peer {
  /** Its client takes an empty message for no data, so one can keep the socket from being closed as idle. */
  pinged?: true;
  open(socket: Socket): void;
  message(socket: Socket, message: string | Buffer): void;
  drain?(): void;
  close(code: number, reason: string): void;
}

/** Accepts the request's WebSocket. */
export type Upgrade = (request: Request, peer: Peer, headers?: Headers) => Response;

/** A source is paused while this much waits for the other side. */
export const PAUSE_ABOVE = MiB;

export function sendData(socket: Socket, data: string | Uint8Array): void {
  noteTraffic();
  socket.send(data);
}

/** Cloudflare carries messages and not ping frames, so a ping is an empty message. It is no traffic. */
const pings = new WeakMap<Socket, NodeJS.Timeout>();

export const websocket: WebSocketHandler<Peer> = {
  idleTimeout: 0,
  // The platform's own limit on a message, and room for a few of them.
  maxPayloadLength: 32 * MiB,
  backpressureLimit: 128 * MiB,
  // Bun would otherwise drop messages without a word.
  closeOnBackpressureLimit: true,
  open(socket) {
    if (socket.data.pinged) pings.set(socket, setInterval(() => socket.send(new Uint8Array()), LIMITS.pingMs).unref());
    socket.data.open(socket);
  },
  message(socket, message) {
    if (message.length > 0 || !socket.data.pinged) noteTraffic();
    socket.data.message(socket, message);
  },
  drain: (socket) => socket.data.drain?.(),
  close(socket, code, reason) {
    clearInterval(pings.get(socket));
    socket.data.close(code, reason);
  },
};

export function upgrader(server: () => Server<Peer>): Upgrade {
  return (request, data, more) => {
    const headers = new Headers(more);
    headers.set(HEADER.protocol, String(PROTOCOL_VERSION));
    // Bun has answered by itself after an upgrade, and drops this response.
    if (server().upgrade(request, { data, headers })) return new Response(null);
    data.close(1006, "");
    throw new SandloftError("UPGRADE_REQUIRED", "This needs a WebSocket upgrade request.");
  };
}
