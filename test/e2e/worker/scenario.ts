// Tests that run inside the Worker, as a user's code does. scenarios.test.ts reports each to vitest.
import assert from "node:assert/strict";
import { getSandbox, parseSSEStream } from "../../../src/index.ts";

export const scenarios = new Map();

export function scenario(name, run) {
  scenarios.set(name, run);
}

/** `box` is shared, and so costs no start. `own` gives a sandbox that is destroyed afterwards. */
export async function runScenario(name, env) {
  const owned = [];
  const own = (options, namespace = env.Sandbox, id = `own-${crypto.randomUUID().slice(0, 8)}`) => {
    owned.push(getSandbox(namespace, id, options));
    return owned.at(-1);
  };
  try {
    const box = getSandbox(env.Sandbox, "shared", { persist: [] });
    await scenarios.get(name)({ env, own, box, dir: `/tmp/${crypto.randomUUID()}` });
    return new Response("passed");
  } catch (error) {
    return new Response(error.stack ?? String(error));
  } finally {
    await Promise.all(owned.map((sandbox) => sandbox.destroy()));
  }
}

/** Like vitest's toMatchObject, and a RegExp matches a string. */
export function like(actual, expected, where = "value") {
  if (expected instanceof RegExp)
    return assert.match(String(actual), expected, `${where} is ${JSON.stringify(actual)}, not ${expected}`);
  if (typeof expected !== "object" || expected === null || actual == null) {
    return assert.equal(
      actual,
      expected,
      `${where} is ${JSON.stringify(actual)?.slice(0, 300)}, not ${JSON.stringify(expected)?.slice(0, 300)}`,
    );
  }
  if (Array.isArray(expected)) assert.equal(actual.length, expected.length, `${where} is ${JSON.stringify(actual)}`);
  for (const [key, value] of Object.entries(expected)) like(actual[key], value, `${where}.${key}`);
}

export async function fails(promise, Class, expected = {}) {
  const error = await promise.then(
    (value) => assert.fail(`It gave ${JSON.stringify(value)?.slice(0, 300)}`),
    (error) => error,
  );
  assert.ok(error instanceof Class, `Not a ${Class.name}: ${error.stack}`);
  like(error, { name: Class.name, ...expected }, "error");
  return error;
}

export async function until(condition) {
  for (const giveUpAt = Date.now() + 30_000; !(await condition()); await scheduler.wait(50)) {
    assert.ok(Date.now() < giveUpAt, `Still not true: ${condition}`);
  }
}

export const eventsOf = async (stream) => Array.fromAsync(parseSSEStream(await stream));
export const count = async (box, line) => Number((await box.exec(["pgrep", "-cxf", line], { sessionId: null })).stdout);
