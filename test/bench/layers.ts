// Where the time of a call goes: parts of it, beside the bare round trip. No row has a target.
import assert from "node:assert/strict";
import { withBoth } from "./calls.ts";
import { compare } from "./measure.ts";

export const layers = (env) =>
  withBoth(env, async (_box, bare, id) => {
    const stub = env.Sandbox.getByName(id);
    const cell = (language) => async () => {
      const context = { id: language, language, cwd: "/" };
      assert.match(await stub.direct("/kernels/run", { code: "1+1", context, used: false }), /"text":"2"/);
    };

    const steps = {
      "an RPC to the object alone": () => stub.nothing(),
      "the agent: a POST that does nothing": () => stub.direct("/sync/services", {}),
      "the agent: `echo hi` in a session": () => stub.direct("/exec", { command: "echo hi", session: "s" }),
      "the agent: `echo hi` in a fresh shell": () => stub.direct("/exec", { command: "echo hi" }),
      "the agent: 1+1 in Python": cell("python"),
      "the agent: 1+1 in JavaScript": cell("javascript"),
    };
    const rows = [];
    for (let i = 0; i < 300; i++) for (const step of Object.values(steps)) await step();
    for (const [name, step] of Object.entries(steps)) rows.push(await compare(name, null, step, () => bare.ping()));
    return rows;
  });
