// A write that `save` acknowledged is never lost, whatever befalls a transfer.
import { expect } from "vitest";
import { docker, test, until } from "./client.ts";

const FAULTS = {
  "the container is killed": (box) => box.kill(),
  "the object is reset": (box) => box.reset(),
  async "the agent restarts on an emptied disk"(box) {
    const [id] = await box.containers();
    const agent = () => docker("exec", id, "pgrep", "-x", "sandloft-agent").catch(() => "");
    const old = await agent();
    await docker("exec", id, "kill", "-KILL", old);
    // The object may notice first, and replace the whole container.
    await until(async () => ![old, ""].includes(await agent()) || !(await box.containers()).includes(id));
  },
};
const fill = (name) => `mkdir -p ${name}; for i in $(seq 20); do head -c 1500000 /dev/urandom >${name}/$i; done`;

async function prepare(create) {
  const box = await create({ image: "restarting", saveEvery: "1h" });
  await box.sh(fill("first"));
  await box.post("/checkpoints", { name: "first" });
  return [box, await box.fingerprint()];
}

async function interrupt(box, path, route, fault) {
  await box.tap("hold", path, 3e6);
  const outcome = box.post(route).then(
    () => true,
    () => false,
  );
  await box.reached();
  await FAULTS[fault](box);
  await box.tap("release");
  return outcome;
}

for (const fault of Object.keys(FAULTS)) {
  test(`${fault} during a save`, async ({ create }) => {
    const [box, old] = await prepare(create);
    await box.sh(`${fill("second")}; rm first/1`);
    const next = await box.fingerprint();
    const acknowledged = await interrupt(box, "/sync/save", "/save", fault);
    const survives = acknowledged || fault === "the object is reset";
    expect(await box.fingerprint()).toBe(survives ? next : old);
    await box.post("/sleep");
    expect(await box.fingerprint()).toBe(survives ? next : old);
    await box.expectSoundStore();
  });

  test(`${fault} during a wake, and during a restore in place`, async ({ create }) => {
    const [box] = await prepare(create);
    const timeless = () => box.fingerprint({ times: false });
    const first = await timeless();
    await box.sh(fill("first"));
    const [second, undone] = [await box.fingerprint(), await timeless()];
    await box.post("/sleep");
    await interrupt(box, "/sync/restore", "/wake", fault);
    expect(await box.fingerprint()).toBe(second);

    await interrupt(box, "/sync/rewrite", "/checkpoints/first/restore", fault);
    expect(await timeless()).toBe(first);
    await box.post(`/checkpoints/${(await box.get("/checkpoints")).checkpoints.at(-1).id}/restore`);
    expect(await timeless()).toBe(undone);
    await box.expectSoundStore();
  });
}

test("an emptied disk is never saved over good files", async ({ create }) => {
  const [box, saved] = await prepare(create);
  await FAULTS["the agent restarts on an emptied disk"](box);
  await expect(box.post("/save")).rejects.toMatchObject({ code: "CONTAINER_LOST" });
  expect(await box.fingerprint()).toBe(saved);
  await FAULTS["the agent restarts on an emptied disk"](box);
  await box.sh("echo once >>/tmp/ran");
  expect([await box.fingerprint(), await box.read("/tmp/ran"), (await box.get()).version]).toEqual([
    saved,
    "once\n",
    1,
  ]);
});

test("a git repository and a WAL database that are being written as the sandbox sleeps come back sound", async ({
  create,
}) => {
  const box = await create({ saveEvery: 1 });
  await box.write(
    "writer.py",
    `import os, signal, sqlite3
signal.signal(signal.SIGTERM, signal.SIG_IGN)
db = sqlite3.connect("data.db", isolation_level=None)
db.executescript("pragma journal_mode=wal; pragma synchronous=off; create table if not exists t(a); create index if not exists i on t(a)")
while True:
    db.execute("insert into t values (?)", [os.urandom(200)])
    db.execute("delete from t where rowid < last_insert_rowid() - 5000")
`,
  );
  await box.sh("git init -q repo; cd repo; git config user.name t; git config user.email t@example.com");
  await box.post("/processes", { command: "python3 writer.py" });
  await box.post("/processes", {
    command: "cd repo; while :; do echo $RANDOM >f$((RANDOM % 50)); git add -A; git commit -qm more; done",
  });
  await until(async () => (await box.get()).version >= 2);
  await box.post("/sleep");
  expect(await box.sh("sqlite3 data.db 'pragma integrity_check; select count(*) > 10 from t'")).toBe("ok\n1\n");
  await box.sh("cd repo; git fsck --full && git rev-parse HEAD~1");
  await box.expectSoundStore();
});

test("verify finds a damaged chunk, and a wake refuses to serve a partial tree", async ({ create }) => {
  const box = await create();
  await box.sh("head -c 100000 /dev/urandom >file");
  await box.post("/sleep");
  await box.tap("query", "UPDATE sandloft_chunks SET stored = zeroblob(size) WHERE size > 90000");
  expect(await box.post("/verify")).toMatchObject({
    ok: false,
    problems: expect.arrayContaining([expect.stringContaining("/workspace/file")]),
  });
  await expect(box.exec("true")).rejects.toMatchObject({ code: "STORE_DAMAGED" });
});
