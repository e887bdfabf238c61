// The tests' internet: one server, over HTTP and HTTPS on the loopback, that answers for every host.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { gzipSync } from "node:zlib";
import { WebSocketServer } from "ws";
import { Authority } from "../../scripts/sidecar/authority.ts";

export const SECRET = "the-real-$&-key-0123456789";

export async function startSites() {
  const files = new Map();
  const heard = [];
  const server = http.createServer(async (request, response) => {
    const { method, url, headers } = request;
    const site = headers["x-site"];
    const path = url.split("?")[0];
    const body = Buffer.concat(await request.toArray());
    // With no site, it is a test: publishing a file, or asking what has come.
    if (!site) return response.end(method === "PUT" ? void files.set(url, body) : JSON.stringify(heard));
    heard.push({ site, method, url, headers, size: body.length });

    const basic = `Basic ${btoa(`bot:${SECRET}`)}`;
    if (/^(api|git)\./.test(site) && ![`Bearer ${SECRET}`, basic].includes(headers.authorization)) {
      return response.writeHead(401, { "www-authenticate": "Basic" }).end("wrong key");
    }
    if (path === "/echo") {
      const packed = { "content-encoding": "gzip", "x-echo": headers.authorization ?? "" };
      return response.writeHead(200, packed).end(gzipSync(JSON.stringify(headers)));
    }
    if (path === "/sized") return response.end(SECRET.padEnd(Number(url.split("?")[1]), "."));
    if (path === "/redirect") return response.writeHead(302, { location: url.split("?")[1] }).end();
    if (path === "/events")
      return response.writeHead(200, { "content-type": "text/event-stream" }).write("data: first\n\n");
    if (path === "/chunked") return response.write("12345", () => response.end("678"));
    const file = files.get(`/${site}${path}`);
    if (file)
      return response
        .writeHead(200, { "content-type": path.endsWith("/") ? "text/html" : "application/json" })
        .end(file);
    const hasFiles = [...files.keys()].some((name) => name.startsWith(`/${site}/`));
    return hasFiles ? response.writeHead(404).end() : response.end("ok");
  });
  new WebSocketServer({ server }).on("connection", (socket) => socket.send("over a socket"));
  const authority = new Authority();
  const tls = net.createServer(async (socket) =>
    server.emit("connection", await authority.terminate(socket, "127.0.0.1")),
  );
  await Promise.all([server, tls].map((each) => once(each.listen(0, "127.0.0.1"), "listening")));
  const dir = mkdtempSync(`${tmpdir()}/sandloft-sites-`);
  writeFileSync(`${dir}/ca.pem`, authority.certificate);
  return {
    http: `http://127.0.0.1:${server.address().port}`,
    https: `https://127.0.0.1:${tls.address().port}`,
    authorityFile: `${dir}/ca.pem`,
    stop() {
      for (const each of [server, tls]) each.close();
      server.closeAllConnections();
      rmSync(dir, { recursive: true });
    },
  };
}
