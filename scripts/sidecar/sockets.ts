import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/** A half-close is passed on rather than acted on, and no small write waits for company. */
export const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true, highWaterMark: 256 * 1024 };

const MAX_HEAD_BYTES = 64 * 1024;

export async function dial(host: string, port: number): Promise<Socket> {
  const socket = connect({ host, port, ...SOCKET_OPTIONS }).on("error", () => {});
  await once(socket, "connect");
  return socket;
}

/** Copies both ways with back-pressure. An end is passed on, and a failure of either side closes the other. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    // What was read before the failure is still delivered, as when a server answers and resets without reading on.
    const close = () => (to.writableFinished ? to.destroy() : to.end(() => to.destroy()));
    from.on("error", () => {}).on("close", close);
    if (from.destroyed) close();
    else from.pipe(to);
  }
}

/** Returns the socket's next bytes without consuming them, once they are `enough`, or it ends, or `waitMs` pass. */
export function peek(socket: Socket, enough: (bytes: Buffer) => boolean, waitMs?: number): Promise<Buffer> {
  return new Promise((resolve) => {
    let bytes: Buffer = Buffer.alloc(0);
    const finish = () => {
      clearTimeout(timer);
      socket.off("readable", read).off("close", finish);
      if (bytes.length > 0 && !socket.destroyed) socket.unshift(bytes);
      // A stream takes a tick to notice that its "readable" listener is gone.
      process.nextTick(resolve, bytes);
    };
    const read = () => {
      const chunk: Buffer | null = socket.read();
      if (chunk) bytes = Buffer.concat([bytes, chunk]);
      if (!chunk || bytes.length > MAX_HEAD_BYTES || enough(bytes)) finish();
    };
    const timer = waitMs === undefined ? undefined : setTimeout(finish, waitMs);
    socket.on("readable", read).on("close", finish);
  });
}

/** Consumes an HTTP head, and leaves what follows it unread. */
export async function readHead(socket: Socket): Promise<string> {
  const end = (await peek(socket, (bytes) => bytes.includes("\r\n\r\n"))).indexOf("\r\n\r\n");
  if (end < 0) throw new Error("The connection ended inside an HTTP head");
  return socket.read(end + 4).toString("latin1");
}

export function header(head: string, name: string): string | undefined {
  return new RegExp(`^${name}:[ \\t]*(.*?)[ \\t]*$`, "im").exec(head)?.[1];
}
