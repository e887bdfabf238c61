import { connect, type Socket } from "node:net";
import { networkInterfaces } from "node:os";

export const PROBE_TIMEOUT_MS = 5000;

function connectTo(host: string, port: number): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, noDelay: true });
    const timer = setTimeout(() => socket.destroy(), PROBE_TIMEOUT_MS);
    const settle = (result: Socket | undefined): void => {
      clearTimeout(timer);
      resolve(result);
    };
    socket
      .on("error", () => {})
      .on("connect", () => settle(socket))
      .on("close", () => settle(undefined));
  });
}

function* ownAddresses(): Generator<string> {
  yield* ["127.0.0.1", "::1"];
  for (const each of Object.values(networkInterfaces()).flat()) {
    if (each?.family === "IPv4" && !each.internal) yield each.address;
  }
}

/** A connection to whatever listens on `port`, waiting up to `waitMs` for there to be something. */
export async function dial(port: number, waitMs = 0, signal?: AbortSignal): Promise<Socket | undefined> {
  const giveUpAt = performance.now() + waitMs;
  for (let pause = 5; ; pause = Math.min(pause * 1.3, 100)) {
    for (const host of ownAddresses()) {
      const socket = await connectTo(host, port);
      if (socket) return socket;
    }
    if (signal?.aborted || performance.now() >= giveUpAt) return undefined;
    await Bun.sleep(pause);
  }
}

/** The address on which it listens. */
export async function findListener(port: number, waitMs = 0, signal?: AbortSignal): Promise<string | undefined> {
  const socket = await dial(port, waitMs, signal);
  const address = socket?.remoteAddress;
  socket?.destroy();
  return address;
}

export function authority(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
