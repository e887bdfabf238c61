import { expect, test } from "bun:test";
import { api, count, fresh, session, until } from "./agent.ts";

const PREPARE =
  "cd /tmp; export A='1\n2'; b=(x 'y z'); unset HOME; shopt -s extglob\nf() { case $1 in +(a)) echo f;; esac; }; umask 077";
const SHOW = 'echo "$PWD|$(printenv A)|${b[1]}|${HOME-unset}|$(f aa)|$(umask)"';
const SHOWN = "/tmp|1\n2|y z|unset|f|0077\n";

test("a session keeps its state, and shares none", async () => {
  const run = session();
  await run(PREPARE);
  expect((await run(SHOW)).stdout).toBe(SHOWN);
  await run("(exit 7)");
  expect((await run("echo $?")).stdout).toBe("7\n");
  expect((await session()("echo $PWD $A")).stdout).toBe("/workspace\n");
  expect((await fresh("echo $PWD $A")).stdout).toBe("/workspace\n");
});

test.each([
  ["exit", "echo FAIL >&2; exit 1", {}, { exitCode: 1, stderr: "FAIL\n", shellExited: true }],
  ["set -e", "set -e; grep x /dev/null; echo no", {}, { exitCode: 1, stdout: "", shellExited: true }],
  ["a timeout", "sleep 911", { timeoutMs: 100 }, { timedOut: true }],
  ["a timeout in a loop of builtins", "while :; do :; done", { timeoutMs: 100 }, { timedOut: true }],
])("the state outlasts %s, even that of the same command", async (_name, command, more, expected) => {
  for (const commands of [[PREPARE, command], [`${PREPARE}; ${command}`]]) {
    const run = session();
    for (const each of commands.slice(0, -1)) await run(each);
    expect(await run(commands.at(-1), more)).toMatchObject(expected);
    expect(await run(`false; ${SHOW}`)).toMatchObject({ stdout: SHOWN, stderr: "" });
  }
});

test("the state outlasts a shell that ignores signals and has to be killed", async () => {
  const run = session();
  await run("cd /tmp; x=kept");
  expect((await run("trap '' TERM INT; while :; do :; done", { timeoutMs: 100 })).timedOut).toBe(true);
  expect((await run("echo $PWD $x")).stdout).toBe("/tmp kept\n");
});

test("onShellExit: reset begins again from the session's own options", async () => {
  await api.call("createSession", { id: "resets", cwd: "/usr", env: { OWN: "1" } });
  const run = (command) => api.exec({ command, session: "resets", onShellExit: "reset" });
  await run("cd /tmp; export A=1; exit 3");
  expect((await run("echo $PWD $OWN $A")).stdout).toBe("/usr 1\n");
});

test("a timeout spares what earlier commands left running, and deleting the session does not", async () => {
  const run = session();
  await run("sleep 912 &");
  await run("sleep 913", { timeoutMs: 50 });
  expect([count("sleep 912"), count("sleep 913")]).toEqual([1, 0]);
  const cutOff = run("sleep 914").catch((error) => error.code);
  await until(() => count("sleep 914") === 1);
  await api.call("deleteSession", { id: run.id });
  expect([await cutOff, count("sleep 91[24]")]).toEqual(["SESSION_DESTROYED", 0]);
});

test("a call's cwd and env are undone, however it ends", async () => {
  const run = session();
  await run("cd /usr; cd /tmp; A=plain");
  for (const [ending, more] of [
    ["", {}],
    ["exit 1", {}],
    ["sleep 915", { timeoutMs: 100 }],
  ]) {
    const result = await run(`echo "$PWD $A $B"; cd /; ${ending}`, {
      cwd: "/etc",
      env: { A: "it's $(x)", B: "new" },
      ...more,
    });
    expect(result.stdout).toBe("/etc it's $(x) new\n");
    expect((await run("echo $PWD $OLDPWD $A ${B-unset}; printenv A")).stdout).toBe("/tmp /usr plain unset\n");
  }
  await expect(run("true", { cwd: "nowhere" })).rejects.toMatchObject({ code: "INVALID_CWD" });
});

test("tracing and traps show the user's commands alone", async () => {
  const run = session();
  await run("set -x");
  expect((await run("echo hi", { cwd: "/tmp", env: { A: "1" } })).stderr).toBe("++ echo hi\n");
  expect((await run("exit 2")).stderr).toBe("++ exit 2\n");
  await run("set +x; trap 'echo before' DEBUG; trap 'echo failed' ERR; trap 'echo bye' EXIT");
  expect((await run("trap - DEBUG")).stdout).toBe("before\n");
  expect((await run("false")).stdout).toBe("failed\n");
  expect((await run("trap")).stdout).toBe("trap -- 'echo bye' EXIT\ntrap -- 'echo failed' ERR\n");
  expect((await run("exit")).stdout).toBe("bye\n");
  expect((await session()("declare -F; set; alias; ls /proc/self/fd")).stdout).not.toMatch(/sandloft|\/proc\/\d|^9$/im);
});

test("commands queue in order, while file calls and processes do not wait", async () => {
  const run = session();
  await run("cd /etc; x=1; g() { echo g$x; }");
  const controller = new AbortController();
  const long = run("sleep 916", {}, { signal: controller.signal });
  await until(() => count("sleep 916") === 1);
  const queued = run("x=2; echo queued");
  expect((await api.call("stat", { path: "passwd", session: run.id })).path).toBe("/etc/passwd");
  await api.call("updateSession", { id: run.id, env: { LATE: "yes" } });
  const { id } = await api.call("startProcess", { command: "g; echo $PWD $LATE; x=3", session: run.id });
  await api.call("waitForProcess", { id });
  expect((await api.call("processLogs", { id })).stdout).toBe("g1\n/etc yes\n");
  controller.abort();
  await long;
  expect((await queued).stdout).toBe("queued\n");
  expect((await run("echo $x $LATE")).stdout).toBe("2 yes\n");
});

test("a session's name is taken once", async () => {
  await api.call("createSession", { id: "a/b c" });
  await expect(api.call("createSession", { id: "a/b c" })).rejects.toMatchObject({ code: "SESSION_ALREADY_EXISTS" });
  await api.call("deleteSession", { id: "a/b c" });
  await expect(api.call("deleteSession", { id: "a/b c" })).rejects.toMatchObject({ code: "SESSION_NOT_FOUND" });
});
