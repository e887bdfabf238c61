// What is set for a whole deployment, each on a `wrangler dev` of its own.
import { once } from "node:events";
import { createServer } from "node:http";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { Box, until } from "./client.ts";

async function deploy(vars) {
  const { origin, stop } = await startWrangler("wrangler.toml", vars);
  const send = (method, path, body, headers) =>
    fetch(`${origin}/v1${path}`, {
      method,
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${API_KEY}`, ...headers },
    });
  const call = async (...args) => (await send(...args)).json();
  onTestFinished(async () => {
    for (const { id } of (await call("GET", "/sandboxes")).sandboxes) await send("DELETE", `/sandboxes/${id}`);
    await stop();
  });
  return { send, call };
}

test("the cap holds under a burst, the pool hands each sandbox out once, and the webhook hears it all", async () => {
  const secret = `whsec_${btoa("the-secret-of-the-webhook")}`;
  const heard = [];
  let failures = 2;
  const receiver = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    if (failures-- > 0) return response.writeHead(500).end();
    heard.push(new Webhook(secret).verify(body, request.headers));
    response.end();
  }).listen(0, "127.0.0.1");
  await once(receiver, "listening");
  onTestFinished(() => void receiver.close());
  const { send, call } = await deploy({
    SANDLOFT_API_KEY: `the-next-key, ${API_KEY}`,
    SANDLOFT_MAX_RUNNING: 3,
    WARM_POOL_SIZE: 2,
    WARM_POOL_IDLE: "12s",
    SANDLOFT_WEBHOOK_URL: `http://127.0.0.1:${receiver.address().port}/`,
    SANDLOFT_WEBHOOK_SECRET: secret,
  });
  expect((await send("GET", "/pool", undefined, { authorization: "Bearer the-next-key" })).status).toBe(200);
  const ready = (count) => until(async () => (await call("GET", "/pool")).ready === count);
  const destroy = (ids) => Promise.all(ids.map((id) => send("DELETE", `/sandboxes/${id}`)));

  const ids = Array.from({ length: 10 }, (_, i) => `burst-${i}`);
  const replies = await Promise.all(ids.map((id) => send("POST", "/sandboxes", { id })));
  expect(replies.map(({ status }) => status).sort()).toEqual([...Array(3).fill(201), ...Array(7).fill(429)]);
  expect(replies.find(({ ok }) => !ok).headers.get("retry-after")).toBe("5");
  expect((await Promise.all(ids.map((id) => new Box(id).containers()))).flat()).toHaveLength(3);
  const winners = (await call("GET", "/sandboxes")).sandboxes.map(({ id }) => id);
  await send("POST", `/sandboxes/${winners[0]}/sleep`);
  expect((await send("POST", "/sandboxes", { id: "next" })).status).toBe(201);
  expect((await send("POST", `/sandboxes/${winners[0]}/exec`, { command: "true" })).status).toBe(429);
  await destroy([...winners, "next"]);

  await send("POST", "/pool");
  await ready(2);
  expect((await call("GET", "/sandboxes")).sandboxes).toEqual([]);
  const keyed = () =>
    call("POST", "/sandboxes", { env: { A: "a" }, labels: { from: "pool" } }, { "idempotency-key": "k" });
  const [a, again, b] = await Promise.all([keyed(), keyed(), call("POST", "/sandboxes", {})]);
  expect([again.id === a.id, b.id === a.id]).toEqual([true, false]);
  expect(a).toMatchObject({ state: "running", keepAlive: false, expiresAt: null });
  for (const { id } of [a, b])
    expect((await call("GET", `/sandboxes/${id}/events`)).events[0].message).toContain("warm pool");
  expect((await call("POST", `/sandboxes/${a.id}/exec`, { command: "echo $A" })).stdout).toBe("a\n");
  // The pool takes the last free place, and gives it up to a sandbox that it cannot serve.
  await ready(1);
  const misfit = await call("POST", "/sandboxes", { size: "lite" });
  expect((await call("GET", `/sandboxes/${misfit.id}/events`)).events[0].message).toBe("Empty.");
  await ready(0);
  await destroy([a.id, b.id, misfit.id]);
  await send("POST", "/pool");
  await ready(2);
  expect((await send("POST", "/sandboxes", { expiresAt: "2001-01-01T00:00:00Z" })).status).toBe(400);
  await ready(0);
  // Every place comes free, that of the warm sandbox whose create was refused too.
  for (const n of [1, 2, 3]) await until(async () => (await send("POST", "/sandboxes", { id: `room-${n}` })).ok);

  const typesOf = (id) =>
    heard
      .filter(({ data }) => data.id === id)
      .map(({ type }) => type)
      .sort();
  expect(typesOf(winners[0])).toEqual(["sandbox.created", "sandbox.destroyed", "sandbox.slept", "sandbox.started"]);
  expect(typesOf(a.id)).toEqual(["sandbox.created", "sandbox.destroyed", "sandbox.started"]);
  expect(new Set(heard.map(({ data }) => data.id).filter((id) => !id.startsWith("room-"))).size).toBe(14);
}, 180_000);

test("at the monthly budget every sandbox is saved and stopped, at the deployment's own prices", async () => {
  const { send, call } = await deploy({ SANDLOFT_MONTHLY_BUDGET_USD: 70, SANDLOFT_PRICES: '{"memory":1}' });
  const stuck = { id: "stuck", size: "basic", keepAlive: true, storageQuota: 2 ** 20, saveEvery: 1 };
  await call("POST", "/sandboxes", stuck);
  expect(await call("POST", "/sandboxes/stuck/exec", { command: "head -c 3M /dev/urandom >file" })).toMatchObject({
    exitCode: 0,
  });
  await call("POST", "/sandboxes", { id: "dear", keepAlive: true });
  expect(await call("POST", "/sandboxes/dear/exec", { command: "echo 1 >file" })).toMatchObject({ exitCode: 0 });
  await until(async () => (await call("GET", "/sandboxes/dear")).state === "asleep");
  expect(await call("GET", "/sandboxes/dear/files?path=file")).toBe(1);
  for (const path of ["/sandboxes/dear/wake", "/sandboxes"]) expect((await send("POST", path)).status).toBe(402);
  expect((await call("GET", "/usage")).month.costUsd).toBeGreaterThan(70);
  // One that cannot be saved keeps its container and its files, but takes no more work.
  await until(async () => (await send("POST", "/sandboxes/stuck/exec", { command: "true" })).status === 402);
  expect(await call("GET", "/sandboxes/stuck")).toMatchObject({ state: "running", unsavedSince: expect.any(String) });
});
