// Template builds and volumes, through E2B's own SDK.
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Sandbox, Template, Volume, waitForPort } from "e2b";
import { expect, onTestFinished, test } from "vitest";
import { origin } from "./client.ts";
import { create, stdoutOf } from "./e2b-client.ts";
import { newTenant } from "./tenant.ts";

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "sandloft-context-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

const namesOf = async (client) =>
  (await client.api.call("listTemplates", {})).templates.flatMap(({ name, shared }) => (shared ? [] : name));

test("a build copies, runs and starts as its steps say, and sandboxes begin as its last user", async () => {
  const { key: apiKey } = await newTenant();
  const fileContextPath = folderWith({
    "site/index.html": "hello",
    "site/deep/é b": "odd",
    "a.txt": "a",
    "b.txt": "b",
    "run.sh": "echo ran",
  });
  symlinkSync("a.txt", join(fileContextPath, "link"));
  const template = Template({ fileContextPath })
    .fromBaseImage()
    .runCmd("echo $(whoami) $PWD >first")
    .copy("*.txt", "texts/")
    .copy("run.sh", "/usr/local/bin/greet", { user: "root", mode: 0o755 })
    .setUser("builder")
    .setWorkdir("/srv/app")
    .copy("site", ".")
    .copy("link", "moved")
    .setEnvs({ WHO: "world", PATH: "/opt/own:$PATH" })
    .runCmd("touch /etc/by-root", { user: "root" })
    .runCmd("echo $WHO $(whoami) | tee made")
    .setStartCmd("sleep 1; python3 -m http.server 8000", waitForPort(8000));
  const logs = [];
  await Template.build(template, "My-App", { apiKey, onBuildLogs: ({ message }) => logs.push(message) });
  expect(logs).toContain("world builder");

  const sandbox = await Sandbox.create("my-app", { apiKey });
  const look =
    "curl -s localhost:8000/; echo; whoami; cat made deep/*; readlink moved; greet; stat -c %U deep /etc/by-root";
  expect(await stdoutOf(sandbox, look)).toBe("hello\nbuilder\nworld builder\nodda.txt\nran\nbuilder\nroot\n");
  expect(await stdoutOf(sandbox, "cat first texts/*", { user: "user", cwd: "/home/user" })).toBe("user /home/user\nab");
  await sandbox.pause();
  expect(await stdoutOf(await sandbox.connect(), "curl -s localhost:8000/")).toBe("hello");

  await Template.build(Template().fromTemplate("my-app").runCmd("[[ $PATH = /opt/own:* ]] && touch more"), "derived", {
    apiKey,
  });
  expect(await stdoutOf(await Sandbox.create("derived", { apiKey }), "stat -c %U more; curl -s localhost:8000/")).toBe(
    "builder\nhello",
  );
}, 240_000);

test("tags stay with their builds, a failure leaves the last good one, and what no tag needs goes", async () => {
  const [{ key: apiKey, client }, other] = [await newTenant(), await newTenant()];
  const saying = (word) => Template().fromPythonImage("3").runCmd(`echo ${word} $RANDOM$RANDOM >word`);
  const wordOf = async (name) => (await Sandbox.create(name, { apiKey })).files.read("word");
  const first = await Template.build(saying("one"), "app:v1", { apiKey });
  expect(await Template.assignTags("app:v1", ["prod", "default"], { apiKey })).toEqual({
    buildId: first.buildId,
    tags: ["prod", "default"],
  });
  const one = await wordOf("app");
  await Template.build(saying("one"), "app:same", { apiKey });
  await Template.build(saying("two"), "app:v1", { apiKey });
  await expect(Template.build(saying("three").runCmd("exit 7"), "app:v1", { apiKey })).rejects.toThrow(
    /^Step 2 .*code 7/,
  );
  expect([await wordOf("app:same"), await wordOf("team/app:prod"), await wordOf("app:v1")]).toEqual([
    one,
    one,
    expect.stringMatching(/^two/),
  ]);

  await Template.removeTags("app", ["v1", "same"], { apiKey });
  await expect(Template.removeTags("app", "default", { apiKey })).rejects.toThrow("400");
  expect((await Template.getTags("app", { apiKey })).map(({ tag }) => tag)).toEqual(["default", "prod"]);
  const exists = (name, key = apiKey) => Template.exists(name, { apiKey: key });
  expect([await exists("app"), await exists("app:v1"), await exists("app", other.key), await namesOf(client)]).toEqual([
    true,
    false,
    false,
    [expect.stringMatching(/^app\./)],
  ]);
  await expect(Template.getBuildStatus(first, { apiKey: other.key })).rejects.toThrow("no such build");
  await fetch(`${origin}/templates/app`, { method: "DELETE", headers: { "x-api-key": apiKey } });
  expect([await exists("app"), await namesOf(client)]).toEqual([false, []]);
}, 240_000);

test("builds and snapshots share their names, a build follows its base, and a base goes with its last user", async () => {
  const { key: apiKey, client } = await newTenant();
  const build = (template, name) => Template.build(template, name, { apiKey });
  const box = await create({ apiKey });
  const snapshotWith = async (text) => {
    await box.files.write("file", text);
    await box.createSnapshot({ name: "ground" });
    await build(Template().fromTemplate("ground").runCmd("true"), "parent");
  };
  await snapshotWith("old");
  await Sandbox.deleteSnapshot("ground", { apiKey });
  await snapshotWith("new");
  expect(await (await create({ template: "parent", apiKey })).files.read("file")).toBe("new");
  await expect(box.createSnapshot({ name: "parent" })).rejects.toThrow("name of a build");
  await expect(build(Template().fromBaseImage(), "ground")).rejects.toThrow("name of a snapshot");

  await build(Template().fromTemplate("parent").runCmd("true"), "child");
  for (const name of ["parent", "child"]) await Sandbox.deleteSnapshot(name, { apiKey });
  expect(await namesOf(client)).toEqual(["ground"]);
});

test("a build that cannot be honoured says why, and an upload needs its own pass", async () => {
  const { key: apiKey } = await newTenant();
  const build = (template, more) => Template.build(template, "refused", { apiKey, ...more });
  await expect(build(Template().fromUbuntuImage("22.04"))).rejects.toThrow("as the image ubuntu-22-04");
  await expect(build(Template().fromBaseImage(), { cpuCount: 8 })).rejects.toThrow("4 CPUs");
  const fileContextPath = folderWith({ big: randomBytes(6 << 20) });
  await expect(build(Template({ fileContextPath }).fromBaseImage().copy("big", "/big"))).rejects.toThrow(/upload/i);
  const { url } = await (
    await fetch(`${origin}/templates/a/files/${"a".repeat(64)}`, { headers: { "x-api-key": apiKey } })
  ).json();
  for (const forged of [url.replace("aaaa?", "aaab?"), url.replace(/\.[^.]*$/, "."), url.split("?")[0]])
    expect((await fetch(forged, { method: "PUT", body: "x" })).status).toBe(401);

  await build(Template().fromBaseImage().setStartCmd("echo broken >&2; exit 1", waitForPort(1234)));
  await expect(Sandbox.create("refused", { apiKey })).rejects.toThrow(/keeps failing: broken/);
  expect(await Sandbox.list({ apiKey }).nextItems()).toEqual([]);
});

test("a volume's files are the same by its API and in a sandbox, running or paused", async () => {
  const [{ key: apiKey }, other] = [await newTenant(), await newTenant()];
  const volume = await Volume.create("My-Data", { apiKey });
  await expect(Volume.create("My-Data", { apiKey })).rejects.toThrow("already");
  expect(await Volume.list({ apiKey })).toEqual([{ volumeId: volume.volumeId, name: "My-Data" }]);

  await expect(volume.writeFile("/a/b $(c).txt", "x", { force: false })).rejects.toThrow(/not found/i);
  expect(await volume.writeFile("/a/b $(c).txt", "héllo", { force: true })).toMatchObject({
    name: "b $(c).txt",
    path: "/a/b $(c).txt",
    type: "file",
    size: 6,
    mode: 0o666,
    uid: 9090,
  });
  await expect(volume.makeDir("/a")).rejects.toThrow("exists");
  expect(await volume.makeDir("/own", { uid: 1, gid: 2, mode: 0o750 })).toMatchObject({
    type: "directory",
    uid: 1,
    gid: 2,
    mode: 0o750,
  });
  expect(await volume.updateMetadata("/own", { gid: 0 })).toMatchObject({ uid: 1, gid: 0, mode: 0o750 });
  const paths = async (depth) => (await volume.list("/", { depth })).map(({ path }) => path).sort();
  expect([await paths(1), await paths(2)]).toEqual([
    ["/a", "/own"],
    ["/a", "/a/b $(c).txt", "/own"],
  ]);

  const sandbox = await create({ apiKey, volumeMounts: { "/mnt/data": volume } });
  expect(await stdoutOf(sandbox, "cd /mnt/data; cat a/*; echo made >made; echo more >>a/b*; ln -s /etc out")).toBe(
    "héllo",
  );
  await volume.writeFile("/live", "live");
  expect([await volume.readFile("/made"), await sandbox.files.read("/mnt/data/live")]).toEqual(["made\n", "live"]);
  await expect(volume.readFile("/out/passwd")).rejects.toThrow("leads out");
  await volume.remove("/a");
  await sandbox.pause();
  expect([await volume.exists("/a"), await volume.readFile("/live")]).toEqual([false, "live"]);
  await expect(volume.writeFile("/later", "x")).rejects.toThrow("paused");
  await sandbox.kill();

  const twin = await Volume.create("My-Data", { apiKey: other.key });
  expect(await twin.list("/")).toEqual([]);
  const read = (token) =>
    fetch(`${origin}/volumecontent/${volume.volumeId}/file?path=/live`, {
      headers: { authorization: `Bearer ${token}` },
    });
  const forged = twin.token.replace(/[^.]*$/, volume.token.split(".").at(-1));
  expect([(await read(volume.token)).status, (await read(forged)).status]).toEqual([200, 401]);
  expect([
    await Volume.destroy(volume.volumeId, { apiKey }),
    await Volume.destroy(volume.volumeId, { apiKey }),
  ]).toEqual([true, false]);
  await Volume.create("My-Data", { apiKey });
  expect((await read(volume.token)).status).toBe(401);
}, 240_000);

test("cells and commands share files, bash is a language, charts and saved images come, and variables outlast a pause", async () => {
  const sandbox = await create();
  await sandbox.runCode("import os; os.mkdir('d'); open('d/f', 'w').write('cell '); x = 6");
  expect(await stdoutOf(sandbox, "echo command >>d/f; touch d/g; cat d/f")).toBe("cell command\n");
  expect((await sandbox.runCode("echo $A $PWD", { language: "bash", envs: { A: "a" } })).logs.stdout).toEqual([
    "a /home/user\n",
  ]);
  expect((await sandbox.runCode("from PIL import Image; Image.new('L', (1, 1)).save('i.png')")).results[0].png).toMatch(
    /^iVBOR/,
  );
  expect(
    (await sandbox.runCode("import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.show()")).results[0].chart,
  ).toMatchObject({
    type: "bar",
    elements: [{ label: "a", value: 2 }],
  });
  await sandbox.pause();
  expect(await (await sandbox.connect()).runCode("x * 7")).toMatchObject({ text: "42", logs: { stderr: [] } });
});
