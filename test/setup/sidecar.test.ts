// The stand-in sidecar's parts, on loopback sockets. Its firewall is exercised by the end-to-end tests.
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { connect as connectTls } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { Authority } from "../../scripts/sidecar/authority.ts";
import { answer, serveDnsUdp } from "../../scripts/sidecar/dns.ts";
import { serveOutbound } from "../../scripts/sidecar/egress.ts";
import { serveIngress } from "../../scripts/sidecar/ingress.ts";
import { Policy, type PolicyUpdate } from "../../scripts/sidecar/policy.ts";
import { dial, readHead, SOCKET_OPTIONS } from "../../scripts/sidecar/sockets.ts";
import { freePort } from "../ports.ts";

const LOOPBACK = "127.0.0.1";
const ONLINE = { internet: { enabled: true } };

async function listen(serve: (socket: Socket) => unknown): Promise<number> {
  const sockets: Socket[] = [];
  const server = createServer(SOCKET_OPTIONS, (socket) => {
    sockets.push(socket.on("error", () => {}));
    serve(socket);
  }).listen(0, LOOPBACK);
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, "listening");
  return (server.address() as AddressInfo).port;
}

function policyWith(update: PolicyUpdate): Policy {
  const policy = new Policy(LOOPBACK, 0, "172.30.0.0/22");
  policy.update(update);
  return policy;
}

describe("ingress", () => {
  const start = (updates: PolicyUpdate[] = []) =>
    listen((socket) => serveIngress(socket, { certificate: "PEM", configure: async (u) => void updates.push(u) }));
  const connectHead = (port: number) => `CONNECT x HTTP/1.1\r\nX-Dst-Addr: ${LOOPBACK}:${port}\r\n\r\n`;

  test("carries bytes both ways, from those sent with the head to those after a half-close", async () => {
    const echo = await listen((socket) => socket.pipe(socket));
    const client = await dial(LOOPBACK, await start());
    const data = randomBytes(16 << 20);
    client.end(Buffer.concat([Buffer.from(connectHead(echo)), data]));
    expect(await readHead(client)).toMatch(/^HTTP\/1.1 200/);
    expect((await buffer(client)).equals(data)).toBe(true);
  });

  test("answers 400 when nothing listens", async () => {
    const client = await dial(LOOPBACK, await start());
    client.write(connectHead(await freePort()));
    expect(await text(client)).toMatch(/^HTTP\/1.1 400/);
  });

  test("closes the tunnel when the server resets it", async () => {
    const server = await listen((socket) => socket.once("data", () => socket.resetAndDestroy()));
    const client = await dial(LOOPBACK, await start());
    client.write(`${connectHead(server)}hello`);
    expect(await text(client)).toBe("HTTP/1.1 200 OK\r\n\r\n");
  });

  test("takes a configuration and gives out the certificate", async () => {
    const updates: PolicyUpdate[] = [];
    const url = `http://${LOOPBACK}:${await start(updates)}`;
    expect((await fetch(`${url}/egress`, { method: "PUT", body: '{"port":7}' })).status).toBe(204);
    expect(updates).toEqual([{ port: 7 }]);
    expect(await (await fetch(`${url}/ca`)).text()).toBe("PEM");
  });
});

describe("DNS", () => {
  async function resolverFor(policy: Policy): Promise<Resolver> {
    const socket = serveDnsUdp(createSocket("udp4"), policy).bind(0, LOOPBACK);
    onTestFinished(() => void socket.close());
    await once(socket, "listening");
    const resolver = new Resolver();
    resolver.setServers([`${LOOPBACK}:${socket.address().port}`]);
    return resolver;
  }

  test("knows only the allowed names while the internet is off", async () => {
    const resolver = await resolverFor(policyWith({ dns: { allowHostnames: ["*.allowed.test"] } }));
    expect(await resolver.resolve4("API.allowed.test")).toEqual(["198.18.0.1"]);
    await expect(resolver.resolve6("api.allowed.test")).rejects.toMatchObject({ code: "ENODATA" });
    await expect(resolver.resolve4("api.allowed-test")).rejects.toMatchObject({ code: "ENOTFOUND" });
  });

  test("gives each name an address of its own while it is on", async () => {
    const resolver = await resolverFor(policyWith(ONLINE));
    const addresses = [];
    for (const name of ["a.test", "b.test", "a.test"]) addresses.push(...(await resolver.resolve4(name)));
    expect(addresses).toEqual(["198.18.0.1", "198.18.0.2", "198.18.0.1"]);
  });

  test("ignores a cut-off query", () => {
    expect(answer(Buffer.from("0001010000010000000000000561", "hex"), policyWith(ONLINE))).toBeUndefined();
  });
});

describe("outbound connections", () => {
  /** Connects a client through the sidecar to a workerd that notes each head, answers `status` and then echoes. */
  async function connectThrough(update: PolicyUpdate, host: string, port: number, status: (head: string) => number) {
    const heads: string[] = [];
    const workerd = await listen(async (socket) => {
      const head = await readHead(socket);
      heads.push(head.replace(/ HTTP\/1.1\r\nHost: .*\r\n/, " ").trim());
      socket.write(`HTTP/1.1 ${status(head)} OK\r\n\r\n${port === 25 ? "220 ready" : ""}`);
      socket.pipe(socket);
    });
    const policy = policyWith({ ...update, port: workerd });
    const authority = new Authority();
    const destination = { address: policy.resolve(host) ?? host, port };
    const sidecar = await listen((socket) => serveOutbound(socket, destination, policy, authority));
    return { client: await dial(LOOPBACK, sidecar), heads, authority };
  }
  const request = "GET / HTTP/1.1\r\nHost: a.test:80\r\n\r\n";

  test("reach workerd by name, with HTTP's host", async () => {
    const { client, heads } = await connectThrough(ONLINE, "a.test", 80, () => 202);
    expect(await text(client.end(request))).toBe(request);
    expect(heads).toEqual(["CONNECT a.test:80 X-Hostname: a.test"]);
  });

  test("let the server speak first", async () => {
    const { client, heads } = await connectThrough(ONLINE, "a.test", 25, () => 202);
    expect(String((await once(client, "data"))[0])).toBe("220 ready");
    expect(heads).toEqual(["CONNECT a.test:25"]);
  });

  test("are offered by address to a catch-all, and go by name if it declines", async () => {
    const update = { ...ONLINE, dns: { allowHostnames: ["*"] } };
    const { client, heads } = await connectThrough(update, "a.test", 80, () => 202);
    expect(await text(client.end(request))).toBe(request);
    expect(heads).toEqual(["CONNECT 233.252.0.1:80 X-Hostname: a.test", "CONNECT a.test:80 X-Hostname: a.test"]);
  });

  test("arrive as plaintext when intercepted, under a certificate that the sandbox can verify", async () => {
    const offline = { dns: { allowHostnames: ["a.test"] } };
    const { client, heads, authority } = await connectThrough(offline, "a.test", 443, () => 200);
    const secure = connectTls({ socket: client, servername: "a.test", ca: authority.certificate });
    secure.write(request);
    expect(String((await once(secure, "data"))[0])).toBe(request);
    secure.destroy();
    expect(heads).toEqual(["CONNECT 198.18.0.1:443 X-Tls-Sni: a.test"]);
  });

  test("never go to a neighbour on the bridge", async () => {
    const exchange = connectThrough(ONLINE, "172.30.0.3", 3000, () => 202).then(({ client }) =>
      text(client.end(request)),
    );
    await expect(exchange).rejects.toMatchObject({ code: expect.stringMatching(/ECONNRESET|EPIPE/) });
  });
});
