// Packs, their holders and their bills, over days.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE } from "./time.ts";

const DAY = 24 * HOUR;
const large = (letter) => letter.repeat(400_000);

async function sleeper({ create, wait }, letter = "a") {
  const box = await create({ destroyAfter: "never" });
  await box.write("file", large(letter));
  await box.call("sleep");
  await wait(MINUTE);
  return box;
}

const ORDERS = [
  [0, 1, 2, 3],
  [3, 2, 1, 0],
  [1, 3, 0, 2],
  [2, 0, 3, 1],
];

for (const order of ORDERS) {
  scenario(`a family shares one pack, and it goes with the last of them: ${order}`, async (t) => {
    const { world } = t;
    const source = await sleeper(t);
    await source.call("fork", { id: "fork" });
    await world.catalog.call("createTemplate", { name: "t", sandbox: "fork" });
    const made = await t.create({ from: "t" });
    const fromTemplate = async () => {
      const box = await t.create({ from: "t" });
      return box.read("file").finally(() => box.call("destroy"));
    };
    const family = [
      ...[source, t.named("fork"), made].map((box) => ({
        read: () => box.read("file"),
        end: () => box.call("destroy"),
      })),
      { read: fromTemplate, end: () => world.catalog.call("deleteTemplate", { name: "t" }) },
    ];
    for (const [i, next] of order.entries()) {
      for (const left of order.slice(i)) expect(await family[left].read()).toBe(large("a"));
      expect(world.bucket.bytes).toBe(400_001);
      await family[next].end();
      await t.wait(HOUR);
    }
    expect(world.bucket.blobs.size).toBe(0);
  });
}

scenario("shared bytes are on one bill, which passes on, and templates and volumes are on the ledger", async (t) => {
  const { world } = t;
  const source = await sleeper(t);
  await source.call("fork", { id: "fork", destroyAfter: "never" });
  await world.catalog.call("createTemplate", { name: "t", sandbox: "fork" });
  await world.catalog.call("createVolume", { name: "v" });
  const writer = await t.create({ volumes: [{ name: "v", path: "/v" }] });
  await writer.write("/v/file", large("v"));
  await writer.call("destroy");
  const fork = t.named("fork");
  const billed = async (box) => (await box.call("usage")).bucketBytes;
  expect([await billed(source), await billed(fork), (await fork.call("usage")).objectBytes < 2000]).toEqual([
    400_001,
    0,
    true,
  ]);
  await t.wait(10 * DAY);
  await source.call("destroy");
  await t.wait(10 * DAY);
  expect(await billed(fork)).toBe(400_001);
  await fork.call("destroy");
  await t.wait(10 * DAY + HOUR);
  const { items, labels } = await world.fleet.call("fleetUsage", { from: "2030-01-01", to: "2031-01-01" });
  // Two packs for 30 days. Each of two changes of hands may leave one unbilled for a day.
  const packMonths = items.bucket.quantity / 400_001e-9;
  expect([packMonths > 1.85, packMonths < 2.01, items.bucket.priceUsd]).toEqual([true, true, 0.015]);
  expect(labels.map(({ key, value }) => `${key}=${value}`).sort()).toEqual([
    "sandloft:template=t",
    "sandloft:volume=v",
  ]);
  expect((await world.catalog.call("getVolume", { name: "v" })).costUsd).toBeCloseTo(400_001e-9 * 0.015, 6);
});

scenario("while the bucket fails, saves and forks work, and the files move once it is back", async (t) => {
  t.world.bucket.failing = true;
  const box = await sleeper(t);
  await t.world.catalog.call("createTemplate", { name: "t", sandbox: box.id });
  expect(await (await t.create({ from: "t" })).read("file")).toBe(large("a"));
  t.world.bucket.failing = false;
  await t.wait(10 * MINUTE);
  expect((await box.call("usage")).bucketBytes).toBe(400_001);
  t.world.bucket.failing = true;
  const codes = await Promise.all(
    [box.read("file"), box.call("wake"), box.call("verify")].map(async (call) => (await outcome(call)).code),
  );
  expect(codes).toEqual(Array(3).fill("BUCKET_UNAVAILABLE"));
  t.world.bucket.failing = false;
  expect((await box.exec("cat file")).stdout).toBe(large("a"));
});

scenario(
  "without the binding, moved files are refused by name, and the rest work; with it again, all do",
  async (t) => {
    const { world } = t;
    const [moved, { bucket }] = [await sleeper(t), world];
    const deploy = (binding) => {
      world.bucket = binding;
      for (const object of world.objects.values()) object.evict();
    };
    deploy(undefined);
    const later = await sleeper(t, "b");
    expect((await outcome(moved.call("wake"))).message).toContain("SANDLOFT_BUCKET");
    expect((await outcome(later.patch({ storageQuota: 9e9 }))).message).toContain("SANDLOFT_BUCKET");
    expect([moved.machine.starts.length, await later.read("file")]).toEqual([1, large("b")]);
    deploy(bucket);
    await t.wait(2 * DAY);
    expect([
      await moved.read("file"),
      bucket.blobs.size,
      (await later.patch({ storageQuota: 100e9 })).storageQuota,
    ]).toEqual([large("a"), 2, 100e9]);
  },
);

scenario("the sweep takes what nobody recorded, and only under its own prefix", async (t) => {
  const { blobs } = t.world.bucket;
  const [kept, gone] = [await sleeper(t), await sleeper(t, "b")];
  const [key] = blobs.keys();
  const others = ["sandloft/another/_/pack", "backups/mine"];
  for (const each of [`${key}-orphan`, ...others]) blobs.set(each, Buffer.from("x"));
  await gone.call("destroy");
  await t.wait(7 * HOUR);
  expect([[...blobs.keys()], await kept.read("file")]).toEqual([[key, ...others], large("a")]);
});
