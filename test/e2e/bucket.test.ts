// Sandboxes whose files are in wrangler's R2, and starts from snapshots that hold them.
import { readFileSync } from "node:fs";
import { expect, inject } from "vitest";
import { test, until } from "./client.ts";

const FILL = "mkdir d; for i in $(seq 400); do head -c 20000 /dev/urandom >d/$i; done; seq 100000 >text";

async function packsOf(box) {
  await until(async () => (await box.tap("packs")).length > 0);
  return box.tap("packs");
}

test("forks share their source's packs, which are read in place, outlive it, and go with the last", async ({
  create,
  named,
}) => {
  const [source, forks] = [await create(), [named(), named()]];
  await source.sh(FILL);
  const [files, text] = [await source.fingerprint(), await source.read("text")];
  await source.post("/checkpoints", { name: "first" });
  for (const { id } of forks) await source.post("/fork", { id });
  const packs = await packsOf(source);
  // A pack's holder is due at once. Had the runtime refused that alarm, only another duty's would have stood in.
  expect(readFileSync(inject("log"), "utf8")).not.toContain("setAlarm()");
  expect([await packsOf(forks[0]), await packsOf(forks[1])]).toEqual([packs, packs]);
  const [own, shared] = await Promise.all([source.get("/usage"), forks[0].get("/usage")]);
  expect([own.bucketBytes > 8e6, shared.bucketBytes, shared.objectBytes < 1e5, shared.storedBytes > 8e6]).toEqual([
    true,
    0,
    true,
    true,
  ]);
  await source.sh("rm -r d");
  await source.post("/checkpoints/first/restore");
  await source.expectSoundStore();
  await source.destroy();
  expect([await forks[0].read("text"), await forks[0].state(), await forks[1].fingerprint()]).toEqual([
    text,
    "asleep",
    files,
  ]);
  for (const fork of forks) await fork.destroy();
  await until(async () => !(await source.tap("inBucket", packs[0])), 80_000);
}, 120_000);

test("a pack that is gone is named by verify with its files, by a read and by a wake", async ({ create }) => {
  const box = await create();
  await box.sh("head -c 2M /dev/urandom >data");
  await box.post("/sleep");
  const [key] = await packsOf(box);
  await box.tap("deleteFromBucket", key);
  expect((await box.post("/verify")).problems).toContain(`version 1, /workspace/data: pack ${key} is missing.`);
  for (const call of [() => box.read("data"), () => box.post("/wake")])
    await expect(call()).rejects.toThrow(`pack ${key} is missing`);
});

test("a sleep keeps its snapshot until something outside changes, and every wake has the right files", async ({
  create,
}) => {
  const box = await create({ keepSystem: true, exclude: ["cache"] });
  await box.sh(`${FILL}; mkdir cache; echo 1 >cache/x; echo 1 >/opt/tool`);
  const sleepAfter = async (command) => {
    await box.sh(command);
    const files = await box.fingerprint({ times: false });
    const [before, { system }] = [(await box.get()).system, await box.post("/sleep")];
    expect(await box.fingerprint({ times: false }), command).toBe(files);
    return system.takenAt === before?.takenAt ? "kept" : "new";
  };
  const outcomes = [];
  for (const command of [
    "true",
    "true",
    "echo 2 >>text",
    "echo 3 >>d/7",
    "echo 2 >cache/x",
    "rm -r cache",
    "rm /opt/tool",
    "touch /tmp/note",
  ]) {
    outcomes.push(await sleepAfter(command));
  }
  expect(outcomes).toEqual(["new", "kept", "kept", "kept", "new", "new", "new", "new"]);
  await box.sh("echo 4 >>text");
  expect(await box.post("/save")).toMatchObject({ filesRead: 1 });
  await box.expectSoundStore();
}, 180_000);
