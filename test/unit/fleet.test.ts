import { expect, test } from "vitest";
import { configOf } from "../../src/cloudflare/config.ts";
import { advance, firstReading, withCpu } from "../../src/sandbox/state/reading.ts";

test("whatever the agent says of its CPU, the meter stays between nothing and every core", () => {
  const started = advance(firstReading(0), 0, 0, "standard-3");
  const honest = withCpu(started, 3, 10_000);
  expect([honest, withCpu(honest, 0, 20_000), withCpu(honest, 1e9, 20_000)].map(({ total }) => total.cpu)).toEqual([
    3, 3, 23,
  ]);
});

test("a container is billed at the size that it started with", () => {
  const resized = advance(advance(firstReading(0), 0, 0, "standard-1"), 1000, 0, "lite");
  expect(advance(advance(resized, 2000, 0), 9000, 0).total).toMatchObject({ running: 2, memory: 8 });
});

test.each([
  [{ Registry: {}, SANDLOFT_MAX_RUNNING: "many" }, "SANDLOFT_MAX_RUNNING"],
  [{ SANDLOFT_PRICES: '{"ram":1}' }, "ram"],
  [{ Registry: {}, SANDLOFT_WEBHOOK_URL: "https://a.test" }, "SANDLOFT_WEBHOOK_SECRET"],
  [{ SANDLOFT_MONTHLY_BUDGET_USD: 5 }, "needs the Registry"],
])("the variables %j are refused", (env, cause) => {
  expect(() => configOf(env).fleet).toThrow(cause);
});
