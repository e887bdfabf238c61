// The way between an object and its container, as slow as it has been measured on Cloudflare.
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

export const LINK = { bytesPerSecond: 5e6, roundTripMs: 35 };

/** Timers are late by up to this much, which would otherwise come off the rate. */
const CATCH_UP_MS = 10;
const OPTIONS = { allowHalfOpen: true, noDelay: true };

/** One direction of a link, which all its connections share. */
class Lane {
  #freeAt = 0;

  async carry(from: Socket, to: Socket): Promise<void> {
    let arrived: Promise<unknown> = Promise.resolve();
    const later = (action: () => void): void => {
      arrived = Promise.all([arrived, sleep(LINK.roundTripMs / 2)]).then(action);
    };
    try {
      for await (const bytes of from.iterator({ destroyOnReturn: false })) {
        const now = performance.now();
        this.#freeAt = Math.max(this.#freeAt, now - CATCH_UP_MS) + (bytes.length / LINK.bytesPerSecond) * 1000;
        if (this.#freeAt > now) await sleep(this.#freeAt - now);
        later(() => to.write(bytes));
        while (to.writableNeedDrain && !to.destroyed) await sleep(5);
        if (to.destroyed) return void from.destroy();
      }
      later(() => to.end());
    } catch {
      later(() => to.destroy());
    }
  }
}

/** A slow way to each of some ports of the loopback. */
export class Links {
  readonly #all = new Map<string, { to: number; server: Promise<Server> }>();

  /** The port that leads slowly to `to`. A name has one link at a time. */
  async portFor(name: string, to: number): Promise<number> {
    if (this.#all.get(name)?.to !== to) this.close(name);
    const link = this.#all.get(name) ?? { to, server: listen(to) };
    this.#all.set(name, link);
    return ((await link.server).address() as AddressInfo).port;
  }

  close(name: string): void {
    void this.#all.get(name)?.server.then((server) => server.close());
    this.#all.delete(name);
  }

  closeAll(): void {
    for (const name of this.#all.keys()) this.close(name);
  }
}

async function listen(port: number): Promise<Server> {
  const [there, back] = [new Lane(), new Lane()];
  const server = createServer(OPTIONS, (near) => {
    const far = connect({ host: "127.0.0.1", port, ...OPTIONS });
    for (const socket of [near, far]) socket.on("error", () => {}).unref();
    void there.carry(near, far);
    void back.carry(far, near);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return server;
}
