import { expect } from "bun:test";
import { LIMITS } from "../../src/protocol/limits.ts";
import { iso } from "../../src/protocol/time.ts";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

scenario(
  "an idle sandbox saves, sleeps and at last leaves nothing, though it is evicted in each state",
  async ({ create, wait }) => {
    const box = await create({ destroyAfter: "2h" });
    await box.exec("echo kept >file");
    box.object.evict();
    await wait(11 * MINUTE);
    expect([box.machine.container, await box.read("file")]).toEqual([undefined, "kept\n"]);
    expect((await box.events()).at(-1)).toMatchObject({ type: "slept", message: "It was idle for 10m." });
    box.object.evict();
    await wait(2 * HOUR + MINUTE);
    expect(box.remains).toEqual([]);
  },
);

scenario(
  "a running command and keepAlive each hold off sleep, and reading state does not",
  async ({ create, wait }) => {
    const box = await create({ sleepAfter: 60, keepAlive: true });
    await wait(HOUR);
    expect(await box.info()).toMatchObject({ state: "running", sleepAt: null, destroyAt: null });
    const running = box.exec("sleep 600");
    await wait(SECOND);
    await box.patch({ keepAlive: false });
    expect((await running).exitCode).toBe(0);
    for (let i = 0; i < 7; i++) await Promise.all([box.info(), wait(10 * SECOND)]);
    expect(await box.state()).toBe("asleep");
    expect((await box.eventTypes()).filter((type) => type === "started")).toHaveLength(1);
  },
);

scenario("activity does not move expiresAt", async ({ create, world, wait }) => {
  const box = await create({ keepAlive: true, expiresAt: iso(world.time.now + MINUTE) });
  expect(await outcome(box.exec("sleep 600"))).toMatchObject({
    code: "OPERATION_INTERRUPTED",
    message: expect.stringContaining("destroyed"),
  });
  await wait(SECOND);
  expect(box.remains).toEqual([]);
});

scenario(
  "an expiry can put it to sleep instead, and without autoWake only wake wakes it",
  async ({ create, world, wait }) => {
    const box = await create({ onExpire: "sleep", autoWake: false, expiresAt: iso(world.time.now + MINUTE) });
    await box.write("file", "kept");
    await wait(2 * MINUTE);
    expect((await outcome(box.exec("true"))).code).toBe("SANDBOX_ASLEEP");
    expect(await box.call("wake")).toMatchObject({ state: "running", expiresAt: null });
    expect(await box.read("file")).toBe("kept");
  },
);

scenario(
  "an extension that comes as the sandbox expires either holds or is refused",
  async ({ create, world, wait }) => {
    const seen = new Set();
    for (let offset = -6; offset < 14; offset++) {
      const at = world.time.now + 10 * SECOND;
      const box = await create({ expiresAt: iso(at) });
      // The destroy first reads the meter, and an extension can come while it waits for that.
      box.machine.delayMs = 100;
      await wait(at - world.time.now + offset * 20);
      const { code = "held" } = await outcome(box.patch({ expiresAt: null }));
      await wait(SECOND);
      expect([code, box.remains.length > 0]).toEqual(code === "held" ? ["held", true] : ["SANDBOX_NOT_FOUND", false]);
      seen.add(code);
    }
    expect(seen.size).toBe(2);
  },
);

scenario("changes are saved while it runs, and a quiet sandbox then writes no row", async ({ create, wait }) => {
  const box = await create({ saveEvery: 1 });
  await box.exec("(sleep 2; echo late >file) >/dev/null &");
  await wait(10 * SECOND);
  const { rowsWritten } = box.object.storage;
  await wait(2 * MINUTE);
  expect([box.object.storage.rowsWritten, (await box.info()).nextSaveAt]).toEqual([rowsWritten, undefined]);
  box.machine.kill();
  expect(await box.read("file")).toBe("late\n");
});

scenario("20 calls at once start one container", async ({ create }) => {
  const box = await create();
  await box.call("sleep");
  await Promise.all(Array.from({ length: 20 }, (_, i) => box.exec(`echo ${i} >f${i}`)));
  expect(box.machine.starts).toHaveLength(2);
  expect(await box.eventTypes()).toEqual(["created", "started", "saved", "slept", "started"]);
});

scenario("a warm call is one round trip, and needs no Registry", async ({ create, world }) => {
  const box = await create({ saveEvery: "1h" });
  world.registry.cutOff = true;
  for (const call of [
    () => box.exec("true"),
    () => box.write("a", "b"),
    () => box.read("a"),
    () => box.call("createCheckpoint"),
  ]) {
    const before = box.machine.trips.length;
    await call();
    expect(box.machine.trips.length - before).toBe(1);
  }
});

scenario("a call during the last save waits, and is then served", async ({ create }) => {
  const box = await create();
  await box.write("file", "kept");
  box.machine.delayMs = SECOND;
  const sleeping = box.call("sleep");
  await box.at("/sync/freeze");
  expect(await box.state()).toBe("stopping");
  expect((await box.exec("cat file")).stdout).toBe("kept");
  await sleeping;
  expect((await box.eventTypes()).slice(-2)).toEqual(["slept", "started"]);
});

for (const [state, path, name] of [
  ["starting", "/sync/open", "wake"],
  ["stopping", "/sync/freeze", "sleep"],
]) {
  const during = async (create) => {
    const box = await create();
    await box.write("file", "kept");
    if (name === "wake") await box.call("sleep");
    box.machine.delayMs = SECOND;
    const cutOff = outcome(box.call(name));
    await box.at(path);
    expect(await box.state()).toBe(state);
    return [box, cutOff];
  };

  scenario(`an eviction while ${state} is finished by the alarm, and loses nothing`, async ({ create, wait }) => {
    const [box, cutOff] = await during(create);
    box.object.evict();
    expect((await cutOff).code).toBe("OPERATION_INTERRUPTED");
    await wait(MINUTE);
    expect([box.machine.container, await box.read("file")]).toEqual([undefined, "kept"]);
  });

  scenario(`a destroy pre-empts ${state}, and the ID can be used again`, async ({ create, world }) => {
    const [box, cutOff] = await during(create);
    box.machine.hang();
    await box.call("destroy");
    expect([(await cutOff).code, box.remains]).toEqual(["OPERATION_INTERRUPTED", []]);
    await world.create({ id: box.id });
    expect((await outcome(box.read("file"))).code).toBe("FILE_NOT_FOUND");
  });
}

scenario(
  "a start is tried again while the platform has no room, and one that fails leaves nothing",
  async ({ named, world }) => {
    const [patient, failed] = [named(), named()];
    patient.machine.startFailures = ["no-capacity", "no-capacity"];
    expect(await world.create({ id: patient.id })).toMatchObject({ state: "running" });
    failed.machine.startFailures = ["unknown"];
    expect(await outcome(world.create({ id: failed.id }))).toMatchObject({
      code: "CONTAINER_UNAVAILABLE",
      context: { retryable: true },
    });
    expect(failed.remains).toEqual([]);
  },
);

scenario("a container that is killed as it starts is not taken for a bad image", async ({ named, world }) => {
  const box = named();
  void box.at("/sync/status", () => box.machine.kill());
  expect((await outcome(world.create({ id: box.id }))).message).toContain("killed while it started");
});

scenario("SIGTERM has the files saved within seconds, whatever saveEvery says", async ({ create, wait }) => {
  const box = await create({ saveEvery: "1h" });
  await box.write("file", "kept");
  box.machine.signal("TERM");
  await wait(SECOND);
  expect([await box.state(), await box.read("file")]).toEqual(["asleep", "kept"]);
});

scenario(
  "a call to a stopped agent fails within 15 s of its timeout, and the agent is then woken",
  async ({ create, timed }) => {
    const box = await create();
    await box.write("file", "kept");
    box.machine.signal("STOP");
    const [error, ms] = await timed(box.exec("true", { timeoutMs: 2000 }));
    expect(error).toMatchObject({ code: "AGENT_MISBEHAVED", message: expect.stringContaining("has not answered") });
    expect(ms).toBeLessThan(17 * SECOND);
    expect([await box.read("file"), box.machine.starts.length]).toEqual(["kept", 1]);
  },
);

scenario(
  "a sandbox whose agent stays silent stops billing, and a snapshot keeps its files",
  async ({ create, wait }) => {
    const box = await create({ keepAlive: true, saveEvery: "1h" });
    await box.write("file", "kept");
    box.machine.hang();
    expect((await outcome(box.exec("true"))).code).toBe("AGENT_MISBEHAVED");
    await wait(2 * MINUTE);
    expect(await box.info()).toMatchObject({ state: "asleep", saveError: expect.stringContaining("does not answer") });
    // It could not be frozen, so what its programs wrote after the snapshot would be gone.
    expect([await box.read("file"), (await box.call("save")).lostChanges]).toEqual(["kept", true]);
  },
);

for (const [name, stop, mostMs] of [
  ["a destroy", (box) => box.call("destroy"), SECOND],
  ["a sleep", (box) => box.call("sleep"), 10 * SECOND],
  ["a budget", (box, wait) => box.patch({ budgetUsd: 1e-9 }).then(() => wait(9 * SECOND)), 10 * SECOND],
]) {
  scenario(`${name} pre-empts a save that claims progress for ever`, async ({ create, wait, timed }) => {
    const box = await create({ saveEvery: 1 });
    await box.write("file", "kept");
    box.machine.agent.lie = "endless";
    await wait(2 * MINUTE);
    const [, ms] = await timed(stop(box, wait));
    expect([ms < mostMs, box.machine.container]).toEqual([true, undefined]);
    if (name === "a destroy") return;
    await box.patch({ budgetUsd: null });
    expect(await box.read("file")).toBe("kept");
  });
}

scenario("an agent that fails only the last save cannot keep its bill running", async ({ create, wait }) => {
  const box = await create();
  box.machine.agent.lie = "last save";
  await wait(80 * MINUTE);
  expect(await box.state()).toBe("asleep");
});

scenario("a call that hangs up while the sandbox wakes is never begun", async ({ create, wait }) => {
  const box = await create();
  await box.call("sleep");
  const hangUp = new AbortController();
  void box.at("/sync/open", () => hangUp.abort());
  expect((await outcome(box.exec("echo ran >file", {}, { signal: hangUp.signal }))).code).toBe("OPERATION_INTERRUPTED");
  await wait(MINUTE);
  expect((await outcome(box.read("file"))).code).toBe("FILE_NOT_FOUND");
});

scenario("an upload keeps the sandbox awake while it moves, and not once it has stalled", async ({ create, wait }) => {
  const box = await create({ sleepAfter: 60 });
  let pieces = 5;
  const pull = async (controller) => {
    await (pieces-- > 0 ? wait(40 * SECOND) : new Promise(() => {}));
    controller.enqueue(new Uint8Array(1));
  };
  const upload = outcome(box.write("file", new ReadableStream({ pull })));
  await wait(4 * MINUTE);
  expect(await box.state()).toBe("running");
  await wait(MINUTE);
  expect([await box.state(), (await upload).code]).toEqual(["asleep", "OPERATION_INTERRUPTED"]);
});

scenario("onStart runs again before the next call if it threw or was evicted", async ({ create, world, wait }) => {
  const runs = ["succeeds", "throws", "is evicted", "succeeds"];
  world.subclass.onStart = async (core) => {
    const run = runs.shift();
    if (run === "throws") throw new Error("No luck.");
    if (run === "is evicted") await wait(HOUR);
    await core.perform("exec", { command: `echo ${runs.length} >prepared` }, {});
  };
  const box = await create();
  await box.call("sleep");
  expect(await outcome(box.exec("true"))).toMatchObject({
    code: "ON_START_FAILED",
    message: expect.stringContaining("No luck."),
  });
  const waiting = outcome(box.exec("true"));
  await wait(SECOND);
  box.object.evict();
  await waiting;
  expect([(await box.exec("cat prepared")).stdout, runs, box.machine.starts.length]).toEqual(["0\n", [], 2]);
});

scenario("only the latest events are kept", async ({ create }) => {
  const box = await create();
  for (let i = 0; i < LIMITS.events / 2 + 1; i++) await box.call("sleep").then(() => box.call("wake"));
  const events = await box.events();
  expect([events.length, events.at(-1).type]).toEqual([LIMITS.events, "started"]);
});
