import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { agent, api, beforeOpening, collect, count, fresh, ORIGIN, post, session, TOKEN, until } from "./agent.ts";

test("the agent takes no call before a restore, and none without its token", async () => {
  expect(beforeOpening.headers.get("x-sandloft-refused")).toBe("not-restored");
  expect(existsSync("/tmp/ran-too-early")).toBe(false);
  const response = await fetch(`${ORIGIN}/exec`, { method: "POST", body: '{"command":"id"}' });
  expect(response.status).toBe(401);
  expect((await fresh("env; cat /proc/[0-9]*/environ")).stdout).not.toContain(TOKEN);
  expect((await fresh("env")).stdout).not.toContain("SANDLOFT");
});

describe.each([
  ["a fresh shell", () => fresh],
  ["a session", session],
])("in %s", (_name, make) => {
  test.each([
    ["echo hi; echo there >&2; exit 3", { exitCode: 3, stdout: "hi\n", stderr: "there\n" }],
    ["printf 'a\\r\\n\\0b'", { exitCode: 0, stdout: "a\r\n\0b" }],
    ["printf '\\xe6\\x97'; sleep 0.05; printf '\\xa5'", { stdout: "日" }],
    ["printf '\\xef\\xbb\\xbfx'", { stdout: "\ufeffx" }],
    ["printf 'a\\xff'", { stdout: "a\ufffd", stdoutBase64: "Yf8=" }],
    ["echo a > /dev/stdout; echo b > /dev/stderr", { stdout: "a\n", stderr: "b\n" }],
    ["nope", { exitCode: 127, stderr: "bash: line 1: nope: command not found\n" }],
    ["echo it's done", { exitCode: 2, stderr: expect.stringContaining("unexpected EOF") }],
    ["if then", { exitCode: 2, stderr: expect.stringContaining("syntax error") }],
    ["[[ a b c ]]", { stderr: expect.stringContaining("conditional binary operator expected") }],
    ["for ((", { exitCode: 2 }],
    ["echo `", { exitCode: 2 }],
    ["cat <<EOF\nhalf", { exitCode: 0, stdout: "half\n", stderr: expect.stringContaining("here-document") }],
    ["cat; read x", { exitCode: 1, stdout: "" }],
    ["exec 1>&-; echo lost", { exitCode: 1, stdout: "" }],
    ["exec 0<&- 2>&- 3>/dev/null 9>&- 10>&-; echo kept", { stdout: "kept\n" }],
    ["PATH=/nowhere IFS=e; echo ok", { stdout: "ok\n", stderr: "" }],
    ["trap", { stdout: "", stderr: "" }],
    ["break; continue 5; return", {}],
    ["echo() { :; }; printf() { :; }; cd() { :; }; read() { :; }; eval() { :; }; unset -f echo", { exitCode: 0 }],
    ["set -C -u -o posix; readonly IFS", { exitCode: 0 }],
    ["set -n", {}],
    ["kill -9 $$", { exitCode: 137 }],
    ["exec echo replaced", { stdout: "replaced\n" }],
    ["", { exitCode: 0, stdout: "" }],
    ["-x", { exitCode: 127 }],
    ["echo $FROM_SANDBOX $PWD $LANG", { stdout: "yes /workspace C.UTF-8\n" }],
    ["echo a | tee >(cat >&2)", { stdout: "a\n", stderr: "a\n" }],
  ])("%j has the right result, and the next command works", async (command, expected) => {
    const run = make();
    expect(await run(command)).toMatchObject({ ...expected, timedOut: false });
    expect(await run("{ a=(1); if [[ $a ]]; then echo next; fi; }")).toMatchObject({
      exitCode: 0,
      stdout: "next\n",
      stderr: "",
    });
  });

  test("git needs no terminal", async () => {
    const run = make();
    const setUp =
      "cd $(mktemp -d); git init -q; git config user.name t; git config user.email t@example.com; touch a; git add a";
    expect((await run(`${setUp}; git commit`)).exitCode).toBe(1);
    expect((await run(`${setUp}; git commit -qm first; git log`)).stdout).toContain("first");
  });

  test("a timeout kills the whole tree, daemons too, and keeps the output so far", async () => {
    const command = "echo running; (setsid env -i sleep 901 &); (trap '' TERM; sleep 902) & sleep 903; echo late";
    expect(await make()(command, { timeoutMs: 200 })).toMatchObject({
      exitCode: 124,
      timedOut: true,
      stdout: "running\n",
    });
    expect(count("sleep 90[123]")).toBe(0);
  });

  test("an abort does the same", async () => {
    const controller = new AbortController();
    const running = make()("echo running; sleep 904", {}, { signal: controller.signal });
    await until(() => count("sleep 904") === 1);
    controller.abort();
    expect(await running).toMatchObject({ cancelled: true, stdout: "running\n" });
    expect(count("sleep 904")).toBe(0);
  });

  test("a background writer neither holds up nor enters later commands, and killAll ends it", async () => {
    const run = make();
    expect((await run("echo first; (sleep 0.2; exec yes 905) &")).stdout).toBe("first\n");
    await until(() => count("yes 905") === 1);
    expect((await run("sleep 0.1; echo second")).stdout).toBe("second\n");
    expect((await run("yes 906 & sleep 0.05; echo third >&2")).stderr).toBe("third\n");
    expect(count("yes 90[56]")).toBe(2);
    await api.call("killAllProcesses", {});
    expect(count("yes 90[56]")).toBe(0);
    expect((await run("echo alive")).stdout).toBe("alive\n");
  });

  test("stdin is text, bytes or a stream, read or not", async () => {
    const run = make();
    expect((await run("cat", { stdin: "é\n" })).stdout).toBe("é\n");
    const bytes = Buffer.alloc(20_000_000, 7);
    expect((await run("wc -c", {}, { stdin: bytes })).stdout).toBe("20000000\n");
    expect((await run("sleep 0.1; wc -c", {}, { stdin: new Blob([bytes]).stream() })).stdout).toBe("20000000\n");
    expect((await run("echo unread", {}, { stdin: bytes })).stdout).toBe("unread\n");
  });

  test("a command may be longer than an argument", async () => {
    expect((await make()(`wc -c <<'E'\n${"'x\\".repeat(400_000)}\nE`)).stdout).toBe("1200001\n");
  });

  test("commands come back from `rm -rf /workspace`", async () => {
    const run = make();
    await run("rm -rf /workspace");
    expect(await run("touch a; ls; rm a; /bin/pwd")).toMatchObject({ stdout: "a\n/workspace\n", stderr: "" });
  });

  test("commands are ahead of the agent for the out-of-memory killer, and behind it for the CPU", async () => {
    expect((await make()("cat /proc/self/oom_score_adj; sleep 0.05; nice")).stdout).toBe("1000\n10\n");
    expect(Number(readFileSync(`/proc/${agent.pid}/oom_score_adj`, "utf8"))).toBeLessThan(1000);
  });
});

test("a call that is sent twice is begun once", async () => {
  const send = () => post("/exec", { command: "echo >>/tmp/once" }, { headers: { "x-sandloft-call": "same" } });
  expect((await Promise.all([send(), send()])).map(({ status }) => status).sort()).toEqual([200, 409]);
  expect(readFileSync("/tmp/once", "utf8")).toBe("\n");
});

test("argv runs with no shell", async () => {
  expect((await api.exec({ argv: ["printf", "%s|", "$HOME", "a b", "'; ls"] })).stdout).toBe("$HOME|a b|'; ls|");
  expect(await api.exec({ argv: ["nope"] })).toMatchObject({ exitCode: 127, stderr: "nope: command not found\n" });
  expect((await api.exec({ argv: ["/etc/passwd"] })).exitCode).toBe(126);
  expect((await api.exec({ argv: [""] })).exitCode).toBe(127);
});

test("a buffered result keeps its head and tail, whole characters, and stderr's share", async () => {
  const result = await fresh("seq 100000; echo trouble >&2", { maxOutputBytes: 28 });
  expect(result).toMatchObject({ stdout: "1\n2\n3\n4\n5\n99\n100000\n", stderr: "trouble\n", truncated: true });
  const wide = await fresh("yes 日本語 | tr -d '\\n' | head -c 9000", { maxOutputBytes: 100 });
  expect(wide.stdout).toMatch(/^[日本語]{30,33}$/);
  expect(await fresh("printf 12345", { maxOutputBytes: 5 })).toMatchObject({ stdout: "12345", truncated: false });
  const flood = await fresh("seq 10000000");
  expect([flood.stdout.length, flood.truncated, flood.stdout.slice(-9)]).toEqual([24 * 2 ** 20, true, "10000000\n"]);
});

test("a stream has all the output before its end", async () => {
  const events = await collect(await api.subscribe("exec", { command: "seq 10000000" }));
  expect(events.reduce((sum, event) => sum + (event.data?.length ?? 0), 0)).toBe(78_888_897);
  expect(events.at(-1)).toMatchObject({ type: "exit", exitCode: 0 });
}, 30_000);

test("a stream delivers partial lines live, and never half a character", async () => {
  const events = await collect(
    await api.subscribe("exec", { command: "printf 'a\\xe6'; sleep 0.1; printf '\\x97\\xa5\\xe6'" }),
  );
  expect(events.slice(1, -1).map(({ data, base64 }) => base64 ?? data)).toEqual(["a", "日", "5g=="]);
});

test("a reader that stalls stalls the command, and one that leaves kills it", async () => {
  const socket = (await import("node:net")).connect(47653, "127.0.0.1").pause();
  const body = JSON.stringify({ argv: ["yes", "907"] });
  const headers = `x-sandloft-token: ${TOKEN}\r\naccept: text/event-stream\r\ncontent-length: ${body.length}`;
  socket.write(`POST /exec HTTP/1.1\r\nhost: agent\r\n${headers}\r\n\r\n${body}`);
  await until(() => count("yes 907") === 1);
  const pid = Bun.spawnSync(["pgrep", "-xf", "yes 907"]).stdout.toString().trim();
  const written = () => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);
  await until(async () => written() === (await Bun.sleep(300).then(written)));
  expect(written()).toBeLessThan(32 * 2 ** 20);
  socket.destroy();
  await until(() => count("yes 907") === 0);
});

test("a caller that hangs up on a buffered command kills it", async () => {
  const controller = new AbortController();
  const call = post("/exec", { command: "sleep 908" }, { signal: controller.signal }).catch(() => "gone");
  await until(() => count("sleep 908") === 1);
  controller.abort();
  await call;
  await until(() => count("sleep 908") === 0);
});

test("a silent stream sends heartbeats", async () => {
  const text = await (
    await post("/exec", { command: "sleep 5.3" }, { headers: { accept: "text/event-stream" } })
  ).text();
  expect(text).toContain(": heartbeat\n\n");
}, 10_000);

test("calls are answered while commands use every core", async () => {
  const hog = await api.call("startProcess", { command: "for i in $(seq 40); do while :; do :; done & done; wait" });
  for (let i = 0; i < 20; i++) expect((await api.call("stat", { path: "/etc" })).type).toBe("directory");
  await api.call("killProcess", { id: hog.id, signal: "KILL" });
}, 20_000);

test("commands leave no descriptor open in the agent", async () => {
  const open = () => readdirSync(`/proc/${agent.pid}/fd`).length;
  const run = session();
  await run("true");
  const before = open();
  for (let i = 0; i < 30; i++) {
    await fresh("cat", { stdin: "x" });
    await run(i % 2 ? "exit 1" : "cat", { stdin: "x" });
    await api.exec({ argv: ["true"], session: run.id });
    await fresh("true", { cwd: "/nowhere" }).catch(() => {});
  }
  await until(() => open() <= before + 2);
});

test.each([
  { command: "true" },
  { argv: ["true"] },
  { command: "true", session: "early" },
  { argv: ["true"], session: "early" },
])("a cancel that comes first keeps %j from starting", async (program) => {
  await api.call("cancelExec", { id: "early" });
  const events = await collect(await api.subscribe("exec", { ...program, id: "early" }));
  expect(events).toEqual([{ type: "exit", exitCode: 130, durationMs: 0, timedOut: false, cancelled: true }]);
});
