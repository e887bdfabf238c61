// What a user's agent meets: calls from a client over HTTP, and 200 steps of work on a project with its node_modules.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { WITHOUT_TRACING } from "../../scripts/wrangler/start.ts";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { compare, row, timed } from "./measure.ts";

const ROUNDS = 3;
const GIT = "git -c user.name=t -c user.email=t@localhost";
const turn = (last) => ["search", "read", "read", "edit", "read", "search", "edit", "read", "test", last];
const STEPS = Array.from({ length: 20 }, (_, i) => turn(i % 4 === 3 ? "undo" : "checkpoint")).flat();
/** Each edit adds a line, and an undo takes back the two of its turn. */
const LINES_KEPT = 30;
const TEST = "node --test >/dev/null";
const SET_UP = `sed -i 's/values.sort()/values.toSorted((a, b) => a - b)/' stats.js; echo node_modules >>.gitignore
  git init -q; git add -A; ${GIT} commit -qm first; cp stats.js /tmp/first`;

const IN_SHELL = {
  search: "rg -n median . >/dev/null",
  read: "cat stats.js >/dev/null",
  edit: "sed -i '$a // note' stats.js",
  test: `began=\${EPOCHREALTIME/.}; ${TEST}; tests=$((tests + \${EPOCHREALTIME/.} - began))`,
  checkpoint: `git add -A; ${GIT} commit -qm more`,
  undo: "git reset -q --hard; git clean -qfd",
};

async function sh(box, command, options) {
  const result = await box.exec(command, options);
  assert.ok(result.success, result.stderr);
  return result;
}

async function directly(box) {
  const script = `set -e; tests=0; first=\${EPOCHREALTIME/.}\n${STEPS.map((step) => IN_SHELL[step]).join("\n")}
    echo $((\${EPOCHREALTIME/.} - first)) $tests`;
  const [all, tests] = (await sh(box, script)).stdout.split(" ").map((microseconds) => microseconds / 1000);
  return { all, tests };
}

async function throughClient(box) {
  let [checkpoint, text, tests] = [await box.checkpoint(), "", 0];
  const steps = {
    search: async () => assert.ok((await box.search("median")).matches.length > 3),
    read: async () => (text = await box.readText("stats.js")),
    edit: () => box.writeFile("stats.js", `${text}// note\n`),
    test: async () => (tests += (await sh(box, TEST)).durationMs),
    checkpoint: async () => (checkpoint = await box.checkpoint()),
    undo: () => box.restore(checkpoint.id),
  };
  const all = await timed(async () => {
    for (const step of STEPS) await steps[step]();
  });
  return { all, tests };
}

export async function agentSteps(client, prefix = "", target = 1.25) {
  const box = await client.create({ saveEvery: "1h" });
  for (const [folder, name] of [
    ["test/bench/tree", "node_modules"],
    ["examples/best-of-three/project", "."],
  ])
    await box.writeArchive(".", spawn("tar", ["-c", "--owner=0", "--group=0", "-C", folder, name]).stdout);
  await sh(box, SET_UP);
  const samples = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, work] of [throughClient, directly].entries()) {
      await sh(box, `cp /tmp/first stats.js; git add -A; ${GIT} commit -q --allow-empty -m again`);
      await box.save();
      samples[i].push(await work(box));
      assert.equal(Number((await sh(box, "grep -c '// note' stats.js")).stdout), LINES_KEPT);
    }
  }
  await box.destroy();
  const of = (part) => samples.map((side) => side.map(part));
  return [
    row(`${prefix}an agent's 200 steps, beside a script in the container`, target, ...of(({ all }) => all)),
    row(`${prefix}the same, without the tests' own time`, null, ...of(({ all, tests }) => all - tests)),
  ];
}

/** The bare server is behind the same wrangler, and the same `fetch`. */
async function callsTo(origin) {
  const box = await new Sandloft({ url: origin, apiKey: API_KEY }).create({ persist: [] });
  const id = randomUUID();
  const bare = async (...call) =>
    (await fetch(`${origin}/bare?id=${id}`, { method: "POST", body: JSON.stringify(call) })).json();
  await bare("start");
  const ours = async () => assert.equal((await box.exec("echo hi")).stdout, "hi\n");
  const theirs = async () => assert.equal(await bare("work", "bash"), "hi\n");
  for (let i = 0; i < 1000; i++) await Promise.all([ours(), theirs()]);
  return { ours, theirs, roundTrip: () => bare("ping"), stop: () => Promise.all([box.destroy(), bare("stop")]) };
}

/** These alone have wrangler's tracing off, as `npm start` has. */
export async function fromClient(tracedOrigin) {
  const { origin, stop } = await startWrangler("test/bench/wrangler.toml", { profile: null, env: WITHOUT_TRACING });
  try {
    const [{ ours, theirs, roundTrip, ...plain }, traced] = [await callsTo(origin), await callsTo(tracedOrigin)];
    const rows = [
      await compare("a command from a client, as under `npm start`", null, ours, theirs, { roundTrip }),
      await compare("the same, beside itself with tracing on", 0.5, ours, traced.ours),
    ];
    await Promise.all([plain.stop(), traced.stop()]);
    return [...rows, ...(await agentSteps(new Sandloft({ url: origin, apiKey: API_KEY })))];
  } finally {
    await stop();
  }
}
