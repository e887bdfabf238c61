import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect } from "vitest";
import { call, docker, eventsIn, test, until } from "./client.ts";

const asleep = (box) => until(async () => (await box.state()) === "asleep");

describe.concurrent("by alarm", () => {
  test("an idle sandbox saves, sleeps, and at last leaves nothing, though its object is reset in each state", async ({
    create,
  }) => {
    const box = await create();
    await box.sh("echo kept >file; sleep 999 &");
    await box.patch({ sleepAfter: 2 });
    await box.reset();
    // Only Docker is asked, so that it is the alarm which wakes the object.
    await until(async () => (await box.containers()).length === 0);
    await asleep(box);
    expect(await box.read("file")).toBe("kept\n");
    expect((await box.events()).at(-1)).toMatchObject({
      type: "slept",
      message: "It was idle for 2s. It ended: `sleep 999`.",
    });
    await box.patch({ destroyAfter: 2 });
    await box.reset();
    await until(async () => (await box.status()) === 404);
    await box.expectNothingLeft();
  });

  // With the longer time workerd carries the bytes and the agent counts them. With the shorter, the object does both.
  test.for(["10m", "1m"])(
    "a download begun at sleepAfter %s holds off sleep until its reader stalls",
    async (sleepAfter, { create }) => {
      const box = await create({ persist: [], sleepAfter });
      await box.sh("truncate -s 10G big");
      const reader = (await box.send("GET", "/files?path=big")).body.getReader();
      await box.patch({ sleepAfter: 5 });
      for (const stopAt = Date.now() + 8000; Date.now() < stopAt; await sleep(200)) {
        for (let bytes = 0; bytes < 2 ** 20; ) bytes += (await reader.read()).value.length;
      }
      expect(await box.state()).toBe("running");
      await asleep(box);
      await reader.cancel().catch(() => {});
    },
  );

  test("a stream that nobody reads, and an upload that has stalled, keep nothing awake", async ({ create }) => {
    const box = await create({ persist: [] });
    const unread = await box.stream("yes");
    const stalled = new ReadableStream({ start: (upload) => upload.enqueue(new Uint8Array(2 ** 21)) });
    const hangUp = new AbortController();
    void box.send("PUT", "/files?path=file", stalled, { signal: hangUp.signal }).catch(() => {});
    await box.patch({ sleepAfter: 2 });
    await asleep(box);
    hangUp.abort();
    await unread.body.cancel().catch(() => {});
  });

  test("changes are saved while it runs, and a quiet sandbox then writes no row", async ({ create }) => {
    const box = await create({ saveEvery: 1 });
    await box.sh("(sleep 2; echo late >file) >/dev/null &");
    await until(async () => (await box.get()).version >= 2 && (await box.get()).nextSaveAt === undefined);
    const rows = await box.tap("rowsWritten");
    await sleep(2500);
    expect(await box.tap("rowsWritten")).toBe(rows);
    await box.kill();
    expect(await box.sh("cat file")).toBe("late\n");
  });
});

test("20 first calls at once start one container", async ({ named }) => {
  const box = named();
  const results = await Promise.all(
    Array.from({ length: 20 }, (_, i) => box.tap("exec", `echo ${i} >>log`, { sessionId: null })),
  );
  expect(results.every(({ success }) => success)).toBe(true);
  await box.post("/sleep");
  const lines = await Promise.all(Array.from({ length: 20 }, () => box.sh("wc -l <log")));
  expect(new Set(lines)).toEqual(new Set(["20\n"]));
  expect(await box.containers()).toHaveLength(1);
  expect(await box.eventTypes()).toEqual(["created", "started", "saved", "slept", "started"]);
});

test("a container, its sessions and its processes outlast a reset of the object", async ({ create }) => {
  const box = await create();
  await box.sh("x=kept", { session: "s" });
  const { id } = await box.post("/processes", { command: "sleep 999" });
  await box.reset();
  expect(await box.sh("echo $x", { session: "s" })).toBe("kept\n");
  expect((await box.get(`/processes/${id}`)).status).toBe("running");
});

test("a call during the save before sleep waits, and is then served", async ({ create }) => {
  const box = await create();
  await box.sh(`bash -c "trap 'echo goodbye >>log; exit' TERM; echo hello >log; sleep 999 & wait" >/dev/null &`);
  await box.tap("hold", "/sync/freeze");
  const sleeping = box.post("/sleep");
  await box.reached();
  expect(await box.state()).toBe("stopping");
  const during = box.sh("cat log");
  await sleep(200);
  await box.tap("release");
  expect(await during).toBe("hello\ngoodbye\n");
  await sleeping;
  expect((await box.eventTypes()).slice(-2)).toEqual(["slept", "started"]);
});

test.for([
  ["starting", "/sync/open", "/wake"],
  ["stopping", "/sync/freeze", "/sleep"],
])("a reset while %s is finished by the alarm, and loses nothing", async ([state, path, route], { create }) => {
  const box = await create();
  await box.write("file", "kept");
  if (state === "starting") await box.post("/sleep");
  await box.tap("hold", path);
  const cutOff = box.post(route).catch((error) => error);
  await box.reached();
  expect(await box.state()).toBe(state);
  await box.reset();
  expect(await cutOff).toMatchObject({ status: 409, code: "OPERATION_INTERRUPTED" });
  await until(async () => (await box.state()) === (state === "starting" ? "running" : "asleep"));
  expect(await box.containers()).toHaveLength(state === "starting" ? 1 : 0);
  expect(await box.sh("cat file")).toBe("kept");
});

test.for([
  ["a start", "/sync/open", "/wake"],
  ["a sleep", "/sync/freeze", "/sleep"],
])("destroy pre-empts %s, and the ID can be used again", async ([, path, route], { create }) => {
  const box = await create();
  await box.write("file", "old");
  if (route === "/wake") await box.post("/sleep");
  await box.tap("hold", path);
  const cutOff = box.post(route).catch((error) => error);
  await box.reached();
  expect((await box.destroy()).status).toBe(204);
  expect(await cutOff).toMatchObject({ code: "OPERATION_INTERRUPTED" });
  await box.tap("release");
  await box.expectNothingLeft();
  await call("POST", "/sandboxes", { id: box.id });
  expect(await box.sh("ls")).toBe("");
});

test("a killed container ends its stream with an error, and comes back at its last save", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  await box.write("file", "saved");
  await box.post("/save");
  await box.write("file", "unsaved");
  const stream = await box.stream("echo begun; sleep 999");
  const buffered = box.exec("touch /tmp/began; sleep 999").catch((error) => error);
  await until(async () => (await box.exec("test -e /tmp/began")).exitCode === 0);
  await box.kill();
  expect(eventsIn(await stream.text()).at(-1)).toMatchObject({ type: "error", error: { code: "CONTAINER_LOST" } });
  expect(await buffered).toMatchObject({ status: 502, code: "CONTAINER_LOST" });
  expect(await box.sh("cat file")).toBe("saved");
  expect(await box.events()).toContainEqual(
    expect.objectContaining({ type: "lost", message: expect.stringContaining("version 1") }),
  );
  expect(await box.post("/save")).toMatchObject({ lostChanges: true });
});

test("when the platform asks the container to stop, its files are saved first", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  await box.sh("echo -n kept >file; sleep 999 &");
  await docker("kill", "--signal=TERM", ...(await box.containers()));
  await asleep(box);
  expect(await box.read("file")).toBe("kept");
});

test("while saves fail the container stays and info says why; after an hour a snapshot keeps the files", async ({
  create,
}) => {
  const box = await create({ storageQuota: 2 ** 20 });
  await box.sh("mkdir -p data/raw; head -c 3M /dev/urandom >data/raw/a; sleep 999 &");
  const before = await box.sh("cksum data/raw/a");
  await expect(box.post("/sleep")).rejects.toMatchObject({ status: 507, code: "QUOTA_EXCEEDED" });
  expect(await box.get()).toMatchObject({
    state: "running",
    unsavedSince: expect.any(String),
    saveError: expect.stringContaining("/workspace/data/raw (3.1 MB)"),
  });
  await box.sh("pgrep sleep");

  await box.editSaves(() => ({ failing: { since: Date.now() - 3_600_001, error: "full" } }));
  expect(await box.post("/sleep")).toMatchObject({ state: "asleep", unsavedSince: expect.any(String) });
  await box.patch({ storageQuota: 2 ** 30 });
  await box.post("/save");
  expect((await box.post("/sleep")).unsavedSince).toBeUndefined();
  expect(await box.sh("cksum data/raw/a")).toBe(before);
});

test("a call to a stopped agent fails with the cause, and the agent is woken with nothing lost", async ({ create }) => {
  const box = await create({ saveEvery: "1h" });
  await box.write("file", "unsaved");
  await docker("exec", ...(await box.containers()), "pkill", "-STOP", "-x", "sandloft-agent");
  const outcome = await box.exec("cat file", { timeoutMs: 2000 }).catch((error) => error);
  expect(outcome.stdout ?? outcome.message).toMatch(/^unsaved$|agent/);
  expect(await box.sh("cat file")).toBe("unsaved");
});

describe.concurrent("starting", () => {
  test("is tried again while the platform has no room", async ({ named }) => {
    const box = named();
    await box.tap("sabotage", "start", 2, "There is no container instance that can be provided");
    expect(await call("POST", "/sandboxes", { id: box.id })).toMatchObject({ state: "running" });
  });

  test("a container that is killed meanwhile is not taken for a bad image", async ({ named }) => {
    const box = named();
    await box.tap("hold", "/sync/status");
    const creating = call("POST", "/sandboxes", { id: box.id }).catch((error) => error);
    await until(async () => (await box.containers()).length > 0);
    await box.kill();
    await box.tap("release");
    expect(await creating).toMatchObject({ status: 503, message: expect.stringContaining("killed while it started") });
  });

  test.for(["agentless", "idle"])(
    "the %s image fails with the lines to add, and leaves nothing",
    async (image, { named }) => {
      const box = named();
      await expect(call("POST", "/sandboxes", { id: box.id, image })).rejects.toMatchObject({
        code: "AGENT_MISSING",
        message: expect.stringContaining("COPY --from=sandloft"),
      });
      await box.expectNothingLeft();
    },
  );

  test("any glibc image with those lines works, and its CMD runs once the files are back", async ({ create }) => {
    const box = await create({ image: "slim" });
    await until(async () => (await box.exec("cat cmd.log")).stdout === "started\n");
    await box.post("/sleep");
    await until(async () => (await box.exec("cat cmd.log")).stdout === "started\nstarted\n");
    expect((await box.exec("command -v python3")).exitCode).toBe(1);
  });
});

test("a location hint in a class's settings, which would come too late, is refused", async ({ named }) => {
  const box = named();
  await box.tap("setClassSettings", { locationHint: "weur" });
  await expect(call("POST", "/sandboxes", { id: box.id })).rejects.toThrow("sandboxSettings.locationHint");
});
