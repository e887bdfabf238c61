import { SandloftError } from "../../../src/protocol/errors.ts";
import { MiB } from "../../../src/protocol/limits.ts";
import type { Socket, Upgrade } from "../sockets.ts";
import { dial } from "./find.ts";

/** A call may have woken the sandbox, and its services need a moment. */
const WAIT_MS = 10_000;
const PAUSE_ABOVE = MiB;
/** Bun cannot pause a WebSocket, so a server that has stopped reading gets this much slack. */
const MOST_UNWRITTEN = 256 * MiB;

/** TCP connections that are carried by WebSockets. */
export class Tunnels {
  #lastDataAt: number | undefined;

  /** How long ago any of them carried data. */
  get idleMs(): number | null {
    return this.#lastDataAt === undefined ? null : Math.round(performance.now() - this.#lastDataAt);
  }

  async open(port: number, request: Request, upgrade: Upgrade, expected: boolean): Promise<Response> {
    const server = await dial(port, expected ? WAIT_MS : 0, request.signal);
    if (!server) throw new SandloftError("SERVICE_NOT_RESPONDING", `Nothing is listening on port ${port}.`, { port });
    const open = (socket: Socket): void => {
      server.on("close", (failed) => socket.close(failed ? 1011 : 1000, failed ? "The connection broke." : ""));
      server.on("data", (bytes: Buffer) => {
        this.#lastDataAt = performance.now();
        socket.sendBinary(bytes);
        if (socket.getBufferedAmount() > PAUSE_ABOVE) server.pause();
      });
      server.resume();
    };
    return upgrade(request, {
      open,
      message: (socket, message) => {
        this.#lastDataAt = performance.now();
        if (server.writableLength > MOST_UNWRITTEN) socket.close(1009, "The server has stopped reading.");
        else server.write(typeof message === "string" ? message : Buffer.from(message));
      },
      drain: () => server.resume(),
      close: () => server.end(() => server.destroy()),
    });
  }
}
