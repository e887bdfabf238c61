import assert from "node:assert/strict";
import * as sandloft from "../../../src/index.ts";
import { count, eventsOf, fails, like, scenario, until } from "../worker/scenario.ts";

scenario("processes: a server is started, awaited, listed and killed", async ({ box }) => {
  const process = await box.startProcess("sleep 0.2; python3 -u -m http.server $PORT", {
    processId: "web",
    env: { PORT: "8101" },
    cwd: "/etc",
  });
  like(process, { id: "web", status: "running", sessionId: "sandbox-shared" });
  assert.ok(sandloft.isProcess(process) && process.startTime instanceof Date && process.pid > 1);
  await process.waitForPort(8101, { path: "/passwd", status: 200 });
  await process.waitForPort(8101, { mode: "tcp" });
  like(await process.waitForLog(/port (\d+)/), { line: /^Serving HTTP/, match: ["port 8101", "8101"] });
  like(await process.waitForLog("GET /passwd"), { line: /200/ });
  await fails(process.waitForPort(8101, { path: "/missing", timeout: 200 }), sandloft.ProcessReadyTimeoutError, {
    message: /did not become ready/,
    context: { processId: "web", timeout: 200 },
  });
  like(await (await box.listProcesses()).find(({ id }) => id === "web").getStatus(), "running");

  await process.kill();
  like(await box.getProcess("web"), { status: "killed", exitCode: 143 });
  like(await box.getProcessLogs("web"), { processId: "web", stdout: /^Serving/ });
  await fails(process.kill(), sandloft.CommandNotFoundError);
  await fails(box.killProcess("nobody"), sandloft.ProcessNotFoundError, { code: "PROCESS_NOT_FOUND", httpStatus: 404 });
  like(await box.getProcess("nobody"), null);
});

scenario("processes: any signal is delivered, and an early exit is an error", async ({ box }) => {
  const process = await box.startProcess("trap 'echo heard; exit 7' USR1; echo ready; sleep 961 & wait");
  like(process.id, /^proc_\d+_\w{6}$/);
  // Until it has become `sleep`, the child would miss the signal or run the trap.
  await until(async () => (await count(box, "sleep 961")) === 1);
  const waiting = fails(process.waitForLog("never"), sandloft.ProcessExitedBeforeReadyError, {
    context: { exitCode: 7 },
  });
  await process.kill("SIGUSR1");
  await waiting;
  like(
    [await process.waitForExit(), await process.getStatus(), await process.getLogs()],
    [{ exitCode: 7 }, "failed", { stdout: "ready\nheard\n" }],
  );
  like(await count(box, "sleep 961"), 0);
});

scenario("processes: an ID or a flag of the wrong type is read as its text", async ({ box }) => {
  like([await box.getProcess(123), await box.getProcess(undefined)], [null, null]);
  like(await box.listFiles("/etc/skel", { recursive: 0, includeHidden: 1 }), { count: 3 });
});

scenario("processes: logs are replayed and followed, to callbacks too", async ({ box }) => {
  const heard = [];
  const process = await box.startProcess("echo past; sleep 0.5; echo future >&2", {
    onStart: ({ status }) => heard.push(status),
    onOutput: (stream, data) => heard.push(`${stream} ${data}`),
    onExit: (code) => heard.push(code),
  });
  await process.waitForLog("past");
  like(await eventsOf(box.streamProcessLogs(process.id)), [
    { type: "process_info", processId: process.id },
    { type: "stdout", data: "past\n" },
    { type: "stderr", data: "future\n" },
    { type: "exit", exitCode: 0 },
  ]);
  await until(() => heard.length === 4);
  like(heard, ["running", "stdout past\n", "stderr future\n", 0]);
});

scenario("processes: killAllProcesses also ends what a command left behind", async ({ box }) => {
  await box.killAllProcesses();
  await box.startProcess("sleep 962");
  await box.exec("sleep 963 &");
  like([await box.killAllProcesses(), await count(box, "sleep 96[23]")], [2, 0]);
  assert.ok((await box.cleanupCompletedProcesses()) > 0);
  like(await box.listProcesses(), []);
});
