import { expect, test } from "bun:test";
import { LIMITS } from "../../src/protocol/limits.ts";
import { api, collect, count, ORIGIN, post, session, TOKEN, until } from "./agent.ts";

const start = (command, more = {}) => api.call("startProcess", { command, ...more });

test("a process reports how it ended", async () => {
  for (const [command, status, exitCode] of [
    ["true", "completed", 0],
    ["exit 3", "failed", 3],
    ["kill $$", "killed", 143],
  ]) {
    const { id, status: first } = await start(command);
    expect(first).toBe("running");
    expect((await api.call("waitForProcess", { id })).process).toMatchObject({ status, exitCode, command });
  }
  const { id } = await start("sleep 920", { timeoutMs: 50 });
  expect((await api.call("waitForProcess", { id })).process).toMatchObject({ status: "killed", timedOut: true });
  expect((await api.call("forgetProcesses", {})).removed).toBeGreaterThanOrEqual(4);
  await expect(api.call("getProcess", { id })).rejects.toMatchObject({ code: "PROCESS_NOT_FOUND" });
});

test("any signal reaches the whole tree", async () => {
  const { id } = await start(
    "trap 'echo got' USR1; setsid sleep 921 & sleep 922 & echo up; while :; do wait; sleep 0.02; done",
    { id: "tree" },
  );
  await expect(start("true", { id })).rejects.toMatchObject({ code: "PROCESS_EXISTS" });
  await until(() => count("sleep 92[12]") === 2);
  await api.call("killProcess", { id, signal: "SIGUSR1" });
  await api.call("waitForProcess", { id, log: "got" });
  await until(() => count("sleep 92[12]") === 0);
  expect(await api.call("killProcess", { id })).toMatchObject({ status: "killed", wasRunning: true });
  expect((await api.call("killProcess", { id })).wasRunning).toBe(false);
});

test("logs are bounded, replayed and followed", async () => {
  const big = await start("seq 2000000");
  await api.call("waitForProcess", { id: big.id });
  const logs = await api.call("processLogs", { id: big.id });
  expect([logs.stdout.length, logs.truncated, logs.stdout.slice(-8)]).toEqual([2 * 2 ** 20, true, "2000000\n"]);

  const { id } = await start("echo past; sleep 0.2; echo future >&2");
  await api.call("waitForProcess", { id, log: "past" });
  const events = await collect(await api.subscribe("processLogs", { id }));
  expect(events.map((event) => event.data ?? event.type)).toEqual(["start", "past\n", "future\n", "exit"]);
});

test("waiting for a log line gives the line and the match, or says why not", async () => {
  const { id } = await start("echo a; printf 'on po'; sleep 0.05; printf 'rt 81\\r\\n'; sleep 0.3; exit 4");
  const found = await api.call("waitForProcess", { id, log: { source: "^on port (?<n>\\d+)", flags: "g" } });
  expect(found).toMatchObject({ line: "on port 81", match: { captures: ["on port 81", "81"], groups: { n: "81" } } });
  await expect(api.call("waitForProcess", { id, log: "never", timeoutMs: 20 })).rejects.toThrow("did not become ready");
  await expect(api.call("waitForProcess", { id, log: "never" })).rejects.toMatchObject({ context: { exitCode: 4 } });
});

test("a pattern that backtracks holds up no other call or pattern, and its search ends with the wait", async () => {
  const { id } = await start("head -c 100000 /dev/zero | tr '\\0' a; echo; echo ready 7; sleep 925");
  await api.call("waitForProcess", { id, log: "ready" });
  const searches = () => count("/proc/[0-9]+/exe --eval .*");
  const hangUp = new AbortController();
  // This would take days.
  const log = { source: "a*a*a*b" };
  const stuck = post(`/processes/${id}/wait`, { log }, { signal: hangUp.signal }).catch((error) => error.name);
  await until(() => searches() > 0);
  expect((await api.exec({ command: "echo served" })).stdout).toBe("served\n");
  const found = await api.call("waitForProcess", { id, log: { source: "^ready (\\d)(x)?" } });
  expect(found.match.captures).toEqual(["ready 7", "7", null]);
  await expect(api.call("waitForProcess", { id, log, timeoutMs: 50 })).rejects.toThrow("did not become ready");
  hangUp.abort();
  expect(await stuck).toBe("AbortError");
  await until(() => searches() === 0);
  await api.call("killProcess", { id });
});

test("a pattern is found in the last words of a process, and by many waits at once", async () => {
  const { id } = await start("sleep 0.05; echo last >&2");
  const waits = Array.from({ length: 50 }, () => api.call("waitForProcess", { id, log: { source: "la.t" } }));
  expect((await Promise.all(waits)).map(({ line }) => line)).toEqual(Array(50).fill("last"));
  const absent = api.call("waitForProcess", { id, log: { source: "fir.t" } });
  await expect(absent).rejects.toMatchObject({ code: "PROCESS_EXITED_BEFORE_READY" });
});

test("waiting for a port checks TCP or an HTTP status", async () => {
  const { id } = await start("sleep 0.1; exec python3 -m http.server 8123 --bind 127.0.0.1");
  await api.call("waitForProcess", { id, port: { port: 8123, mode: "tcp" } });
  await api.call("waitForProcess", { id, port: { port: 8123 } });
  await api.call("waitForProcess", { id, port: { port: 8123, path: "/no", status: { min: 404, max: 404 } } });
  const missing = api.call("waitForProcess", { id, port: { port: 8123, path: "/no" }, timeoutMs: 100 });
  await expect(missing).rejects.toMatchObject({ code: "PROCESS_READY_TIMEOUT" });
  await api.call("killProcess", { id });
});

function attach(query) {
  const socket = new WebSocket(`${ORIGIN.replace("http", "ws")}/terminal?${query}`, {
    headers: { "x-sandloft-token": TOKEN },
  });
  const seen = { text: "", notices: [], closed: undefined, socket, type: (keys) => socket.send(Buffer.from(keys)) };
  socket.onmessage = ({ data }) => {
    if (typeof data === "string") seen.notices.push(JSON.parse(data));
    else seen.text += data;
  };
  socket.onclose = ({ code }) => {
    seen.closed = code;
  };
  return seen;
}

test("a terminal has its session's state, resizes, replays and reports its exit", async () => {
  const run = session();
  await run("cd /etc; export MINE=abc");
  const first = attach(`session=${run.id}&cols=100&rows=30`);
  await until(() => first.notices.length > 0);
  first.type("echo $PWD-$MINE-$TERM; stty size\n");
  await until(() => first.text.includes("/etc-abc-xterm-256color") && first.text.includes("30 100"));
  first.type("sleep 923\n");
  await until(() => count("sleep 923") === 1);
  first.type("\x03");
  await until(() => count("sleep 923") === 0);
  first.socket.close();

  const second = attach(`session=${run.id}`);
  await until(() => second.notices.length > 0);
  expect(second.text).toContain("30 100");
  for (const message of ["{", '{"type":"resize","cols":0,"rows":1}', '{"type":"resize","cols":50,"rows":10}'])
    second.socket.send(message);
  second.type("stty size; exit 5\n");
  await until(() => second.closed);
  expect(second.text).toContain("10 50");
  expect(second.notices.map(({ type, code }) => code ?? type)).toEqual(["ready", "error", "error", 5]);

  const broken = attach("shell=/nope");
  await until(() => broken.closed);
  expect([broken.closed, broken.notices[0].type]).toEqual([1011, "error"]);
});

test("a terminal replays only the end of a long output", async () => {
  const { id } = session();
  const first = attach(`session=${id}`);
  await until(() => first.notices.length > 0);
  first.type("seq 200000\n");
  await until(() => first.text.includes("199999"));
  const second = attach(`session=${id}`);
  await until(() => second.notices.length > 0);
  expect(second.text).toContain("199999");
  expect(second.text.length / LIMITS.terminalReplayBytes).toBeCloseTo(1, 2);
  await api.call("deleteSession", { id });
});

test("a short command's events come as one reply, and a long one's as they happen", async () => {
  const stream = (command) => post("/exec", { command, session: "soon" }, { headers: { accept: "text/event-stream" } });
  await until(async () => (await stream("echo hi")).headers.has("content-length"));
  const reader = (await stream("echo hi; sleep 924")).body.getReader();
  await until(() => count("sleep 924") === 1);
  expect(Buffer.from((await reader.read()).value).toString()).toContain('"start"');
  await reader.cancel();
  await until(() => count("sleep 924") === 0);
});

test("a program that does not exist ends with 127 on a terminal too", async () => {
  const { id } = await api.call("startProcess", { argv: ["no-such-program"], pty: { cols: 80, rows: 24 } });
  expect((await api.call("waitForProcess", { id })).process.exitCode).toBe(127);
  expect((await api.call("processLogs", { id })).stdout).toBe("no-such-program: command not found\n");
});

test("before the last save, processes may finish, the stubborn are frozen, and calls are refused", async () => {
  await start("trap 'echo flushed > /tmp/flushed; exit' TERM; while :; do sleep 0.01; done");
  const stubborn = await start("trap '' TERM; echo up; while :; do sleep 0.01; done");
  await api.call("waitForProcess", { id: stubborn.id, log: "up" });
  await post("/sync/freeze", {});
  const state = async () => (await Bun.file(`/proc/${stubborn.pid}/stat`).text()).split(" ")[2];
  await until(async () => (await state()) === "T");
  expect(await Bun.file("/tmp/flushed").text()).toBe("flushed\n");
  expect((await post("/exec", { command: "true" })).headers.get("x-sandloft-refused")).toBe("stopping");
  await post("/sync/thaw");
  await until(async () => (await state()) !== "T");
  await api.call("killProcess", { id: stubborn.id, signal: 9 });
}, 10_000);
