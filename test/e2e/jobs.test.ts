import { expect } from "vitest";
import { eventsIn, test, until, visit } from "./client.ts";

const ended = (box, id) => box.get(`/jobs/${id}?waitMs=60000`);

test("a job outlasts idleness, its client and a reset, and its result outlasts the sleep", async ({ create }) => {
  const box = await create({ sleepAfter: 2, saveEvery: "1h" });
  const command = "cat; echo once >>runs; sleep 8; printf '\\xff' >&2; echo é | tee out; exit 3";
  const { id } = await box.post("/jobs", { command, stdin: "in\n" });
  const left = new AbortController();
  const init = { headers: { accept: "text/event-stream" } };
  await (await box.send("GET", `/jobs/${id}/logs`, undefined, { ...init, signal: left.signal })).body
    .getReader()
    .read();
  left.abort();
  await box.reset();
  const events = eventsIn(await box.call("GET", `/jobs/${id}/logs`, undefined, init));
  expect(
    events
      .filter(({ type }) => type === "stdout")
      .map(({ data }) => data)
      .join(""),
  ).toBe("in\né\n");
  expect(events.at(-1)).toMatchObject({ type: "end", job: { status: "exited", exitCode: 3 } });
  await until(async () => (await box.state()) === "asleep");
  expect(await box.get(`/jobs/${id}/logs`)).toMatchObject({
    stdout: "in\né\n",
    stderrBase64: "/w==",
    truncated: false,
  });
  expect([(await box.get("/jobs")).jobs, await box.read("runs"), await box.state()]).toMatchObject([
    [{ id, exitCode: 3 }],
    "once\n",
    "asleep",
  ]);
  expect((await box.eventTypes()).filter((type) => type !== "saved")).toEqual([
    "created",
    "started",
    "job-ended",
    "slept",
  ]);
});

test("a job that is timed out, cancelled, put to sleep or lost says which, with a bounded log", async ({ create }) => {
  const box = await create();
  await expect(box.post("/jobs", { id: "slow", command: "true", cwd: "/absent" })).rejects.toMatchObject({
    code: "INVALID_CWD",
  });
  await box.post("/jobs", { id: "slow", command: "seq 1000000; sleep 99", timeoutMs: 3000 });
  await box.post("/jobs", { id: "mixed", command: "for i in {1..90000}; do echo; echo >&2; done; echo last" });
  await box.post("/jobs", { id: "unwanted", command: "setsid sleep 98 & sleep 98" });
  expect(await box.call("DELETE", "/jobs/unwanted")).toMatchObject({ status: "cancelled" });
  expect([await ended(box, "slow"), await ended(box, "mixed")]).toMatchObject([
    { status: "timedOut", exitCode: 124 },
    { exitCode: 0 },
  ]);
  const { stdout, truncated } = await box.get("/jobs/slow/logs");
  expect([stdout.length, stdout.endsWith("\n1000000\n"), truncated]).toEqual([512 * 1024, true, true]);
  expect([
    (await box.get("/jobs/mixed/logs")).stdout.endsWith("last\n"),
    (await box.exec("pgrep -c sleep")).stdout,
  ]).toEqual([true, "0\n"]);

  await box.post("/jobs", { id: "polite", command: "trap 'echo bye; exit 0' TERM; touch /tmp/up; sleep 99 & wait" });
  await box.post("/processes", { id: "server", command: "sleep 97" });
  await box.sh("until [ -e /tmp/up ]; do sleep 0.05; done; sleep 96 >/dev/null &", { session: "s" });
  await box.post("/sleep");
  expect([await box.get("/jobs/polite"), await box.get("/jobs/polite/logs")]).toMatchObject([
    { status: "cancelled" },
    { stdout: "bye\n" },
  ]);
  expect((await box.events()).at(-1).message).toBe(
    "It was asked to. It ended: job polite, process server (`sleep 97`), `sleep 96`.",
  );

  await box.post("/jobs", { id: "doomed", command: "sleep 99" });
  await box.kill();
  expect(await ended(box, "doomed")).toMatchObject({ status: "lost" });
  expect(await box.state()).toBe("asleep");
});

test("a web app starts after Postgres is ready, on every wake, and can be stopped", async ({ create }) => {
  const box = await create({ image: "database" });
  const asPostgres = "setpriv --reuid=postgres --regid=postgres --init-groups";
  await box.sh(`install -d -o postgres db; ${asPostgres} initdb -A trust -D db >/dev/null`);
  const query = "psql -h 127.0.0.1 -U postgres -tAc 'select 6 * 7'";
  const web = {
    name: "web",
    command: `${query} && exec redis-server --port $PORT --save '' >/dev/null`,
    port: 8000,
    after: ["db"],
    ready: {},
  };
  await expect(box.post("/services", web)).rejects.toThrow("does not or would no longer exist");
  const db = {
    name: "db",
    command: `sleep 2; exec ${asPostgres} postgres -D db`,
    ready: { command: "pg_isready -h 127.0.0.1" },
  };
  expect(await box.post("/services", db)).toMatchObject({ status: "starting" });
  expect(await box.post("/services", web)).toMatchObject({ status: "waiting" });
  await expect(box.post("/services", { ...db, after: ["web"] })).rejects.toThrow("circle");
  await expect(box.call("DELETE", "/services/db")).rejects.toThrow("'web' comes after");
  for (let wakes = 0; wakes < 2; wakes++) {
    await box.post("/wake");
    expect(await box.get("/services/web?waitMs=60000")).toMatchObject({ status: "running", restarts: 0 });
    expect((await box.get("/processes/web/logs")).stdout).toBe("42\n");
    await box.post("/sleep");
  }
  expect((await box.events()).at(-1).message).toContain("It ended: service db, service web.");
  const { url } = await box.post("/services/web/stop");
  expect([(await visit(url)).status, await box.state()]).toEqual([410, "asleep"]);
  await box.post("/wake");
  expect([await box.get("/services/db?waitMs=60000"), await box.get("/services/web")]).toMatchObject([
    { status: "running" },
    { status: "stopped" },
  ]);
  await box.post("/services/web/resume");
  expect(await box.get("/services/web?waitMs=60000")).toMatchObject({ status: "running", url });
});

test("a service that keeps crashing is failing, and its last log outlasts a sleep", async ({ create }) => {
  const box = await create();
  await box.post("/services", { name: "bad", command: "sleep 0.3; echo 'no config' >&2; exit 3" });
  const status = async () => (await box.get("/services/bad")).status;
  await until(async () => (await status()) === "failing");
  for (const end = Date.now() + 2000; Date.now() < end; ) expect(await status()).toBe("failing");
  await box.post("/sleep");
  expect([(await box.get("/services/bad/logs")).stderr, await box.state()]).toEqual([
    expect.stringMatching(/^(no config\n){3,}$/),
    "asleep",
  ]);
});

test("a command that waits for its session becomes a job in time, and holds its ID until then", async ({ create }) => {
  const box = await create();
  const blocker = box.post("/exec", { command: "touch began; sleep 4; cd /tmp", session: "s" });
  await until(async () => (await box.exec("test -e began")).exitCode === 0);
  const ask = () =>
    box.send("POST", "/exec", { command: "pwd | tee -a /workspace/ran", session: "s", id: "once", jobAfterMs: 500 });
  const replies = await Promise.all([ask(), ask()]);
  expect(replies.map(({ status }) => status).sort()).toEqual([202, 409]);
  await blocker;
  expect([await ended(box, "once"), await box.read("ran")]).toMatchObject([
    { status: "exited", exitCode: 0 },
    "/tmp\n",
  ]);
});
