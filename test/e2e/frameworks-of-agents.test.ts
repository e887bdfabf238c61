// The real clients of other makers, unchanged, with a script in place of the model.
import { cloudflare } from "@computesdk/cloudflare";
import { Runner, setTracingDisabled, Usage } from "@openai/agents";
import { SandboxAgent } from "@openai/agents/sandbox";
import { CloudflareSandboxClient } from "@openai/agents-extensions/sandbox/cloudflare";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Sandbox as OldSandbox } from "e2b-2.45";
import { expect, onTestFinished, test } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { Box, origin, visit } from "./client.ts";
import { create } from "./e2b-client.ts";
import { newTenant } from "./tenant.ts";

setTracingDisabled(true);

/** Runs one command, and then says what that printed. */
const modelThatRuns = (cmd) => ({
  async getResponse({ input }) {
    const result = input.find?.(({ type }) => type === "function_call_result");
    const call = { type: "function_call", callId: "1", name: "exec_command", arguments: JSON.stringify({ cmd }) };
    const text = JSON.stringify(result?.output);
    return {
      usage: new Usage(),
      output: [
        result
          ? { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text }] }
          : call,
      ],
    };
  },
});

const CLIENTS = {
  Cloudflare: () => new CloudflareSandboxClient({ workerUrl: origin, apiKey: API_KEY }),
  E2B: () => new E2BSandboxClient(),
};

test.each(Object.keys(CLIENTS))(
  "OpenAI's Agents SDK works through its %s client, and its files are kept",
  async (name) => {
    const session = await CLIENTS[name]().create();
    onTestFinished(() => session.delete());
    const agent = new SandboxAgent({ name: "test", model: modelThatRuns("echo é >out.txt; cat out.txt; exit 3") });
    const { finalOutput } = await new Runner({ tracingDisabled: true }).run(agent, "Go.", { sandbox: { session } });
    expect(finalOutput).toMatch(/code 3.*é/s);
    expect(Buffer.from(await session.readFile({ path: "out.txt" })).toString()).toBe("é\n");
    expect(
      await session.execCommand({ cmd: "test -t 0 && echo terminal-$((6 * 7))", tty: true, yieldTimeMs: 5000 }),
    ).toContain("terminal-42");

    const archive = await session.persistWorkspace();
    await session.execCommand({ cmd: "rm out.txt" });
    await session.hydrateWorkspace(archive);
    const box = new Box(session.state.sandboxId);
    await box.post("/sleep");
    expect([await box.read("/workspace/out.txt"), await box.state()]).toEqual(["é\n", "asleep"]);
  },
);

test("ComputeSDK works through the bridge, with a tenant's key", async () => {
  const { key, client } = await newTenant();
  const sandbox = await cloudflare({ sandboxUrl: origin, sandboxApiKey: key }).sandbox.create();
  await sandbox.filesystem.writeFile("/workspace/a b/c%d.txt", "héllo");
  expect(await sandbox.filesystem.readFile("/workspace/a b/c%d.txt")).toBe("héllo");
  expect(await sandbox.runCommand("echo out; echo err >&2; exit 4")).toMatchObject({
    stdout: "out\n",
    stderr: "err\n",
    exitCode: 4,
  });
  await client.sandbox(sandbox.sandboxId).startProcess("python3 -m http.server 8000");
  const url = await sandbox.getUrl({ port: 8000 });
  await expect.poll(async () => (await visit(`${url}/a%20b/c%25d.txt`)).text).toBe("héllo");
  await sandbox.destroy();
  expect(await Array.fromAsync(client.list())).toEqual([]);
});

test("the bridge is never open, keeps to its paths and sessions, and makes a sandbox for any ID", async () => {
  const [{ key }, other] = [await newTenant(), await newTenant()];
  const ask = (method, path, body, headers) =>
    fetch(`${origin}/v1/sandbox${path}`, {
      method,
      body: body?.constructor === Object ? JSON.stringify(body) : body,
      headers: { authorization: `Bearer ${key}`, ...headers },
    });
  const run = async (argv, more, headers) => {
    const frames = (await (await ask("POST", "/dev/exec", { argv, ...more }, headers)).text()).matchAll(
      /^event: (\w+)\ndata: (.*)$/gm,
    );
    return Array.from(frames, ([, event, data]) => (event.startsWith("std") ? atob(data) : data)).join("");
  };
  const inSession = { "session-id": "s" };
  expect(await Promise.all([run(["echo", "a  b", "$HOME", "it's"]), run(["A=1"])])).toEqual([
    'a  b $HOME it\'s\n{"exit_code":0}',
    expect.stringContaining('"exit_code":127'),
  ]);
  await ask("POST", "/dev/session", { id: "s", env: { A: "1" } });
  await run(["cd", "/tmp"], {}, inSession);
  expect([
    await run(["sh", "-c", "echo $A $PWD"], {}, inSession),
    await run(["sleep", "9"], { timeout_ms: 200 }),
  ]).toEqual(['1 /tmp\n{"exit_code":0}', expect.stringContaining("exec_error")]);

  for (const name of ["kept", "skip/a", "sub/skip"]) await ask("PUT", `/dev/file/workspace/${name}`, "x");
  const tar = await (await ask("POST", "/dev/persist?excludes=skip")).text();
  expect(["./kept", "./skip", "./sub/skip"].map((name) => tar.includes(name))).toEqual([true, false, true]);

  const refusals = [
    [401, "unauthorized", "POST", "", undefined, { authorization: "" }],
    [400, "invalid_request", "GET", "/UPPER/running"],
    [400, "invalid_request", "POST", "/dev/exec", { argv: [] }],
    [400, "invalid_request", "POST", "/dev/exec", { argv: ["true"] }, { "session-id": "a..b" }],
    [403, "invalid_request", "POST", "/dev/exec", { argv: ["true"], cwd: "../etc" }],
    [403, "invalid_request", "GET", "/dev/file/workspace%2F..%2Fetc/passwd"],
    [404, "workspace_read_not_found", "GET", "/dev/file/workspace/absent"],
    [
      404,
      "workspace_read_not_found",
      "GET",
      "/dev/file/workspace/kept",
      undefined,
      { authorization: `Bearer ${other.key}` },
    ],
    [400, "invalid_request", "POST", "/dev/persist?excludes=../a"],
    [400, "invalid_request", "POST", "/dev/hydrate"],
    [400, "invalid_request", "GET", "/dev/pty"],
    [400, "invalid_request", "POST", "/dev/tunnel/80"],
    [400, "invalid_request", "POST", "/dev/mount", {}],
    [400, "invalid_request", "POST", "/dev/mount", { mountPath: "/m", binding: "BACKUP_BUCKET", options: {} }],
    [502, "unmount_error", "POST", "/dev/unmount", { mountPath: "/m" }],
  ];
  for (const [status, code, ...call] of refusals) {
    const response = await ask(...call);
    expect([response.status, await response.json()], call[1]).toEqual([status, { code, error: expect.any(String) }]);
  }
  for (let i = 0; i < 2; i++) expect((await ask("DELETE", "/dev")).status).toBe(204);
});

test("an older E2B SDK pauses and resumes", async () => {
  // It refuses a key that does not look like E2B's.
  const apiKey = (await newTenant()).key;
  const sandbox = await create({ apiKey }, OldSandbox);
  await sandbox.files.write("kept", "yes");
  await sandbox.pause();
  expect((await sandbox.getInfo()).state).toBe("paused");
  expect(await (await OldSandbox.connect(sandbox.sandboxId, { apiKey })).files.read("kept")).toBe("yes");
});

test("on E2B's face a string has no quotes, and a kill under a cell or a command is the SDK's error for that", async () => {
  const sandbox = await create();
  expect((await sandbox.runCode("'bar'")).text).toBe("bar");
  const [cell, command] = [Promise.withResolvers(), Promise.withResolvers()];
  const calls = [
    sandbox.runCode("print(1, flush=True); import time; time.sleep(50)", { onStdout: cell.resolve }),
    sandbox.commands.run("echo 1; sleep 50", { onStdout: command.resolve }),
  ].map((call) => call.then(JSON.stringify, ({ message }) => message));
  await Promise.all([cell.promise, command.promise]);
  await sandbox.kill();
  expect(await Promise.all(calls)).toEqual([
    expect.stringContaining("The sandbox was killed while the request"),
    expect.stringContaining("The sandbox was killed"),
  ]);
});
