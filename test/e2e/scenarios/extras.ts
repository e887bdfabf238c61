import assert from "node:assert/strict";
import { switchPort } from "@cloudflare/containers";
import { Editor, Shell } from "../../../src/faces/compat/openai.ts";
import {
  BackupNotFoundError,
  ProcessReadyTimeoutError,
  proxyToSandbox,
  SandboxSecurityError,
  SessionTerminatedError,
  ValidationFailedError,
} from "../../../src/index.ts";
import { eventsOf, fails, like, scenario } from "../worker/scenario.ts";

async function serve(box, port) {
  await box.startProcess(
    `bun -e 'Bun.serve({ port: ${port}, fetch: (r) => new Response("${port} " + new URL(r.url).pathname) })'`,
  );
  await box.waitForPort({ portToCheck: port });
}

scenario("tunnels are previews, and a request may choose its port unless it comes by one", async ({ own, env }) => {
  const box = own();
  like(await box.tunnels.list(), []);
  for (const port of [4500, 4501]) await serve(box, port);
  const [quick, named] = [await box.tunnels.get(4500), await box.tunnels.get(4501, { name: "web" })];
  assert.deepEqual([await box.tunnels.get(4500), await box.tunnels.list()], [quick, [quick, named]]);
  like(named, { url: `https://${named.hostname}`, name: "web", createdAt: /^20/ });
  await fails(box.tunnels.get(4501), ValidationFailedError, { message: /other options/ });
  for (const refused of [box.tunnels.get(80), box.tunnels.get(4502, { name: "A.b" })])
    await fails(refused, SandboxSecurityError);

  const textOf = async (reply) => (await reply).text();
  const plain = new Request("http://app.example/a");
  like(
    [await textOf(box.fetch(switchPort(plain, 4500))), await textOf(box.fetch("http://app.example/proxy/4501/a"))],
    ["4500 /a", "4501 /proxy/4501/a"],
  );
  like((await box.fetch(switchPort(plain, 47653))).status, 400);
  like(
    await textOf(proxyToSandbox(switchPort(new Request(`${quick.url}/proxy/4501/`), 4501), env)),
    "4500 /proxy/4501/",
  );

  await box.stop();
  like(await box.tunnels.list(), [{ port: 4501 }]);
  for (let i = 0; i < 2; i++) await box.tunnels.destroy(named);
  like(await box.tunnels.list(), []);
});

scenario("the shell and the editor for OpenAI's tools", async ({ box, dir }) => {
  const editor = new Editor(box, dir);
  like(await editor.createFile({ path: "src/a.txt", diff: "+one\n+two\n" }), {
    status: "completed",
    output: "Created src/a.txt",
  });
  await editor.updateFile({ path: `${dir}/src/a.txt`, diff: "@@\n one\n-two\n+three\n" });
  const shell = new Shell(box);
  const { output } = await shell.run({
    commands: [`cat ${dir}/src/a.txt; false`, "echo began; sleep 9", "echo never"],
    timeoutMs: 1000,
  });
  like(output, [
    { stdout: "one\nthree", outcome: { type: "exit", exitCode: 1 } },
    { stdout: /began/, outcome: { type: "timeout" } },
  ]);
  await assert.rejects(editor.deleteFile({ path: "../other" }), /outside/);
  await editor.deleteFile({ path: "src/a.txt" });
  like(
    [editor.results.map(({ status }) => status), shell.results[1].exitCode],
    [["completed", "completed", "failed", "completed"], null],
  );
  like((await box.exists(`${dir}/src/a.txt`)).exists, false);
});

scenario("errors have their facts as properties", async ({ box }) => {
  const process = await box.startProcess("sleep 9");
  await fails(process.waitForLog("never", 50), ProcessReadyTimeoutError, {
    processId: process.id,
    command: "sleep 9",
    condition: /never/,
    timeout: 50,
  });
  await process.kill();
  const session = await box.createSession();
  await fails(session.exec("exit 3"), SessionTerminatedError, { sessionId: session.id, command: "exit 3" });
  const backupId = crypto.randomUUID();
  await fails(box.restoreBackup({ id: backupId, dir: "/workspace" }), BackupNotFoundError, { backupId });
});

scenario("a refusal names the option that was passed, and a log's events name their session", async ({ box }) => {
  for (const [call, message] of [
    [() => box.exec("true", { timeout: -1 }), /^timeout:/],
    [() => box.createSession({ commandTimeoutMs: -1 }), /^commandTimeoutMs:/],
    [() => box.startProcess("true", { processId: ".." }), /^processId:/],
    [() => box.gitCheckout("https://a.example/b", { targetDir: "\0" }), /^targetDir:/],
    [() => box.runCode("1", { envVars: { "a b": "" } }), /^envVars:/],
    [() => box.moveFile("a", ""), /^destinationPath:/],
  ])
    await fails(call(), ValidationFailedError, { message });
  const session = await box.createSession();
  const events = await eventsOf(box.streamProcessLogs((await session.startProcess("echo a")).id));
  like(
    events,
    ["process_info", "stdout", "exit"].map((type) => ({ type, sessionId: session.id })),
  );
});

scenario("sleep() gives the sandbox as it then is", async ({ own }) => {
  const box = own();
  like(await box.sleep(), null);
  await box.exec("true");
  like(await box.sleep(), { state: "asleep" });
});
