// Forks, templates and wakes of 100,000 files and 1 GB, beside those of an empty workspace.
import assert from "node:assert/strict";
import { getSandbox, getTemplates } from "../../src/index.ts";
import { bounded, compare, row, timed } from "./measure.ts";
import { sh } from "./store.ts";

const DELAY_MS = 50;
const COUNT = "find /workspace -type f | wc -l";

async function packsIn({ SANDLOFT_BUCKET }) {
  return (await SANDLOFT_BUCKET.list({ prefix: "sandloft/" })).objects;
}

/** Five samples of each, in turn. `sample` gives its own time. */
async function inTurn(name, pair, sample) {
  const samples = [[], []];
  for (let round = 0; round < 5; round++) for (const [i, each] of pair.entries()) samples[i].push(await sample(each));
  return row(name, 2, ...samples);
}

export async function sharing(env, { id }) {
  const [big, empty, bare] = [
    getSandbox(env.Sandbox, id),
    getSandbox(env.Sandbox, `${id}-empty`),
    env.Bare.getByName(id),
  ];
  const [files, bytes] = [Number(await sh(big, COUNT)), Number.parseInt(await sh(big, "du -sb /workspace"), 10)];
  assert.ok(files >= 1e5 && bytes >= 1e9, `The tree has only ${files} files and ${bytes} bytes.`);
  // Earlier groups' packs are still being deleted, so the bucket's total says nothing.
  const before = new Set((await packsIn(env)).map(({ key }) => key));
  await sh(empty, "true");
  await Promise.all([big.stop(), empty.stop()]);
  const moveMs = await timed(async () => {
    for (let rows = await big.rows(); rows.data > 0 || rows.moving; rows = await big.rows()) await scheduler.wait(100);
  });
  const rows = [
    bounded(`the move of ${files} files, ${Math.round(bytes / 1e6)} MB, to the bucket`, moveMs, undefined, "ms"),
  ];

  const forks = new Map([
    [big, []],
    [empty, []],
  ]);
  const fork = (box) => async () => forks.get(box).push(getSandbox(env.Sandbox, (await box.fork()).id));
  rows.push(await compare("fork", 2, fork(big), fork(empty), { rounds: 99, batch: 1 }));
  const held = await Promise.all([big, ...forks.get(big)].map((box) => box.rows()));
  const added = (await packsIn(env)).filter(({ key }) => !before.has(key));
  const stored = added.reduce((sum, { size }) => sum + size, 0) + held.reduce((sum, { data }) => sum + data, 0);
  rows.push(
    bounded("a sandbox and 100 forks: data stored", stored / held[0].dataBytes, 1.1, "copies"),
    bounded("the manifest, of which each fork has its own", held[0].manifest / 1e6, undefined, "MB"),
  );
  for (const box of [...forks.values()].flat()) await box.destroy();

  await bare.saveTar();
  await bare.moveTar(id);
  const wakes = [[], []];
  for (let round = 0; round < 3; round++) {
    await Promise.all([big.stop(), bare.stop()]);
    await bare.start();
    await bare.text("sync");
    wakes[0].push(await big.slowWake(DELAY_MS));
    await bare.text("sync");
    wakes[1].push(await timed(() => bare.restoreMovedTar(id, DELAY_MS)));
  }
  assert.deepEqual([Number(await sh(big, COUNT)), Number(await bare.text(COUNT))], [files, files]);
  await bare.stop();
  rows.push(row(`wake with no snapshot, ${DELAY_MS} ms on each read, beside a stream into tar`, 1.15, ...wakes));

  for (const [name, box] of Object.entries({ big, empty })) {
    await box.configure({ keepSystem: true });
    await sh(box, "echo installed >/opt/tool");
    await box.stop();
    await box.createTemplate(name);
  }
  const firstCommand = (box) => timed(() => sh(box, "cat /opt/tool"));
  rows.push(
    await inTurn("create from a template, and first command", ["big", "empty"], (from) => {
      const box = getSandbox(env.Sandbox, crypto.randomUUID(), { from });
      return firstCommand(box).finally(() => box.destroy());
    }),
    await inTurn("wake with keepSystem, and first command", [big, empty], (box) =>
      firstCommand(box).finally(() => box.stop()),
    ),
    await inTurn("the same, with an edit since the snapshot", [big, empty], async (box) => {
      await sh(box, "date +%N >>notes");
      await box.stop();
      return firstCommand(box);
    }),
  );
  const firstSave = (box) => timed(() => box.save());
  rows.push(row("the first save after such a wake", null, [await firstSave(big)], [await firstSave(empty)]));
  assert.equal(Number(await sh(big, COUNT)), files + 1);
  await Promise.all([big.destroy(), empty.destroy(), ...["big", "empty"].map(getTemplates(env.Sandbox).delete)]);
  return rows;
}
