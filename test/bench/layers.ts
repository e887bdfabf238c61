// Where the time of a call goes: parts of it, and the bare server doing the same work. No row has a target.
import assert from "node:assert/strict";
import { withBoth } from "./calls.ts";
import { compare } from "./measure.ts";

const FS = 'var fs = process.getBuiltinModule("fs");';
const REPLACE = `${FS} request.bytes().then((bytes) => {
  fs.writeFileSync("new", bytes);
  fs.renameSync("new", "a.txt");
  return bytes.length;
})`;
const LIST = `${FS} JSON.stringify(fs.readdirSync("many").map((name) => [name, fs.lstatSync("many/" + name)]))`;

export const layers = (env) =>
  withBoth(env, async (_box, bare, id) => {
    const stub = env.Sandbox.getByName(id);
    const cell = (language) => async () => {
      const context = { id: language, language, cwd: "/" };
      assert.match(await stub.direct("/kernels/run", { code: "1+1", context, used: false }), /"text":"2"/);
    };
    await bare.text("mkdir many; cd many; touch $(seq 200)");
    const steps = {
      "an RPC to the object alone": () => stub.nothing(),
      "the agent: a POST that does nothing": () => stub.direct("/sync/services", {}),
      "the agent: `echo hi` in a session": () => stub.direct("/exec", { command: "echo hi", session: "s" }),
      "the agent: `echo hi` in a fresh shell": () => stub.direct("/exec", { command: "echo hi" }),
      "the agent: 1+1 in Python": cell("python"),
      "the agent: 1+1 in JavaScript": cell("javascript"),
      "the bare server: `bash -c 'echo hi'`": async () =>
        assert.equal(await bare.work({ sh: "echo hi", shell: "bash" }), "hi\n"),
      "the bare server: write 1 KiB and rename it": async () =>
        assert.equal(await bare.work({ js: REPLACE }, "x".repeat(1024)), "1024"),
      "the bare server: list 200 files": async () =>
        assert.equal(JSON.parse(await bare.work({ js: LIST })).length, 200),
    };
    const rows = [];
    for (let i = 0; i < 300; i++) for (const step of Object.values(steps)) await step();
    for (const [name, step] of Object.entries(steps)) rows.push(await compare(name, null, step, () => bare.ping()));
    return rows;
  });
