import * as fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { reaching } from "../../src/cloudflare/peers.ts";
import { Capture } from "../../src/protocol/capture.ts";
import { errorResponse } from "../../src/protocol/errors.ts";
import { MiB } from "../../src/protocol/limits.ts";
import { MemoryBudget } from "../../src/protocol/memory.ts";
import { Sandloft } from "../../src/sdk/client.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** `ask` gives what has become of a wait so far. */
function budgetOf(mebibytes) {
  const budget = Object.assign(new MemoryBudget(), { bytes: mebibytes * MiB });
  const ask = (stage, size) => {
    const state = {};
    budget.hold(stage, size * MiB).then(
      (hold) => Object.assign(state, { hold }),
      (error) => Object.assign(state, { error }),
    );
    return state;
  };
  return { budget, ask };
}
const pass = (seconds) => vi.advanceTimersByTimeAsync(seconds * 1000);
const admitted = (all) => all.map(({ hold }) => hold !== undefined);

test("calls get memory in turn, and one that is larger than the budget gets it alone", async () => {
  const { ask } = budgetOf(10);
  const all = [6, 4, 50, 1].map((size) => ask("reply", size));
  await pass(1);
  expect(admitted(all)).toEqual([true, true, false, false]);
  for (const { hold } of all) hold?.release();
  await pass(1);
  expect(admitted(all)).toEqual([true, true, true, false]);
});

test("a later stage goes on however much an earlier one holds", async () => {
  const { ask } = budgetOf(10);
  const all = [ask("request", 10), ask("input", 10), ask("input", 10)];
  await pass(1);
  expect(admitted(all)).toEqual([true, true, false]);
});

test("a call gets a 429 once its queue has stood still for 30 s, and not while it moves", async () => {
  const { ask } = budgetOf(10);
  const all = [1, 2, 3, 4].map(() => ask("input", 60));
  for (const each of all.slice(0, 2)) await pass(25).then(() => each.hold.release());
  await pass(29);
  expect(all.map(({ hold, error }) => Boolean(hold) || error)).toEqual([true, true, true, undefined]);
  await pass(2);
  expect([errorResponse(all[3].error).status, all[3].error.context.retryable]).toEqual([429, true]);
});

test("a hold that stalls is ended only when another call needs the room", async () => {
  const { ask } = budgetOf(10);
  const stalled = ask("reply", 8);
  await pass(600);
  expect(stalled.hold.signal.aborted).toBe(false);
  const next = ask("reply", 8);
  await pass(2);
  expect([stalled.hold.signal.aborted, ...admitted([next])]).toEqual([true, true]);
});

test("the hold of a request that the runtime has ended is found to be free", async () => {
  const { ask } = budgetOf(10);
  ask("reply", 500);
  await pass(1);
  // This also sets the clock back to its start.
  vi.clearAllTimers();
  const next = ask("reply", 8);
  await pass(8);
  expect(admitted([next])).toEqual([true]);
});

test("an isolate that has stalled takes no hold for dead", async () => {
  const { ask } = budgetOf(10);
  const all = [ask("reply", 8), ask("reply", 8)];
  await pass(0.5);
  vi.setSystemTime(Date.now() + 8000);
  await pass(3);
  expect(admitted(all)).toEqual([true, false]);
});

test("a capture keeps both ends of a stream, however it is cut", () => {
  const pieces = fc.array(fc.uint8Array({ max: 127, maxLength: 40 }));
  const keepsEnds = (all, limit) => {
    const capture = new Capture(limit);
    for (const piece of all) capture.sink("stdout", piece);
    const whole = all.flatMap((piece) => [...piece]);
    const ends = [...whole.slice(0, Math.ceil(limit / 2)), ...whole.slice(whole.length - Math.floor(limit / 2))];
    expect([...capture.result().stdout].flatMap((piece) => [...piece])).toEqual(whole.length <= limit ? whole : ends);
  };
  void fc.assert(fc.property(pieces, fc.integer({ min: 1, max: 100 }), keepsEnds), { seed: 1, numRuns: 300 });
});

test("a call that the platform finds overloaded is not sent again", async () => {
  const overloaded = Object.assign(new Error("Durable Object is overloaded."), { overloaded: true, retryable: true });
  const fetch = vi.fn(() => reaching(() => Promise.reject(overloaded)).catch(errorResponse));
  await expect(new Sandloft({ apiKey: "k", fetch }).sandbox("a").info()).rejects.toMatchObject({ code: "OVERLOADED" });
  expect(fetch).toHaveBeenCalledTimes(1);
});
