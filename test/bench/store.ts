// Saves and restores of a real node_modules, beside `tar | zstd` streamed into 1 MiB rows.
import assert from "node:assert/strict";
import { getSandbox } from "../../src/index.ts";
import { bounded, row, timed } from "./measure.ts";

const OPTIONS = { saveEvery: "1h", sleepAfter: "1h" };
const COUNT = "find /workspace -type f | wc -l";
/** Of every process in the container, and of the children that they have waited for. */
const CPU_MS = "cat /proc/[0-9]*/stat 2>/dev/null | awk '{ ticks += $14 + $15 + $16 + $17 } END { print ticks * 10 }'";

/** Each copy differs in every file, so that nothing is stored only once. */
const MULTIPLY = `import os, shutil
def copy(source, target):
    with open(source, "rb") as a, open(target, "wb") as b:
        b.write(str(n).encode() + a.read())
for n in range(int(os.environ["COPIES"])):
    shutil.copytree("node_modules", f"copy{n}", symlinks=True, copy_function=copy)`;

export async function sh(box, command, options) {
  const result = await box.exec(command, options);
  assert.ok(result.success, result.stderr);
  return result.stdout;
}

export async function loadTree(env, { id, side }, { body }) {
  const unpack = "tar -x -C /workspace && sync";
  if (side === "ours") return sh(getSandbox(env.Sandbox, id, OPTIONS), unpack, { stdin: body });
  const bare = env.Bare.getByName(id);
  await bare.start();
  assert.equal(await bare.text(unpack, body), "0");
}

/** One sample of everything, on the tree that `loadTree` put in both. */
export async function storeRound(env, { id }) {
  const [box, bare] = [getSandbox(env.Sandbox, id), env.Bare.getByName(id)];
  const files = Number(await sh(box, COUNT));
  const bytes = Number.parseInt(await sh(box, "du -sb /workspace"), 10);
  assert.ok(files >= 20_000 && bytes >= 2e8, `The tree has only ${files} files and ${bytes} bytes.`);
  const cpuMs = () => Promise.all([sh(box, CPU_MS), bare.text(CPU_MS)]);
  const before = await cpuMs();
  const sample = { files, bytes, save: await timed(() => box.save()), bareSave: await timed(() => bare.saveTar()) };
  [sample.cpu, sample.bareCpu] = (await cpuMs()).map((ms, i) => ms - before[i]);

  const edits = [];
  for (let i = 0; i < 7; i++) {
    await sh(box, `echo // ${i} >>node_modules/react/index.js; sleep 0.05`);
    const rows = await box.rowsWritten();
    const ms = await timed(async () => Object.assign(sample, await box.createCheckpoint()));
    edits.push({ ms, bytes: sample.uploadedBytes, rows: (await box.rowsWritten()) - rows });
  }
  const unchanged = await box.save();
  sample.scan = await timed(() => box.save());
  sample.bareScan = await timed(() => bare.text("find /workspace -printf %C@ >/dev/null"));

  await Promise.all([box.stop(), bare.stop()]);
  await bare.start();
  await bare.text("sync");
  sample.restore = await box.timedWake();
  await bare.text("sync");
  sample.bareRestore = await timed(() => bare.restoreTar());
  assert.deepEqual([Number(await sh(box, COUNT)), Number(await bare.text(COUNT))], [files, files]);
  await Promise.all([box.destroy(), bare.stop()]);
  return { ...sample, edits, unchanged };
}

export async function storeRows(_env, _query, request) {
  const samples = await request.json();
  const of = (key) => samples.map((sample) => sample[key]);
  const edits = of("edits").flat();
  const most = (all, key) => Math.max(...all.map((each) => each[key]));
  const { files, bytes } = samples[0];
  return [
    row(`first save of ${files} files, ${Math.round(bytes / 1e6)} MB`, 1, of("save"), of("bareSave")),
    row("first save: CPU time in the container", null, of("cpu"), of("bareCpu")),
    row("restore", 1.25, of("restore"), of("bareRestore")),
    row(
      "checkpoint after one edit",
      1 / 8,
      edits.map(({ ms }) => ms),
      of("bareSave"),
    ),
    row("unchanged tree: save, beside `find` with each file's status", null, of("scan"), of("bareScan")),
    bounded("checkpoint after one edit: uploaded", most(edits, "bytes") / 1024, 256, "KiB"),
    bounded("checkpoint after one edit: rows written", most(edits, "rows"), 10, "rows"),
    bounded("unchanged tree: files read", most(of("unchanged"), "filesRead"), 1, "files"),
    bounded("unchanged tree: uploaded", most(of("unchanged"), "uploadedBytes"), 1, "bytes"),
  ];
}

export async function largeFile(env) {
  const box = getSandbox(env.Sandbox, crypto.randomUUID(), OPTIONS);
  const uploadedAfter = (command) => sh(box, command).then(async () => (await box.save()).uploadedBytes / 2 ** 20);
  await uploadedAfter("head -c 200M /dev/urandom >big");
  const changed = await uploadedAfter("printf x | dd of=big bs=1 seek=100000000 conv=notrunc");
  const appended = await uploadedAfter("printf x >>big");
  await box.destroy();
  return [
    bounded("one byte changed in 200 MiB: uploaded", changed, 3, "MiB"),
    bounded("one byte appended: uploaded", appended, 3, "MiB"),
  ];
}

export async function multiplyTree(env, { id, copies = 9 }) {
  await sh(getSandbox(env.Sandbox, id), `COPIES=${copies} python3 - && sync`, { stdin: MULTIPLY });
  assert.equal(await env.Bare.getByName(id).text(`cd /workspace && COPIES=${copies} python3 - && sync`, MULTIPLY), "0");
}

export async function saveBare(env, { id }) {
  const bare = env.Bare.getByName(id);
  const ms = await timed(() => bare.saveTar());
  await bare.stop();
  return ms;
}

export async function saveAndRestore(env, { id }) {
  const box = getSandbox(env.Sandbox, id);
  const save = await timed(() => box.save());
  const edits = [];
  for (let i = 0; i < 5; i++) {
    await sh(box, `echo // ${i} >>node_modules/react/index.js; sleep 0.05`);
    edits.push(await timed(() => box.createCheckpoint()));
  }
  await sh(box, "sync");
  await box.stop();
  const restore = await box.timedWake();
  await box.destroy();
  return { save, edits, restore };
}
