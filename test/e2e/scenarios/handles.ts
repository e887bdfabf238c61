import assert from "node:assert/strict";
import * as sandloft from "../../../src/index.ts";
import { eventsOf, fails, like, scenario } from "../worker/scenario.ts";

const { getSandbox } = sandloft;

scenario("getSandbox: checks the ID and the options at once", ({ env }) => {
  for (const [id, code] of [
    ["", "INVALID_SANDBOX_ID_LENGTH"],
    ["a-", "INVALID_SANDBOX_ID_HYPHENS"],
    ["WWW", "RESERVED_SANDBOX_ID"],
  ]) {
    assert.throws(() => getSandbox(env.Sandbox, id), { name: "SandboxSecurityError", code });
  }
  assert.throws(() => getSandbox(env.Sandbox, "a", { sleepAfter: "soon" }), /sleepAfter/);
  assert.throws(() => getSandbox(env.Sandbox, "a", { containerTimeouts: { waitIntervalMS: 1 } }), /waitIntervalMS/);
});

scenario("getSandbox: creates nothing, and an omitted option keeps its value", async ({ own, env }) => {
  const id = `Mixed Case/${crypto.randomUUID()}`;
  const box = own({ sleepAfter: 90, labels: { a: "b" }, transport: "websocket", normalizeId: true }, env.Sandbox, id);
  like(
    [await box.getState(), await box.getContainerPlacementId(), await box.storage()],
    [{ status: "stopped" }, undefined, { tables: [] }],
  );
  like(await box.exec("echo $SANDBOX_ID"), { stdout: id.toLowerCase() });
  like([await box.getState(), await box.getContainerPlacementId()], [{ status: "healthy" }, null]);
  const again = getSandbox(env.Sandbox, id.toLowerCase(), { keepAlive: true });
  like(await again.getInfo(), { sleepAfter: 90, keepAlive: true, labels: { a: "b" }, sleepAt: null });
  await again.setKeepAlive(false);
  await again.setSleepAfter("1h");
  await again.setLabels({ c: "d" });
  await again.setContainerTimeouts({ waitIntervalMS: 200 });
  await Promise.all([again.setTransport("rpc"), again.setSandboxName("another"), again.renewActivityTimeout()]);
  await fails(again.setTransport("smoke"), sandloft.ValidationFailedError, { message: /transport/ });
  like(await again.getInfo(), { id: id.toLowerCase(), sleepAfter: "1h", sleepAt: /Z$/, labels: { c: "d" } });
  like((await again.record()).host, { containerTimeouts: { waitIntervalMS: 200 } });
  like([(await again.listEvents())[0].type, (await again.getUsage()).costUsd > 0], ["created", true]);
  await Promise.all([box.destroy(), again.destroy()]);
  like(await box.storage(), { tables: [], alarm: null });
});

scenario("a handle goes on working after its object is reset", async ({ own }) => {
  const box = own();
  await box.exec("x=kept");
  await assert.rejects(box.reset());
  like(await box.exec("echo $x"), { stdout: "kept" });
});

scenario("the raw stub has the methods, and its errors have a name and a code", async ({ env }) => {
  const stub = env.Sandbox.getByName("shared");
  like(await stub.exec("echo raw"), { stdout: "raw" });
  like(await (await stub.startProcess("exit 4")).waitForExit(), { exitCode: 4 });
  await assert.rejects(async () => stub.readFile("/missing"), { name: "FileNotFoundError", code: "FILE_NOT_FOUND" });
});

scenario("the stream helpers are each other's reverse", async () => {
  const events = [{ text: "a\n\nb" }, { text: "日本" }];
  like(await eventsOf(sandloft.asyncIterableToSSEStream(events)), events);
  like(await new Response(sandloft.asyncIterableToSSEStream([1])).text(), "data: 1\n\ndata: [DONE]\n\n");
  like(await Array.fromAsync(sandloft.responseToAsyncIterable(new Response("data: {\n\ndata: 2"))), [2]);
  await assert.rejects(
    Array.fromAsync(sandloft.parseSSEStream(new ReadableStream(), AbortSignal.timeout(10))),
    /aborted/,
  );
});
