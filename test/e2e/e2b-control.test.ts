import { AuthenticationError, Sandbox, SandboxNotFoundError, Secret, Template } from "e2b";
import { expect, onTestFinished } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { Box, call, origin, test, unique, until, visit } from "./client.ts";
import { create, stdoutOf } from "./e2b-client.ts";
import { SECRET } from "./sites.ts";

const secondsLeft = async (box) => Math.round(((await box.getInfo()).endAt - Date.now()) / 10_000) * 10;
const raw = async (method, path, body) =>
  (await fetch(origin + path, { method, body, headers: { "x-api-key": API_KEY } })).json();

test("a sandbox is created, described, listed, timed and killed, and shows in our own API", async ({ named }) => {
  const metadata = { run: unique(), "a&b": "c=d 日+%" };
  const options = { metadata, timeoutMs: 100_000, idempotencyKey: unique() };
  const box = await create(options, Sandbox);
  const second = await create({ metadata: { run: metadata.run } });
  expect((await Sandbox.create(options)).sandboxId).toBe(box.sandboxId);
  expect(await box.getInfo()).toMatchObject({
    templateId: "base",
    metadata,
    state: "running",
    cpuCount: 1,
    memoryMB: 4096,
    lifecycle: { onTimeout: "kill", autoResume: false },
  });
  expect(await new Box(box.sandboxId).get()).toMatchObject({
    labels: metadata,
    persist: ["/workspace", "/home/user"],
    keepSystem: true,
  });

  const ids = async (query, more) =>
    (await Sandbox.list({ query: { metadata: { run: metadata.run }, ...query }, ...more }).nextItems()).map(
      ({ sandboxId }) => sandboxId,
    );
  expect([await ids({ metadata }), await ids({ template: "base" }), await ids({ state: ["paused"] })]).toEqual([
    [box.sandboxId],
    [box.sandboxId],
    [],
  ]);
  expect([await ids({}, { order: "asc" }), await ids({ startedAfter: (await second.getInfo()).startedAt })]).toEqual([
    [box.sandboxId, second.sandboxId],
    [second.sandboxId],
  ]);
  const pages = Sandbox.list({ query: { metadata: { run: metadata.run } }, limit: 1 });
  expect([await pages.nextItems(), pages.hasNext, await pages.nextItems(), pages.hasNext]).toMatchObject([
    [{ sandboxId: second.sandboxId }],
    true,
    [{ sandboxId: box.sandboxId }],
    false,
  ]);

  await box.connect({ timeoutMs: 20_000 });
  expect(await secondsLeft(box)).toBe(100);
  await (await Sandbox.connect(box.sandboxId, { timeoutMs: 200_000 })).files.exists("/");
  expect(await secondsLeft(box)).toBe(200);
  expect((await box.getMetrics()).at(-1)).toMatchObject({
    cpuCount: 1,
    memTotal: 4 * 2 ** 30,
    memUsed: expect.any(Number),
    diskUsed: expect.any(Number),
  });
  expect(await box.getMetrics({ end: new Date(1000) })).toEqual([]);

  // What only the Python SDK reads, by the paths of its older releases.
  expect(await raw("POST", `/sandboxes/${box.sandboxId}/connect`, "{}")).toMatchObject({
    clientID: "sandloft",
    templateID: "base",
  });
  expect(await raw("GET", `/sandboxes/${box.sandboxId}`)).toMatchObject({ diskSizeMB: 8000, volumeMounts: [] });
  expect((await raw("GET", `/sandboxes/${box.sandboxId}/metrics`))[0].timestampUnix).toBeGreaterThan(1e9);

  await box.setTimeout(1000);
  await until(async () => !(await box.isRunning()));
  expect([await box.kill(), await second.kill()]).toEqual([false, true]);
  for (const call of [() => box.getInfo(), () => box.connect(), () => box.setTimeout(1000), () => box.pause()])
    await expect(call()).rejects.toThrow(SandboxNotFoundError);
  for (const call of [() => box.commands.run("true"), () => box.files.read("a"), () => box.files.list("/")])
    await expect(call()).rejects.toMatchObject({ name: "SandboxNotRunningError" });

  const ours = named("a".repeat(20));
  await ours.tap("configure", {});
  expect([
    await Sandbox.kill(ours.id),
    (await visit(`http://8000-${ours.id}.localhost/`)).status,
    await ours.state(),
  ]).toEqual([false, 502, "asleep"]);
});

test("three rounds of pause and resume keep every line, and the system", async () => {
  const box = await create({}, Sandbox);
  for (const line of [1, 2, 3]) {
    await box.commands.run(`echo ${line} >>lines; echo ${line} | sudo tee -a /opt/lines`);
    expect([await box.pause(), await box.betaPause(), await box.isRunning(), (await box.getInfo()).state]).toEqual([
      true,
      false,
      false,
      "paused",
    ]);
    await expect(box.files.read("lines")).rejects.toMatchObject({ name: "SandboxNotRunningError" });
    await box.connect();
  }
  expect(await stdoutOf(box, "cat lines /opt/lines")).toBe("1\n2\n3\n".repeat(2));
});

test("a write just before an auto-pause is kept, and a call resumes it", async () => {
  const box = await create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await box.runCode("x = 1");
  await box.setTimeout(1000);
  await box.files.write("last", "words");
  await until(async () => (await box.getInfo()).state === "paused");
  expect(await box.files.read("last")).toBe("words");
  expect((await box.runCode("x")).text).toBe("1");
  expect(await secondsLeft(box)).toBe(300);
});

test("a pause that cannot save is an error, and leaves the sandbox running under a timeout", async () => {
  const box = await create({}, Sandbox);
  await new Box(box.sandboxId).patch({ storageQuota: 2 ** 20 });
  await box.commands.run("head -c 3M /dev/urandom >big");
  await expect(box.pause()).rejects.toThrow("quota");
  expect(await new Box(box.sandboxId).get()).toMatchObject({ state: "running", expiresAt: expect.any(String) });
});

test("a template of our own API gives an E2B sandbox its files, and both directories are kept", async ({
  create: createOurs,
}) => {
  const [source, name] = [await createOurs(), unique()];
  await source.write("file", "from the template");
  await call("POST", "/templates", { name, sandbox: source.id });
  const box = await Sandbox.create(name);
  onTestFinished(async () => void (await box.kill()));
  expect(await box.files.read("/workspace/file")).toBe("from the template");
  expect((await new Box(box.sandboxId).get()).persist).toEqual(["/workspace", "/home/user"]);
});

test("snapshots and forks start from the same disk, and go their own way", async () => {
  const box = await create({ envs: { A: "a" } }, Sandbox);
  await box.commands.run("echo home >file; echo system | sudo tee /opt/file");
  const name = unique("snap");
  const { snapshotId, names } = await box.createSnapshot({ name });
  expect([await box.listSnapshots().nextItems(), await Template.exists(name), await Template.exists("absent")]).toEqual(
    [[{ snapshotId, names }], true, false],
  );
  const copies = [await create({ template: snapshotId }, Sandbox), ...(await box.fork({ count: 2 }))];
  onTestFinished(async () => void (await Promise.all(copies.map((copy) => copy.kill()))));
  expect([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)]).toEqual([true, false]);
  for (const copy of copies)
    expect(await stdoutOf(copy, "cat file /opt/file; echo $A $E2B_SANDBOX_ID; rm file")).toBe(
      `home\nsystem\na ${copy.sandboxId}\n`,
    );
  expect(await box.files.exists("file")).toBe(true);
});

test("getHost reaches a port, behind the traffic token if asked, and network rules hold", async () => {
  const rules = { "api.test": [{ transform: { headers: { Authorization: `Bearer ${SECRET}` } } }] };
  const network = {
    allowPublicTraffic: false,
    maskRequestHost: "masked:${PORT}",
    denyOut: ["0.0.0.0/0"],
    allowOut: ["api.test"],
    rules,
  };
  const box = await create({ network }, Sandbox);
  const url = `http://${box.getHost(3000)}/`;
  const headers = { "e2b-traffic-access-token": box.trafficAccessToken };
  const asVisitor = { headers: { authorization: `Bearer ${box.trafficAccessToken}` } };
  expect((await new Box(box.sandboxId).send("POST", "/exec", { command: "true" }, asVisitor)).status).toBe(403);
  expect(JSON.parse((await visit(url, { headers })).text)).toMatchObject({
    code: 502,
    message: "The sandbox is running but port is not open",
    port: 3000,
  });
  await box.commands.run(`bun -e 'Bun.serve({ port: 3000, fetch: (r) => new Response(r.headers.get("host")) })'`, {
    background: true,
  });
  await until(async () => (await visit(url, { headers })).text === "masked:3000");
  expect((await visit(url)).status).toBe(403);
  expect((await visit(`http://${box.getHost(49983)}/health`)).status).toBe(204);

  const statuses = () =>
    stdoutOf(box, "curl -s -w '%{http_code} ' -o /dev/null https://api.test -o /dev/null https://b.test");
  expect(await statuses()).toBe("200 403 ");
  expect(JSON.stringify(await box.getInfo())).not.toContain(SECRET);
  await box.updateNetwork({ denyOut: ["0.0.0.0/0"], allowOut: ["b.test"] });
  expect([await statuses(), (await box.getInfo()).network.allowOut]).toEqual(["403 200 ", ["b.test"]]);
});

test("a container that dies during a command or a cell is an error", async () => {
  const box = await create();
  const command = await box.commands.run("sleep 99", { background: true });
  const cell = box.runCode("print(1); import time; time.sleep(99)", { onStdout: () => new Box(box.sandboxId).kill() });
  await expect(cell).rejects.toThrow("killed");
  await expect(command.wait()).rejects.toThrow("lost");
});

test("what cannot be honoured is refused, and a wrong key too", async () => {
  for (const [options, message] of [
    [{ lifecycle: { onTimeout: { action: "pause", mode: "full" } } }, "memory"],
    [{ network: { denyOut: ["203.0.113.1"] } }, "203.0.113.1"],
    [{ network: { denyOut: ["0.0.0.0/0"], allowOut: ["203.0.113.0/24"] } }, "host name"],
    [{ network: { dnsServers: ["203.0.113.1"] } }, "dnsServers"],
    [{ template: "absent" }, "not found"],
    [{ mcp: {} }, "mcp"],
  ])
    await expect(Sandbox.create(options)).rejects.toThrow(message);
  await expect(Sandbox.create({ apiKey: "e2b_00" })).rejects.toThrow(AuthenticationError);
  await expect(Secret.create("s", "v")).rejects.toThrow("does not implement");
});
