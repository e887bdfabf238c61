// Stands between workerd and the container engine, to impose conditions that wrangler has no setting for.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { docker } from "./docker.ts";

/**
 * `edit(spec, { name, isSidecar })` may change the JSON that creates each of workerd's containers. Give `env` to
 * wrangler. A container that would share this machine's process IDs is refused, whoever asked for it.
 */
export async function startEngineProxy(edit = () => {}) {
  const host =
    process.env.WRANGLER_DOCKER_HOST ?? (await docker("context", "inspect", "--format={{.Endpoints.docker.Host}}"));
  const socketPath = host.replace(/^unix:(\/\/)?/, "");

  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, async (incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const url = new URL(path, "http://engine");
    let body = null;
    if (method === "POST" && url.pathname.endsWith("/containers/create")) {
      const name = url.searchParams.get("name") ?? "";
      const spec = JSON.parse(Buffer.concat(await incoming.toArray()));
      await edit(spec, { name, isSidecar: name.endsWith("-proxy") });
      if (spec.HostConfig?.PidMode === "host") {
        return outgoing.writeHead(403).end('{"message":"A test may not share the process IDs of this machine."}');
      }
      body = Buffer.from(JSON.stringify(spec));
      delete headers["transfer-encoding"];
      headers["content-length"] = body.length;
    }
    const upstream = request({ socketPath, method, path, headers, agent: false }, (reply) => {
      outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on("error", () => outgoing.destroy()).pipe(outgoing);
    });
    upstream.on("error", () => outgoing.destroy());
    outgoing.on("close", () => upstream.destroy());
    if (body) upstream.end(body);
    else incoming.pipe(upstream);
  });
  server.on("upgrade", ({ method, url, rawHeaders }, client, early) => {
    const engine = connect({ path: socketPath, allowHalfOpen: true });
    const fields = rawHeaders.map((text, index) => text + (index % 2 ? "\r\n" : ": ")).join("");
    engine.write(`${method} ${url} HTTP/1.1\r\n${fields}\r\n`);
    engine.write(early);
    client.on("error", () => engine.destroy()).pipe(engine);
    engine.on("error", () => client.destroy()).pipe(client);
  });

  const dir = mkdtempSync(join(tmpdir(), "sandloft-engine-"));
  const socket = join(dir, "docker.sock");
  await once(server.listen(socket), "listening");
  return {
    env: { WRANGLER_DOCKER_HOST: `unix://${socket}` },
    stop() {
      server.close().closeAllConnections();
      rmSync(dir, { recursive: true });
    },
  };
}
