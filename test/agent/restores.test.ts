// Restores in place under running programs, and wakes from content that does not fit the container.
import { afterEach, expect, test } from "bun:test";
import * as fs from "node:fs";
import { ImageCommand } from "../../container/agent/commands/image-command.ts";
import { Sessions } from "../../container/agent/commands/sessions.ts";
import { Supervisor } from "../../container/agent/commands/supervisor.ts";
import { Environment } from "../../container/agent/environment.ts";
import { Gate } from "../../container/agent/gate.ts";
import { Standstill } from "../../container/agent/sync/standstill.ts";
import { hashOf } from "../../src/protocol/codec.ts";
import { messageFrame } from "../../src/protocol/frames.ts";
import { load, unload } from "../../src/store/conversations.ts";
import { localVault } from "../../src/store/vault.ts";
import { cleanUp, database, fingerprint, framesOf, settle, Workspace, withoutTimes } from "./workspace.ts";

const stoppers = [];
afterEach(async () => {
  await Promise.all(stoppers.splice(0).map((stop) => stop()));
  await cleanUp();
});

async function until(condition) {
  while (!condition()) await Bun.sleep(5);
}

/** Gives the workspace a real supervisor, and a CMD. */
function supervise(workspace, { command = [], lapseMs } = {}) {
  const environment = new Environment();
  const supervisor = new Supervisor(new Sessions(environment), new Map(), new Gate());
  const failures = [];
  const imageCommand = new ImageCommand(command, environment, (code) => failures.push(code));
  workspace.standstill = new Standstill(supervisor, imageCommand, lapseMs);
  imageCommand.start();
  stoppers.push(
    () => supervisor.keep([]),
    () => imageCommand.stop(),
  );
  return { supervisor, failures };
}

/** Takes a fruit from a pipe, and answers through another with all that it has. */
const FRUIT = `
import sqlite3, sys
db = sqlite3.connect("fruit.db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table if not exists fruit(name)")
while True:
  db.execute("insert into fruit values (?)", (open(sys.argv[1] + "/in").read(),))
  with open(sys.argv[1] + "/out", "w") as out: out.write(",".join(name for name, in db.execute("select * from fruit")))`;

test.each(["a service", "the image's CMD"])(
  "%s with a database stops, and goes on from the checkpoint",
  async (kind) => {
    const workspace = new Workspace();
    const pipes = fs.mkdtempSync("/tmp/pipes-");
    fs.writeFileSync(`${pipes}/fruit.py`, FRUIT);
    workspace.sh(`mkfifo ${pipes}/in ${pipes}/out`);
    const command = `cd ${workspace.root}; exec python ${pipes}/fruit.py ${pipes}`;
    const isService = kind === "a service";
    const { supervisor, failures } = supervise(workspace, { command: isService ? [] : ["bash", "-c", command] });
    if (isService) await supervisor.keep([{ name: "fruit", command }]);
    const insert = (name) => workspace.sh(`printf ${name} > ${pipes}/in; cat ${pipes}/out`);

    expect(insert("fig")).toBe("fig");
    const checkpoint = await workspace.checkpoint();
    expect(insert("kiwi")).toBe("fig,kiwi");
    const { undo, ...restored } = await workspace.restore(checkpoint);
    expect(restored).toMatchObject({ ended: [], restarted: isService ? ["fruit"] : [], restartedCommand: !isService });
    expect(insert("lime")).toBe("fig,lime");
    await workspace.save();
    expect((await workspace.copyOfHead()).sh("sqlite3 fruit.db 'select * from fruit'")).toBe("fig\nlime\n");
    await workspace.restore(undo.version);
    expect([insert("plum"), failures]).toEqual(["fig,kiwi,plum", []]);
  },
  30_000,
);

test("a writer of a replaced file is ended and named, its last words are in the undo, and others go on", async () => {
  const workspace = new Workspace();
  workspace.sh("echo old | tee state log same > /dev/null");
  const checkpoint = await workspace.checkpoint();
  const script = "exec 3<>state; echo new >&3; trap 'echo bye >&3; exit' TERM; sleep 4321 3>&- & echo; wait";
  const writer = workspace.start(["bash", "-c", script]);
  const appender = workspace.start(["bash", "-c", "exec 3>>log; while read line; do echo $line >&3; echo; done"]);
  const bystander = workspace.start(["bash", "-c", "exec 3<>same 4<state; while read line; do echo here; done"]);
  await Promise.all([writer.hear(), appender.ask("undone"), bystander.ask()]);

  const { ended, undo } = await workspace.restore(checkpoint);
  expect(ended).toEqual([{ pid: writer.pid, command: `bash -c ${script}`, path: `${workspace.root}/state` }]);
  await appender.ask("later");
  expect(workspace.sh("cat state log; pgrep -cxf 'sleep 4321' || :")).toBe("old\nold\nlater\n0\n");
  expect(await bystander.ask()).toBe("here");
  await workspace.restore(undo.version);
  expect(workspace.sh("cat state log")).toBe("new\nbye\nold\nundone\n");
}, 30_000);

test("with restartServices off, nothing is stopped or ended", async () => {
  const workspace = new Workspace();
  const { supervisor } = supervise(workspace);
  await supervisor.keep([{ name: "idle", command: "sleep 4322" }]);
  const checkpoint = await workspace.checkpoint();
  const writer = workspace.start(["bash", "-c", "exec 3>state; while read line; do echo here; done"]);
  await writer.ask();
  const { ended, restarted } = await workspace.restore(checkpoint, { restartServices: false });
  expect([ended, restarted, await writer.ask(), workspace.sh("ls")]).toEqual([[], undefined, "here", ""]);
  expect(supervisor.states.idle).toMatchObject({ status: "running", restarts: 0 });
});

test("services start again if the undo fails, or if the object never comes back", async () => {
  const workspace = new Workspace();
  const { supervisor } = supervise(workspace, { lapseMs: 200 });
  await supervisor.keep([{ name: "idle", command: "sleep 4323" }]);
  const checkpoint = await workspace.checkpoint();
  const onHeadMoved = () => {
    expect(supervisor.states.idle.status).toBe("restarting");
    throw new Error("reset");
  };
  await expect(workspace.restore(checkpoint, { onHeadMoved })).rejects.toThrow("reset");
  await until(() => supervisor.states.idle.restarts === 1);

  workspace.sh("echo 1 > f");
  workspace.db.crashAt = workspace.db.writes + 1;
  await expect(workspace.restore(checkpoint)).rejects.toThrow();
  expect(workspace.calls.at(-1)).toBe("/sync/thaw");
  await until(() => supervisor.states.idle.restarts === 2);
  expect(workspace.sh("cat f")).toBe("1\n");
}, 30_000);

test.each([[[]], [["/sync/undo"]]])(
  "a restore touches nothing that its undo cannot bring back (lacking %j)",
  async (lacks) => {
    const workspace = new Workspace();
    workspace.lacks = lacks;
    const inRoot = (...names) => names.map((name) => `${workspace.root}/${name}`);
    workspace.roots = inRoot("dropped", "kept");
    workspace.sh(
      "mkdir -p dropped kept/{data,build}; for f in dropped/f kept/{f,data/f,data/gone,build/f,swap}; do echo old > $f; done",
    );
    const checkpoint = await workspace.checkpoint();

    Object.assign(workspace, { roots: inRoot("added", "kept"), skip: inRoot("kept/data"), exclude: ["build/", "*.o"] });
    workspace.sh(`rm kept/data/gone kept/swap; mkdir added kept/swap
    for f in added/f dropped/f kept/{f,data/f,build/f,swap/x.o}; do echo new > $f; done`);
    const before = withoutTimes(fingerprint(workspace.root));
    const { undo, leftOut } = await workspace.restore(checkpoint);
    expect(workspace.sh("grep -r . | sort | xargs")).toBe(
      "added/f:new dropped/f:new kept/build/f:new kept/data/f:new kept/f:old kept/swap/x.o:new\n",
    );
    expect(leftOut).toEqual({ count: 1, paths: inRoot("kept/swap") });
    await workspace.save();
    expect(Array.from(workspace.tree().from(""), ({ path }) => path)).toEqual(
      inRoot("added", "added/f", "kept", "kept/f", "kept/swap"),
    );
    await workspace.restore(undo.version);
    expect(withoutTimes(fingerprint(workspace.root))).toBe(before);
  },
);

test("make builds again after a restore, however often it is repeated, and a wake keeps times", async () => {
  const workspace = new Workspace();
  workspace.exclude = ["build"];
  workspace.sh("printf 'build: source\\n\\tcp source build\\n' > Makefile; echo old > source");
  const checkpoint = await workspace.checkpoint();
  const atCheckpoint = fingerprint(workspace.root);
  workspace.sh("echo new > source; make");
  await workspace.restore(checkpoint);
  await workspace.restore(checkpoint);
  await workspace.wake();
  expect(fingerprint(workspace.root)).toBe(atCheckpoint);

  workspace.sh("echo new > source; make");
  await workspace.restore(checkpoint);
  await workspace.restore(checkpoint);
  expect(workspace.sh("make -s; cat build")).toBe("old\n");
});

test("going back to one checkpoint again does not read what the first restore wrote", async () => {
  const workspace = new Workspace();
  workspace.sh("seq 50 | split -l1; echo 0 > edited");
  const checkpoint = await workspace.checkpoint();
  workspace.sh("rm x*");
  await workspace.restore(checkpoint);
  await settle();
  workspace.sh("echo 1 > edited");
  await workspace.restore(checkpoint);
  expect((await workspace.save()).filesRead).toBe(1);
  await workspace.expectToComeBackWhole();
});

test("files that a restore writes keep their order in time, so what was stale stays stale", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 1 | tee a b c > /dev/null; touch -d @3000 a; touch -d @1000 b; touch -d @2000 c");
  const checkpoint = await workspace.checkpoint();
  workspace.sh("echo 2 | tee a b c > /dev/null");
  await workspace.restore(checkpoint);
  expect(workspace.sh("ls -t | xargs; find -type f -mmin +1")).toBe("a c b\n");
});

test("a mounted file is neither saved nor restored, and a version that has one still wakes", async () => {
  const workspace = new Workspace(database(), "/etc/hosts");
  const hosts = fs.readFileSync("/etc/hosts", "utf8");
  await workspace.save();
  expect(workspace.head.manifest).toEqual([]);

  // As the first release stored it, beside things that no container could take.
  const other = fs.mkdtempSync("/tmp/other-");
  const meta = { mode: 0o644, uid: 0, gid: 0, mtime: [0, 0] };
  const file = (path) => ({ path, type: "file", ...meta, extents: [] });
  const lines = [
    file("/etc/hosts"),
    { path: other, type: "dir", ...meta },
    { path: `${other}/a`, type: "hardlink", target: "/etc/hosts" },
    file(`${other}/${"n".repeat(300)}`),
    file(`${other}/z`),
  ];
  const stored = Buffer.from(`\0${lines.map((line) => JSON.stringify(line)).join("\n")}\n`);
  workspace.roots = ["/etc/hosts", other];
  workspace.store.chunks.add({ hash: hashOf(stored), stored }, () => {});
  workspace.store.versions.append({ roots: workspace.roots, exclude: [], manifest: [hashOf(stored)], data: [] });
  const { leftOut } = await workspace.wake({ empty: false });
  expect([leftOut.count, fs.readdirSync(other), fs.readFileSync("/etc/hosts", "utf8")]).toEqual([2, ["z"], hosts]);
  await workspace.save();
  expect(Array.from(workspace.tree().from(""), ({ path }) => path)).toEqual([other, `${other}/z`]);
});

test("a reader of a volume gets its changes, loses its own, and can detach it", async () => {
  const writer = new Workspace();
  writer.sh("echo 1 | tee changed same scribbled > /dev/null");
  await writer.save();
  const reader = await writer.copyOfHead();
  expect(fingerprint(reader.root)).toBe(fingerprint(writer.root));
  writer.sh("echo 2 > changed");
  reader.sh("echo 3 | tee scribbled extra > /dev/null");
  await writer.save();
  await load(reader.wire, localVault(writer.store), { mode: "differences", mount: reader.root, skip: [] });
  expect(withoutTimes(fingerprint(reader.root))).toBe(withoutTimes(fingerprint(writer.root)));
  await unload(reader.wire, reader.root);
  expect(fs.existsSync(reader.root)).toBe(false);
});

test("a disk that is newer than the head is left alone, and its differences are saved", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 1 | tee changed same gone > /dev/null");
  await workspace.save();
  workspace.sh("echo 2 > changed; rm gone");
  await settle();
  workspace.restartAgent();
  await load(workspace.wire, localVault(workspace.store), { mode: "keepDisk", skip: [] });
  expect(workspace.sh("grep -r . | sort | xargs")).toBe("changed:2 same:1\n");
  await workspace.expectToComeBackWhole();
});

test("a rewrite that was not prepared changes nothing", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 1 > f");
  await workspace.save();
  const rewrite = workspace.wire.post("/sync/rewrite", framesOf([messageFrame({ target: hashOf(Buffer.from("x")) })]));
  await expect(rewrite).rejects.toMatchObject({ code: "RESTORE_FAILED" });
  expect(await workspace.save()).toMatchObject({ changed: false });
});
