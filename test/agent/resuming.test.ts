// Transfers that break off, between the real agent's trees and the real store.
import { afterEach, expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { streamOf } from "../../src/protocol/bytes.ts";
import { MiB } from "../../src/protocol/limits.ts";
import { load } from "../../src/store/conversations.ts";
import { localVault } from "../../src/store/vault.ts";
import { verify } from "../../src/store/verify.ts";
import { cleanUp, fingerprint, Workspace } from "./workspace.ts";

afterEach(cleanUp);

const breakingAfter = (bytes) =>
  async function* (frames) {
    let passed = 0;
    for await (const piece of frames) {
      passed += piece.length;
      if (passed > bytes) throw new Error("The wire broke.");
      yield piece;
    }
  };

/** The agent finishes, and the store never hears the end. */
async function* withoutEnd(frames) {
  const all = await Array.fromAsync(frames);
  yield* all.slice(0, all.length === 1 ? 1 : -3);
}

function filled() {
  const workspace = new Workspace();
  workspace.sh("head -c 30M /dev/urandom >large; mkdir small; head -c 10M /dev/urandom | split -b 30k - small/");
  return workspace;
}

/** Tries until it works, and gives how many tries that took. */
async function triesOf(work) {
  for (let tries = 1; tries < 20; tries++) if (await work(tries).catch(() => false)) return tries;
}

test("a save gets through a wire that breaks every 8 MiB, while the files change", async () => {
  const workspace = filled();
  const tries = await triesOf((n) => {
    workspace.sh(`echo ${n} | dd of=large bs=1M seek=${n} conv=notrunc status=none; echo ${n} >small/aa`);
    return workspace.save({ tamper: breakingAfter(8 * MiB) });
  });
  expect(tries).toBeWithin(5, 10);
  const before = fingerprint(workspace.root);
  await workspace.wake();
  expect([fingerprint(workspace.root), (await verify(workspace.store)).problems]).toEqual([before, []]);
}, 60_000);

test("one that lacked only its end sends only that, unless the store has collected the rest", async () => {
  for (const collected of [false, true]) {
    const workspace = filled();
    await expect(workspace.save({ tamper: withoutEnd })).rejects.toThrow("before it was complete");
    if (collected) workspace.store.collect();
    expect((await workspace.save()).uploadedBytes > 20 * MiB).toBe(collected);
    await workspace.expectToComeBackWhole();
  }
}, 60_000);

test("tries do not add up to more than the quota", async () => {
  const workspace = filled();
  workspace.quota = MiB;
  const refused = () =>
    workspace.save({ tamper: breakingAfter(8 * MiB) }).catch(({ code }) => code === "QUOTA_EXCEEDED");
  expect(await triesOf(refused)).toBeWithin(4, 8);
  expect(workspace.store.storedBytes).toBeLessThan(36 * MiB);
}, 60_000);

test("a restore gets through such a wire too", async () => {
  const workspace = filled();
  await workspace.save();
  const before = fingerprint(workspace.root);
  rmSync(workspace.root, { recursive: true });
  workspace.restartAgent();
  const whole = localVault(workspace.store);
  const vault = { ...whole, send: async (...args) => streamOf(breakingAfter(8 * MiB)(await whole.send(...args))) };
  expect(
    await triesOf((n) => load(workspace.wire, vault, { mode: n === 1 ? "everything" : "differences", skip: [] })),
  ).toBeWithin(5, 10);
  expect([fingerprint(workspace.root), (await workspace.save()).changed]).toEqual([before, false]);
}, 60_000);
