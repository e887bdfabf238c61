import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import Redis from "ioredis";
import { expect } from "vitest";
import WebSocket, { createWebSocketStream } from "ws";
import { newPage } from "./browser.ts";
import { auth, origin, test, until, visit } from "./client.ts";

const web = { name: "web", command: "exec python3 -m http.server $PORT --bind 127.0.0.1", port: 8000, cwd: "site" };
const tunnel = (box, port, headers = auth) => new WebSocket(`${origin}/v1${box.path}/tunnel/${port}`, { headers });

test("a service's link wakes the sandbox, and outlasts a crash of the service or the container", async ({ create }) => {
  const box = await create();
  await box.write("site/a.txt", "served");
  const { url } = await box.post("/services", web);
  const served = async () => expect((await visit(`${url}a.txt`)).text).toBe("served");
  await served();
  await box.sh("pkill python; sleep 0.05");
  await served();
  expect((await box.get("/services")).services).toMatchObject([{ name: "web", status: "running", restarts: 1, url }]);

  await box.post("/sleep");
  expect((await box.get("/services")).services).toMatchObject([{ status: "stopped" }]);
  expect((await visit(url.replace(/-\w{16}\./, "-guess."))).status).toBe(404);
  expect(await box.state()).toBe("asleep");
  await Promise.all([served(), served(), served()]);
  await box.kill();
  await until(async () => (await visit(`${url}a.txt`)).text === "served");

  await box.patch({ autoWake: false });
  await box.post("/sleep");
  expect(await visit(url)).toMatchObject({ status: 409, text: expect.stringContaining("SANDBOX_ASLEEP") });
  expect((await box.post("/services", { ...web, cwd: "/etc" })).url).toBe(url);
  expect((await visit(`${url}debian_version`)).status).toBe(200);
  await box.call("DELETE", "/services/web");
  expect([(await visit(url)).status, (await box.exec("pgrep -c python")).stdout]).toEqual([404, "0\n"]);
});

test("a service that keeps failing is started less and less often, and its log says why", async ({ create }) => {
  const box = await create();
  const { process } = await box.post("/services", { name: "bad", command: "date +%s%3N; exit 3" });
  await box.post("/services", { name: "lost", command: "true", cwd: "/absent" });
  await until(async () => (await box.get("/services")).services[0].restarts >= 4);
  const times = (await box.get(`/processes/${process}/logs`)).stdout.trim().split("\n").map(Number);
  expect(times[3] - times[2]).toBeGreaterThanOrEqual(400);
  expect((await box.get("/services")).services).toMatchObject([{ exitCode: 3 }, { exitCode: 1 }]);
  expect((await box.get("/processes/service:lost/logs")).stderr).toContain("/absent: it does not exist");
});

test("a browser gets a page for an unknown link, a closed one, and a port that is not listening yet", async ({
  create,
}) => {
  const box = await create();
  const { url } = await box.post("/ports", { port: 8000 });
  const page = await newPage();
  const headingAt = (address) => page.goto(address).then(() => page.textContent("h1"));
  expect(await headingAt(url.replace(/-\w{16}\./, "-guess."))).toBe("Unknown link");
  expect(await headingAt(url)).toBe("Not listening yet");
  await box.post("/processes", { command: "python3 -m http.server 8000" });
  await page.getByText("Directory listing").waitFor();
  await box.post("/sleep");
  expect(await headingAt(`${url}?again`)).toBe("This link is closed");
});

test("a database client works through a tunnel, which wakes the sandbox and keeps it awake", async ({
  create,
  onTestFinished,
}) => {
  const box = await create({ image: "database" });
  await box.post("/services", {
    name: "db",
    command: "exec redis-server --bind 127.0.0.1 --appendonly yes",
    port: 6379,
  });
  const forwarder = createServer((client) => {
    const remote = createWebSocketStream(tunnel(box, 6379)).on("error", () => client.destroy());
    client
      .on("error", () => {})
      .pipe(remote)
      .pipe(client);
  }).listen(0, "127.0.0.1");
  await once(forwarder, "listening");
  const connect = () => new Redis({ host: "127.0.0.1", port: forwarder.address().port, retryStrategy: null });
  const value = randomBytes(20e6);
  const first = connect();
  await first.set("key", value);
  await box.patch({ sleepAfter: 2 });
  for (let i = 0; i < 12; i++, await sleep(400)) await first.ping();
  expect(await box.eventTypes()).not.toContain("slept");
  await until(async () => (await box.state()) === "asleep");

  const second = connect();
  onTestFinished(() => void [first.disconnect(), second.disconnect(), forwarder.close()]);
  expect((await second.getBuffer("key")).equals(value)).toBe(true);
  for (const [socket, status] of [
    [tunnel(box, 6379, {}), 401],
    [tunnel(box, 47653), 400],
    [tunnel(box, 9), 502],
  ].map(([each, code]) => [once(each, "error"), code]))
    expect((await socket)[0].message).toContain(String(status));
});
