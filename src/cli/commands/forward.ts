import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { createWebSocketStream } from "ws";
import { messageOf } from "../../protocol/errors.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { type Json, show } from "../print.ts";
import { open } from "../socket.ts";

/** A WebSocket cannot be closed one way only, so such a connection is kept until it has been silent for this long. */
const HALF_OPEN_MS = 5000;

export function addForward(program: Command, host: Host): void {
  addJson(program.command("forward"))
    .description("make a sandbox's TCP port a port of this machine")
    .argument("<id>")
    .argument("<ports>", "the sandbox's port, or local:remote; 0 as the local port picks a free one")
    .addHelpText("after", "\nExample:\n  sandloft forward demo 15432:5432")
    .action(async (id: string, ports: string, options: Json) => {
      const [, first, remote = first] = /^(\d{1,5})(?::(\d{1,5}))?$/.exec(ports) ?? [];
      if (!(Number(first) < 65536 && Number(remote) < 65536 && Number(remote) > 0)) {
        throw new CliError(`"${ports}" is not a port, such as 5432 or 15432:5432.`);
      }
      await connect(host).sandbox(id).info();
      // A client that has sent all that it will may still be waiting for its answer.
      const server = createServer({ allowHalfOpen: true, noDelay: true }, async (client) => {
        client.on("error", () => {});
        try {
          const tunnel = createWebSocketStream(await open(host, id, `/tunnel/${remote}`));
          client.on("close", () => tunnel.end()).pipe(tunnel, { end: false });
          client.on("end", () => client.setTimeout(HALF_OPEN_MS, () => client.destroy()));
          await pipeline(tunnel, client).catch(() => {});
        } catch (error) {
          console.error(`sandloft: ${messageOf(error)}`);
          client.destroy();
        }
      }).listen(Number(first), "127.0.0.1");
      await once(server, "listening").catch((error) => {
        throw new CliError(`Local port ${first} cannot be used (${error.code}). Choose another, as 0:${remote}.`);
      });
      const { port } = server.address() as AddressInfo;
      show(options, { port }, () => `Forwarding 127.0.0.1:${port} to port ${remote} of ${id}. Ctrl-C stops it.`);
    });
}
