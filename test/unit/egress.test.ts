import * as fc from "fast-check";
import { expect, test } from "vitest";
import { inject, scrubBody } from "../../src/egress/injection.ts";
import { refusalOf } from "../../src/egress/rules.ts";
import { placeholderOf, sealSecrets, unseal } from "../../src/egress/secrets.ts";

const passes = (policy, url) => refusalOf(policy, new Request(url)) === undefined;

test.each([
  "127.0.0.1",
  "0x7f.1",
  "2130706433",
  "[::1]",
  "[::ffff:10.0.0.1]",
  "8.8.8.8",
  "localhost",
  "a.localhost.",
  "db.internal",
])("%s passes only a rule that names it", (host) => {
  const url = `http://${host}/`;
  expect([passes({}, url), passes({ allow: ["*"] }, url), passes({ allow: [host] }, url)]).toEqual([
    false,
    false,
    true,
  ]);
});

test("a rule's host and path match however they are written", () => {
  expect(passes({ allow: ["Bücher.Example."] }, "https://xn--bcher-kva.example/")).toBe(true);
  const narrow = { allow: [{ host: "a.test", paths: ["/日本/"] }] };
  expect(
    ["/日本", "/日本/a", "/日本語", "/日本/..;/a", "/日本/%252e%252e/a"].map((path) =>
      passes(narrow, `https://a.test${path}`),
    ),
  ).toEqual([true, true, false, false, false]);
});

test("a secret opens with any listed key, is sealed anew under the first, and fails loudly with none", () => {
  const given = { secrets: { A: { value: "12345678", hosts: ["a.test"] } } };
  const [old, both, fresh] = [["old"], ["new", "old"], ["new"]];
  const stored = sealSecrets(given, "open", old);
  expect(JSON.stringify(stored)).not.toContain("12345678");
  expect(sealSecrets(given, stored, old)).toEqual(stored);
  const moved = sealSecrets({ secrets: { A: { hosts: ["a.test"] } } }, stored, both);
  expect([unseal(stored.secrets.A, both), unseal(moved.secrets.A, fresh)]).toEqual(["12345678", "12345678"]);
  const headers = new Headers({ a: placeholderOf("A") });
  expect(() => inject(headers, new URL("https://a.test"), stored.secrets, fresh)).toThrow("does not open the secret A");
});

test("a secret with a header goes into that one alone", () => {
  const headers = new Headers({ "x-key": placeholderOf("A"), origin: placeholderOf("A") });
  inject(headers, new URL("https://a.test"), { A: { value: "12345678", hosts: ["a.test"], header: "X-Key" } }, []);
  expect(Object.fromEntries(headers)).toEqual({ "x-key": "12345678", origin: placeholderOf("A") });
});

test("a reply is scrubbed however it is cut", async () => {
  const property = fc.asyncProperty(fc.array(fc.stringMatching(/^[ab]{0,6}$/)), async (pieces) => {
    const scrubbed = scrubBody(
      ReadableStream.from(pieces.map((piece) => Buffer.from(piece))),
      new Map([["abab", "X"]]),
    );
    expect(Buffer.concat(await Array.fromAsync(scrubbed)).toString()).toBe(pieces.join("").replaceAll("abab", "X"));
  });
  await fc.assert(property, { seed: 1 });
});
