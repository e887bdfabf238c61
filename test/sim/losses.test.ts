// What was acknowledged stays, and a loss is always told.
import { expect } from "bun:test";
import { readMeta, writeMeta } from "../../src/store/database.ts";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE } from "./time.ts";

const fill = (box) => box.write("big", BIG).then(() => box.write("more", "y".repeat(10_000)));
const BIG = "x".repeat(1_040_000);

for (const [name, between] of Object.entries({
  diff: (box) => box.call("diff", { from: "early" }),
  fork: (box) => box.call("fork"),
  restore: (box) => box.call("restoreCheckpoint", { checkpoint: "early" }),
  "exec with checkpoint": (box) => box.exec("true", { checkpoint: true }),
})) {
  for (const woken of [false, true]) {
    scenario(
      `a loss outlasts a ${name}${woken ? " after a wake" : ""}, until a save has carried it`,
      async ({ create }) => {
        const box = await create({ saveEvery: "1h" });
        await box.call("createCheckpoint", { name: "early" });
        await box.write("file", "lost");
        box.machine.kill();
        if (woken) await box.call("wake");
        const reply = await outcome(between(box));
        expect(reply.lostChanges ?? reply.code === "CONTAINER_LOST").toBe(true);
        expect((await box.call("save")).lostChanges).toBe(true);
        expect((await box.call("save")).lostChanges).toBeUndefined();
      },
    );
  }
}

scenario(
  "a save that fails for another reason, or whose caller has left, does not use up the news",
  async ({ create }) => {
    const box = await create({ saveEvery: "1h", storageQuota: 2 ** 20 });
    await box.write("file", "lost");
    box.machine.kill();
    await fill(box);
    expect((await outcome(box.call("save"))).code).toBe("QUOTA_EXCEEDED");
    await box.call("deleteFile", { path: "big" });
    const hangUp = new AbortController();
    void box.at("/sync/save", () => hangUp.abort());
    await outcome(box.call("save", {}, { signal: hangUp.signal }));
    expect((await box.call("save")).lostChanges).toBe(true);
  },
);

/** A sleeper with a volume, whose own saves have failed for an hour. */
async function rescued({ create, world, wait }) {
  await world.catalog.call("createVolume", { name: "v" });
  const box = await create({ storageQuota: 2 ** 20, volumes: [{ name: "v", path: "/v" }] });
  await box.write("/v/data", "old");
  await fill(box);
  expect((await outcome(box.call("sleep"))).code).toBe("QUOTA_EXCEEDED");
  expect(await box.info()).toMatchObject({ state: "running", saveError: expect.stringContaining("quota") });
  await wait(HOUR + 10 * MINUTE);
  expect(await box.info()).toMatchObject({ state: "asleep", unsavedSince: expect.any(String) });
  return box;
}

scenario("a rescue snapshot never overwrites a volume that was saved since", async (t) => {
  const box = await rescued(t);
  await box.write("/v/data", "new");
  await outcome(box.call("save"));
  box.machine.kill();
  expect([await box.read("/v/data"), await box.read("big")]).toEqual(["new", BIG]);
});

scenario("nor does one from release 0.1.0, which has no heads on record", async (t) => {
  const box = await rescued(t);
  await box.write("/v/data", "new");
  await outcome(box.call("save"));
  box.machine.kill();
  await t.wait(MINUTE);
  const database = box.object.storage.open(() => {});
  const { id, settings, saves } = readMeta(database, "sandbox");
  const { heads: _heads, disk: _disk, ...rescue } = saves.rescue;
  const now = t.world.time.now;
  const times = { createdAt: now, stateSince: now, lastActiveAt: now };
  writeMeta(database, "sandbox", { id, settings, rescue, state: "asleep", boot: 1, ports: {}, ...times });
  box.object.evict();
  expect([await box.read("/v/data"), await box.read("big")]).toEqual(["new", BIG]);
});

scenario("a rescue snapshot outlasts starts that fail, and its loss is told", async (t) => {
  const box = await rescued(t);
  box.machine.startFailures = ["unknown", "unknown", ...Array(8).fill("start-refused")];
  for (let i = 0; i < 10; i++) expect((await outcome(box.call("wake"))).code).toBe("CONTAINER_UNAVAILABLE");
  expect(await box.read("big")).toBe(BIG);
  box.machine.kill();
  t.world.snapshots.clear();
  expect((await outcome(box.read("big"))).message).toContain("DELETE /v1/sandboxes/<id>/rescue");
  await box.call("discardRescue");
  expect((await outcome(box.read("big"))).code).toBe("FILE_NOT_FOUND");
  await box.call("wake");
  expect([(await box.call("save")).lostChanges, await box.eventTypes()]).toEqual([
    true,
    expect.arrayContaining(["snapshot-missing"]),
  ]);
});

scenario("a snapshot of a disk that came back empty is not taken for the files", async ({ create, wait }) => {
  const box = await create({ keepAlive: true });
  await box.write("file", "saved");
  await box.call("save");
  box.machine.restartEmpty();
  box.machine.hang();
  await outcome(box.exec("true"));
  await wait(3 * MINUTE);
  expect([await box.state(), await box.read("file")]).toEqual(["asleep", "saved"]);
});

scenario(
  "a deleted volume's readers and their forks wake without it, with an event",
  async ({ create, named, world }) => {
    await world.catalog.call("createVolume", { name: "v" });
    const writer = await create({ volumes: [{ name: "v", path: "/v" }] });
    await writer.write("own", "kept");
    const reader = named((await writer.call("fork")).id);
    await writer.call("destroy");
    await world.catalog.call("deleteVolume", { name: "v" });
    const later = named((await reader.call("fork")).id);
    for (const box of [reader, later]) {
      expect((await box.exec("cat own")).stdout).toBe("kept");
      expect([(await box.info()).volumes, await box.eventTypes()]).toEqual([
        [],
        expect.arrayContaining(["volume-missing"]),
      ]);
    }
  },
);
