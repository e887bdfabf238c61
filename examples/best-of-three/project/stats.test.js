import assert from "node:assert/strict";
import { test } from "node:test";
import { median } from "./stats.js";

test("the median orders by value", () => assert.equal(median([10, 9, 100, 2]), 9.5));

test("the median leaves its input alone", () => {
  const values = [3, 1, 2];
  median(values);
  assert.deepEqual(values, [3, 1, 2]);
});
