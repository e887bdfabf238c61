// `npm run soak [-- --histories 20000 --kills 30 --sandboxes 20 --faults 2000 --seed 1]`: simulated histories, then real
// programs that are killed, then a mixed load under faults. Naming any of the three leaves the others out.
// The seed fixes every choice. With real containers, how things interleave is still up to the machine.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Sandloft, SandloftError } from "../../src/sdk/client.ts";
import { liveHeap } from "../bench/heap.ts";
import { runHistories } from "../sim/launcher.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { containersOf, FAULTS, removeOrphans } from "./faults.ts";
import { expectNoMiss, soakPrograms } from "./programs.ts";
import { Tenant } from "./tenant.ts";

const FULL = { histories: 20_000, kills: 30, faults: 2000 };
const names = [...Object.keys(FULL), "sandboxes", "seed"];
const { values: given } = parseArgs({ options: Object.fromEntries(names.map((name) => [name, { type: "string" }])) });
const values = { sandboxes: 20, seed: 1, ...(Object.keys(FULL).some((name) => name in given) ? {} : FULL), ...given };
const [histories, kills, faults, sandboxes, seed] = names.map((name) => Number(values[name] ?? 0));
assert.ok(
  Object.values(values).every((value) => /^\d+$/.test(value)),
  "Each option takes a whole number.",
);
assert.ok(sandboxes >= 1 && sandboxes <= 100, "--sandboxes takes 1 to 100.");

const HANG_MS = 150_000;
const CRASH_EVERY = Math.min(100, Math.ceil(faults / 2));
const MIX = { append: 8, save: 5, stream: 2, file: 1, code: 1, checkpoint: 1, bank: 1 };
const LOAD = [...Object.entries(MIX).flatMap(([name, times]) => Array(times * 2).fill(name)), "sleep"];
const NEVER = ["INTERNAL_ERROR", "STORE_DAMAGED", "SANDBOX_NOT_FOUND", "AGENT_MISSING"];
const PREFIX = `soak${process.pid}-`;

function chooser(name) {
  let turn = 0;
  return (all) => all[createHash("sha256").update(`${seed} ${name} ${turn++}`).digest().readUInt32BE() % all.length];
}

const counts = { faults: {}, calls: {}, errors: {} };
const problems = [];
function count(kind, name) {
  counts[kind][name] = (counts[kind][name] ?? 0) + 1;
}

/** An error of ours is an honest answer. A wrong result, a 500 or no answer is a problem. */
async function attempt(name, work) {
  const began = Date.now();
  const finished = new AbortController();
  const hang = sleep(HANG_MS, undefined, finished).then(() => assert.fail("It hung."));
  try {
    return await Promise.race([work(), hang]);
  } catch (error) {
    if (error instanceof SandloftError) count("errors", error.code);
    const wrong = error.code === "UNREACHABLE" ? began > downUntil : NEVER.includes(error.code);
    if (!(error instanceof SandloftError) || wrong) {
      problems.push(`${name}: ${error.message}`);
      console.log(problems.at(-1));
    }
  } finally {
    finished.abort();
  }
}

/** Only a call that overlaps a crash of workerd may go unanswered. */
let downUntil = 0;
async function crashWorkerd() {
  downUntil = Number.POSITIVE_INFINITY;
  await wrangler.crash(() => removeOrphans(PREFIX));
  downUntil = Date.now();
  return true;
}

async function load(tenant, signal) {
  const choose = chooser(tenant.box.id.slice(PREFIX.length));
  while (!signal.aborted) {
    const step = choose(LOAD);
    count("calls", step);
    await attempt(`${tenant.box.id} ${step}`, tenant.steps[step]);
    await sleep(choose([0, 200, 1000]));
  }
}

async function injectFaults(tenants) {
  const choose = chooser("faults");
  for (let struck = 0, tries = 0; struck < faults && problems.length < 20; tries++) {
    assert.ok(tries < faults * 10, "Too few faults struck.");
    const crash = (struck + 1) % CRASH_EVERY === 0;
    const [name, { box }] = [crash ? "workerd killed" : choose(Object.keys(FAULTS)), choose(tenants)];
    const strike = crash ? crashWorkerd : () => FAULTS[name](box, wrangler.origin);
    if (!(await attempt(`${box.id} ${name}`, strike))) continue;
    count("faults", name);
    if (++struck % 50 === 0) console.log(`${struck} faults`);
    await sleep(choose([0, 100, 400]));
  }
}

/** The agent's and the Worker's memory over two equal runs of calls, after one that warms up. */
async function memoryGrowth(box) {
  const readings = [];
  for (let run = 0; run < 3; run++) {
    for (let i = 0; i < Math.min(1000, Math.max(200, faults * 2)); i++)
      await Promise.all([box.exec("true"), box.readText("log")]);
    const heap = await liveHeap(wrangler.inspectorPort);
    readings.push({ heap, agent: Number((await box.exec("ps -o rss= -C sandloft-agent")).stdout) / 1024 });
  }
  const [, before, after] = readings;
  for (const part of ["agent", "heap"]) {
    console.log(`Memory, ${part}: ${before[part].toFixed(1)} MiB, then ${after[part].toFixed(1)} MiB`);
    assert.ok(after[part] < before[part] * 1.15, `The ${part}'s memory grew with the number of calls.`);
  }
}

async function soakLoad(client) {
  const began = Date.now();
  const tenants = [];
  for (let i = 0; i < sandboxes; i++) {
    const box = await client.create({ id: PREFIX + String(i).padStart(3, "0"), saveEvery: 3 });
    tenants.push(new Tenant(box));
    await tenants[i].open(i % 2 ? "wal" : "delete");
  }
  const calm = new AbortController();
  await Promise.all([
    injectFaults(tenants).finally(() => calm.abort()),
    ...tenants.map((each) => load(each, calm.signal)),
  ]);

  for (const tenant of tenants) {
    const { box } = tenant;
    await attempt(`${box.id} settling`, () => box.exec("true"));
    assert.equal((await box.exec("pgrep -cx yes")).stdout, "0\n", `${box.id} still runs a dropped client's command.`);
    await tenant.auditBank();
    await box.sleep();
    await tenant.audit();
    await expectNoMiss(box);
    assert.deepEqual((await box.api.call("verify", {})).problems, []);
  }
  await memoryGrowth(tenants[0].box);
  for (const { box } of tenants) await box.destroy();
  assert.deepEqual(await containersOf(PREFIX), [], "Containers are left.");
  assert.deepEqual(await Array.fromAsync(client.list()), [], "The Registry still has entries or leases.");
  console.log(counts, `in ${Math.round((Date.now() - began) / 1000)} s`);
  assert.deepEqual(problems, []);
}

if (histories > 0) {
  const began = Date.now();
  assert.deepEqual(await runHistories({ first: seed, count: histories }), { histories });
  console.log(`${histories} simulated histories kept every invariant, in ${Math.round((Date.now() - began) / 1000)} s`);
}
/** One fault fills /dev/shm, so that has to be Docker's small one. */
const edit = ({ HostConfig }) => void Object.assign(HostConfig, { IpcMode: "private" });
const wrangler = kills + faults > 0 ? await startWrangler("test/soak/wrangler.toml", { edit }) : undefined;
try {
  const client = wrangler && new Sandloft({ url: wrangler.origin, apiKey: API_KEY });
  if (kills > 0)
    console.log("Commits kept:", await soakPrograms(client, `${PREFIX}programs`, kills, chooser("programs")));
  if (faults > 0) await soakLoad(client);
  console.log("The soak found nothing wrong.");
} finally {
  await wrangler?.stop();
}
