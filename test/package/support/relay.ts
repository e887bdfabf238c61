import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP relay to a local port, whose connections a test can break as a network would. */
export class Relay {
  /** While false, new connections are broken at once. */
  open = true;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer();

  /** Gives the relay's own port. */
  async listen(target: number): Promise<number> {
    this.#server.on("connection", (near) => {
      if (!this.open) return void near.destroy();
      const far = connect(target, "localhost");
      this.#join(near, far);
      this.#join(far, near);
    });
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return (this.#server.address() as AddressInfo).port;
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  close(): void {
    this.#server.close();
    this.cut();
  }

  #join(from: Socket, to: Socket): void {
    this.#sockets.add(from);
    from.on("error", () => to.destroy()).on("close", () => this.#sockets.delete(from));
    from.pipe(to);
  }
}
