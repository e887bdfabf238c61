import * as fc from "fast-check";
import { expect, test } from "vitest";
import { partialCharacter, secretsEqual } from "../../src/protocol/bytes.ts";
import { duration, toMs } from "../../src/protocol/duration.ts";
import { parseInput } from "../../src/protocol/operation.ts";
import { operations } from "../../src/protocol/operations.ts";
import { parsePreviewHost, previewUrl } from "../../src/protocol/preview-host.ts";
import { rangeReply } from "../../src/protocol/range.ts";
import { encodeCall } from "../../src/protocol/request.ts";

const SEEDED = { seed: 1, numRuns: 300 };

test("a duration is seconds, or a number with a unit", () => {
  expect([90, "90s", "1.5m", "2h", "30d"].map(toMs)).toEqual([90_000, 90_000, 90_000, 7_200_000, 2_592_000_000]);
  const accepted = [0, -1, "10", "1w", "m", " 1m", "1e3s", "0.5s", "99999d", Number.NaN, "never"].filter(
    (value) => duration().safeParse(value).success,
  );
  expect(accepted).toEqual([]);
  expect(duration("never").parse("never")).toBe("never");
});

test("a preview's host gives back its port, ID and token, whatever hyphens the ID has", async () => {
  const label = fc.record({
    port: fc.integer({ min: 1024, max: 65535 }),
    id: fc.stringMatching(/^x[a-z0-9_-]{0,20}y$/),
    token: fc.stringMatching(/^[a-z0-9_]{1,16}$/),
  });
  await fc.assert(
    fc.property(
      label,
      (given) =>
        void expect(parsePreviewHost(new URL(previewUrl(given, "example.com")).hostname)).toEqual({ ...given }),
    ),
    SEEDED,
  );
  expect(
    ["example.com", "8000-id.example.com", "a.8000-id-token.example.com", "127.0.0.1"].filter(parsePreviewHost),
  ).toEqual([]);
});

test.each([
  ["bytes=2-4", 2, 5],
  ["bytes=2-", 2, 10],
  ["bytes=-3", 7, 10],
  ["bytes=-30", 0, 10],
  ["bytes=8-99", 8, 10],
])("the range %s of 10 bytes", (range, start, end) => {
  expect(rangeReply(range, 10)).toMatchObject({ start, end, init: { status: 206 } });
});

test.each(["bytes=10-", "bytes=4-2", "bytes=0-1,3-4", "bytes=-0", "lines=1-2"])("the range %s is refused", (range) => {
  expect(() => rangeReply(range, 10)).toThrow("is not one range");
});

test("any text survives the trip through a query", async () => {
  const text = fc.string({ unit: "grapheme", minLength: 1 }).filter((each) => !each.includes("\0"));
  const trip = fc.property(text, fc.array(text), fc.boolean(), (path, exclude, gitignore) => {
    const call = encodeCall(operations.readArchive, { path, exclude, gitignore }, false);
    expect(parseInput(operations.readArchive, new URL(call.path, "http://x").href, {}, undefined)).toEqual({
      path,
      exclude,
      gitignore,
    });
  });
  await fc.assert(trip, SEEDED);
});

test("JSON may begin with a BOM, and an option in the wrong place is refused", () => {
  const body = Buffer.from('\ufeff{"command":"ls"}\r\n');
  expect(parseInput(operations.exec, "http://x/exec", {}, body)).toEqual({ command: "ls" });
  expect(() => parseInput(operations.exec, "http://x/exec?timeoutMs=1", {}, body)).toThrow(
    'Put "timeoutMs" in the JSON body',
  );
});

test("UTF-8 that is cut anywhere is whole once its partial character is held back", async () => {
  const whole = fc.property(fc.string({ unit: "grapheme" }), fc.nat(), (text, at) => {
    const head = Buffer.from(text).subarray(0, at % (text.length * 4 + 1));
    return text.startsWith(head.subarray(0, head.length - partialCharacter(head)).toString());
  });
  await fc.assert(whole, SEEDED);
});

test("a secret equals only itself", () => {
  expect(["key", "ke", "key\0", "keY", ""].filter((given) => secretsEqual(given, "key"))).toEqual(["key"]);
});
