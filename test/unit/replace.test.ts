import { expect, test } from "vitest";
import { replaceIn } from "../../src/faces/mcp/replace.ts";

test.each([
  ["a\r\nb\nc\r\n", "a\nb", "A\nB", "A\r\nB\nc\r\n"],
  ["a\r\nb\nc\r\nd", "a\nb\nc\n", "b\nc\n", "b\nc\r\nd"],
  ["a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"],
  ["a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  ["a\nb\r\n", "\nb", "\r\nB", "a\r\nB\r\n"],
  ["x\r\nx\n", "x\n", "$&\n", "$&\r\n$&\n"],
  ["a\rb\r\r\nc", "c", "C", "a\rb\r\r\nC"],
])("an edit keeps the line endings of %j", (file, oldText, newText, wanted) => {
  expect(replaceIn(file, oldText, newText).text).toBe(wanted);
});

test("a result that grows past the limit is only counted", () => {
  const { text, count } = replaceIn("a,".repeat(100_000), "a", "b".repeat(2000), 1e6);
  expect([count, text.length > 1e6, text.length < 1.3e6]).toEqual([100_000, true, true]);
});
