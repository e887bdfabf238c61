// `npm run bench [-- group...]`: every row beside its baseline, in one run. Writes bench.json.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { cpus } from "node:os";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { fromClient } from "./agent.ts";
import { changes, pauses } from "./changes.ts";
import { crowd } from "./crowd.ts";
import { deployed } from "./deployed.ts";
import { peakHeap } from "./heap.ts";
import { row } from "./measure.ts";
import { tenants } from "./tenants.ts";

/** Runs an exported function of calls.ts, layers.ts, fleet.ts, sharing.ts or store.ts in the Worker. `fetch` would give up after five minutes. */
function step(name, query = {}, body = undefined) {
  return new Promise((resolve, reject) => {
    const call = request(
      `${wrangler.origin}/${name}?${new URLSearchParams(query)}`,
      { method: "POST", agent: false },
      async (response) => {
        const text = Buffer.concat(await response.toArray()).toString();
        return response.statusCode === 200 ? resolve(JSON.parse(text)) : reject(new Error(text));
      },
    ).on("error", reject);
    return body?.pipe ? body.pipe(call) : call.end(body);
  });
}

async function loaded(...sides) {
  const id = randomUUID();
  for (const side of sides)
    await step("loadTree", { id, side }, spawn("tar", ["-c", "-C", "test/bench/tree", "node_modules"]).stdout);
  return { id };
}

const GROUPS = {
  ...Object.fromEntries(
    ["commands", "layers", "files", "code", "previews", "starts", "memory", "pool", "listing"].map((name) => [
      name,
      () => step(name),
    ]),
  ),
  client: () => fromClient(wrangler.origin),
  changes: () => changes(client),
  pauses: () => pauses(client),
  crowd: () => crowd(client, wrangler),
  tenants: () => tenants(client, wrangler),
  deployed,
  async store() {
    const samples = [];
    for (let round = 0; round < 3; round++) samples.push(await step("storeRound", await loaded("ours", "bare")));
    return [...(await step("storeRows", {}, JSON.stringify(samples))), ...(await step("largeFile"))];
  },
  async sharing() {
    const tree = await loaded("ours", "bare");
    await step("multiplyTree", { ...tree, copies: 4 });
    return step("sharing", tree);
  },
  async scale() {
    const measure = (tree) => peakHeap(wrangler.inspectorPort, () => step("saveAndRestore", tree));
    const small = await loaded("ours", "bare");
    const one = { ...(await measure(small)), bare: await step("saveBare", small) };
    const tree = await loaded("ours", "bare");
    await step("multiplyTree", tree);
    const ten = { ...(await measure(tree)), bare: await step("saveBare", tree) };
    return [
      row("ten times the tree: first save", 10, [ten.save], [one.save]),
      row("ten times the tree: the baseline's own save", null, [ten.bare], [one.bare]),
      row("ten times the tree: checkpoint", 10, ten.edits, one.edits),
      row("ten times the tree: restore", 10, [ten.restore], [one.restore]),
      row("ten times the tree: the object's peak memory", 1.5, [ten.heap], [one.heap], "MiB"),
    ];
  },
};

function line({ name, unit, ours, bare, ratio, target, under, met, roundTrip }) {
  const number = (value) => String(Number(value.toPrecision(3)));
  const amount = ({ median }) => `${number(median)} ${unit}`;
  const goal = under === undefined ? (target ? `${target}×` : "") : `under ${under}`;
  return `| ${[name, amount(ours), bare ? amount(bare) : "", ratio ? `${number(ratio)}×` : "", goal + (met === false ? ", missed" : ""), roundTrip ? `${number(roundTrip.median)} ms` : ""].join(" | ")} |`;
}

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);
const unknown = chosen.find((name) => !GROUPS[name]);
if (unknown) throw new Error(`There is no group "${unknown}". The groups are: ${Object.keys(GROUPS).join(", ")}.`);

const wrangler = await startWrangler("test/bench/wrangler.toml", { profile: null });
const client = new Sandloft({ url: wrangler.origin, apiKey: API_KEY });
const rows = [];
try {
  console.log(
    "| Operation | Sandloft | Baseline | Ratio | Target | Round trip |\n| --- | --- | --- | --- | --- | --- |",
  );
  for (const group of chosen) {
    for (const result of await GROUPS[group]()) {
      rows.push({ group, ...result });
      console.log(line(result));
    }
  }
} finally {
  await wrangler.stop();
}
writeFileSync("bench.json", `${JSON.stringify({ cores: cpus().length, cpu: cpus()[0]?.model, rows }, null, 2)}\n`);
