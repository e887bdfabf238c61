import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { json, text } from "node:stream/consumers";
import { brotliDecompressSync, gunzipSync } from "node:zlib";
import { afterAll, beforeAll, expect } from "vitest";
import WebSocket from "ws";
import { Box, call, origin, test, unique, visit } from "./client.ts";

const SERVER = `Bun.serve({
  port: 3000,
  websocket: { message: (socket, message) => message === "bye" ? socket.close(4001, "as asked") : socket.send(message) },
  async fetch(request, server) {
    const url = new URL(request.url);
    if (url.pathname === "/private") return new Response("who?", { status: 401, headers: { "www-authenticate": "Basic" } });
    if (url.pathname === "/pieces") {
      const pieces = async function* () { yield "first"; while (!(await Bun.file("/tmp" + url.search).exists())) await Bun.sleep(20); yield "second"; };
      return new Response(pieces, { headers: { "content-type": url.searchParams.get("type").replace(" ", "/") } });
    }
    if (url.pathname === "/negotiated" && request.headers.get("accept-encoding")?.includes("br")) {
      return new Response(require("zlib").brotliCompressSync("squeezed"), { headers: { "content-encoding": "br" } });
    }
    if (url.pathname === "/negotiated") return new Response("plain");
    if (url.pathname === "/home") {
      return new Response(null, { status: 302, headers: { location: "http://localhost:3000//there?a=1", "set-cookie": "a=1; Domain=localhost; Path=/" } });
    }
    if (server.upgrade(request, { headers: { "sec-websocket-protocol": "second", "set-cookie": "s=1" } })) return;
    if (url.pathname === "/moved") {
      return new Response(null, { status: 302, headers: [["location", "/there"], ["set-cookie", "a=1"], ["set-cookie", "b=2"]] });
    }
    if (url.pathname === "/empty") return new Response(null, { status: Number(url.search.slice(1)) });
    if (url.pathname === "/gzip") return new Response(Bun.gzipSync("packed"), { headers: { "content-encoding": "gzip" } });
    if (url.pathname === "/file") return new Response(Bun.file("/etc/debian_version"));
    const size = (await request.arrayBuffer()).byteLength;
    return Response.json({ method: request.method, path: url.pathname + url.search, size, headers: request.headers });
  },
});`;

const box = new Box();
let url = "";
beforeAll(async () => {
  await call("POST", "/sandboxes", { id: box.id });
  await box.write("server.js", SERVER);
  url = await box.serve("bun server.js", 3000);
});
afterAll(() => box.destroy());

test("a preview passes the method, path, query, body and cookies, and says where the request came from", async () => {
  expect(url).toMatch(new RegExp(`^https://3000-${box.id}-[a-z0-9_]{16}\\.preview\\.test/$`));
  const headers = {
    cookie: "k=v",
    "x-sandloft-target": '{"port":22}',
    "x-original-url": "http://47653-x-y.localhost/",
  };
  const { text: echoed } = await visit(`${url}v1/a%20b?q=1`, { method: "PUT", body: randomBytes(20e6), headers });
  const { host } = new URL(url);
  expect(echoed).not.toContain("x-sandloft");
  expect(JSON.parse(echoed)).toMatchObject({
    method: "PUT",
    path: "/v1/a%20b?q=1",
    size: 20e6,
    headers: {
      host,
      cookie: "k=v",
      "x-forwarded-host": host,
      "x-forwarded-proto": "http",
      "x-sandbox-name": box.id,
      "x-original-url": `http://${host}/v1/a%20b?q=1`,
    },
  });
});

test("redirects, cookies, ranges and compressed bodies come back as they were sent", async () => {
  expect(await visit(`${url}moved`)).toMatchObject({
    status: 302,
    headers: { location: "/there", "set-cookie": ["a=1", "b=2"] },
  });
  expect(await visit(`${url}file`, { headers: { range: "bytes=0-1" } })).toMatchObject({ status: 206, text: "12" });
  expect(gunzipSync((await visit(`${url}gzip`, { headers: { "accept-encoding": "gzip" } })).bytes).toString()).toBe(
    "packed",
  );
});

test("replies with no body, on new connections, break no later call", async () => {
  for (const [status, method] of [
    [304, "GET"],
    [204, "POST"],
    [200, "GET"],
    [200, "HEAD"],
  ]) {
    const burst = (run) => Promise.all(Array.from({ length: 12 }, run));
    for (const reply of await burst(() => visit(`${url}empty?${status}`, { method })))
      expect(reply).toMatchObject({ status, text: "" });
    await burst(() => box.sh("sleep 0.05"));
  }
});

test("a WebSocket passes its subprotocol, text, bytes and close code", async () => {
  const socket = new WebSocket(origin, ["first", "second"], { headers: { host: new URL(url).host } });
  await once(socket, "open");
  expect(socket.protocol).toBe("second");
  for (const message of ["日本", randomBytes(2e6)]) {
    socket.send(message);
    const [data, binary] = await once(socket, "message");
    expect([data.equals(Buffer.from(message)), binary]).toEqual([true, typeof message !== "string"]);
  }
  socket.send("bye");
  expect((await once(socket, "close")).map(String)).toEqual(["4001", "as asked"]);
});

test.for(["127.0.0.1", "$(hostname -i | grep -oE '[0-9.]{7,}')"])(
  "an HTTP/1.0 server on %s alone is reached, every time",
  async (address) => {
    await box.write(
      "old.py",
      `import http.server, sys
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(len(body)).encode())
http.server.ThreadingHTTPServer((sys.argv[1], 8000), Handler).serve_forever()`,
    );
    const old = await box.serve(`python3 old.py ${address}`, 8000, { id: "old" });
    for (let i = 0; i < 20; i++) {
      expect((await visit(`${old}server.js`)).text).toBe(SERVER);
      expect((await visit(old, { method: "POST", body: "12345" })).text).toBe("5");
    }
    const large = await visit(old, { method: "POST", body: Buffer.alloc(5e6) });
    expect([large.text, large.headers["content-type"]]).toEqual(["5000000", undefined]);
    expect((await visit(`${old}server.js`, { method: "HEAD" })).headers["content-length"]).toBe(String(SERVER.length));
    await box.post("/processes/old/kill");
    await box.call("DELETE", "/ports/8000");
  },
);

test("an upload that expects 100 Continue gets through", async () => {
  const curl = execFile("curl", [
    "-sm20",
    "--noproxy",
    "*",
    "-H",
    `Host: ${new URL(url).host}`,
    "-H",
    "Expect: 100-continue",
    "--data-binary",
    "@-",
    origin,
  ]);
  curl.stdin.end(Buffer.alloc(3e6));
  expect(await json(curl.stdout)).toMatchObject({ size: 3e6 });
});

test.for(["text plain", "text html", "application json", "image png"])(
  "pieces of %s arrive as they are written",
  async (type) => {
    const query = `?type=${type.replace(" ", "+")}`;
    const headers = { host: new URL(url).host, "accept-encoding": "gzip, br" };
    const [reply] = await once(request(`${origin}/pieces${query}`, { headers }).end(), "response");
    // The second is written only once the first has come.
    expect(String(await once(reply, "data"))).toBe("first");
    const second = once(reply, "data");
    await box.write(`/tmp${query}`, "");
    expect(String(await second)).toBe("second");
  },
);

test("the app is asked for just the encodings that the visitor takes", async () => {
  expect((await visit(`${url}negotiated`)).text).toBe("plain");
  const { bytes } = await visit(`${url}negotiated`, { headers: { "accept-encoding": "br" } });
  expect(brotliDecompressSync(bytes).toString()).toBe("squeezed");
});

test("a WebSocket gets the app's own refusal, or its cookies", async () => {
  const headers = { host: new URL(url).host };
  const [, refusal] = await once(new WebSocket(`${origin}/private`, { headers }), "unexpected-response");
  expect([refusal.statusCode, refusal.headers["www-authenticate"], await text(refusal)]).toEqual([
    401,
    "Basic",
    "who?",
  ]);
  const socket = new WebSocket(origin, ["second"], { headers }).on("open", () => socket.close());
  expect((await once(socket, "upgrade"))[0].headers["set-cookie"]).toEqual(["s=1"]);
});

test("a GET with a body is refused for what it is", async () => {
  const reply = await visit(url, { body: "12345", headers: { "content-length": 5 } });
  expect(reply).toMatchObject({ status: 400, text: expect.stringContaining("GET that has a body") });
});

test("with hostHeader localhost, the app sees a local visitor and the visitor never sees localhost", async () => {
  await box.post("/ports", { port: 3000, hostHeader: "localhost" });
  const seen = async (from) =>
    JSON.parse((await visit(url, { headers: { origin: from, referer: `${from}/a?b` } })).text).headers;
  const local = "http://localhost:3000";
  expect(await seen(new URL(url).origin)).toMatchObject({
    host: "localhost:3000",
    origin: local,
    referer: `${local}/a?b`,
  });
  expect(await seen("https://other.test")).toMatchObject({ origin: "https://other.test" });
  expect((await visit(`${url}home`)).headers).toMatchObject({
    location: `http://${new URL(url).host}//there?a=1`,
    "set-cookie": ["a=1; Path=/"],
  });
  expect(gunzipSync((await visit(`${url}gzip`, { headers: { "accept-encoding": "gzip" } })).bytes).toString()).toBe(
    "packed",
  );
  await box.post("/ports", { port: 3000, hostHeader: "public" });
});

test("every legal ID gets a preview, and two that differ in case get their own", async ({ named }) => {
  const base = unique();
  for (const id of [`${base}.A`, `${base}.a`, base.padEnd(63, "x")]) {
    const each = named(id);
    await call("POST", "/sandboxes", { id });
    await each.write("id", id);
    const service = await each.post("/services", { name: "web", port: 8000, command: "python3 -m http.server" });
    expect(service.url).toMatch(/^https:\/\/8000--[0-9a-f]{32}-\w{16}\.preview\.test\/$/);
    expect((await visit(`${service.url}id`)).text).toBe(id);
    await each.destroy();
    expect((await visit(service.url)).status).toBe(404);
    expect(await new Box(/8000-(-\w+)-/.exec(service.url)[1]).tap("storage")).toMatchObject({ keys: [] });
  }
});

test("a wrong token, port or sandbox is a 404, and creates nothing", async ({ named }) => {
  const nobody = named();
  for (const wrong of [
    url.replace(/-\w{16}\./, "-guess."),
    url.replace("3000", "47653"),
    url.replace(box.id, nobody.id),
  ]) {
    expect(await visit(wrong)).toMatchObject({ status: 404, text: expect.stringContaining("INVALID_TOKEN") });
  }
  await nobody.expectNothingLeft();
});

test("a port where nothing listens is a 502, and a revoked URL a 404", async () => {
  const silent = (await box.post("/ports", { port: 4000, token: "mine" })).url;
  expect(await visit(silent)).toMatchObject({ status: 502, text: expect.stringContaining("port 4000") });
  expect((await box.get("/ports")).ports.map(({ port }) => port)).toEqual([3000, 4000]);
  await box.call("DELETE", "/ports/4000");
  expect((await visit(silent)).status).toBe(404);
});

test("after a sleep the URL is stale and wakes nothing, until the port is exposed again", async () => {
  await box.post("/sleep");
  expect(await visit(url)).toMatchObject({ status: 410, text: expect.stringContaining("STALE_PREVIEW_URL") });
  expect(await box.containers()).toEqual([]);
  await box.post("/wake");
  const page = (await visit(url, { headers: { accept: "text/html" } })).text;
  expect([page.includes("stays closed until"), page.includes("asleep")]).toEqual([true, false]);
  expect([(await box.get("/ports")).ports, (await box.get("/ports?all=true")).ports]).toMatchObject([
    [],
    [{ url, closed: true }],
  ]);
  expect(await box.serve("bun server.js", 3000)).toBe(url);
  expect((await visit(url)).status).toBe(200);
});
