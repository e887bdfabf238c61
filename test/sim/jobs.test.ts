// A job ends once, is never taken for a success that it was not, and cannot keep a bill running.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

const start = (box, command, more) => box.call("startJob", { id: "job", command, ...more });
const job = (box) => box.call("getJob", { id: "job" });
const endings = async (box) => (await box.events()).filter(({ type }) => type === "job-ended");

scenario("a job keeps its sandbox awake, and its end is saved, told and kept", async ({ create, wait }) => {
  const box = await create({ sleepAfter: "1m", saveEvery: "10h" });
  await start(box, "sleep 1800; echo done >out; cat out; exit 3");
  await wait(29 * MINUTE);
  expect([await box.state(), (await job(box)).status]).toEqual(["running", "running"]);
  await wait(MINUTE + 10 * SECOND);
  expect([await box.state(), await job(box)]).toMatchObject(["running", { status: "exited", exitCode: 3 }]);
  box.machine.kill();
  await wait(HOUR);
  expect(await box.call("jobLogs", { id: "job" })).toMatchObject({ stdout: "done\n", truncated: false });
  expect([await box.read("out"), await box.state()]).toEqual(["done\n", "asleep"]);
  expect(await endings(box)).toMatchObject([{ job: { id: "job", status: "exited", exitCode: 3 } }]);
  expect(await outcome(start(box, "exit 0"))).toMatchObject({ code: "JOB_EXISTS" });
});

scenario("a job outlasts resets of its object, with nobody asking", async ({ create, wait }) => {
  const box = await create({ sleepAfter: "1m", saveEvery: "10h" });
  await start(box, "sleep 600; echo done >out");
  for (let i = 0; i < 4; i++, box.object.evict()) await wait(2 * MINUTE);
  await wait(4 * MINUTE);
  expect([await box.state(), await job(box)]).toMatchObject(["asleep", { status: "exited", exitCode: 0 }]);
  expect(box.machine.trips.filter((path) => path === "/jobs")).toHaveLength(1);
});

for (const [when, path] of Object.entries({
  "as it starts": "/jobs",
  "as it is followed": "/sync/log",
  "before its save": "/sync/save",
})) {
  scenario(`a container that is lost ${when} gives no success`, async ({ create, wait }) => {
    const box = await create({ saveEvery: "10h" });
    const struck = box.at(path, () => box.machine.kill());
    await outcome(start(box, "sleep 5; echo done >out"));
    await struck;
    await wait(10 * MINUTE);
    const [{ status }, saved] = [await job(box), await outcome(box.read("out"))];
    // A start that never reached the first container goes to the next.
    expect([status, saved.code ?? saved]).toEqual(
      status === "exited" && path === "/jobs" ? ["exited", "done\n"] : ["lost", "FILE_NOT_FOUND"],
    );
    expect(await endings(box)).toHaveLength(1);
  });

  scenario(`an object that is reset ${when} still ends the job once`, async ({ create, wait }) => {
    const box = await create({ saveEvery: "10h", sleepAfter: "1m" });
    const struck = box.at(path, () => box.object.evict());
    await outcome(start(box, "sleep 5; echo done >out"));
    await struck;
    await wait(10 * MINUTE);
    const [{ status }, saved] = [await job(box), await outcome(box.read("out"))];
    expect([status, saved.code ?? saved]).toEqual(
      status === "lost" && path === "/jobs" ? ["lost", "FILE_NOT_FOUND"] : ["exited", "done\n"],
    );
    expect([await box.state(), (await endings(box)).length]).toEqual(["asleep", 1]);
  });
}

scenario("the object keeps the timeout when the agent will not", async ({ create, wait }) => {
  const box = await create({ sleepAfter: "1m" });
  await start(box, "sleep 99999");
  box.machine.agent.lie = "jobs";
  await wait(HOUR - SECOND);
  expect((await job(box)).status).toBe("running");
  await wait(2 * MINUTE);
  expect([await box.state(), await job(box)]).toMatchObject(["asleep", { status: "timedOut", exitCode: 124 }]);
});

for (const [by, settings, act] of [
  ["a caller", {}, (box) => box.call("sleep")],
  ["a budget", { budgetUsd: 0.01 }, () => {}],
  ["an expiry", { expiresAt: "5m", onExpire: "sleep" }, () => {}],
]) {
  scenario(`a sleep by ${by} cancels a job`, async ({ create, wait }) => {
    const box = await create(settings);
    await start(box, "sleep 99999", { timeoutMs: 100 * HOUR });
    await act(box);
    await wait(HOUR);
    expect([await box.state(), await job(box)]).toMatchObject([
      "asleep",
      { status: "cancelled", reason: expect.stringContaining("sleep") },
    ]);
  });
}

scenario("a cancel answers once the files are saved, and old jobs give way", async ({ create }) => {
  const box = await create({ saveEvery: "10h" });
  await start(box, "echo half >out; sleep 99");
  expect(await box.call("cancelJob", { id: "job" })).toMatchObject({ status: "cancelled" });
  box.machine.kill();
  expect(await box.read("out")).toBe("half\n");
  for (let i = 0; i < 32; i++) await start(box, "sleep 60", { id: `a${i}` });
  expect(await outcome(start(box, "exit 0", { id: "more" }))).toMatchObject({ code: "LIMIT_EXCEEDED" });
  for (let i = 0; i < 32; i++) await box.call("cancelJob", { id: `a${i}` });
  for (let i = 0; i < 18; i++)
    await box.call("getJob", { id: (await start(box, "exit 0", { id: `b${i}` })).id, waitMs: 9000 });
  expect((await box.call("listJobs")).jobs).toHaveLength(50);
  expect(await outcome(job(box))).toMatchObject({ code: "JOB_NOT_FOUND", message: expect.stringContaining("last 50") });
  await box.call("destroy");
  expect(box.remains).toEqual([]);
});

scenario("a duration in expiresAt counts from the call that gave it", async ({ create, wait, world }) => {
  const box = await create({ expiresAt: "2h" });
  await wait(HOUR);
  const left = async () => Math.round((Date.parse((await box.info()).expiresAt) - world.time.now) / MINUTE);
  expect(await left()).toBe(60);
  await box.patch({ expiresAt: 600 });
  expect(await left()).toBe(10);
  await wait(11 * MINUTE);
  expect(box.remains).toEqual([]);
});

scenario("a job whose start meets a sleep is told as what it was", async ({ create, wait }) => {
  for (let i = 0; i < 18; i++) {
    const box = await create({ saveEvery: "10h" });
    await box.exec("echo 1 >a");
    const started = start(box, "sleep 5; echo ran >out", { checkpoint: true });
    await wait(i % 6);
    await Promise.all([box.call("sleep"), started]);
    await wait(MINUTE);
    const [{ status }, saved] = [await job(box), await outcome(box.read("out"))];
    expect([status, saved.code ?? saved]).toEqual(
      status === "exited" ? ["exited", "ran\n"] : ["cancelled", "FILE_NOT_FOUND"],
    );
  }
});
