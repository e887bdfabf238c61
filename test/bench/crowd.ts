// Twenty sandboxes, each making one of the largest legal calls at the same moment. Every call has to succeed.
import assert from "node:assert/strict";
import { LIMITS, MiB } from "../../src/protocol/limits.ts";
import { API_KEY } from "../wrangler.ts";
import { peakLiveHeap } from "./heap.ts";
import { bounded } from "./measure.ts";

const SANDBOXES = 20;
const MOST_MIB = 96;
const DEEP = `${"d".repeat(250)}/`.repeat(15);

async function lengthOf(reply) {
  assert.ok(reply.ok, `${reply.status}`);
  let length = 0;
  for await (const piece of reply.body) length += piece.length;
  return length;
}

export async function crowd(client, { origin, inspectorPort }) {
  const boxes = [];
  for (let i = 0; i < SANDBOXES; i++) boxes.push(await client.create({ saveEvery: "1h" }));
  const sh = async (box, command) => assert.equal((await box.exec(command)).exitCode, 0);
  const inWorker = async ({ id }, method, ...args) => {
    const reply = await fetch(`${origin}/invoke?id=${id}`, { method: "POST", body: JSON.stringify([method, ...args]) });
    assert.ok(reply.ok, await reply.text());
  };
  const tool = async ({ id }, name, input) => {
    const headers = {
      authorization: `Bearer ${API_KEY}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: input } });
    const text = await (await fetch(`${origin}/mcp?sandbox=${id}`, { method: "POST", headers, body })).text();
    assert.match(text, /exit code 0|Wrote/);
  };
  const flood = `head -c ${LIMITS.outputBytes} /dev/zero`;
  const stdin = "x".repeat(LIMITS.jsonBytes - 100);
  const CALLS = {
    "24 MiB of NULs, as 144 MiB of JSON": async (box) =>
      assert.ok((await lengthOf(await box.api.send("exec", { command: flood }))) > 144 * MiB),
    "24 MiB of output, in a Worker": (box) => inWorker(box, "exec", flood),
    "a 32 MiB file as a string, in a Worker": (box) =>
      sh(box, "yes | head -c 32M >/tmp/text").then(() => inWorker(box, "readFile", "/tmp/text")),
    "8 MiB of JSON, for a command that takes 5 s": async (box) =>
      assert.equal((await box.api.call("exec", { command: "sleep 5; wc -c", stdin })).stdout, `${stdin.length}\n`),
    "MCP, with 8 MiB of output": (box) =>
      tool(box, "run_command", { command: "yes a-line-of-some-length | head -c 8M" }),
    "MCP, with a 4 MB request": (box) => tool(box, "write_file", { path: "/tmp/written", content: "x".repeat(4e6) }),
    "a save of 50 MB and 7,500 files under deep paths": async (box) => {
      await box.checkpoint("before");
      await sh(box, `head -c 50M /dev/urandom >data; mkdir -p ${DEEP}; cd ${DEEP}; seq 7500 | xargs touch`);
      await box.save();
    },
    "their diff": async (box) => assert.ok((await box.api.call("diff", { from: "before" })).truncated),
    "their listing, of 28 MiB, in a Worker": (box) => inWorker(box, "listFiles", DEEP),
    "their listing, from the store": async (box) =>
      assert.ok(
        (await lengthOf(await (await box.sleep().then(() => box)).api.send("listDirectory", { path: DEEP }))) >
          27 * MiB,
      ),
    "the 50 MB file, from the store": async (box) =>
      assert.equal(await lengthOf(await box.api.send("readFile", { path: "data" })), 50 * MiB),
  };
  const rows = [];
  for (const [name, call] of Object.entries(CALLS)) {
    const peak = await peakLiveHeap(inspectorPort, () => Promise.all(boxes.map(call)));
    rows.push(bounded(`live heap, ${SANDBOXES} at once: ${name}`, peak, MOST_MIB, "MiB"));
  }
  await Promise.all(boxes.map((box) => box.destroy()));
  return rows;
}
