// A deploy over release 0.1.0, with that release's own Worker, objects and agent. The tests are its steps, in order.

import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { Sandbox as E2b } from "e2b";
import { build } from "esbuild";
import { extract } from "tar";
import { afterAll, expect, test } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";

const dir = "test/e2e/released/.wrangler/0.1.0";
mkdirSync(dir, { recursive: true });
extract({ file: "test/fixtures/release-0.1.0-source.tar.gz", cwd: dir, sync: true });
writeFileSync(`${dir}/src/dashboard/built.ts`, 'export const SCRIPT = "", STYLE = "";');
await build({
  entryPoints: [`${dir}/container/agent/main.ts`],
  outfile: `${dir}/agent.js`,
  bundle: true,
  format: "esm",
  platform: "node",
  external: ["bun", "bun:*"],
});

const { origin, stop } = await startWrangler("test/e2e/released/wrangler.toml");
const client = new Sandloft({ url: origin, apiKey: API_KEY });
const e2bOptions = { apiUrl: origin, sandboxUrl: origin, apiKey: API_KEY, validateApiKey: false, domain: "localhost" };
const { Sandloft: ReleasedClient } = await import(resolve(dir, "src/sdk/client.ts"));
const released = new ReleasedClient({ url: origin, apiKey: API_KEY });
const stored = {};
const [running, sleeper] = [client.sandbox("running"), client.sandbox("sleeper")];
afterAll(async () => {
  for await (const { id } of client.list()) await client.sandbox(id).destroy();
  await stop();
});

const deploy = async (what) => expect((await fetch(`${origin}/deploy/${what}`)).status).toBe(200);
const sh = async (box, command) => (await box.exec(command)).stdout;
const FILES = `find . -mindepth 1 ! -name '*.tmp' -printf '%p %y %m %n %l %T@\\n' | LC_ALL=C sort; cksum file random holes /data/file`;
/** Only this release's agent shortens the host's name. */
const agentOf = async (box) => ((await sh(box, "hostname")) === "sandbox\n" ? "new" : "old");

test("the release leaves a running sandbox, and a sleeper with a snapshot", async () => {
  await client.create({ id: "running" });
  await running.startProcess("sleep 9999", { id: "job" });
  await running.writeFile("file", "one");
  await client.create({ id: "sleeper", keepSystem: true });
  // Bun would obey these two, if it were let.
  await sh(sleeper, `echo installed >/opt/mine; echo FROM_FILE=1 >.env; echo 'preload = ["./absent.js"]' >bunfig.toml`);
  expect([await agentOf(running), (await sleeper.sleep()).system]).toEqual(["old", expect.any(Object)]);
});

test("the release stores one of everything, through its own client", async () => {
  await released.api.call("createVolume", { name: "data" });
  const box = await released.create({
    id: "all",
    env: { A: "a" },
    labels: { team: "red" },
    budgetUsd: 3,
    exclude: ["*.tmp"],
    volumes: [{ name: "data", path: "/data" }],
    network: { allow: ["api.test"], secrets: { TOKEN: { value: "the-real-value", hosts: ["api.test"] } } },
  });
  await sh(
    box,
    `mkdir -p d/empty; echo one >file; ln file hard; ln -s file soft; chmod 751 d; touch $'\\xff' left.tmp
    head -c 3M /dev/urandom >random; truncate -s 9M holes; echo shared >/data/file`,
  );
  await box.checkpoint("first");
  await released.api.call("createTemplate", { name: "base", sandbox: "all" });
  await box.fork({ id: "copy", volumes: [] });
  await sh(box, "echo two >file");
  await box.api.call("createContext", { id: "kept", language: "javascript" });
  stored.service = await box.startService({ name: "web", command: "python3 -m http.server 8000", port: 8000 });
  stored.preview = await box.exposePort(9000);
  stored.token = (await box.createToken({ scopes: ["read"] })).token;
  stored.files = await sh(box, FILES);
  stored.info = await box.sleep();
  stored.usage = await box.usage();
  expect(stored.files).toContain("./holes");
});

test("a new Worker serves its objects, E2B's calls too", async () => {
  await deploy("worker");
  expect(await running.readText("file")).toBe("one");
  const [a, again, b] = await Promise.all(["a", "a", "b"].map((key) => client.create({}, key)));
  expect([a.id === again.id, a.id === b.id]).toEqual([true, false]);
  await Promise.all([a.destroy(), b.destroy()]);
  const box = await E2b.create({ ...e2bOptions, metadata: { made: "between" } });
  const connected = await E2b.connect(box.sandboxId, e2bOptions);
  expect((await connected.commands.run("echo $E2B_SANDBOX")).stdout).toBe("true\n");
  expect((await E2b.list(e2bOptions).nextItems()).map(({ sandboxId }) => sandboxId)).toEqual([box.sandboxId]);
  await deploy(`object/${box.sandboxId}`);
  expect((await E2b.getInfo(box.sandboxId, e2bOptions)).metadata).toEqual({ made: "between" });
  await box.kill();
});

test("doctor --full fails on the image that lacks this release's mends", async () => {
  const env = { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY };
  const args = ["scripts/sandloft.ts", "doctor", "--full", "--only", "guest", "streams"];
  const { code, stdout } = await promisify(execFile)(process.execPath, args, { env }).catch((error) => error);
  expect([code, stdout]).toEqual([
    1,
    expect.stringMatching(/^FAIL +guest +Its host name has 64 characters.*^ok +streams/ms),
  ]);
});

test("forks and templates keep their files between old objects and new, either way", async () => {
  await deploy("object/new-fork");
  await deploy("object/-template:new");
  await running.fork({ id: "new-fork" });
  await client.api.call("createTemplate", { name: "new", sandbox: "running" });
  await client.api.call("createTemplate", { name: "old", sandbox: "new-fork" });
  await client.sandbox("new-fork").fork({ id: "old-fork" });
  await deploy("object/new-from-old");
  await client.create({ id: "new-from-old", from: "old" });
  await client.create({ id: "old-from-new", from: "new" });
  for (const id of ["new-fork", "old-fork", "new-from-old", "old-from-new"]) {
    expect(await client.sandbox(id).readText("file"), id).toBe("one");
    await client.sandbox(id).destroy();
  }
});

test("a new object goes on with the old agent, which keeps its processes, and says that its image is older", async () => {
  for (const what of ["image", "object/running", "object/sleeper", "object/registry"]) await deploy(what);
  await running.checkpoint("c");
  await running.writeFile("file", "two");
  await running.restore("c");
  expect([await running.readText("file"), await agentOf(running)]).toEqual(["one", "old"]);
  expect([(await running.api.call("getProcess", { id: "job" })).status, (await running.info()).imageOutdated]).toEqual([
    "running",
    true,
  ]);
  expect(await running.upgrade()).not.toHaveProperty("imageOutdated");
  expect([await running.readText("file"), await agentOf(running)]).toEqual(["one", "new"]);
});

test("a sleeper wakes with this release's agent and all that it had installed, until it is moved", async () => {
  for (const _ of ["from the old snapshot", "from one of that"]) {
    expect(
      await sh(sleeper, "cat /opt/mine; ls /old-image /dev/cmd-ran; env | grep -c 'BUN_\\|LOADER\\|FROM_FILE'"),
    ).toBe("installed\n/dev/cmd-ran\n/old-image\n0\n");
    expect((await sleeper.runCode("const n: number = 6; n * 7", { language: "typescript" })).results[0].text).toBe(
      "42",
    );
    expect([await agentOf(sleeper), (await sleeper.sleep()).imageOutdated]).toEqual(["new", true]);
  }
  expect(await sleeper.upgrade()).toMatchObject({ state: "asleep", system: null });
  expect(await sh(sleeper, "cat .env; ls /opt/mine /old-image")).toBe("FROM_FILE=1\n");
});

test("the release's client opens all of that with this code", async () => {
  for (const name of ["all", "copy", "-template:base", "-volume:data", "-catalog", "from-base"])
    await deploy(`object/${name}`);
  const box = released.sandbox("all");
  const { location: _, ...info } = stored.info;
  expect(await box.info()).toMatchObject({ ...info, mounts: [] });
  expect((await box.usage()).costUsd).toBeGreaterThanOrEqual(stored.usage.costUsd);
  expect(await Array.fromAsync(released.list({ labels: { team: "red" } }))).toMatchObject([
    { id: "copy" },
    { id: "all" },
  ]);
  expect(await new ReleasedClient({ url: origin, apiKey: stored.token }).sandbox("all").readText("file")).toBe("two\n");
  expect([await sh(box, FILES), await agentOf(box)]).toEqual([stored.files, "new"]);
  expect(await sh(box, 'echo $A; test -n "$TOKEN" && echo $TOKEN | grep -c real')).toBe("a\n0\n");
  expect((await box.runCode("6 * 7", { context: "kept" })).results[0].text).toBe("42");
  expect((await box.api.call("listServices", {})).services).toMatchObject([{ name: "web", url: stored.service.url }]);
  expect((await box.exposePort(9000)).url).toBe(stored.preview.url);
  expect((await box.diff("first")).changed).toContain("/workspace/file");
  await box.restore("first");
  const fromTemplate = await released.create({ id: "from-base", from: "base" });
  for (const each of [box, released.sandbox("copy"), fromTemplate]) {
    expect([await each.readText("file"), (await each.api.call("verify", {})).problems]).toEqual(["one\n", []]);
  }
});
