// A store whose data has moved to a bucket, with real files.
import { Database } from "bun:sqlite";
import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import * as fc from "fast-check";
import { systemClock } from "../../src/cloudflare/clock.ts";
import { piecesIn } from "../../src/protocol/bytes.ts";
import { BlockReader } from "../../src/store/blocks.ts";
import { exportOf } from "../../src/store/export.ts";
import { Import } from "../../src/store/import.ts";
import { Store } from "../../src/store/store.ts";
import { tarOf } from "../../src/store/tar.ts";
import { verify } from "../../src/store/verify.ts";
import { sharing } from "./bucket.ts";
import { cleanUp, database, fingerprint, sh, Workspace, withoutTimes } from "./workspace.ts";

afterEach(cleanUp);

const FIXTURES = `${import.meta.dir}/../fixtures`;
const HEADER = { kind: "sandbox", name: "a", settings: {}, services: [], leftOut: [] };

async function moved(script) {
  const shared = sharing();
  const workspace = Object.assign(new Workspace(undefined, undefined, shared), { shared });
  await change(workspace, script);
  return workspace;
}

async function change(workspace, script) {
  workspace.sh(script);
  await workspace.save();
  workspace.store.collect(Number.POSITIVE_INFINITY);
  await workspace.store.mover.run();
}

const fileOf = ({ store }) =>
  new Response(
    exportOf(store, { header: HEADER, head: store.versions.head.number, checkpoints: store.checkpoints.list() }),
  ).bytes();

async function imported(bytes, db = database()) {
  const store = new Store(db, systemClock);
  await (await Import.open(piecesIn(new Blob([bytes]).stream()), "sandbox")).into(store, 1e9);
  return store;
}

test("moved files come back whole in one request, and are read in place", async () => {
  const workspace = await moved(
    "mkdir d; for i in $(seq 300); do head -c 30000 /dev/urandom >d/$i; done; seq 900000 >text",
  );
  const { store, shared, root } = workspace;
  expect([store.localBytes < 100_000, store.billed.bucketBytes]).toEqual([true, store.chunks.movedBytes]);
  const before = fingerprint(root);
  await workspace.wake();
  expect([fingerprint(root), shared.blobs.reads]).toEqual([before, 1]);
  const tree = workspace.tree();
  const tar = await Array.fromAsync(new BlockReader(store).read(tarOf(tree, tree.resolve(root, true))));
  expect(Bun.spawnSync(["tar", "--compare", "-C", root], { stdin: Buffer.concat(tar) }).exitCode).toBe(0);
  expect((await verify(store)).problems).toEqual([]);
});

test("a pack that is mostly dead is rewritten, and so are many small ones", async () => {
  const workspace = await moved("head -c 2M /dev/urandom >kept; head -c 9M /dev/urandom >gone");
  const sizes = () => Array.from(workspace.store.packs.all().values(), ({ size }) => Math.round(size / 1e6));
  expect(sizes()).toEqual([12]);
  await change(workspace, "rm gone");
  expect(sizes()).toEqual([2]);
  for (let i = 0; i < 15; i++) await change(workspace, `head -c 300K /dev/urandom >${i}`);
  expect(sizes()).toEqual([7]);
  await workspace.expectToComeBackWhole();
});

test.each([
  ["missing", (packs, key) => packs.delete(key), /pack .* is missing/],
  ["cut short", (packs, key) => packs.set(key, packs.get(key).subarray(0, 100)), /pack .* is cut short/],
  ["damaged", (packs, key) => packs.get(key).fill(7, 1000, 1010), /does not match its name/],
])("verify names the files of a pack that is %s, and no others", async (_, harm, cause) => {
  const workspace = await moved("head -c 1M /dev/urandom >first");
  const [key] = workspace.shared.packs.keys();
  await change(workspace, "head -c 1M /dev/urandom >second");
  harm(workspace.shared.packs, key);
  const { ok, problems } = await verify(workspace.store);
  expect([ok, problems.filter((each) => each.includes(`${workspace.root}/`))]).toEqual([
    false,
    expect.arrayContaining([expect.stringMatching(cause)]),
  ]);
  expect([problems.join().includes("/first"), problems.join().includes("/second")]).toEqual([true, false]);
});

test("a manifest that moved before its save was complete comes back to its row", async () => {
  const workspace = await moved("head -c 1M /dev/urandom >a");
  workspace.sh("head -c 1M /dev/urandom >b");
  const study = workspace.store.study.bind(workspace.store);
  workspace.store.study = async (version) => {
    await workspace.store.mover.run();
    expect(workspace.store.chunks.placeOf(version.manifest[0]).pack).not.toBeNull();
    await study(version);
  };
  await workspace.save();
  await workspace.expectToComeBackWhole();
});

test("an export that is cut anywhere, or has any byte changed, is refused", async () => {
  const workspace = await moved("echo one >a; mkdir d");
  await workspace.checkpoint();
  await change(workspace, "echo two >d/b");
  const whole = await fileOf(workspace);
  expect((await imported(whole)).versions.head.digest).toBe(workspace.store.versions.head.digest);
  const place = fc.nat(whole.length - 1);
  const harms = fc.oneof(
    place.map((at) => whole.subarray(0, at)),
    fc.tuple(place, fc.integer({ min: 1, max: 255 })).map(([at, bits]) => whole.with(at, whole[at] ^ bits)),
    fc
      .tuple(place, fc.uint8Array({ minLength: 1 }))
      .map(([at, more]) => Buffer.concat([whole.subarray(0, at + 1), more, whole.subarray(at + 1)])),
  );
  const isRefused = async (bytes) =>
    expect((await imported(bytes).catch((error) => error)).code).toBe("INVALID_EXPORT");
  await fc.assert(fc.asyncProperty(harms, isRefused), { seed: 1, numRuns: 600 });
});

// These fixtures never change. They hold the files of format 1's.
const OPENERS = {
  async "format 1, once it has moved by itself"() {
    const shared = sharing();
    const workspace = new Workspace(
      database(Database.deserialize(fs.readFileSync(`${FIXTURES}/format-1.sqlite`))),
      "/workspace",
      shared,
    );
    expect(workspace.store.mover.dueAt).toBe(0);
    await workspace.store.mover.flush(workspace.head, 0);
    expect(shared.packs.size).toBe(1);
    return workspace;
  },
  async "format 2"() {
    const db = database(Database.deserialize(fs.readFileSync(`${FIXTURES}/format-2.sqlite`)));
    const { key } = db.sql.exec("SELECT key FROM sandloft_packs").one();
    return new Workspace(db, "/workspace", sharing(new Map([[key, fs.readFileSync(`${FIXTURES}/format-2.pack`)]])));
  },
  "an export of format 1": async () =>
    new Workspace((await imported(fs.readFileSync(`${FIXTURES}/export-1.sandloft`))).db, "/workspace"),
};

test.each(Object.keys(OPENERS))("it opens whole: %s", async (name) => {
  const workspace = await OPENERS[name]();
  const expected = JSON.parse(fs.readFileSync(`${FIXTURES}/format-1.json`, "utf8"));
  expect((await verify(workspace.store)).problems).toEqual([]);
  await workspace.wake();
  expect(fingerprint("/workspace")).toBe(expected.head);
  await workspace.restore(workspace.store.checkpoints.find("first").version);
  expect(withoutTimes(fingerprint("/workspace"))).toBe(withoutTimes(expected.first));
  sh("rm -r /workspace/*");
});
