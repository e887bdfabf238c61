// Stands between workerd and the container engine, to impose conditions that wrangler has no setting for.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { connect, createServer as createSocketServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import type { Env } from "../process.ts";
import { header, peek, SOCKET_OPTIONS, splice } from "../sidecar/sockets.ts";
import type { Answer, ContainerSpec, EngineApi } from "./engine-api.ts";

export interface Container {
  name: string;
  /** workerd gives each sandbox a second container, which holds its network. */
  isSidecar: boolean;
}

export interface Conditions {
  /** May change the JSON that creates a container. */
  edit?(spec: ContainerSpec, container: Container): void | Promise<void>;
  /** Hears any other call about a container, such as "GET json" or "DELETE", and may answer in the engine's place. */
  answer?(call: string, container: Container, hungUp: AbortSignal): Promise<Answer> | undefined;
}

export interface EngineProxy {
  /** What wrangler's environment needs, to go through it. */
  env: Env;
  stop(): void;
}

const SHARED_IDS = {
  status: 403,
  body: Buffer.from('{"message":"A sandbox may not share this machine\'s process IDs."}'),
};

function containerNamed(name: string): Container {
  return { name, isSidecar: name.endsWith("-proxy") };
}

function passOn({ socketPath }: EngineApi, incoming: IncomingMessage, outgoing: ServerResponse): void {
  const { method, url: path, headers } = incoming;
  const upstream = request({ socketPath, method, path, headers, agent: false }, (reply) => {
    outgoing.writeHead(reply.statusCode ?? 500, reply.headers).flushHeaders();
    reply.on("error", () => outgoing.destroy()).pipe(outgoing);
  });
  upstream.on("error", () => outgoing.destroy());
  outgoing.on("close", () => upstream.destroy());
  incoming.pipe(upstream);
}

/** A container that would share this machine's process IDs is refused, whoever asked for it. */
export async function startEngineProxy(engine: EngineApi, conditions: Conditions = {}): Promise<EngineProxy> {
  async function create(incoming: IncomingMessage, name: string): Promise<Answer> {
    const spec = (await json(incoming)) as ContainerSpec;
    await conditions.edit?.(spec, containerNamed(name));
    return spec.HostConfig?.PidMode === "host" ? SHARED_IDS : engine.send("POST", incoming.url ?? "", spec);
  }

  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    const url = new URL(incoming.url ?? "/", "http://engine");
    const [, name, action] = /\/containers\/([^/]+)(?:\/(\w+))?$/.exec(url.pathname) ?? [];
    const hungUp = new AbortController();
    outgoing.on("close", () => hungUp.abort());
    const answer =
      name === "create"
        ? create(incoming, url.searchParams.get("name") ?? "")
        : name && conditions.answer?.([incoming.method, action].join(" ").trim(), containerNamed(name), hungUp.signal);
    if (!answer) return passOn(engine, incoming, outgoing);
    answer.then(
      ({ status, body }) => outgoing.writeHead(status, { "content-type": "application/json" }).end(body),
      () => outgoing.destroy(),
    );
  });
  // An `exec` takes its connection over, and has a body as well, which Node's server can lose at an upgrade.
  const clients = new Set<Socket>();
  const listener = createSocketServer(SOCKET_OPTIONS, async (client) => {
    clients.add(client.on("error", () => {}).on("close", () => clients.delete(client)));
    const head = await peek(client, (bytes) => bytes.includes("\r\n\r\n"));
    if (header(head.toString("latin1"), "upgrade"))
      return splice(client, connect({ path: engine.socketPath, ...SOCKET_OPTIONS }));
    server.emit("connection", client);
    client.resume();
  });

  const dir = mkdtempSync(join(tmpdir(), "sandloft-engine-"));
  const socket = join(dir, "docker.sock");
  await once(listener.listen(socket), "listening");
  return {
    env: { WRANGLER_DOCKER_HOST: `unix://${socket}` },
    stop() {
      listener.close();
      for (const client of clients) client.destroy();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
