// Saves that are slow, cut short or overtaken, and the stops that meet them.
import { expect, spyOn } from "bun:test";
import { messageFrame } from "../../src/protocol/frames.ts";
import { Store } from "../../src/store/store.ts";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

/** Puts `between` in front of one of the agent's routes. */
function intercept({ machine: { agent } }, route, between) {
  const handle = agent.handle.bind(agent);
  agent.handle = (path, request) =>
    path === route ? between(() => handle(path, request), request) : handle(path, request);
}

/** Each save of the sandbox's own files takes 50 s. An agent of release 0.1.0 `counts` no work meanwhile. */
function slowDown(box, { world, wait }, { counts }) {
  intercept(box, "/sync/status", async (real) => {
    const reply = await real();
    const { "content-length": _, ...headers } = Object.fromEntries(reply.headers);
    return Response.json({ ...(await reply.json()), progress: counts ? world.time.now : undefined }, { headers });
  });
  intercept(box, "/sync/save", async (real, { body }) => {
    const { frames } = await real();
    async function* slow() {
      for (let i = 0; i < 10; i++) yield await wait(5 * SECOND).then(() => messageFrame({ type: "progress" }));
      yield* frames;
    }
    return { frames: JSON.parse(body).mount ? frames : slow() };
  });
}

const failing = (more) => ({ frames: [messageFrame({ type: "failed", message: "Not now.", ...more })].values() });

async function withVolume({ create, world }, settings) {
  await world.catalog.call("createVolume", { name: "v" });
  const box = await create({ size: "standard-2", volumes: [{ name: "v", path: "/v" }], ...settings });
  await box.write("/v/data", "first");
  return box;
}
const inVolume = async ({ create }) =>
  (await create({ volumes: [{ name: "v", path: "/v", readOnly: true }] })).read("/v/data");

scenario("a sleep waits for a slow save that shows its work", async (t) => {
  const box = await withVolume(t);
  slowDown(box, t, { counts: true });
  expect(await box.call("sleep")).not.toHaveProperty("saveError");
  expect(await inVolume(t)).toBe("first");
});

scenario("one that shows none is cut short, and gets through in the end", async (t) => {
  const box = await withVolume(t);
  box.machine.snapshotsFail = true;
  slowDown(box, t, { counts: false });
  const tries = [];
  for (let i = 0; i < 3; i++)
    tries.push(
      await box.call("sleep").then(
        ({ state }) => state,
        ({ code }) => code,
      ),
    );
  expect(tries).toEqual(["AGENT_MISBEHAVED", "AGENT_MISBEHAVED", "asleep"]);
});

for (const counts of [true, false]) {
  scenario(`a destroy during a slow save keeps the volume's writes, counted or not: ${counts}`, async (t) => {
    const box = await withVolume(t);
    slowDown(box, t, { counts });
    await box.at("/sync/save");
    await box.call("destroy");
    expect(await inVolume(t)).toBe("first");
  });
}

scenario("so does one during a restore", async (t) => {
  const box = await withVolume(t);
  await box.call("createCheckpoint", { name: "c" });
  intercept(box, "/sync/rewrite", (real) => t.wait(4 * SECOND).then(real));
  const command = box.exec("sleep 1; echo late >/v/data");
  await t.wait(200);
  void outcome(box.call("restoreCheckpoint", { checkpoint: "c" }));
  await command;
  await box.call("destroy");
  expect(await inVolume(t)).toBe("late\n");
});

scenario("a volume that cannot be saved stops the first destroy, whatever else has failed", async (t) => {
  const box = await withVolume(t);
  intercept(box, "/sync/save", () => failing());
  expect((await outcome(box.call("save"))).code).toBe("SAVE_FAILED");
  expect((await outcome(box.call("destroy"))).message).toContain("Destroy it again");
  await box.call("destroy");
  expect(box.remains).toEqual([]);
});

scenario("writers that no pause is long enough for are seldom paused, and do not stop a sleep", async (t) => {
  const box = await t.create();
  let pauses = 0;
  intercept(box, "/sync/save", (real) =>
    box.machine.agent.frozen ? real() : ++pauses && failing({ pausedMs: 10_000 }),
  );
  await box.write("file", "kept");
  await t.wait(5 * MINUTE);
  expect(pauses).toBe(2);
  expect(await box.call("sleep")).not.toHaveProperty("saveError");
  expect(await box.read("file")).toBe("kept");
});

scenario("a save whose object was evicted does not commit behind the next one's back", async (t) => {
  const box = await withVolume(t, { saveEvery: "1h" });
  const { study } = Store.prototype;
  const checking = Promise.withResolvers();
  using _slow = spyOn(Store.prototype, "study").mockImplementation(async function (version) {
    if (version?.roots[0] === "/volume") await t.wait(checking.resolve() ?? 2 * SECOND);
    return study.call(this, version);
  });
  void outcome(box.call("save"));
  await checking.promise;
  box.object.evict();
  await box.write("/v/data", "second");
  await box.call("save");
  expect([await inVolume(t), (await box.call("save")).lostChanges]).toEqual(["second", undefined]);
});

scenario(
  "an onStart that hangs does not hold up the next sandbox of that ID",
  async ({ create, world, wait, timed }) => {
    let runs = 0;
    world.subclass.onStart = async () => (++runs === 2 ? wait(HOUR) : undefined);
    const box = await create();
    await box.call("sleep");
    void outcome(box.exec("true"));
    await wait(5 * SECOND);
    await box.call("destroy");
    const [{ state }, ms] = await timed(world.create({ id: box.id }));
    expect([state, ms < MINUTE, runs]).toEqual(["running", true, 3]);
  },
);
