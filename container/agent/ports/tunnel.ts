import { SandloftError } from "../../../src/protocol/errors.ts";
import { MiB } from "../../../src/protocol/limits.ts";
import { sendData, type Upgrade } from "../sockets.ts";
import { dial } from "./find.ts";

/** A call may have woken the sandbox, and its services need a moment. */
const WAIT_MS = 10_000;
const PAUSE_ABOVE = MiB;
/** Bun cannot pause a WebSocket, so a server that has stopped reading gets this much slack. */
const MOST_UNWRITTEN = 256 * MiB;
const LARGE_BACKLOG = 32 * MiB;

/** Carries a TCP connection over the request's WebSocket. `expected` says that a service is to have the port. */
export async function tunnel(port: number, request: Request, upgrade: Upgrade, expected: boolean): Promise<Response> {
  const server = await dial(port, expected ? WAIT_MS : 0, request.signal);
  if (!server) throw new SandloftError("SERVICE_NOT_RESPONDING", `Nothing is listening on port ${port}.`, { port });
  let backedUp = false;
  // The collector lets garbage grow with what was alive at its last full pass. Without another pass once the
  // backlog has gone, the next large transfer could take hundreds of MiB.
  const collect = (): void => {
    if (backedUp) setImmediate(Bun.gc, true);
    backedUp = false;
  };
  return upgrade(request, {
    open(socket) {
      server.on("drain", collect).on("close", collect);
      server.on("close", (failed) => socket.close(failed ? 1011 : 1000, failed ? "The connection broke." : ""));
      server.on("data", (bytes: Buffer) => {
        sendData(socket, bytes);
        if (socket.getBufferedAmount() > PAUSE_ABOVE) server.pause();
      });
    },
    message(socket, message) {
      if (server.writableLength > MOST_UNWRITTEN) socket.close(1009, "The server has stopped reading.");
      else server.write(typeof message === "string" ? message : Buffer.from(message));
      backedUp ||= server.writableLength > LARGE_BACKLOG;
    },
    drain: () => server.resume(),
    close: () => server.end(() => server.destroy()),
  });
}
