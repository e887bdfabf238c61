// A start from a snapshot, whose disk already has most of the files.
import { afterEach, expect, setSystemTime, test } from "bun:test";
import * as fc from "fast-check";
import { Pace } from "../../container/agent/pace.ts";
import { recogniseSince } from "../../container/agent/sync/recognise.ts";
import { Scope } from "../../container/agent/sync/scope.ts";
import { Tree } from "../../container/agent/sync/tree.ts";
import { inspection, restoreResult, SYNC_PATH } from "../../src/protocol/sync.ts";
import { framesOf, lagOf } from "../../src/store/catch-up.ts";
import { ask } from "../../src/store/wire.ts";
import { cleanUp, fingerprint, sh, Workspace } from "./workspace.ts";

afterEach(cleanUp);

/** Two directories whose files differ in nothing but their bytes, as two releases of a package can. */
const TREE = `mkdir -p p/q/a/sub p/q/b/sub many; for i in $(seq 1500); do echo $i >many/$i; done
  echo 1 >p/q/a/sub/v; echo 2 >p/q/b/sub/v; touch -d 2001-01-01 p/q/*/sub/v p/q/*/sub p/q/*; ln -s many link; echo top >top`;

const CHANGES = [
  "echo more >>top",
  "cp -p top t; echo TOP >top; touch -r t top; rm t",
  "rm -f many/7 many/1400",
  "echo new >many/700a",
  "mv p/q/a p/q/c; mv p/q/b p/q/a; mv p/q/c p/q/b",
  "mv p/q/a/sub s; mv p/q/b/sub p/q/a; mv s p/q/b/sub",
  "chmod 600 many/9; chown 5 p",
  "rm -rf link; mkdir link; echo in >link/7",
  "rm -rf p; ln -s many p",
  "ln -sfn top link",
  "mkdir -p x/y/z; head -c 1500K /dev/urandom >x/y/z/big",
];
const changes = fc.array(fc.constantFrom(...CHANGES), { maxLength: 4 });
const apply = (workspace, scripts) => workspace.sh(scripts.map((each) => `(${each}) 2>/dev/null || true`).join("\n"));
const holds = (property, numRuns) =>
  fc.assert(
    fc.asyncProperty(changes, changes, (...args) => property(...args).finally(cleanUp)),
    { seed: 1, numRuns },
  );

/** A workspace whose head has `later` on top of what its disk holds. */
async function behind(later) {
  const workspace = new Workspace();
  const { root, store } = workspace;
  workspace.sh(TREE);
  await workspace.save();
  const { digest } = store.versions.head;
  sh(`cp -a ${root} ${root}.link`);
  apply(workspace, later);
  await workspace.save();
  const head = fingerprint(root);
  sh(`rm -rf ${root}; mv ${root}.link ${root}`);
  return { workspace, head, lag: lagOf(store, digest) };
}

test(
  "a disk of a known version gets only the difference, and what then changes before the first save is saved",
  () =>
    holds(async (later, meanwhile) => {
      const { workspace, head, lag } = await behind(later);
      const catchUp = () =>
        ask(workspace.wire, SYNC_PATH.catchUp, framesOf(workspace.store, lag.difference, []), restoreResult);
      await workspace.wakeOnSnapshot(lag.difference && catchUp);
      expect(fingerprint(workspace.root)).toBe(head);
      apply(workspace, meanwhile);
      await workspace.load("sinceOpening");
      expect((await workspace.save()).filesRead).toBeLessThan(10);
      await workspace.expectToComeBackWhole();
    }, 25),
  120_000,
);

test(
  "a disk of an unknown version is compared, and keeps the files that are right",
  () =>
    holds(async (later, unsaved) => {
      const { workspace, head } = await behind(later);
      apply(workspace, unsaved);
      const untouched = workspace.sh("stat -c %z many/100");
      await workspace.wakeOnSnapshot(() => workspace.load("compare"));
      expect([fingerprint(workspace.root), workspace.sh("stat -c %z many/100")]).toEqual([head, untouched]);
      expect(await workspace.save()).toMatchObject({ changed: false });
    }, 15),
  120_000,
);

test.each([
  ["many paths", "mkdir more; cd more; seq 2100 | xargs touch"],
  ["much data", "head -c 17M /dev/urandom >big"],
  ["a hard link", "ln many/1 top2"],
])("a head that differs by %s is no small difference", async (_, later) => {
  expect((await behind([later])).lag).toBeUndefined();
});

test.each(["sinceOpening", "compare"])(
  "a snapshot that keeps times only to the second changes nothing: %s",
  async (mode) => {
    const { workspace } = await behind([]);
    workspace.sh(
      `python3 -c "import os, sys; [os.utime(p, (0, int(os.lstat(p).st_mtime)), follow_symlinks=False) for p in sys.argv[1:]]" $(find .)`,
    );
    await workspace.wakeOnSnapshot(() => mode === "compare" && workspace.load(mode));
    if (mode === "sinceOpening") await workspace.load(mode);
    expect(await workspace.save({ fullScan: true })).toMatchObject({ changed: false, filesRead: 0 });
  },
);

test("a compared disk loses an unsaved time, even one in the same second as the saved one", async () => {
  const touch = (fraction) => `touch -h -d "2020-02-02 02:02:02.${fraction}" top link p .`;
  const { workspace, head } = await behind([touch(25)]);
  workspace.sh(touch(75));
  await workspace.wakeOnSnapshot(() => workspace.load("compare"));
  expect(fingerprint(workspace.root)).toBe(head);
}, 30_000);

const inspect = (workspace) =>
  ask(workspace.wire, SYNC_PATH.inspect, { ...workspace.selection, scan: false }, inspection);

test("a tree that is on another mount, or has one in it, is not taken to be in a snapshot", async () => {
  const { workspace } = await behind([]);
  expect((await inspect(workspace)).plain).toBe(true);
  for (const roots of [["/dev/shm/kept"], ["/etc"]])
    expect((await inspect({ wire: workspace.wire, selection: { roots, exclude: [], skip: [] } })).plain).toBe(false);
});

test.each(["a", "a/sub/v"])(
  "a directory that is swapped as %s is being recognised is not taken for the one that was there",
  async (at) => {
    const { workspace } = await behind([]);
    await workspace.wakeOnSnapshot();
    const { root, store } = workspace;
    const version = store.headVersion;
    const manifest = new Map(version.manifest.map((hash) => [hash, store.chunks.get(hash)]));
    const tree = await Tree.read(version, manifest, Tree.EMPTY, new Pace());
    const scope = new Scope(workspace.selection);
    const statusOf = scope.statusOf.bind(scope);
    const swaps = [CHANGES[4]];
    scope.statusOf = (path) => {
      if (path === `${root}/p/q/${at}`) apply(workspace, swaps.splice(0));
      return statusOf(path);
    };
    const seen = await recogniseSince(workspace.trees.opening, tree, scope, new Pace());
    expect([seen.get(`${root}/p/q/a/sub/v`).stamp, seen.get(`${root}/many/1`).stamp !== 0]).toEqual([0, true]);
  },
);

test("once the clock has been set back, nothing is taken to be older than the opening", async () => {
  const workspace = new Workspace();
  await workspace.wakeOnSnapshot();
  const isOld = () => workspace.trees.opening.isOlder({ ctime: [0, 0] });
  const before = isOld();
  setSystemTime(new Date(2020, 0));
  const during = isOld();
  setSystemTime();
  expect([before, during, isOld()]).toEqual([true, false, false]);
});
