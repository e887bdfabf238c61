// What a checkpoint, a diff and a restore cost over HTTP at 100,000 files, beside an empty workspace, and what saves cost
// the programs that run. Unlike the other groups, this one runs outside the Worker.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { bounded, row, timed } from "./measure.ts";

const FILES = 100_000;
const ROUNDS = 30;
/** Copies of the image's Python library, with its names and sizes and random data, cut to 4 KiB a file. */
const FILL = `import itertools, os
library = os.path.dirname(os.__file__)
files = [os.path.join(d, name) for d, _, names in os.walk(library) for name in names]
for n, path in zip(range(${FILES}), itertools.cycle(files)):
    copy = f"copy{n // len(files)}{path[len(library):]}"
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    with open(copy, "wb") as f: f.write(os.urandom(min(os.lstat(path).st_size, 4096)))`;
const AGENT = "/proc/$(pgrep -ox sandloft-agent)";

const database = (megabytes) => `python3 -c 'import random, sqlite3, time
db = sqlite3.connect("data.db", isolation_level=None)
db.executescript("create table t (id integer primary key, v); with n (i) as (select 1 union all select i + 1 from n where i < ${megabytes}000) insert into t select i, randomblob(900) from n")
print("ready", flush=True)
while True: db.execute("update t set v = randomblob(900) where id = ?", [random.randint(1, ${megabytes}000)]); time.sleep(0.001)'`;
const GIT = `git init -q r; cd r; git config user.name t; git config user.email t@example.com; echo ready
  while :; do echo $RANDOM >f$((RANDOM % 20)); git add .; git commit -qm more; done`;

async function sh(box, command, options) {
  const { exitCode, stdout, stderr } = await box.exec(command, options);
  assert.equal(exitCode, 0, stderr);
  return stdout;
}

let edits = 0;
const edit = (box) => box.writeFile("edited", String(edits++));
const checkpoint = (box) => box.api.call("createCheckpoint", { automatic: true });

/** One sample of each operation, after an edit of one file. */
async function sample(box) {
  const ms = {};
  const time = async (name, work) => {
    let result = null;
    ms[name] = await timed(async () => (result = await work()));
    return result;
  };
  await edit(box);
  const first = await time("checkpoint", () => checkpoint(box));
  await edit(box);
  const second = await checkpoint(box);
  const { changed } = await time("diff of neighbours", () => box.api.call("diff", { from: first.id, to: second.id }));
  assert.deepEqual(changed, ["/workspace/edited"]);
  await time("exec with checkpoint", () => sh(box, `echo ${edits++} >edited`, { checkpoint: true }));
  await time("restore", () => box.api.call("restoreCheckpoint", { checkpoint: first.id }));
  return ms;
}

async function firstAfterWake(box) {
  await box.sleep();
  await box.api.call("wake", {});
  await sleep(5000);
  await edit(box);
  return timed(() => checkpoint(box));
}

const memoryOf = async (box) => Number(await sh(box, `awk '/VmRSS/ { print $2 / 1024 }' ${AGENT}/status`));

/** Of the agent and the helpers that it has waited for, over a minute in which only a server runs. */
async function idleCpuPercent(box) {
  await box.api.call("update", { saveEvery: "10s" });
  await box.api.call("startService", { name: "web", command: "python3 -m http.server 8000", port: 8000 });
  const ticks = `awk '{ print $14 + $15 + $16 + $17 }' ${AGENT}/stat`;
  const { id } = await box.api.call("startProcess", {
    command: `sleep 15; a=$(${ticks}); sleep 60; echo $(($(${ticks}) - a))`,
  });
  await sleep(77_000);
  return Number((await box.api.call("processLogs", { id })).stdout) / 60;
}

export async function changes(client) {
  const options = { saveEvery: "1h", sleepAfter: "1h" };
  const boxes = [await client.create(options), await client.create(options)];
  const [large] = boxes;
  await sh(large, "python3 - && sync", { stdin: FILL, timeoutMs: 600_000 });
  await large.save();
  await sleep(10_000);
  const memoryAfterSave = await memoryOf(large);
  const [samples, woken] = [
    [[], []],
    [[], []],
  ];
  for (let round = 0; round < 5; round++)
    for (const [i, box] of boxes.entries()) woken[i].push(await firstAfterWake(box));
  for (let round = 0; round < ROUNDS; round++)
    for (const [i, box] of boxes.entries()) samples[i].push(await sample(box));
  const rows = [
    ...Object.keys(samples[0][0]).map((name) => row(name, 2, ...samples.map((all) => all.map((ms) => ms[name])))),
    row("first checkpoint after a wake", 2, ...woken),
    bounded("idle with a server: the agent's CPU", await idleCpuPercent(large), 0.3, "%"),
    bounded("the agent's memory, woken and after all of the above", await memoryOf(large), 113, "MiB"),
    bounded("the agent's memory, 10 s after it first saved them all", memoryAfterSave, 113, "MiB"),
  ];
  for (const box of boxes) await box.destroy();
  return rows;
}

export async function pauses(client) {
  const writers = [
    ["git", GIT, 200, 50],
    ["a busy 10 MB database", database(10), 200, 50],
    ["a busy 1 GB database", database(1000), 3, undefined],
    ["a program that writes nothing", "echo ready; while :; do :; done", 50, 0.001],
  ];
  const rows = [];
  for (const [name, command, saves, under] of writers) {
    const box = await client.create({ saveEvery: "1h" });
    const { id } = await box.api.call("startProcess", { command });
    await box.api.call("waitForProcess", { id, log: "ready", timeoutMs: 300_000 });
    const paused = [];
    for (let i = 0; i < saves; i++) paused.push((await box.save()).pausedMs ?? 0);
    const p99 = paused.sort((a, b) => a - b)[Math.ceil(saves * 0.99) - 1];
    rows.push(bounded(`p99 pause in ${saves} saves, with ${name}`, p99, under, "ms"));
    await box.destroy();
  }
  return rows;
}
