import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import WebSocket from "ws";
import { call, origin, send, test, unique, until } from "./client.ts";

const list = (query) => call("GET", `/sandboxes?${query}`);
const idsOf = async (query) => (await list(query)).sandboxes.map(({ id }) => id);
const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });

test("sandboxes are listed by state and label, in pages, and none wakes", async ({ create, named }) => {
  const team = unique("team");
  const first = await create({ labels: { team, role: "a=b" } });
  const forks = [named(), named()];
  for (const { id } of forks) await first.post("/fork", { id, labels: { team } });
  const page = await list(`label=team=${team}&limit=2`);
  expect(page.sandboxes).toMatchObject([{ id: forks[1].id, state: "asleep", labels: { team } }, { id: forks[0].id }]);
  expect(await list(`label=team=${team}&limit=2&cursor=${page.cursor}`)).toMatchObject({
    sandboxes: [{ id: first.id }],
    cursor: null,
  });
  for (const filter of ["state=running", "label=role", "label=role=a=b"])
    expect(await idsOf(`label=team:${team}&${filter}`)).toEqual([first.id]);
  await first.post("/sleep");
  await forks[0].patch({ labels: {} });
  await forks[1].destroy();
  expect(await idsOf(`label=team=${team}&state=asleep,stopping`)).toEqual([first.id]);
  expect(await forks[0].eventTypes()).toEqual(["created"]);
  for (const query of ["state=awake", "limit=0", "cursor=x"])
    await expect(list(query)).rejects.toMatchObject({ status: 400 });
});

test("usage is metered by item, stops with the container, and is summed by label after a destroy", async ({
  create,
}) => {
  const team = unique("team");
  const began = Date.now();
  const box = await create({ size: "standard-3", labels: { team } });
  const burn = "python -c 'import time\nwhile time.process_time() < 0.5: pass'";
  for (const session of [undefined, "s"]) expect((await box.exec(burn, { session })).cpuMs).toBeGreaterThanOrEqual(480);
  expect((await box.exec("sleep 0.3", { session: "s" })).cpuMs).toBeLessThan(100);
  await box.sh("head -c 2M /dev/urandom >file");
  const { samples, vcpu } = await box.get("/metrics");
  expect([
    vcpu,
    samples.at(-1).cpuSeconds > 0.9,
    samples.at(-1).memoryBytes > 1e6,
    samples.at(-1).diskBytes > 1e6,
  ]).toEqual([2, true, true, true]);
  await box.post("/sleep");

  const usage = await box.get("/usage");
  expect(usage.runningSeconds).toBeGreaterThan(1.3);
  expect(usage.runningSeconds).toBeLessThan((Date.now() - began) / 1000);
  expect(usage.cpuSeconds).toBeGreaterThan(0.9);
  expect(usage.storedBytes).toBeGreaterThan(2e6);
  expect(usage.costUsd).toBeCloseTo(
    usage.runningSeconds * (8 * 25e-7 + 16 * 7e-8 + 0.128 * 125e-7) + usage.cpuSeconds * 2e-5,
    7,
  );
  await sleep(300);
  const later = await box.get("/usage");
  expect([later.runningSeconds, later.items.storage.quantity > usage.items.storage.quantity]).toEqual([
    usage.runningSeconds,
    true,
  ]);
  expect([(await box.get("/metrics")).samples, await box.state()]).toEqual([[], "asleep"]);

  await box.destroy();
  const all = await call("GET", "/usage?label=team");
  expect(all.labels.find(({ value }) => value === team).costUsd).toBeCloseTo(usage.costUsd, 7);
  expect(all.days.at(-1)).toMatchObject({ day: new Date().toISOString().slice(0, 10) });
  expect((await call("GET", "/usage?to=2020-01-01")).costUsd).toBe(0);
});

test("a token does what its scopes say, for one life of one sandbox, until it expires", async ({ create }) => {
  const [box, other] = await Promise.all([create({ env: { PRIVATE: "1" } }), create()]);
  const mint = async (options) => (await box.post("/tokens", options)).token;
  const [all, read, brief] = [await mint(), await mint({ scopes: ["read"] }), await mint({ expiresIn: 1 })];
  const status = async (token, method, path, body) => (await box.send(method, path, body, bearing(token))).status;
  expect(await box.call("POST", "/exec", { command: "echo hi" }, bearing(all))).toMatchObject({ stdout: "hi\n" });
  expect((await box.call("GET", "", undefined, bearing(read))).env).toEqual({});
  expect((await fetch(`${origin}/v1${box.path}/files?path=/etc/hostname&token=${read}`)).status).toBe(200);
  await once(new WebSocket(`${origin}/v1${box.path}/terminal?token=${all}`), "message");
  for (const [method, path, body] of [
    ["POST", "/exec", { command: "true" }],
    ["PUT", "/files?path=a", "x"],
    ["POST", "/ports", { port: 8000 }],
  ])
    expect(await status(read, method, path, body)).toBe(403);
  for (const [method, path] of [
    ["PATCH", ""],
    ["DELETE", ""],
    ["POST", "/fork"],
    ["POST", "/tokens"],
    ["DELETE", "/tokens"],
  ])
    expect(await status(all, method, path)).toBe(403);
  for (const path of ["/sandboxes", "/usage", "/templates"])
    expect((await send("GET", path, undefined, bearing(all))).status).toBe(403);

  const [, signature] = read.split(".");
  expect(await status(`${all.split(".")[0]}.${signature}`, "GET", "")).toBe(401);
  expect((await other.send("GET", "", undefined, bearing(all))).status).toBe(401);
  const smuggled = { headers: { ...bearing(read).headers, "x-sandloft-caller-token": "{}" } };
  expect((await box.send("DELETE", "", undefined, smuggled)).status).toBe(403);
  await until(async () => (await status(brief, "GET", "")) === 401);
  await box.call("DELETE", "/tokens");
  const fresh = await mint();
  expect([await status(all, "GET", ""), await status(fresh, "GET", "")]).toEqual([401, 200]);
  await box.destroy();
  await call("POST", "/sandboxes", { id: box.id });
  expect(await status(fresh, "GET", "")).toBe(401);
});

test("only the configured origins get CORS, errors included", async () => {
  const allowed = (from, method = "GET") =>
    fetch(`${origin}/v1/sandboxes/absent`, {
      method,
      headers: { origin: from, "access-control-request-method": "PUT" },
    }).then(({ headers }) => headers.get("access-control-allow-origin"));
  const app = "https://app.example";
  expect([await allowed(app), await allowed(app, "OPTIONS"), await allowed("https://other.example")]).toEqual([
    app,
    app,
    null,
  ]);
});

test("a location hint is taken at creation alone, and info gives the round trip", async ({ create }) => {
  const box = await create({ locationHint: "weur" });
  expect(await box.get()).toMatchObject({
    locationHint: "weur",
    location: { site: expect.any(String), roundTripMs: expect.any(Number) },
  });
  await expect(box.patch({ locationHint: "oc" })).rejects.toMatchObject({ status: 400 });
});
