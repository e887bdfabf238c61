import { SandloftError } from "../../../src/protocol/errors.ts";
import { PAUSE_ABOVE, sendData, type Upgrade } from "../sockets.ts";
import { dial } from "./find.ts";

/** A call may have woken the sandbox, and its services need a moment. */
const WAIT_MS = 10_000;

/** Carries a TCP connection over the request's WebSocket. `expected` says that a service is to have the port. */
export async function tunnel(port: number, request: Request, upgrade: Upgrade, expected: boolean): Promise<Response> {
  const server = await dial(port, expected ? WAIT_MS : 0, request.signal);
  if (!server) throw new SandloftError("SERVICE_NOT_RESPONDING", `Nothing is listening on port ${port}.`, { port });
  return upgrade(request, {
    pinged: true,
    open(socket) {
      server.on("drain", () => socket.resume());
      server.on("close", (failed) => socket.close(failed ? 1011 : 1000, failed ? "The connection broke." : ""));
      server.on("data", (bytes: Buffer) => {
        sendData(socket, bytes);
        if (socket.getBufferedAmount() > PAUSE_ABOVE) server.pause();
      });
    },
    message(socket, message) {
      server.write(typeof message === "string" ? message : Buffer.from(message));
      if (server.writableLength > PAUSE_ABOVE) socket.pause();
    },
    drain: () => server.resume(),
    close: () => server.end(() => server.destroy()),
  });
}
