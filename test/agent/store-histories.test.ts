// Random histories against a model, with a crash at every step of every save and collection.

import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import * as fc from "fast-check";
import { systemClock } from "../../src/cloudflare/clock.ts";
import { piecesOfFile } from "../../src/store/blocks.ts";
import { SavedTree } from "../../src/store/saved-tree.ts";
import { Store } from "../../src/store/store.ts";
import { verify } from "../../src/store/verify.ts";
import { bytesIn, Crash, cleanUp, fingerprint, Workspace, withoutTimes } from "./workspace.ts";

afterEach(cleanUp);

const path = fc.constantFrom("a", "b", "c", "d", "a/x", "a/y", "b/x", "a/x/z");
const size = fc.oneof({ weight: 5, arbitrary: fc.nat(3000) }, fc.constantFrom(600_000, 1_044_480, 1_200_000));
const step = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(fc.constantFrom("write", "append", "truncate"), path, size, fc.nat(255)) },
  {
    weight: 3,
    arbitrary: fc.tuple(
      fc.constantFrom("rename", "link", "symlink", "chmod", "swap", "remove"),
      path,
      path,
      fc.nat(0o777),
    ),
  },
  { weight: 3, arbitrary: fc.tuple(fc.constantFrom("save", "checkpoint", "restore", "collect", "wake"), fc.nat()) },
);

const CHANGES = {
  write: (at, length, fill) => fs.writeFileSync(at, Buffer.alloc(length, `${fill}`)),
  append: (at, length, fill) => fs.appendFileSync(at, Buffer.alloc(length, fill)),
  truncate: (at, length) => fs.truncateSync(at, length),
  rename: (at, other) => fs.renameSync(at, other),
  link: (at, other) => fs.lstatSync(at).isFile() && fs.linkSync(at, other),
  symlink: (at, other) => fs.symlinkSync(other, at),
  chmod: (at, _other, mode) => fs.chmodSync(at, mode),
  remove: (at) => fs.rmSync(at, { recursive: true }),
  swap(at) {
    const wasDirectory = fs.lstatSync(at, { throwIfNoEntry: false })?.isDirectory();
    fs.rmSync(at, { recursive: true, force: true });
    if (wasDirectory) fs.writeFileSync(at, "was a directory");
    else fs.mkdirSync(at);
  },
};

/** Paths and contents, as the disk has them and as the store's head has them. */
function onDisk(directory) {
  return fs
    .readdirSync(directory)
    .sort()
    .flatMap((name) => {
      const at = `${directory}/${name}`;
      const stats = fs.lstatSync(at);
      const content = stats.isFile()
        ? Bun.hash(fs.readFileSync(at))
        : stats.isSymbolicLink()
          ? fs.readlinkSync(at)
          : "";
      return [`${at} ${stats.mode & 0o7777} ${content}`, ...(stats.isDirectory() ? onDisk(at) : [])];
    });
}

function inStore({ store, head, root }) {
  const tree = new SavedTree(store, head);
  return Array.from(tree.under(root), (entry) => {
    const node = tree.nodeOf(entry);
    return `${node.path} ${node.mode} ${node.type === "file" ? Bun.hash(bytesIn(tree.store, piecesOfFile(node))) : (node.target ?? "")}`;
  });
}

async function run(steps, counts) {
  const workspace = new Workspace();
  const { db, root } = workspace;
  await workspace.save();
  let saved = { listing: [], print: fingerprint(root) };
  const checkpoints = [];

  /** Crashes `work` at its first write, then at its second, and so on until it gets through. */
  async function withCrashes(work) {
    for (let at = 1; ; at++) {
      db.crashAt = db.writes + at;
      const crashed = await work().then(
        () => false,
        (error) => error instanceof Crash || Promise.reject(error),
      );
      db.crashAt = Number.POSITIVE_INFINITY;
      if (!crashed) return;
      counts.crashes++;
      workspace.store = new Store(db, systemClock);
      expect(inStore(workspace)).toEqual(saved.listing);
      expect((await verify(workspace.store)).problems).toEqual([]);
      // Otherwise the next try would skip the chunks that are there, and with them a place to crash.
      if (work === trySave) workspace.store.chunks.sweep(workspace.store.versions.reachedPrefixes("manifest, data"));
      else at = 1;
    }
  }
  const trySave = () => workspace.save();

  async function save() {
    // The wire breaks after each frame in turn, the last excepted.
    for (let cut = 0, broke = true; broke; cut++) {
      let frames = 0;
      const breaking = async function* (all) {
        for await (const frame of all) {
          if (frames++ === cut || frame[0] === 1) throw new Crash();
          yield frame;
        }
      };
      await expect(workspace.save({ tamper: breaking })).rejects.toBeInstanceOf(Crash);
      counts.crashes++;
      expect(inStore(workspace)).toEqual(saved.listing);
      broke = frames > cut;
    }
    workspace.store.chunks.sweep(workspace.store.versions.reachedPrefixes("manifest, data"));
    await withCrashes(trySave);
    saved = { listing: onDisk(root), print: fingerprint(root) };
    expect(inStore(workspace)).toEqual(saved.listing);
  }

  for (const [name, first, second, third] of [...steps, ["save"], ["wake"]]) {
    if (CHANGES[name]) {
      try {
        CHANGES[name](`${root}/${first}`, typeof second === "string" ? `${root}/${second}` : second, third);
      } catch (error) {
        if (!error.syscall) throw error;
      }
    } else if (name === "collect") {
      await withCrashes(async () => workspace.store.collect(Number.POSITIVE_INFINITY));
    } else if (name === "wake") {
      await workspace.wake();
      expect(fingerprint(root)).toBe(saved.print);
    } else {
      await save();
      if (name === "checkpoint")
        checkpoints.push({
          ...saved,
          ...workspace.store.checkpoints.add(workspace.store.versions.head.number, "manual"),
        });
      if (name !== "restore" || checkpoints.length === 0) continue;
      saved = checkpoints[first % checkpoints.length];
      await workspace.restore(saved.version);
      counts.restores++;
      expect(withoutTimes(fingerprint(root))).toBe(withoutTimes(saved.print));
    }
  }
  expect((await verify(workspace.store)).problems).toEqual([]);
  workspace.close();
}

test("whatever happens, the store holds exactly the old version or the new", async () => {
  const counts = { crashes: 0, restores: 0 };
  const histories = fc.array(step, { minLength: 25, maxLength: 40 });
  await fc.assert(
    fc.asyncProperty(histories, (steps) => run(steps, counts)),
    { seed: 20261225, numRuns: 40 },
  );
  expect(counts.crashes).toBeGreaterThan(1000);
  expect(counts.restores).toBeGreaterThan(20);
}, 180_000);
