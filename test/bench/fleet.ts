// The warm pool and the list, through the HTTP API's own code.
import assert from "node:assert/strict";
import { api } from "../../src/faces/api/app.ts";
import { compare, row, timed } from "./measure.ts";

async function call(env, method, path, body) {
  const headers = { authorization: `Bearer ${env.SANDLOFT_API_KEY}` };
  const response = await api.fetch(
    new Request(`http://api/v1${path}`, { method, headers, body: JSON.stringify(body) }),
    env,
  );
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? undefined : response.json();
}

export async function pool(env) {
  const bare = env.Bare.getByName(crypto.randomUUID());
  await bare.start();
  const [samples, roundTrips] = [[], []];
  for (let round = 0; round < 11; round++) {
    while ((await call(env, "POST", "/pool")).ready === 0) await scheduler.wait(200);
    await scheduler.wait(1000);
    const pings = await timed(async () => {
      for (let i = 0; i < 100; i++) await bare.ping();
    });
    roundTrips.push(pings / 100);
    let id = "";
    samples.push(
      await timed(async () => {
        ({ id } = await call(env, "POST", "/sandboxes", {}));
        assert.equal((await call(env, "POST", `/sandboxes/${id}/exec`, { command: "echo hi" })).stdout, "hi\n");
      }),
    );
    await call(env, "DELETE", `/sandboxes/${id}`);
  }
  await bare.stop();
  return [row("create and first command, from the pool", 10, samples, roundTrips)];
}

export async function listing(env) {
  const [few, many] = ["few", "many"].map((name) => env.Registry.getByName(name));
  await few.crowd(0, 1000);
  for (let from = 0; from < 100_000; from += 10_000) await many.crowd(from, from + 10_000);
  const page = (registry) => async () =>
    assert.equal(
      (await registry.list({ states: ["asleep"], labels: [["team", "3"]], limit: 100 })).sandboxes.length,
      100,
    );
  return [
    await compare("a filtered page of 100,000 sandboxes, beside one of 1,000", 2, page(many), page(few), { batch: 5 }),
  ];
}
