import { expect, test } from "bun:test";
import { History } from "./history.ts";
import { runHistories } from "./launcher.ts";
import { MUTATIONS } from "./mutations.ts";

const MINUTES = 10 * 60_000;

test("a seed gives one history, and replays it exactly", async () => {
  for (const seed of [1, 2, 3]) {
    const [first, again] = [await new History(seed).run(50), await new History(seed).run(50)];
    expect(again).toEqual(first);
    expect(await new History(seed + 3).run(50)).not.toEqual(first);
  }
});

test.each([
  [2123, "two saves of three stores each run out of time"],
  [6067, "a write is under way as a rescue begins"],
  [6736, "an old agent restarts and falls silent before a rescue"],
  [13994, "a template's interrupted create ends after the next has begun"],
  [15439, "a rescued sandbox that saves hourly is idle"],
  [16343, "a rescue's disk may be empty, and has no name"],
  [17384, "a program writes after the rescue of a silent agent"],
])("history %d, in which %s, keeps every invariant", async (first) => {
  expect(await runHistories({ first, count: 1 })).toEqual({ histories: 1 });
});

test(
  "1,000 histories of 50 steps keep every invariant",
  async () => {
    expect(await runHistories({ first: 1, count: 1000 })).toEqual({ histories: 1000 });
  },
  MINUTES,
);

test.each(Object.entries(MUTATIONS))(
  "it finds the fault that %s",
  async (mutation, [, , , symptom]) => {
    const { violation, histories } = await runHistories({ first: 1, count: 1000, mutation, processes: 1 });
    console.log(`Found after ${histories} histories: ${violation}`);
    expect(violation).toMatch(symptom);
  },
  MINUTES,
);
