import { expect } from "bun:test";
import { LIST_PRICES } from "../../src/protocol/usage.ts";
import { outcome, scenario } from "./scenario.ts";
import { MINUTE, SECOND } from "./time.ts";

const list = (world, query = {}) => world.fleet.call("listSandboxes", query);
const idsOf = async (world, query) => (await list(world, query)).sandboxes.map(({ id }) => id);

scenario(
  "the list repairs itself after a missed report, and after a sandbox that vanished",
  async ({ create, world, wait }) => {
    const [missed, vanished] = [await create(), await create()];
    world.registry.cutOff = true;
    await missed.call("sleep");
    expect(await outcome(missed.exec("true"))).toMatchObject({
      code: "CONTAINER_UNAVAILABLE",
      message: expect.stringContaining("Registry"),
    });
    await wait(SECOND);
    world.registry.cutOff = false;
    expect(await idsOf(world, { state: "asleep" })).toEqual([]);
    await wait(10 * SECOND);
    expect(await idsOf(world, { state: "asleep" })).toEqual([missed.id]);

    vanished.object.evict();
    vanished.object.storage.close();
    vanished.machine.kill();
    expect(await idsOf(world)).toHaveLength(2);
    await wait(15 * MINUTE);
    expect(await idsOf(world)).toEqual([missed.id]);
  },
);

scenario("a last report that has to be sent again is counted once", async ({ create, world, wait }) => {
  const box = await create();
  await wait(MINUTE);
  await box.call("sleep");
  const { runningSeconds } = await box.call("usage");
  world.registry.cutOff = "replies";
  expect((await outcome(box.call("destroy"))).code).toBe("CONTAINER_UNAVAILABLE");
  await wait(MINUTE);
  world.registry.cutOff = false;
  await wait(10 * SECOND);
  expect(box.remains).toEqual([]);
  expect((await world.fleet.call("fleetUsage", {})).runningSeconds).toBeCloseTo(runningSeconds, 3);
});

scenario(
  "at its budget a sandbox is saved and stopped, can be read, and goes on once that is raised",
  async ({ create, wait }) => {
    const box = await create({ keepAlive: true, saveEvery: "1h", budgetUsd: 0.001 });
    await box.write("file", "kept");
    await wait(2 * MINUTE);
    expect([await box.eventTypes(), (await box.call("usage")).costUsd < 0.00102]).toEqual([
      expect.arrayContaining(["over-budget", "slept"]),
      true,
    ]);
    for (const refused of [() => box.exec("true"), () => box.call("wake"), () => box.write("a", "b")]) {
      expect(await outcome(refused())).toMatchObject({
        code: "BUDGET_EXCEEDED",
        message: expect.stringContaining("budgetUsd"),
      });
    }
    expect([await box.read("file"), box.machine.container]).toEqual(["kept", undefined]);
    await box.patch({ budgetUsd: 1 });
    expect((await box.exec("cat file")).stdout).toBe("kept");
  },
);

scenario(
  "at the monthly budget every sandbox is saved and stopped, at the deployment's own prices",
  async ({ create, world, wait }) => {
    const full = { size: "basic", keepAlive: true, storageQuota: 2 ** 20 };
    const [rescued, stuck, dear] = [await create(full), await create(full), await create({ keepAlive: true })];
    stuck.machine.snapshotsFail = true;
    for (const box of [rescued, stuck]) for (const name of ["x", "y"]) await box.write(name, name.repeat(600_000));
    await dear.write("file", "kept");
    await wait(2 * MINUTE);
    expect([await dear.state(), await dear.read("file")]).toEqual(["asleep", "kept"]);
    for (const refused of [() => dear.call("wake"), create, () => stuck.exec("true")])
      expect((await outcome(refused())).code).toBe("BUDGET_EXCEEDED");
    expect((await world.fleet.call("fleetUsage", {})).month.costUsd).toBeGreaterThan(70);
    // One that cannot be saved goes into a snapshot. Where there is none, it keeps its container but takes no more work.
    expect(await rescued.info()).toMatchObject({ state: "asleep", unsavedSince: expect.any(String) });
    expect(await stuck.info()).toMatchObject({ state: "running", unsavedSince: expect.any(String) });
  },
  { monthlyBudgetUsd: 70, prices: { ...LIST_PRICES, memory: 1 } },
);

scenario(
  "the cap holds under a burst, and the webhook hears it all though it fails at first",
  async ({ create, named, world, wait }) => {
    world.webhook.failures = 2;
    const replies = await Promise.all(Array.from({ length: 10 }, () => outcome(create())));
    const winners = replies.filter((reply) => !reply.code);
    expect([winners.length, world.containers]).toEqual([3, 3]);
    expect(replies.find(({ code }) => code)).toMatchObject({
      code: "TOO_MANY_RUNNING",
      context: { retryAfterSeconds: 5 },
    });
    await winners[0].call("sleep");
    await create({ id: "next" });
    expect((await outcome(winners[0].exec("true"))).code).toBe("TOO_MANY_RUNNING");
    for (const box of [...winners, named("next")]) await box.call("destroy");
    await wait(MINUTE);
    const { heard } = world.webhook;
    const types = heard.filter(({ data }) => data.id === winners[0].id).map(({ type }) => type);
    expect(types.sort()).toEqual(["sandbox.created", "sandbox.destroyed", "sandbox.slept", "sandbox.started"]);
    expect(new Set(heard.map(({ data }) => data.id)).size).toBe(11);
  },
  { maxRunning: 3, webhook: { url: "http://hook.test", secret: "secret" } },
);

scenario(
  "the pool hands each sandbox out once, gives way to one that it cannot serve, and drains when idle",
  async ({ named, world, wait }) => {
    const ready = () => wait(5 * SECOND).then(async () => (await world.fleet.call("getPool", {})).ready);
    const origin = async ({ id }) => (await named(id).events())[0].message;
    await world.fleet.call("warmPool", {});
    expect([await ready(), await idsOf(world)]).toEqual([2, []]);
    const keyed = () => world.create({ env: { A: "a" } }, "k");
    const [a, again, b] = await Promise.all([keyed(), keyed(), world.create()]);
    expect([again.id === a.id, b.id === a.id]).toEqual([true, false]);
    expect(a).toMatchObject({ state: "running", keepAlive: false, expiresAt: null });
    for (const each of [a, b]) expect(await origin(each)).toContain("warm pool");
    expect([named(a.id).machine.agent.setup.env.A, await ready()]).toEqual(["a", 1]);
    const misfit = await world.create({ size: "lite" });
    expect([await origin(misfit), await ready()]).toEqual(["Empty.", 0]);
    for (const { id } of [a, b, misfit]) await named(id).call("destroy");
    expect(await ready()).toBe(2);
    expect((await outcome(world.create({ expiresAt: "2001-01-01T00:00:00Z" }))).code).toBe("VALIDATION_FAILED");
    await wait(2 * MINUTE);
    expect([await ready(), world.containers]).toEqual([0, 0]);
  },
  { maxRunning: 3, pool: { size: 2, idleMs: MINUTE, settings: {} } },
);

scenario("an Idempotency-Key that comes again with another body is refused, and makes nothing", async ({ world }) => {
  const { id } = await world.create({ labels: { a: "1", b: "2" } }, "key");
  expect((await world.create({ labels: { b: "2", a: "1" } }, "key")).id).toBe(id);
  for (const body of [{ labels: { a: "1", b: "2" }, network: "none" }, { id: "another" }]) {
    expect((await outcome(world.create(body, "key"))).code).toBe("IDEMPOTENCY_KEY_REUSED");
  }
  // The sandbox remembers its key after the Registry has forgotten it.
  world.registry.storage.query("DELETE FROM assigned");
  expect((await outcome(world.create({ network: "none" }, "key"))).code).toBe("IDEMPOTENCY_KEY_REUSED");
  expect(await idsOf(world)).toEqual([id]);
});
