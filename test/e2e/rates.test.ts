import { expect, onTestFinished, test } from "vitest";
import { API_KEY, startWrangler } from "../wrangler.ts";

test("guesses of a key and creates are limited through Cloudflare's bindings", async () => {
  const { origin, stop } = await startWrangler("test/e2e/limited/wrangler.toml");
  onTestFinished(stop);
  const ask = (key, method, path, body) =>
    fetch(origin + path, { method, body: JSON.stringify(body), headers: { authorization: `Bearer ${key}` } });
  const keys = [];
  for (const id of ["a", "b"]) {
    await ask(API_KEY, "POST", "/v1/tenants", { id });
    keys.push((await (await ask(API_KEY, "POST", `/v1/tenants/${id}/keys`, {})).json()).key);
  }
  /** The window can turn once while this runs. */
  async function untilLimited(attempt, usual) {
    for (let i = 0; i < 25; i++) {
      const response = await attempt();
      if (response.status === 429) return expect(response.headers.get("retry-after")).toBe("60");
      expect(response.status).toBe(usual);
    }
    throw new Error(`Never limited: ${attempt}`);
  }
  // Each fails once it has been counted, and so starts no container.
  const create = (key) => ask(key, "POST", "/v1/sandboxes", { from: "absent" });
  await untilLimited(() => create(keys[0]), 404);
  await untilLimited(() => ask(keys[0], "POST", "/v1/sandboxes/absent/fork", {}), 404);
  expect((await create(keys[1])).status).toBe(404);

  await untilLimited(() => ask("a guess", "GET", "/v1/sandboxes"), 401);
  await untilLimited(() => ask(`e2b_${"0".repeat(64)}`, "GET", "/v2/sandboxes"), 401);
  for (const key of [API_KEY, ...keys]) expect((await ask(key, "GET", "/v1/sandboxes")).status).toBe(200);
});
