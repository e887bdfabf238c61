// A client that closes its connection, in the ordinary way, before any of the reply has come.
import { request } from "node:http";
import { expect } from "vitest";
import { auth, origin, test, visit } from "./client.ts";

/** Sends a request, and gives a function that hangs up on it. */
function begin(path, body) {
  const headers = { ...auth, "content-type": "application/json" };
  if (path.startsWith("/mcp")) headers.accept = "application/json, text/event-stream";
  const sent = request(origin + path, { method: "POST", headers, agent: false }).on("error", () => {});
  sent.end(JSON.stringify(body));
  return () => sent.destroy();
}

const running = (box, pattern) => async () =>
  Number((await box.post("/exec", { argv: ["pgrep", "-cxf", pattern] })).stdout);

test("hanging up ends a buffered command, a cell, a wait and an MCP call", async ({ create }) => {
  const box = await create();
  const { id } = await box.post("/processes", { command: "printf %0100000d 0; sleep 980" });
  const tool = { name: "run_command", arguments: { command: "sleep 983" } };
  const calls = [
    ["sleep 981", `/v1${box.path}/exec`, { command: "sleep 981" }],
    ["sleep 982", `/v1${box.path}/code`, { code: "import subprocess; subprocess.run(['sleep', '982'])" }],
    ["sleep 983", `/mcp?sandbox=${box.id}`, { jsonrpc: "2.0", id: 1, method: "tools/call", params: tool }],
    // A wait shows as a process only while it searches, which for this pattern takes days.
    ["/proc/[0-9]+/exe --eval .*", `/v1${box.path}/processes/${id}/wait`, { log: { source: "0*0*0*1" } }],
  ];
  await box.post(`/processes/${id}/wait`, { log: "0" });
  for (const [process, path, body] of calls) {
    const hangUp = begin(path, body);
    await expect.poll(running(box, process), { message: `${path} begins` }).toBe(1);
    hangUp();
    await expect.poll(running(box, process), { message: `${path} ends` }).toBe(0);
  }
});

test("a queued command whose client has hung up never starts", async ({ create }) => {
  const box = await create();
  const first = box.exec("until [ -e go ]; do sleep 0.02; done", { session: "one" });
  await expect.poll(running(box, "sleep 0.02")).toBe(1);
  const hangUp = begin(`/v1${box.path}/exec`, { command: "touch ran", session: "one" });
  // Nothing shows that a call is queued, so each of these gives the step before it a round trip's time.
  await box.sh("sleep 0.3");
  hangUp();
  await box.sh("sleep 1; touch go");
  await first;
  expect(await box.sh("ls", { session: "one" })).toBe("go\n");
});

test("a preview takes 100 KB of cookies", async ({ create }) => {
  const box = await create();
  const script = 'Bun.serve({ port: 3000, fetch: (r) => new Response(String(r.headers.get("cookie").length)) })';
  const url = await box.serve(`bun --max-http-header-size=200000 -e '${script}'`, 3000);
  expect((await visit(url, { headers: { cookie: "a".repeat(100_000) } })).text).toBe("100000");
});
