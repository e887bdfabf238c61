// What the core relies on of a Machine and its agent. The same cases run on real containers, in a Durable Object, and
// on the simulated machine, so that the double cannot drift.

import assert from "node:assert/strict";
import { encodeText } from "../../src/protocol/bytes.ts";
import { hashOf } from "../../src/protocol/codec.ts";
import { SandloftError } from "../../src/protocol/errors.ts";
import { inspection, logReply, SYNC_PATH } from "../../src/protocol/sync.ts";
import { within } from "../../src/protocol/waiting.ts";
import { HEADER, TOKEN_HASH_VARIABLE } from "../../src/protocol/wire.ts";
import { Agent, Refused } from "../../src/sandbox/lifecycle/agent.ts";
import { launch } from "../../src/sandbox/lifecycle/launch.ts";
import { framesOf, lagOf } from "../../src/store/catch-up.ts";
import { load, restoreInPlace, save } from "../../src/store/conversations.ts";
import { migrate } from "../../src/store/database.ts";
import { Store } from "../../src/store/store.ts";
import { localVault } from "../../src/store/vault.ts";

const SELECTION = { roots: ["/workspace"], exclude: [], skip: [], quota: 2 ** 30 };
const refused = (reason) => (error) => error instanceof Refused && error.reason === reason;

function harness({ machine, clock, database }) {
  const records = { stored: { run: { start: { token: "" } } } };
  const agent = new Agent(records, { machine, clock });
  migrate(database);
  const store = new Store(database, clock);
  const wire = { post: (path, body) => agent.post(path, body) };
  const call = async (method, path, body) => {
    const response = await agent.fetch(path, { method, body });
    if (response.ok) return response.text();
    throw SandloftError.from((await response.json()).error);
  };
  return {
    agent,
    store,
    wire,
    start(token, snapshot) {
      records.stored.run.start.token = token;
      const env = { [TOKEN_HASH_VARIABLE]: hashOf(encodeText(token)) };
      const spec = { env, snapshot, image: null, size: "lite", labels: {}, enableInternet: false };
      const timeouts = { instanceTimeoutMs: 30_000, agentTimeoutMs: 90_000, pollMs: 100 };
      return launch({ ...spec, ...timeouts }, { machine, clock, agent, signal: new AbortController().signal });
    },
    open: (more) => agent.tell(SYNC_PATH.open, { first: true, env: {}, roots: SELECTION.roots, ...more }),
    save: () => save(wire, localVault(store), SELECTION),
    load: (mode) => load(wire, localVault(store), { mode, skip: [] }),
    write: (path, text) => call("PUT", `/files?path=${path}`, text),
    read: (path) => call("GET", `/files?path=${path}`),
    exec: async (command, more) => JSON.parse(await call("POST", "/exec", JSON.stringify({ command, ...more }))),
  };
}

export const MACHINE_CONTRACT = {
  async "an agent takes calls from its own object alone, once each, and only between its opening and a freeze"(
    platform,
  ) {
    const { machine } = platform;
    const h = harness(platform);
    assert.equal(machine.running, false);
    assert.equal(machine.kindOf(await h.agent.status().catch((error) => error)), "unsent");
    const { status, ended } = await h.start("first");
    assert.deepEqual([machine.running, status.opened, status.disk], [true, false, null]);
    await assert.rejects(h.write("a", "early"), refused("not-restored"));
    await assert.rejects(h.save(), refused("not-restored"));
    await h.open();
    await h.write("a", "one");
    assert.equal((await h.exec("cat a")).stdout, "one");
    assert.equal((await h.exec("sleep 30", { timeoutMs: 50 })).exitCode, 124);
    await assert.rejects(h.read("b"), { code: "FILE_NOT_FOUND" });

    const raw = async (headers) => {
      const response = await machine.fetch(SYNC_PATH.status, { method: "POST", body: "{}", headers });
      await response.text();
      return [response.status, response.headers.get(HEADER.refused)];
    };
    const once = { [HEADER.token]: "first", [HEADER.call]: "the same" };
    assert.deepEqual(await raw({ [HEADER.token]: "another" }), [401, null]);
    assert.deepEqual(
      [await raw(once), await raw(once)],
      [
        [200, null],
        [409, "repeated"],
      ],
    );

    await h.agent.tell(SYNC_PATH.freeze, {});
    await assert.rejects(h.write("a", "late"), refused("stopping"));
    await h.agent.tell(SYNC_PATH.thaw, {});
    assert.equal(await h.read("a"), "one");
    await machine.stop();
    await ended;
    assert.equal(machine.running, false);
    await machine.stop();
  },

  async "files go to a store and come back, in place and to a new container"(platform) {
    const h = harness(platform);
    await h.start("first");
    await h.open();
    await h.write("a", "one");
    assert.deepEqual([(await h.save()).changed, (await h.save()).changed, (await h.save()).quiet], [true, false, true]);
    await h.write("a", "two");
    await h.exec("(sleep 60; echo late >b) >/dev/null &");
    const options = { ...SELECTION, version: 1, restartServices: true, onHeadMoved() {} };
    const { undo } = await restoreInPlace(h.wire, h.store, options);
    assert.deepEqual([await h.read("a"), undo.version, (await h.save()).quiet], ["one", 2, false]);

    await platform.machine.stop();
    h.store.versions.append(h.store.versions.get(undo.version));
    await h.start("second");
    await h.load("everything");
    await h.open();
    assert.equal(await h.read("a"), "two");
    // An agent saves only on top of a version that it holds.
    h.store.versions.append(h.store.versions.get(1));
    await assert.rejects(h.save(), refused("not-restored"));
  },

  async "a snapshot keeps a disk and names it, and one that does not exist starts nothing"(platform) {
    const { machine } = platform;
    const h = harness(platform);
    await h.start("first");
    await h.open();
    await h.write("a", "saved");
    await h.save();
    await h.write("a", "unsaved");
    const snapshot = await machine.snapshot();
    await machine.stop();
    const { status } = await h.start("second", snapshot);
    assert.deepEqual([status.opened, status.disk], [false, hashOf(encodeText("first"))]);
    await h.load("keepDisk");
    await h.open();
    assert.deepEqual([await h.read("a"), (await h.save()).changed], ["unsaved", true]);
    await machine.stop();
    const failure = await h.start("third", "00000000-0000-4000-8000-000000000000").catch((error) => error);
    assert.equal(machine.kindOf(failure), "start-refused", String(failure));
  },

  async "an agent says whether anything outside has changed, and brings a snapshot's disk up to the head"(platform) {
    const { machine } = platform;
    const h = harness(platform);
    const inspect = () => h.agent.ask(SYNC_PATH.inspect, { ...SELECTION, scan: true }, inspection);
    await h.start("first");
    await h.open({ noteOpening: true });
    for (const name of ["a", "b"]) await h.write(name, "old");
    await h.save();
    assert.deepEqual(await inspect(), { untouchedOutside: true, plain: true });
    await h.write("/opt/tool", "installed");
    assert.equal((await inspect()).untouchedOutside, false);
    const [{ digest }, snapshot] = [h.store.versions.head, await machine.snapshot()];
    await h.write("a", "new");
    await h.save();
    await machine.stop();
    assert.equal((await h.start("second", snapshot)).status.catchesUp, true);
    await h.agent.tell(SYNC_PATH.catchUp, framesOf(h.store, lagOf(h.store, digest).difference, []));
    await h.open({ noteOpening: true });
    assert.deepEqual([await h.read("a"), await h.read("b")], ["new", "old"]);
    await h.load("sinceOpening");
    assert.equal((await h.save()).changed, false);
  },

  async "a command's events end with its exit"(platform) {
    const h = harness(platform);
    await h.start("first");
    await h.open();
    const request = { method: "POST", body: '{"command":"exit 3"}', headers: { accept: "text/event-stream" } };
    const events = (await (await h.agent.fetch("/exec", request)).text()).trim().split("\n\n");
    const { type, exitCode } = JSON.parse(events.at(-1).slice("data: ".length));
    assert.deepEqual([type, exitCode], ["exit", 3]);
  },

  async "a job reports its end, also after a freeze, and one that was denied never begins"(platform) {
    const h = harness(platform);
    await h.start("first");
    await h.open();
    const run = (id, command, more) => h.agent.tell("/jobs", { id, command, ...more });
    const look = (job, more) => h.agent.ask(SYNC_PATH.log, { of: { job }, from: 0, waitMs: 20_000, ...more }, logReply);
    await run("done", "echo hi >a; cat a; exit 3");
    const { log, outcome } = await look("done");
    assert.deepEqual([log, outcome.exitCode], [{ start: 0, end: 3, pieces: [["stdout", btoa("hi\n")]] }, 3]);
    await run("slow", "sleep 30", { timeoutMs: 50 });
    assert.equal((await look("slow")).outcome.timedOut, true);
    await run("stopped", "sleep 30");
    assert.equal((await look("stopped", { cancel: true })).outcome.cancelled, true);
    assert.deepEqual(await look("late"), {});
    await run("late", "echo ran >late");
    await run("cut", "sleep 30");
    assert.equal((await look("cut", { waitMs: 200 })).outcome, undefined);
    await assert.rejects(h.read("late"), { code: "FILE_NOT_FOUND" });
    await h.agent.tell(SYNC_PATH.freeze, {});
    assert.deepEqual([(await look("cut")).frozen, (await look("done")).frozen], [true, undefined]);
  },

  async "a stopped agent is silent until it is resumed, and SIGTERM is heard at once"(platform) {
    const { machine, clock } = platform;
    const h = harness(platform);
    await h.start("first");
    await h.open();
    await h.exec("(sleep 0.1; pkill -STOP -x sandloft-agent) >/dev/null &");
    const silence = new Error("Silent.");
    const ask = () => within(clock, { ms: 500, error: () => silence }, (signal) => h.agent.status(signal));
    while ((await ask().catch((error) => error)) !== silence) await clock.sleep(20);
    machine.resume();
    assert.equal((await h.agent.status()).opened, true);

    const leaving = h.agent.tell(SYNC_PATH.leaving, {});
    assert.equal((await h.save()).leaving, false);
    await h.exec("pkill -TERM -x sandloft-agent");
    await leaving;
    assert.deepEqual([(await h.save()).leaving, machine.running], [true, true]);
  },
};
