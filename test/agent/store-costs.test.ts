// What the store does about its quota, and how much work it does. Work is counted here, never timed.
import { afterEach, expect, test } from "bun:test";
import { Store } from "../../src/store/store.ts";
import { verify } from "../../src/store/verify.ts";
import { cleanUp, diffOf, settle, Workspace } from "./workspace.ts";

afterEach(cleanUp);

const MiB = 2 ** 20;
const fill = (workspace, name, mib) => workspace.sh(`head -c ${mib * MiB} /dev/urandom > ${name}`);
const kinds = ({ store }) => store.checkpoints.list().map(({ kind, version }) => `${kind} ${version}`);

test("automatic checkpoints give way, oldest first, and named ones never do", async () => {
  const workspace = new Workspace();
  workspace.quota = 4.5 * MiB;
  for (let i = 0; i < 8; i++) {
    fill(workspace, "f", 1);
    await workspace.checkpoint(i === 1 ? "manual" : "exec");
    expect(workspace.store.storedBytes).toBeLessThanOrEqual(workspace.quota);
  }
  expect(kinds(workspace)).toEqual(["manual 2", "exec 6", "exec 7", "exec 8"]);

  fill(workspace, "f", 4);
  await expect(workspace.save()).rejects.toMatchObject({
    code: "QUOTA_EXCEEDED",
    message: expect.stringContaining(workspace.root),
  });
  expect(kinds(workspace)).toHaveLength(4);
  fill(workspace, "f", 3);
  await workspace.expectToComeBackWhole();
  expect(kinds(workspace)).toEqual(["manual 2"]);
  expect(workspace.store.storedBytes).toBeLessThanOrEqual(workspace.quota);
});

test("a tree that nearly fills the quota can be replaced whole", async () => {
  const workspace = new Workspace();
  workspace.quota = 41 * MiB;
  for (let i = 0; i < 2; i++) {
    fill(workspace, "f", 40);
    expect((await workspace.save()).changed).toBe(true);
  }
  expect(workspace.store.storedBytes).toBeLessThanOrEqual(workspace.quota);
}, 30_000);

test("a restore works however full the store is, and its one undo may pass the quota", async () => {
  const workspace = new Workspace();
  workspace.quota = 2 * MiB;
  fill(workspace, "f", 1);
  const checkpoint = await workspace.checkpoint();
  for (let i = 0; i < 2; i++) {
    fill(workspace, "large", 3);
    await workspace.restore(checkpoint);
    workspace.sh("test ! -e large; echo more > g");
    await workspace.save();
    expect(workspace.store.checkpoints.list().map(({ kind }) => kind)).toEqual(["manual", "undo"]);
    expect(workspace.store.storedBytes).toBeLessThan(4.1 * MiB);
  }
  await workspace.restore(workspace.store.checkpoints.list().at(-1).version);
  expect(workspace.sh("stat -c %s large")).toBe(`${3 * MiB}\n`);
});

test("a checkpoint, a diff and a restore ask no more of SQLite in a large workspace, even after a wake", async () => {
  const queries = [];
  for (const files of [0, 4000]) {
    const workspace = new Workspace();
    workspace.sh(
      `mkdir many; echo 0 > z; cd many; seq ${files} | split -l1 -a4; head -c ${files}000 /dev/urandom > big`,
    );
    await workspace.save();
    await workspace.wake();
    workspace.store = new Store(workspace.db, workspace.store.clock);
    await workspace.store.study();
    const before = workspace.db.queries;
    const first = await workspace.checkpoint();
    workspace.sh("echo 1 > z");
    expect(await workspace.save()).toMatchObject({ filesRead: 1 });
    expect(diffOf(workspace.tree(first), workspace.tree()).changed).toEqual([`${workspace.root}/z`]);
    await workspace.restore(first);
    queries.push(workspace.db.queries - before);
  }
  // The edited file may end a manifest chunk, or be in the one that has its directory.
  expect(queries[1] - queries[0]).toBeLessThan(8);
}, 60_000);

test("a diff and a restore follow a hard link that lies in a manifest chunk of its own", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 1 > a; ln a z; mkdir many; cd many; seq 1500 | xargs touch");
  await settle();
  const first = await workspace.checkpoint();
  workspace.sh("echo 2 > a");
  await workspace.save();
  expect(diffOf(workspace.tree(first), workspace.tree()).changed).toEqual(
    ["a", "z"].map((name) => `${workspace.root}/${name}`),
  );
  await workspace.restore(first);
  expect(workspace.sh("cat a z; stat -c %h z")).toBe("1\n1\n2\n");
  await workspace.expectToComeBackWhole();
}, 30_000);

test("verify lets other calls in, and is not misled by a collection meanwhile", async () => {
  const workspace = new Workspace();
  for (let i = 0; i < 3; i++) {
    fill(workspace, "f", 3);
    await workspace.save();
  }
  let breaks = 0;
  const sleep = async () => {
    // By now it is in the middle of the second version.
    if (++breaks === 5) store.collect(Number.POSITIVE_INFINITY);
  };
  const store = new Store(workspace.db, { now: () => 0, sleep });
  expect(await verify(store)).toMatchObject({ ok: true, versions: 2 });
  expect(breaks).toBeGreaterThan(5);
  store.collect(Number.POSITIVE_INFINITY);
  expect(store.storedBytes).toBeLessThan(3.1 * MiB);
});

test("the agent's count of its work grows with a restore", async () => {
  const workspace = new Workspace();
  workspace.sh("seq 2000 | xargs touch");
  await workspace.save();
  await workspace.wake();
  expect(workspace.trees.progress).toBeGreaterThan(0);
}, 30_000);
