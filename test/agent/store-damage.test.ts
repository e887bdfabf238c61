import { Database } from "bun:sqlite";
import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import { systemClock } from "../../src/cloudflare/clock.ts";
import { hashOf } from "../../src/protocol/codec.ts";
import { chunkFrame, messageFrame } from "../../src/protocol/frames.ts";
import { readMeta } from "../../src/store/database.ts";
import { Store } from "../../src/store/store.ts";
import { verify } from "../../src/store/verify.ts";
import { cleanUp, database, fingerprint, framesOf, Workspace, withoutTimes } from "./workspace.ts";

afterEach(cleanUp);

const chunkOf = (codec, content) => {
  const stored = Buffer.concat([Buffer.of(codec), Buffer.from(content)]);
  return { hash: hashOf(stored), stored };
};
const manifestOf = (lines) => chunkOf(0, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
const META = { mode: 0o755, uid: 0, gid: 0, mtime: [0, 0] };
const dir = (path) => ({ path, type: "dir", ...META });
const file = (path, extents = []) => ({ path, type: "file", ...META, extents });
const done = (manifest, data = []) =>
  messageFrame({ type: "done", chunks: { manifest, data }, filesRead: 0, quiet: true, leaving: false });

async function saved() {
  const workspace = new Workspace();
  workspace.sh("echo precious > f");
  await workspace.save();
  return workspace;
}

test.each([
  [
    "a flipped byte",
    "UPDATE sandloft_chunks SET stored = CAST(x'00' || 'precioux\n' AS BLOB) WHERE size = 10",
    "does not match its name",
  ],
  ["a missing chunk", "DELETE FROM sandloft_chunks WHERE size = 10", "is missing"],
  ["a missing manifest", "DELETE FROM sandloft_chunks WHERE size > 10", "is missing"],
  ["a shortened list", "UPDATE sandloft_versions SET data = x''", "does not list"],
  ["a changed selection", `UPDATE sandloft_versions SET selection = '{"roots":["/etc"],"exclude":[]}'`, "digest"],
  [
    "a checkpoint of nothing",
    "INSERT INTO sandloft_checkpoints VALUES (1, 'cp', NULL, 'manual', 9, 0, NULL)",
    "version 9 is missing",
  ],
  ["a later format", "UPDATE sandloft_versions SET format = 99", "newer Sandloft"],
])("the checker finds %s", async (_name, damage, problem) => {
  const { db, store } = await saved();
  expect(await verify(store)).toEqual({ ok: true, versions: 1, chunks: 2, problems: [] });
  db.sqlite.run(damage);
  const report = await verify(new Store(db, systemClock));
  expect(report.ok).toBe(false);
  expect(report.problems.join()).toContain(problem);
});

test("the checker finds a file whose block is not what its hash says", async () => {
  const workspace = await saved();
  const [data] = workspace.head.data;
  const manifest = manifestOf([dir(workspace.root), file(`${workspace.root}/f`, [["0".repeat(64), data, 0, 9]])]);
  await workspace.save({ tamper: () => [chunkFrame(manifest.hash, manifest.stored), done([manifest.hash], [data])] });
  expect((await verify(workspace.store)).problems).toEqual([expect.stringContaining(`version 2, ${workspace.root}/f`)]);
});

const VICTIM = "/tmp/victim";
const TAMPERED = {
  "..": (root) => manifestOf([dir(root), file(`${root}/../victim/x`)]),
  "a path outside": (root) => manifestOf([dir(root), dir(`${root}x`), file(`${VICTIM}/x`)]),
  "a path through a link": (root) =>
    manifestOf([dir(root), { ...dir(`${root}/l`), type: "symlink", target: VICTIM }, file(`${root}/l/x`)]),
  "a directory that is then a link": (root) =>
    manifestOf([
      dir(root),
      dir(`${root}/l`),
      { ...dir(`${root}/l`), type: "symlink", target: VICTIM },
      file(`${root}/l/x`),
    ]),
  "a wide character that ends in a slash's byte": (root) =>
    manifestOf([dir(root), file(`${root}/..\u012fvictim\u012fx`)]),
  "a hard link to outside": (root) =>
    manifestOf([dir(root), { path: `${root}/h`, type: "hardlink", target: "/etc/passwd" }]),
  "a huge extent": (root) => manifestOf([dir(root), file(`${root}/x`, [["0".repeat(64), "0".repeat(64), 0, 2 ** 40]])]),
  "a system attribute": (root) => manifestOf([{ ...dir(root), xattrs: { "security.capability": "" } }]),
  "a decompression bomb": () => chunkOf(1, Bun.zstdCompressSync(Buffer.alloc(500e6, 10))),
  "a megabyte of empty lines": () => chunkOf(0, "\n".repeat(1e6)),
  "an unknown codec": () => chunkOf(7, "x"),
};

test.each(Object.keys(TAMPERED))("a manifest with %s is refused by the store and by a restore", async (name) => {
  const workspace = await saved();
  const { hash, stored } = TAMPERED[name](workspace.root);
  fs.mkdirSync(VICTIM, { recursive: true });
  await expect(workspace.save({ tamper: () => [chunkFrame(hash, stored), done([hash])] })).rejects.toMatchObject({
    code: "STORE_DAMAGED",
  });
  const version = { roots: [workspace.root], exclude: [], manifest: [hash], data: [] };
  const restore = workspace.wire.post(
    "/sync/restore",
    framesOf([messageFrame({ version, skip: [] }), chunkFrame(hash, stored)]),
  );
  await expect(restore).rejects.toMatchObject({ code: "STORE_DAMAGED" });
  expect([fs.readdirSync(VICTIM), workspace.sh("cat f"), workspace.store.versions.head.number]).toEqual([
    [],
    "precious\n",
    1,
  ]);
  expect((await verify(workspace.store)).ok).toBe(true);
});

test.each([
  ["a chunk under another name", () => [chunkFrame("0".repeat(64), Buffer.of(0, 1))], "STORE_DAMAGED"],
  ["a chunk that never came", ({ head }) => [done(head.manifest, ["0".repeat(64)])], "STORE_DAMAGED"],
  [
    "one manifest chunk 50,000 times",
    ({ head }) => [done(Array(50_000).fill(head.manifest[0]), head.data)],
    "STORE_DAMAGED",
  ],
  ["too many chunks", ({ head }) => [done(Array(60_001).fill(head.manifest[0]))], "AGENT_MISBEHAVED"],
  ["a frame of 4 GB", () => [Buffer.of(2, 255, 255, 255, 255)], "AGENT_MISBEHAVED"],
  ["half a frame", () => [done([]).subarray(0, 20)], "AGENT_MISBEHAVED"],
  ["no end", () => [], "AGENT_MISBEHAVED"],
])("a save with %s is refused", async (_name, frames, code) => {
  const workspace = await saved();
  await expect(workspace.save({ tamper: () => frames(workspace) })).rejects.toMatchObject({ code });
  expect(await verify(workspace.store)).toMatchObject({ ok: true, versions: 1 });
});

test("a restore does not write through a link that is on the disk", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir d; echo 1 > d/x; echo 1 > y");
  await workspace.save();
  workspace.sh(`mkdir -p ${VICTIM}; rm -r d y; ln -s ${VICTIM} d; ln -s ${VICTIM}/y y`);
  await workspace.restore(1);
  expect([fs.readdirSync(VICTIM), workspace.sh("cat d/x y")]).toEqual([[], "1\n1\n"]);
});

// This fixture never changes. A later format adds its own beside it.
test("a store of format 1 opens whole", async () => {
  const fixture = `${import.meta.dir}/../fixtures/format-1`;
  const workspace = new Workspace(database(Database.deserialize(fs.readFileSync(`${fixture}.sqlite`))), "/workspace");
  const expected = JSON.parse(fs.readFileSync(`${fixture}.json`, "utf8"));
  expect((await verify(workspace.store)).problems).toEqual([]);
  expect(readMeta(workspace.db, "sandbox")).toMatchObject({
    id: "fixture",
    state: "asleep",
    settings: { labels: { a: "b" } },
  });
  await workspace.wake();
  expect(fingerprint("/workspace")).toBe(expected.head);
  expect(workspace.sh(`python -c "import os; print(os.getxattr('text', 'user.note'))"`)).toBe("b'kept'\n");
  await workspace.restore(workspace.store.checkpoints.find("first").version);
  expect(withoutTimes(fingerprint("/workspace"))).toBe(withoutTimes(expected.first));
  workspace.sh("rm -r ./*");
});
