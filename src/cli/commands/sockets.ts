import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import WebSocket, { createWebSocketStream } from "ws";
import { randomName } from "../../protocol/bytes.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { TerminalNotice } from "../../protocol/terminal.ts";
import { connect, findTarget } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { type Json, show } from "../print.ts";

/** A WebSocket cannot be closed one way only, so such a connection is kept until it has been silent for this long. */
const HALF_OPEN_MS = 5000;

/** Resolves once it is open, and paused, so that nothing is missed before the caller listens. */
function open(host: Host, id: string, route: string): Promise<WebSocket> {
  const { url, apiKey } = findTarget(host);
  const headers = { authorization: `Bearer ${apiKey.split(",")[0]?.trim()}` };
  const socket = new WebSocket(`${url.replace(/\/+$/, "")}/v1/sandboxes/${encodeURIComponent(id)}${route}`, {
    headers,
  });
  return new Promise((resolve, reject) => {
    socket.on("open", () => {
      socket.pause();
      resolve(socket);
    });
    socket.on("error", (error) =>
      reject(new CliError(`${url} gave no answer (${messageOf(error) || Object(error).code}).`)),
    );
    socket.on("unexpected-response", async (request, response) => {
      const body = await text(response)
        .then(JSON.parse)
        .catch(() => undefined);
      reject(new CliError(body?.error?.message ?? `The answer was a ${response.statusCode}.`));
      request.destroy();
    });
  });
}

async function attach(socket: WebSocket): Promise<number> {
  const { stdin, stdout } = process;
  let exitCode: number | undefined;
  const resize = (): void =>
    socket.send(JSON.stringify({ type: "resize", cols: stdout.columns || 80, rows: stdout.rows || 24 }));
  socket.on("message", (data: Buffer, isBinary) => {
    const notice: TerminalNotice | undefined = isBinary ? undefined : JSON.parse(String(data));
    if (notice?.type === "exit") exitCode = notice.code;
    else if (notice?.type === "error") process.stderr.write(`sandloft: ${notice.message}\r\n`);
    else if (notice) resize();
    else if (!stdout.write(data)) socket.pause();
  });
  stdout.on("resize", resize).on("drain", () => socket.resume());
  if (stdin.isTTY) stdin.setRawMode(true);
  stdin.on("data", (keys) => socket.send(keys)).on("end", () => socket.send(Buffer.from("exit\n")));
  socket.resume();
  await once(socket, "close").catch(() => {});
  if (stdin.isTTY) stdin.setRawMode(false);
  stdin.destroy();
  if (exitCode === undefined) throw new CliError("The connection was lost. The sandbox may have gone to sleep.");
  return exitCode;
}

export function addShell(program: Command, host: Host): void {
  program
    .command("shell")
    .description("open a terminal in a sandbox")
    .argument("<id>")
    .option("-s, --session <name>", "join a lasting terminal, which others can join too")
    .action(async (id: string, { session }: { session?: string }) => {
      const name = session ?? `cli-${randomName(8)}`;
      const { columns, rows } = process.stdout;
      const query = new URLSearchParams({ session: name, cols: String(columns || 80), rows: String(rows || 24) });
      process.exitCode = await attach(await open(host, id, `/terminal?${query}`));
      if (!session) await connect(host).sandbox(id).api.call("deleteSession", { id: name });
    });
}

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
