// Each parser of ours, on valid input that has been damaged and cut into pieces: it answers, or fails in its own words.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { Deframer } from "../../container/agent/kernels/wire.ts";
import { messagesOf } from "../../src/faces/e2b/connect.ts";
import { E2bError } from "../../src/faces/e2b/errors.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { messageFrame, readFrames } from "../../src/protocol/frames.ts";
import { ManifestReader } from "../../src/protocol/manifest-reader.ts";
import { validate } from "../../src/protocol/operation.ts";
import { rangeReply } from "../../src/protocol/range.ts";
import { describeStep, recipe } from "../../src/protocol/recipe.ts";
import { mergeIndexes, parseIndex } from "../../src/store/git-index.ts";

const metadata = { mode: 420, uid: 0, gid: 0, mtime: [1, 2] };
const ENTRIES = [
  { path: "/w", type: "dir", ...metadata, xattrs: { "user.a": "YQ==" } },
  { path: "/w/a", type: "file", ...metadata, extents: [["a".repeat(64), "b".repeat(64), 0, 5], 7] },
  { path: "/w/b", type: "hardlink", target: "/w/a" },
];

/** Without its checksum, as git may write it, so that damage gets past that. */
function gitIndex() {
  const cwd = mkdtempSync(`${tmpdir()}/sandloft-index-`);
  execFileSync("sh", ["-c", "git init -q; touch a b; git add a; git write-tree; git add -N b"], { cwd });
  const index = readFileSync(`${cwd}/.git/index`);
  rmSync(cwd, { recursive: true });
  return index.fill(0, index.length - 20);
}

const RECIPE = {
  steps: [
    { run: ["a", "b"], with: { A: "1" } },
    { copy: { to: "/a", base64: "YQ==", mode: "755" } },
    { env: { B: "$A" }, expand: true },
  ],
  services: [{ name: "web", command: "a", port: 8000, ready: { path: "/" } }],
};

const PARSERS = {
  "a git index": {
    valid: gitIndex(),
    gives: 2,
    parse(pieces) {
      const index = parseIndex(Buffer.concat(pieces));
      if (index) expect(parseIndex(mergeIndexes(index, index, index))).toEqual(index);
      return [...(index ?? [])];
    },
  },
  "a recipe": {
    valid: Buffer.from(JSON.stringify(RECIPE)),
    gives: 3,
    async parse(pieces) {
      const json = await new Response(Buffer.concat(pieces)).json().catch(() => null);
      return validate(recipe, json).steps.map(describeStep);
    },
  },
  "a save's frames": {
    valid: Buffer.concat([messageFrame({ a: 1 }), messageFrame([2])]),
    gives: 2,
    parse: (pieces) => Array.fromAsync(readFrames(ReadableStream.from(pieces))),
  },
  "a manifest": {
    valid: Buffer.from(ENTRIES.map((entry) => `${JSON.stringify(entry)}\n`).join("")),
    gives: 3,
    parse(pieces) {
      const reader = new ManifestReader(["/w"]);
      const { lines, passage } = reader.read(Buffer.concat(pieces));
      reader.append(passage);
      return lines;
    },
  },
  "Connect's frames": {
    valid: Buffer.from('\0\0\0\0\x07{"a":1}\0\0\0\0\x02{}'),
    gives: 2,
    parse: (pieces) => Array.fromAsync(messagesOf({ body: ReadableStream.from(pieces) }, z.object({}))),
  },
  "a kernel's pipe": {
    valid: Buffer.from('text\0markE\0\x02no\0markB\0\x10{"type":"idle"}\n'),
    gives: 2,
    parse(pieces) {
      const deframer = new Deframer("mark", "stdout");
      return pieces.flatMap((piece) => [...deframer.read(piece)]).filter(({ type }) => type !== "stdout");
    },
  },
  "a Range header": {
    valid: Buffer.from("bytes=10-19"),
    gives: 1,
    parse(pieces) {
      const { start, end } = rangeReply(Buffer.concat(pieces).toString("latin1"), 100);
      expect(start >= 0 && start < end && end <= 100).toBe(true);
      return [start];
    },
  },
};

const insertion = fc.oneof(
  fc.uint8Array({ maxLength: 2 }),
  fc.constantFrom("null", "[]", "{}", "-", "9e99", '"', "\n", "/..", "0").map((text) => Buffer.from(text)),
);
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(6), insertion), { maxLength: 3 });

test.each(Object.entries(PARSERS))("%s", async (_name, { valid, gives, parse }) => {
  const property = fc.asyncProperty(edits, fc.integer({ min: 1, max: 40 }), async (changes, size) => {
    let bytes = valid;
    for (const [where, removed, inserted] of changes) {
      const at = where % (bytes.length + 1);
      bytes = Buffer.concat([bytes.subarray(0, at), inserted, bytes.subarray(at + removed)]);
    }
    const pieces = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
      bytes.subarray(i * size, (i + 1) * size),
    );
    if (changes.length === 0) return void expect(await parse(pieces)).toHaveLength(gives);
    try {
      await parse(pieces);
    } catch (error) {
      if (!(error instanceof SandloftError || error instanceof E2bError)) throw error;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});
