// Every save is one instant, whatever is running, and pausing for it cannot be noticed.

import { afterEach, expect, onTestFinished, spyOn, test } from "bun:test";
import * as fs from "node:fs";
import { isSettled } from "../../container/agent/sync/known.ts";
import { Scope } from "../../container/agent/sync/scope.ts";
import { piecesOfFile } from "../../src/store/blocks.ts";
import { nextSaveIn } from "../../src/store/conversations.ts";
import { AS_USER, bytesIn, cleanUp, database, fingerprint, settle, Workspace } from "./workspace.ts";

afterEach(cleanUp);

async function until(condition) {
  while (!condition()) await Bun.sleep(5);
}

/** The head, as restless.py would describe it. */
function digestOfHead(workspace) {
  const tree = workspace.tree();
  const relative = (path) => path.slice(workspace.root.length + 1);
  const lines = Array.from(tree.under(workspace.root), (entry) => {
    const facts = {
      dir: () => [],
      symlink: () => [entry.target],
      hardlink: () => [relative(entry.target)],
      file: () => [entry.mode, Bun.hash.crc32(bytesIn(tree.store, piecesOfFile(entry)))],
    };
    return [relative(entry.path), entry.type, ...facts[entry.type]()].join(" ");
  });
  return Bun.MD5.hash(lines.join("\n"), "hex");
}

test.each([
  ["as root", { seed: 1 }],
  ["as another user", { seed: 2, become: AS_USER }],
  ["with no watches to be had", { seed: 3, limits: { watches: 0, fileWatches: 0 } }],
  // A link to an unwatched file can come, be written to and go, and only a full scan will tell.
  ["with too few watches", { seed: 4, flags: ["--no-links"], limits: { watches: 2, fileWatches: 0 } }],
  ["with a journal that overflows", { seed: 5, limits: { paths: 3 } }],
  ["on a file system in memory", { seed: 6, parent: "/dev/shm" }],
])(
  "under restless writers %s, every version is a state that the disk had",
  async (_, options) => {
    const { seed, flags = [], become = [], limits, parent = "/tmp" } = options;
    const workspace = new Workspace(database(), fs.mkdtempSync(`${parent}/workspace-`));
    const log = `${fs.mkdtempSync("/tmp/log-")}/states`;
    workspace.limits = limits;
    workspace.sh(`chmod 777 . $(dirname ${log})`);
    await workspace.start([...become, "python", `${import.meta.dir}/restless.py`, String(seed), log, ...flags]).hear();
    const states = () => fs.readFileSync(log, "utf8").split("\n").slice(0, -1);
    const seen = new Set();
    let pauses = 0;
    for (let saves = 0; seen.size < 15 || pauses === 0; saves++) {
      const earliest = states().length - 1;
      const { pausedMs, missed } = await workspace.save({ fullScan: saves % 4 === 3 });
      const recorded = states().length;
      await until(() => states().length > recorded);
      // Nothing from before the save was asked for will do: that would be a change missed.
      expect(states().slice(earliest), `save ${saves}`).toContain(digestOfHead(workspace));
      expect(missed).toBe(0);
      seen.add(digestOfHead(workspace));
      if (pausedMs > 0) pauses++;
    }
  },
  60_000,
);

const BANK = `
import random, sqlite3, sys
db = sqlite3.connect("bank.db", isolation_level=None)
db.executescript(f"""pragma journal_mode={sys.argv[1]}; pragma synchronous=off;
  create table account(id integer primary key, balance, note); create index by_note on account(note);
  with n(i) as (select 1 union all select i+1 from n where i<2000) insert into account select i, 0, randomblob(200) from n""")
print(flush=True)
while True:
  db.execute("begin")
  for amount in 7, -7: db.execute("update account set balance=balance+?, note=randomblob(200) where id=?", (amount, random.randint(1, 2000)))
  db.execute("commit")`;

test.each(["delete", "wal"])(
  "a busy SQLite database in %s mode is sound in every save",
  async (mode) => {
    const workspace = new Workspace();
    workspace.sh("chown user .");
    await workspace.start([...AS_USER, "python", "-c", BANK, mode]).hear();
    for (let i = 0; i < 6; i++) {
      await workspace.save();
      const copy = await workspace.copyOfHead();
      expect(copy.sh("sqlite3 bank.db 'pragma integrity_check; select sum(balance) from account'")).toBe("ok\n0\n");
    }
  },
  60_000,
);

test("a repository that is being committed to is sound in every save", async () => {
  const workspace = new Workspace();
  const loop = `git init -q; git config user.name t; git config user.email t@example.com; git config gc.auto 0
    for ((i = 0; ; i++)); do echo $i > f$((i % 20)); git add .; git commit -qm $i; ((i)) || echo; done`;
  await workspace.start(["bash", "-c", loop]).hear();
  for (let i = 0; i < 6; i++) {
    await workspace.save();
    expect((await workspace.copyOfHead()).sh("git fsck --strict --no-dangling 2>&1; git log -1 --format=%an")).toBe(
      "t\n",
    );
  }
}, 60_000);

test("a directory that is renamed during a save has one name or the other, and all its files", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir src; cd src; seq 1000 | xargs touch");
  const loop =
    "import os,time\nwhile True: os.rename('src','app'); time.sleep(.003); os.rename('app','src'); time.sleep(.003)";
  workspace.start(["python", "-c", loop]);
  for (const names = new Set(); names.size < 2; await Bun.sleep(2)) {
    await workspace.save();
    const paths = Array.from(workspace.tree().under(workspace.root), ({ path }) => path);
    expect(paths).toHaveLength(1001);
    names.add(paths[0]);
  }
}, 60_000);

/** Does what it is told with the file `m`, through memory. Unlike Python's own mmap, this needs no descriptor kept open. */
const MAPPER = `
import ctypes, os, sys
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.POINTER(ctypes.c_char)
for line in sys.stdin:
  for word in line.split():
    if word == "hide": libc.prctl(4, 0)
    elif word == "open": fd = os.open(sys.argv[1], os.O_RDWR)
    elif word == "close": os.close(fd)
    elif word == "map": page = libc.mmap(None, ctypes.c_size_t(1), 3, 1, fd, ctypes.c_long(0))
    elif word in ("lock", "unlock"): libc.mprotect(page, ctypes.c_size_t(1), 1 if word == "lock" else 3)
    elif word == "unmap": libc.munmap(page, ctypes.c_size_t(1))
    else: page[0] = word.encode()
  print(flush=True)`;

test.each([
  ["root", [], "", false],
  ["another user", AS_USER, "", false],
  ["a process that hides its mappings", AS_USER, "hide", false],
  ["a hard link from outside", AS_USER, "", true],
])(
  "a write through memory by %s is kept, whenever the file was mapped",
  async (_, become, first, outside) => {
    const workspace = new Workspace();
    const name = outside ? `${workspace.root}.link` : "m";
    workspace.sh(`echo 0 > m; chown user . m; ${outside ? `ln m ${name}` : ""}`);
    const mapper = workspace.start([...become, "python", "-c", MAPPER, name]);
    await mapper.ask(first);
    const steps = [
      "0",
      "open map 1",
      "2",
      "3 unmap",
      "map 4 unmap",
      "map close 5",
      "6",
      "7 unmap",
      "open map 8 unmap close",
    ];
    for (const pause of [settle, () => {}]) {
      for (const step of pause === settle ? steps : steps.slice(1)) {
        if (step !== "0") await mapper.ask(step);
        await pause();
        // The mapper is waiting for its next line, so there is nothing to pause for.
        expect((await workspace.save()).pausedMs, step).toBe(0);
        expect(workspace.saved("m").toString(), step).toBe(`${step.match(/\d/)}\n`);
      }
    }
    await mapper.ask("open map 9");
    await settle();
    await workspace.save();
    expect(await workspace.save()).toMatchObject({ changed: false, filesRead: 0 });
  },
  30_000,
);

test("a write through memory is kept though the mapping was read-only during the last save", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 0 > m");
  const mapper = workspace.start(["python", "-c", MAPPER, "m"]);
  for (const step of ["open map 1 lock", "unlock 2"]) {
    await mapper.ask(step);
    await settle();
    await workspace.save();
    expect(workspace.saved("m").toString()).toBe(`${step.match(/\d/)}\n`);
  }
});

/** Saves, and runs each script in turn, just after the save has next looked at the path beside it. */
async function saveDisturbed(workspace, disturbances) {
  const { statusOf } = Scope.prototype;
  const spy = spyOn(Scope.prototype, "statusOf").mockImplementation(function (path) {
    const found = statusOf.call(this, path);
    if (path === workspace.root + disturbances[0]?.[0]) workspace.sh(disturbances.shift()[1]);
    return found;
  });
  await workspace.save().finally(() => spy.mockRestore());
  expect(disturbances).toEqual([]);
}

test("a write through memory is kept though the file's directory moved during the last save", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir a; echo 0 > a/m");
  const mapper = workspace.start(["python", "-c", MAPPER, "a/m"]);
  await mapper.ask("open map close 1");
  await settle();
  await saveDisturbed(workspace, [["", "mv a b"]]);
  await mapper.ask("2");
  await workspace.save();
  expect(workspace.saved("b/m").toString()).toBe("2\n");
});

test.each([
  ["file", "echo a > a/f; echo b > b/f"],
  ["symlink", "echo a > x; echo b > y; ln -s ../x a/f; ln -s ../y b/f"],
])("a %s whose directory is swapped away and back during a save is not taken for its counterpart", async (_, make) => {
  const workspace = new Workspace();
  const swap = "mv a c; mv b a; mv c b";
  workspace.sh(`mkdir a b; touch a0; ${make}`);
  await settle();
  await saveDisturbed(workspace, [
    ["/a/f", ":"],
    ["/a/f", swap],
    ["/a0", swap],
  ]);
  expect(["a/f", "b/f"].map((path) => workspace.saved(path).toString())).toEqual(["a\n", "b\n"]);
});

test("a file that a FUSE server has mapped does not keep a pause from ending", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 0 > m; touch /dev/fuse");
  onTestFinished(() => fs.rmSync("/dev/fuse"));
  const mapper = workspace.start(["bash", "-c", 'exec python -c "$0" m 9<>/dev/fuse', MAPPER]);
  await mapper.ask("open map 1");
  await saveDisturbed(
    workspace,
    Array.from({ length: 12 }, () => ["", "touch m"]),
  );
  expect(workspace.saved("m").toString()).toBe("1\n");
}, 30_000);

test("a time with no fraction is trusted only once its second is over", () => {
  const settledAt = (ms) => [0, 1].map((nanoseconds) => isSettled({ ctime: [5, nanoseconds] }, ms));
  expect([settledAt(5300), settledAt(6100)]).toEqual([
    [false, true],
    [true, true],
  ]);
});

test("a write through a hard link from outside is seen, whenever the link was made", async () => {
  const workspace = new Workspace();
  workspace.sh("echo 0 > f");
  const link = `${workspace.root}.link`;
  for (const change of [":", `ln f ${link}; echo 1 > ${link}`, `echo 2 > ${link}`, `echo 3 > ${link}; rm ${link}`]) {
    workspace.sh(change);
    await settle();
    await workspace.save();
    expect(workspace.saved("f").toString(), change).toBe(workspace.sh("cat f"));
  }
});

test("a hard link in memory with no watch to be had does not keep a save from ending", async () => {
  const workspace = new Workspace(database(), fs.mkdtempSync("/dev/shm/workspace-"));
  workspace.limits = { watches: 0, fileWatches: 0 };
  workspace.sh("echo 0 > f; ln f g");
  await workspace.expectToComeBackWhole();
});

test("a write to a file is seen though the name by which it was opened has gone", async () => {
  const workspace = new Workspace();
  const script = "exec 3>first; ln first f; rm first; while read line; do echo $line >&3; echo; done";
  const writer = workspace.start(["bash", "-c", script]);
  for (const line of "123") {
    await writer.ask(line);
    if (line === "3") await Promise.all([writer.stdin.end(), writer.exited]);
    await settle();
    await workspace.save();
    expect(workspace.saved("f").toString()).toBe(workspace.sh("cat f"));
  }
});

test("roots that are only put in another order are saved as the object names them", async () => {
  const workspace = new Workspace();
  workspace.sh("mkdir a b");
  for (const names of ["ab", "ba", "ba"]) {
    workspace.roots = Array.from(names, (name) => `${workspace.root}/${name}`);
    workspace.sh("echo more >> a/f");
    await workspace.save();
  }
  expect(workspace.saved("a/f").toString()).toBe("more\nmore\nmore\n");
});

test("a full scan keeps and counts a change that the journal could not see", async () => {
  const workspace = new Workspace();
  workspace.limits = { fileWatches: 0 };
  workspace.sh("echo 0 > f; echo 0 > g");
  await workspace.save();
  workspace.sh(`ln f ${workspace.root}.link; echo 1 > ${workspace.root}.link; echo 1 > g`);
  expect(await workspace.save({ fullScan: true })).toMatchObject({ missed: 1 });
  expect(workspace.saved("f").toString()).toBe("1\n");
  expect(await workspace.save({ fullScan: true })).toMatchObject({ missed: 0, changed: false });
});

test("more events than the kernel will queue lose nothing", async () => {
  const workspace = new Workspace();
  workspace.sh("touch a b last");
  await workspace.save();
  // Nothing reads the queue meanwhile, since the call blocks this process.
  const events = Number(fs.readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
  workspace.sh(
    `exec 3>>a 4>>b; for ((i = 0; i < ${events} / 2 + 9; i++)); do echo >&3; echo >&4; done; echo kept > last`,
  );
  await workspace.save();
  expect(workspace.saved("last").toString()).toBe("kept\n");
}, 30_000);

test("a root that is replaced, or whose symlink is moved, is followed", async () => {
  const workspace = new Workspace();
  workspace.roots = [`${workspace.root}/kept`];
  for (const [n, change] of [
    "mkdir kept",
    "mv kept a; mkdir kept",
    "rm -r kept; ln -s a kept",
    "mkdir b; ln -sfn b kept",
  ].entries()) {
    for (const script of [`${change}; echo first ${n} > kept/f`, `echo second ${n} > kept/f`]) {
      workspace.sh(script);
      await workspace.save();
      expect(workspace.saved("kept/f").toString()).toBe(workspace.sh("cat kept/f"));
    }
  }
});

test("a large file that keeps changing is saved whole, and then less often", async () => {
  const workspace = new Workspace();
  const script = `import os
fd = os.open("big", os.O_RDWR | os.O_CREAT); os.write(fd, b"x" * 40_000_000)
for n in range(10**9):
  for at in 39_000_000, 0: os.pwrite(fd, b"%9d" % n, at)
  if n == 0: print(flush=True)`;
  await workspace.start(["python", "-c", script]).hear();
  await workspace.save();
  const saved = await workspace.save({ periodic: true });
  const big = workspace.saved("big");
  const [first, last] = [0, 39_000_000].map((at) => Number(big.toString("latin1", at, at + 9)));
  expect([0, 1]).toContain(last - first);
  expect(nextSaveIn(1000, saved)).toBeGreaterThan(Math.max(3000, 20 * saved.pausedMs));
  expect(nextSaveIn(1000, { pausedMs: 1e12 })).toBe(300_000);
}, 30_000);

const WRITE_FOR_EVER = "while :; do echo $RANDOM > a; echo $RANDOM > b; done";

async function pauseOften(workspace, times) {
  for (let pauses = 0; pauses < times; ) if ((await workspace.save()).pausedMs > 0) pauses++;
}

test("a shell with job control never learns of a pause, and a job that was stopped stays so", async () => {
  const workspace = new Workspace();
  let screen = "";
  const shell = workspace.start(["bash", "--norc", "-ib"], {
    stdin: undefined,
    stderr: undefined,
    terminal: { data: (_, bytes) => (screen += Buffer.from(bytes)) },
  });
  shell.terminal.write("sleep 1234 & kill -STOP $!; wait; echo $! > pid\n");
  await until(() => fs.existsSync(`${workspace.root}/pid`) && screen.includes("Stopped"));
  shell.terminal.write(
    `clear; (${WRITE_FOR_EVER}) & sudo -u user sudo bash -c 'echo $((6 * 7))th; ${WRITE_FOR_EVER}'\n`,
  );
  await until(() => screen.includes("42th"));
  screen = "";
  await pauseOften(workspace, 15);
  const sleeper = workspace.sh("cat pid").trim();
  expect([screen, workspace.sh(`ps -o state= ${sleeper}`)]).toEqual(["", "T\n"]);
  shell.terminal.write("\x03");
  await until(() => screen.includes("# "));
  expect(screen).not.toContain("Stopped");
}, 60_000);

test("a pause breaks no connection, and leaves alone a program that is only waiting", async () => {
  const workspace = new Workspace();
  // Through ctypes, because Python itself would try again after EINTR.
  const waiter = `import ctypes, select
poll = select.epoll(); poll.register(0, select.EPOLLIN); print(flush=True)
print(ctypes.CDLL(None).epoll_wait(poll.fileno(), ctypes.create_string_buffer(12), 1, -1), flush=True)`;
  const server = `import socket
listener = socket.create_server(("127.0.0.1", 0)); print(listener.getsockname()[1], flush=True)
peer = listener.accept()[0]; log = open("log", "wb", 0)
while data := peer.recv(99): log.write(data); peer.sendall(data)`;
  const client = `import socket, sys
peer = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while True: peer.sendall(b"."); assert peer.recv(1) == b"."`;
  const waiting = workspace.start(["python", "-c", waiter]);
  const serving = workspace.start(["python", "-c", server], { stderr: "ignore" });
  await waiting.hear();
  await until(() => workspace.sh(`ps -o state= ${waiting.pid}`) === "S\n");
  const talking = workspace.start(["python", "-c", client, await serving.hear()]);
  await pauseOften(workspace, 10);
  const { size } = fs.statSync(`${workspace.root}/log`);
  await until(() => fs.statSync(`${workspace.root}/log`).size > size);
  expect([serving.exitCode, talking.exitCode, await waiting.ask()]).toEqual([null, null, "1"]);
}, 60_000);

test("nothing is paused for a busy program that writes nothing that is kept", async () => {
  const workspace = new Workspace();
  workspace.exclude = ["/a", "/b"];
  workspace.sh("touch a b");
  workspace.start(["bash", "-c", `exec 3<>held; ${WRITE_FOR_EVER}`]);
  await until(() => fs.existsSync(`${workspace.root}/held`));
  for (let i = 0; i < 10; i++) {
    workspace.sh(`echo ${i} | tee edited > held`);
    expect(await workspace.save()).toMatchObject({ changed: true, pausedMs: 0 });
  }
});

test("a save that is abandoned halfway costs the next one nothing that it had seen", async () => {
  const workspace = new Workspace();
  await workspace.save();
  workspace.sh("mkdir d; echo 1 > d/f; head -c 9000000 /dev/urandom > big");
  const parent = workspace.store.versions.head.digest;
  const { body } = await workspace.wire.post("/sync/save", { ...workspace.selection, parent });
  await body.getReader().read();
  await workspace.save();
  expect(fingerprint((await workspace.copyOfHead()).root)).toBe(fingerprint(workspace.root));
});
