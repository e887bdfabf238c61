// What is set for a whole deployment, on a `wrangler dev` of its own.
import { once } from "node:events";
import { createServer } from "node:http";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { until } from "./client.ts";

async function deploy(vars) {
  const { origin, stop } = await startWrangler("wrangler.toml", { vars });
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

test("variables set the cap, the pool and the prices, and a webhook verifies with the standard library", async () => {
  const secret = `whsec_${btoa("the-secret-of-the-webhook")}`;
  const heard = [];
  const receiver = createServer(async (request, response) => {
    heard.push(new Webhook(secret).verify(Buffer.concat(await request.toArray()), request.headers));
    response.end();
  }).listen(0, "127.0.0.1");
  await once(receiver, "listening");
  onTestFinished(() => void receiver.close());
  const { send, call } = await deploy({
    SANDLOFT_API_KEY: `the-next-key, ${API_KEY}`,
    SANDLOFT_MAX_RUNNING: 1,
    SANDLOFT_MONTHLY_BUDGET_USD: 1e6,
    SANDLOFT_PRICES: '{"memory":1}',
    WARM_POOL_SIZE: 1,
    SANDLOFT_WEBHOOK_URL: `http://127.0.0.1:${receiver.address().port}/`,
    SANDLOFT_WEBHOOK_SECRET: secret,
  });
  expect((await send("GET", "/pool", undefined, { authorization: "Bearer the-next-key" })).status).toBe(200);
  expect(await call("GET", "/config")).toEqual({ warnings: [] });
  await send("POST", "/pool");
  await until(async () => (await call("GET", "/pool")).ready === 1);
  const { id } = await call("POST", "/sandboxes", { env: { A: "a" } });
  expect((await call("GET", `/sandboxes/${id}/events`)).events[0].message).toContain("warm pool");
  expect((await call("POST", `/sandboxes/${id}/exec`, { command: "echo $A" })).stdout).toBe("a\n");
  const refused = await send("POST", "/sandboxes", {});
  expect([refused.status, refused.headers.get("retry-after")]).toEqual([429, "5"]);

  await send("POST", `/sandboxes/${id}/jobs`, { id: "build", command: "exit 4" });
  await expect
    .poll(() => heard.find(({ type }) => type === "sandbox.job-ended")?.data.job)
    .toEqual({ id: "build", status: "exited", exitCode: 4 });
  await send("POST", `/sandboxes/${id}/sleep`);
  const { runningSeconds, costUsd } = await call("GET", `/sandboxes/${id}/usage`);
  expect(costUsd).toBeGreaterThanOrEqual(runningSeconds * 4);
  expect((await call("GET", "/usage")).month.budgetUsd).toBe(1e6);
  await send("DELETE", `/sandboxes/${id}`);
  await expect
    .poll(() => heard.flatMap(({ type, data }) => (data.id === id ? [type] : [])).sort())
    .toEqual(["sandbox.created", "sandbox.destroyed", "sandbox.job-ended", "sandbox.slept", "sandbox.started"]);
});
