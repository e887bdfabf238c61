// Ports for a server that binds seconds after its port is chosen, or again after a crash.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

// Linux and macOS give ports from 32768 up to outgoing connections and to `listen(0)`, so one of those can be
// taken in the meantime.
const [FIRST, END] = [20_000, 32_768];
const given = new Set<number>();

export async function freePort(): Promise<number> {
  for (;;) {
    // At random, because test files in other processes choose at the same time.
    const port = randomInt(FIRST, END);
    if (given.has(port)) continue;
    given.add(port);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") continue;
      throw error;
    }
    await once(server.close(), "close");
    return port;
  }
}
