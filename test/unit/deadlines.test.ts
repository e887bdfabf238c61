import { expect, test } from "vitest";
import { DEFAULT_SETTINGS } from "../../src/protocol/settings.ts";
import { deadlinesOf } from "../../src/sandbox/state/deadlines.ts";

const DAYS_30 = 30 * 86_400_000;
const expiresAt = new Date(5000).toISOString();

test.each([
  ["a runner", { state: "running" }, {}, 600_000, DAYS_30],
  ["a sleeper", { state: "asleep" }, {}, undefined, DAYS_30],
  ["a runner that is kept alive", { state: "running" }, { keepAlive: true }, undefined, undefined],
  ["a forgotten sleeper that was kept alive", { state: "asleep" }, { keepAlive: true }, undefined, DAYS_30],
  ["one that is never destroyed", { state: "running" }, { destroyAfter: "never" }, 600_000, undefined],
  [
    "an expiry, which keepAlive does not put off",
    { state: "running" },
    { keepAlive: true, expiresAt },
    undefined,
    5000,
  ],
  ["an expiry into sleep", { state: "running" }, { expiresAt, onExpire: "sleep" }, 5000, DAYS_30],
  ["a runner whose saves fail", { state: "running", saves: { failing: {}, dueAt: 700_000 } }, {}, 700_000, DAYS_30],
])("the deadlines of %s", (_name, { state, saves = {} }, settings, sleepAt, destroyAt) => {
  expect(deadlinesOf({ run: { state }, saves }, { ...DEFAULT_SETTINGS, ...settings }, 0)).toMatchObject({
    sleepAt,
    destroyAt,
  });
});
