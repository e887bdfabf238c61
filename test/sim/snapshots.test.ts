// Snapshots over weeks and across deploys, and starts that are cut short.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE } from "./time.ts";

const DAY = 24 * HOUR;

async function sleeper({ create }, settings) {
  const box = await create({ keepSystem: true, destroyAfter: "never", ...settings });
  await box.write("/opt/tool", "installed");
  await box.call("sleep");
  return box;
}

scenario("a sleeper's snapshot is renewed for as long as it lives, by an agent that is never opened", async (t) => {
  let hooks = 0;
  t.world.subclass.onStart = t.world.subclass.onStop = () => void hooks++;
  const box = await sleeper(t, { autoWake: false });
  const [{ lastActiveAt }, hooksBefore, trips] = [await box.info(), hooks, box.machine.trips.length];
  await t.wait(100 * DAY + HOUR);
  expect((await box.eventTypes()).filter((type) => type === "snapshot-renewed")).toHaveLength(4);
  expect([await box.info(), hooks]).toMatchObject([{ state: "asleep", lastActiveAt }, hooksBefore]);
  expect([...new Set(box.machine.trips.slice(trips))]).toEqual(["/sync/status"]);
  expect(box.machine.starts.at(-1).enableInternet).toBe(false);
  await box.call("wake");
  expect(await box.read("/opt/tool")).toBe("installed");
});

scenario("a renewal outlasts failed starts, and none is made for a sandbox that ends first", async (t) => {
  const [box, brief] = [await sleeper(t), await sleeper(t, { destroyAfter: "29d" })];
  box.machine.startFailures = ["unknown", "start-refused", "unknown"];
  await t.wait(40 * DAY);
  expect([await box.read("/opt/tool"), brief.machine.starts.length]).toEqual(["installed", 1]);
});

scenario("a budget that is spent stops a renewal, and the events say so", async (t) => {
  const box = await sleeper(t);
  await box.patch({ budgetUsd: 1e-12 });
  await t.wait(26 * DAY);
  expect([box.machine.starts.length, (await box.events()).at(-1).message]).toEqual([
    1,
    expect.stringMatching(/not renewed.*budget/),
  ]);
  await box.patch({ budgetUsd: null });
  await t.wait(10 * DAY);
  expect(await box.read("/opt/tool")).toBe("installed");
});

scenario("so does the deployment's", async (t) => {
  const box = await sleeper(t);
  t.world.config.fleet.monthlyBudgetUsd = 0;
  await t.wait(26 * DAY);
  expect([box.machine.starts.length, (await box.events()).at(-1).message]).toEqual([
    1,
    expect.stringContaining("monthly budget"),
  ]);
});

scenario("an agent that will not run on a snapshot gives way to the snapshot's own, which is kept", async (t) => {
  const box = await sleeper(t);
  t.world.release = { agent: "second", image: "first" };
  void box.at("/sync/program", () => box.machine.kill({ exitCode: 1 }));
  expect([await box.read("/opt/tool"), await box.eventTypes()]).toEqual([
    "installed",
    expect.arrayContaining(["old-agent"]),
  ]);
  expect(box.machine.starts.map(({ loader }) => loader)).toEqual([undefined, true, false]);
});

scenario("upgrade leaves a sandbox alone until its image is older", async (t) => {
  const box = await sleeper(t);
  await box.call("upgrade");
  expect([await box.read("/opt/tool"), (await box.info()).imageOutdated]).toEqual(["installed", undefined]);
  await box.write("file", "unsaved");
  t.world.release = { agent: "first", image: "second" };
  expect((await box.info()).imageOutdated).toBe(true);
  expect(await box.call("upgrade")).toMatchObject({ state: "running", system: null });
  expect([await box.read("file"), (await outcome(box.read("/opt/tool"))).code]).toEqual(["unsaved", "FILE_NOT_FOUND"]);
});

scenario("a wake that an eviction cuts short goes on by itself, in the same container", async (t) => {
  const box = await t.create();
  await box.write("file", "kept");
  await box.call("sleep");
  void box.at("/sync/restore", () => box.object.evict());
  await outcome(box.call("wake"));
  await t.wait(MINUTE);
  expect([await box.state(), box.machine.starts.length, await box.read("file")]).toEqual(["running", 2, "kept"]);
});

scenario(
  "a sleep takes a snapshot only if something outside has changed, and a wake sends only the difference",
  async (t) => {
    const box = await t.create({ keepSystem: true });
    for (const name of ["a", "b"]) await box.write(name, name.repeat(700_000));
    const snapshotsAfter = async (path) => {
      box.machine.trips.length = 0;
      await box.write(path, `${path} changed`);
      const trips = box.machine.trips.filter((trip) => /catch-up|restore|plan/.test(trip));
      await box.call("sleep");
      await t.wait(2 * DAY);
      return [t.world.snapshotCount, ...trips];
    };
    expect(await snapshotsAfter("c")).toEqual([1]);
    expect(await snapshotsAfter("c2")).toEqual([1]);
    expect(await snapshotsAfter("c3")).toEqual([1, "/sync/catch-up"]);
    expect(await snapshotsAfter("/opt/tool")).toEqual([2, "/sync/catch-up"]);
    expect(await snapshotsAfter("c")).toEqual([2]);
    expect((await box.exec("cat c2; cat c3; cat /opt/tool")).stdout).toBe("c2 changedc3 changed/opt/tool changed");
  },
);
