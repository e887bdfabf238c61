import assert from "node:assert/strict";
import * as sandloft from "../../../src/index.ts";
import { count, eventsOf, fails, like, scenario, until } from "../worker/scenario.ts";

const { CommandError, SessionTerminatedError, ValidationFailedError, getSandbox } = sandloft;

scenario("exec: the default session keeps state and strips one newline", async ({ box }) => {
  const result = await box.exec("cd /usr; f() { printf 'a\\n\\n'; }; f; echo oops >&2; (exit 3)");
  like(result, {
    success: false,
    exitCode: 3,
    stdout: "a\n",
    stderr: "oops",
    sessionId: "sandbox-shared",
    timestamp: /Z$/,
    command: /^cd/,
  });
  assert.ok(sandloft.isExecResult(result) && result.duration >= 0);
  like(await box.exec("f; pwd; cd /workspace"), { success: true, stdout: "a\n\n/usr" });
  like(await box.exec("nope"), { exitCode: 127 });
  like(await box.exec("echo it's done"), { exitCode: 2, stderr: /unexpected EOF/ });
});

scenario("exec: without the default session each call is a fresh shell", async ({ env }) => {
  const box = getSandbox(env.Sandbox, "shared", { enableDefaultSession: false });
  like(await box.exec("cd /usr; x=1; echo hi; exit 3"), { exitCode: 3, stdout: "hi\n", sessionId: undefined });
  like(await box.exec("echo $PWD $x"), { stdout: "/workspace\n" });
  like(await box.exec("echo so far; sleep 951", { timeout: 200 }), {
    exitCode: 124,
    stdout: "so far\n",
    stderr: "Command timed out after 200ms",
  });
});

scenario("exec: exit rejects with the output, and the next call has a fresh shell", async ({ box }) => {
  const session = await box.createSession({ cwd: "/etc", env: { OWN: "1" } });
  const expected = {
    code: "SESSION_TERMINATED",
    httpStatus: 410,
    message: /shell exited \(exit code: 1\)/,
    context: { sessionId: session.id, exitCode: 1 },
  };
  await fails(session.exec("cd /; x=1; echo FAIL >&2; exit 1"), SessionTerminatedError, {
    ...expected,
    stderr: "FAIL",
  });
  await fails(session.exec("set -e; echo before; grep x /dev/null"), SessionTerminatedError, {
    ...expected,
    stdout: "before",
  });
  like(await session.exec("echo $PWD $OWN $x"), { stdout: "/etc 1" });
});

scenario("exec: a timeout or an abort kills the command, and the session keeps its state", async ({ box }) => {
  const session = await box.createSession({ commandTimeoutMs: 1500 });
  await session.exec("cd /etc; x=kept");
  await fails(session.exec("echo running; sleep 952", { timeout: 200 }), CommandError, {
    message: /Command timeout after 200ms/,
    stdout: "running",
  });
  await fails(session.exec("sleep 952"), CommandError, { message: /after 1500ms/ });
  for (const live of [{}, { stream: true, onOutput() {} }]) {
    const controller = new AbortController();
    const aborted = fails(
      session.exec("echo running; sleep 952", { signal: controller.signal, timeout: 60_000, ...live }),
      CommandError,
      { stdout: /^running/ },
    );
    await until(async () => (await count(box, "sleep 952")) === 1);
    controller.abort();
    await aborted;
  }
  await fails(session.exec("x=lost", { signal: AbortSignal.abort() }), CommandError, { message: /aborted/ });
  like([await count(box, "sleep 952"), await session.exec("echo $PWD $x")], [0, { stdout: "/etc kept" }]);
});

scenario("exec: cwd, env, stdin and argv", async ({ box }) => {
  like(await box.exec("echo $PWD $A ${B-none}", { cwd: "/etc", env: { A: "'$x", B: null } }), {
    stdout: "/etc '$x none",
  });
  like(await box.exec("echo $PWD $A"), { stdout: "/workspace" });
  like(await box.exec("true", { cwd: "/nowhere" }), { exitCode: 1, stderr: /Failed to change directory/ });
  await fails(box.exec("true", { env: { "A;B": "1" } }), ValidationFailedError, {
    message: /Invalid environment variable name/,
  });
  like(await box.exec(["printf", "%s", "$HOME; ls"]), { stdout: "$HOME; ls" });
  for (const stdin of ["x".repeat(40e6), new Uint8Array(40e6), new Blob([new Uint8Array(40e6)]).stream()]) {
    like(await box.exec("wc -c", { stdin }), { stdout: "40000000" });
  }
});

scenario("exec: large output crosses RPC, capped", async ({ box }) => {
  const { stdout, truncated } = await box.exec("seq 10000000");
  like([stdout.length, truncated, stdout.slice(-8)], [24 * 2 ** 20 - 1, true, "10000000"]);
  like((await box.exec("yes 日 | head -c 20000000")).stdout.length, 9_999_999);
  like(await box.exec("seq 1000", { maxOutputBytes: 10 }), { stdout: "1\n2\n31000", truncated: true });
});

scenario("exec: callbacks hear live output, the result and an error", async ({ box }) => {
  const heard = [];
  const options = {
    stream: true,
    onOutput: (...output) => void heard.push(output),
    onComplete: ({ exitCode }) => heard.push(exitCode),
    onError: ({ name }) => heard.push(name),
  };
  like(await box.exec("echo a; sleep 0.1; echo b >&2; exit 2", options), { stdout: "a\n", stderr: "b\n", exitCode: 2 });
  await fails(box.exec("sleep 9", { ...options, timeout: 50 }), CommandError);
  like(heard, [["stdout", "a\n"], ["stderr", "b\n"], 2, "CommandError"]);
});

scenario("execStream: sees the session without changing it, and always ends", async ({ box }) => {
  const session = await box.createSession();
  await session.exec("x=1");
  const events = [
    { type: "start", command: /^echo/, timestamp: /Z$/ },
    { type: "stdout", data: "1\n" },
    { type: "complete", exitCode: 3 },
  ];
  like(await eventsOf(session.execStream("echo $x; x=2; exit 3")), events);
  like(await eventsOf(box.execStream("echo $x; exit 3", { sessionId: session.id })), events);
  like((await eventsOf(session.execStream("true", { cwd: "/nowhere" }))).at(-1), { type: "complete", exitCode: 1 });
  like((await eventsOf(session.execStream("sleep 953", { timeout: 100 }))).at(-1), {
    type: "error",
    error: /timeout after 100ms/,
  });
  like(await count(box, "sleep 953"), 0);
});

scenario("execStream: cancelling leaves the command, and the signal kills it", async ({ box }) => {
  await (await box.execStream("sleep 954")).cancel();
  const controller = new AbortController();
  const events = eventsOf(await box.execStream("sleep 955", { signal: controller.signal }));
  await until(async () => (await count(box, "sleep 95[45]")) === 2);
  controller.abort();
  like((await events).at(-1), { type: "error", error: /aborted/ });
  like([await count(box, "sleep 954"), await count(box, "sleep 955")], [1, 0]);
  await (await box.listProcesses()).find(({ command }) => command === "sleep 954").kill();
});

scenario("a container that dies mid-command is an error", async ({ own }) => {
  const box = own();
  const events = eventsOf(await box.execStream("sleep 999"));
  await fails(box.exec("pkill -KILL sandloft-agent; sleep 9"), sandloft.OperationInterruptedError, {
    context: { reason: "runtime_replaced" },
  });
  like((await events).at(-1), { type: "error", error: /lost/ });
  like(await box.exec("echo back"), { stdout: "back" });
});

scenario("sessions: created once, isolated, and deleted with what they started", async ({ box }) => {
  const session = await box.createSession({ id: "mine", name: "ignored by 0.x too" });
  await fails(box.createSession({ id: "mine" }), sandloft.SessionAlreadyExistsError, { httpStatus: 409 });
  await session.setEnvVars({ ONLY: "mine" });
  await session.exec("sleep 956 &");
  like(
    [await (await box.getSession("mine")).exec("echo $ONLY"), await (await box.getSession("new")).exec("echo $ONLY")],
    [{ stdout: "mine" }, { stdout: "" }],
  );
  like(await box.deleteSession("mine"), { success: true, sessionId: "mine" });
  like(await count(box, "sleep 956"), 0);
  await assert.rejects(box.deleteSession("mine"), /not found/);
  await assert.rejects(box.deleteSession("sandbox-shared"), /Cannot delete default session/);
});

scenario("setEnvVars reaches the default session, later ones and fresh shells, and outlasts sleep", async ({ own }) => {
  const box = own();
  await box.setEnvVars({ A: "1", B: "2" });
  const earlier = await box.createSession();
  await box.exec("true");
  await box.setEnvVars({ A: "changed", B: undefined });
  const show = async (where, options) => (await where.exec("printf $A-${B-unset}", options)).stdout;
  like(
    [await show(box), await show(box, { sessionId: null }), await show(await box.createSession()), await show(earlier)],
    ["changed-unset", "changed-unset", "changed-unset", "1-2"],
  );
  await box.stop();
  like(await show(box), "changed-unset");
});
