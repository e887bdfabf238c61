import type { Server, ServerWebSocket, WebSocketHandler } from "bun";
import { SandloftError } from "../../src/protocol/errors.ts";
import { MiB } from "../../src/protocol/limits.ts";
import { HEADER, PROTOCOL_VERSION } from "../../src/protocol/wire.ts";
import { noteTraffic } from "./traffic.ts";

export type Socket = ServerWebSocket<Peer>;

/** What is behind one WebSocket: a terminal, a tunnel or a user's server. */
export interface Peer {
  open(socket: Socket): void;
  message(socket: Socket, message: string | Buffer): void;
  drain?(): void;
  close(code: number, reason: string): void;
}

/** Accepts the request's WebSocket. */
export type Upgrade = (request: Request, peer: Peer, headers?: Record<string, string>) => Response;

export function sendData(socket: Socket, data: string | Uint8Array): void {
  noteTraffic();
  socket.send(data);
}

export const websocket: WebSocketHandler<Peer> = {
  idleTimeout: 0,
  // The platform's own limit on a message, and room for a few of them.
  maxPayloadLength: 32 * MiB,
  backpressureLimit: 128 * MiB,
  // Bun would otherwise drop messages without a word.
  closeOnBackpressureLimit: true,
  open: (socket) => socket.data.open(socket),
  message(socket, message) {
    noteTraffic();
    socket.data.message(socket, message);
  },
  drain: (socket) => socket.data.drain?.(),
  close: (socket, code, reason) => socket.data.close(code, reason),
};

export function upgrader(server: () => Server<Peer>): Upgrade {
  return (request, data, more) => {
    const headers = { ...more, [HEADER.protocol]: String(PROTOCOL_VERSION) };
    // Bun has answered by itself after an upgrade, and drops this response.
    if (server().upgrade(request, { data, headers })) return new Response(null);
    data.close(1006, "");
    throw new SandloftError("UPGRADE_REQUIRED", "This needs a WebSocket upgrade request.");
  };
}
