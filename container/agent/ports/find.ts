import { connect } from "node:net";
import { networkInterfaces } from "node:os";

export const PROBE_TIMEOUT_MS = 5000;

function accepts(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: PROBE_TIMEOUT_MS });
    for (const event of ["connect", "error", "timeout"]) {
      socket.on(event, () => {
        socket.destroy();
        resolve(event === "connect");
      });
    }
  });
}

function* ownAddresses(): Generator<string> {
  yield* ["127.0.0.1", "::1"];
  for (const each of Object.values(networkInterfaces()).flat()) {
    if (each?.family === "IPv4" && !each.internal) yield each.address;
  }
}

/** The address on which something listens on `port`, waiting up to `waitMs` for there to be one. */
export async function findListener(port: number, waitMs = 0, signal?: AbortSignal): Promise<string | undefined> {
  const giveUpAt = performance.now() + waitMs;
  for (let pause = 5; ; pause = Math.min(pause * 1.3, 100)) {
    for (const host of ownAddresses()) if (await accepts(host, port)) return host;
    if (signal?.aborted || performance.now() >= giveUpAt) return undefined;
    await Bun.sleep(pause);
  }
}

export function authority(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}
