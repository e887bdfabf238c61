import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { call, eventsIn, test, unique } from "./client.ts";

test("checkpoints are listed, compared, restored, undone and deleted", async ({ create }) => {
  const box = await create();
  await box.sh("mkdir src; echo one >src/a; echo two >b; echo same >same; sleep 941 &");
  const [before, inode] = [await box.fingerprint({ times: false }), await box.sh("stat -c %i same")];
  const first = await box.post("/checkpoints", { name: "before / after" });
  await expect(box.post("/checkpoints", { name: first.name })).rejects.toMatchObject({ status: 409 });
  await box.sh("echo ONE >src/a; rm b; mkdir b; touch b/c same.new");
  const after = await box.fingerprint({ times: false });
  const changes = {
    added: ["/workspace/b/c", "/workspace/same.new"],
    changed: ["/workspace/b", "/workspace/src/a"],
    removed: [],
  };
  expect(await box.get(`/diff?from=${first.id}`)).toMatchObject(changes);

  const { undo } = await box.post(`/checkpoints/${encodeURIComponent(first.name)}/restore`);
  expect([
    await box.fingerprint({ times: false }),
    await box.sh("pgrep -xf 'sleep 941' >/dev/null && stat -c %i same"),
  ]).toEqual([before, inode]);
  expect(await box.get(`/diff?from=${undo.id}&to=${first.id}`)).toMatchObject({
    ...changes,
    added: [],
    removed: changes.added,
  });
  expect(await box.read("src/a", { checkpoint: undo.id })).toBe("ONE\n");

  await box.post("/sleep");
  await box.post(`/checkpoints/${undo.id}/restore`);
  expect(await box.state()).toBe("asleep");
  expect(await box.fingerprint({ times: false })).toBe(after);
  await box.call("DELETE", `/checkpoints/${first.id}`);
  expect((await box.get("/checkpoints")).checkpoints.map(({ kind }) => kind)).toEqual(["undo", "undo"]);
  await expect(box.post(`/checkpoints/${first.id}/restore`)).rejects.toMatchObject({
    status: 404,
    code: "CHECKPOINT_NOT_FOUND",
  });
  await box.expectSoundStore();
});

test("exec with checkpoint reports what the command changed, and that can be undone", async ({ create }) => {
  const box = await create();
  await box.write("precious", "work");
  const result = await box.exec("rm precious; touch junk; echo done; exit 2", { checkpoint: true });
  expect(result).toMatchObject({
    exitCode: 2,
    stdout: "done\n",
    changes: { added: ["/workspace/junk"], changed: [], removed: ["/workspace/precious"] },
  });
  await box.post(`/checkpoints/${result.checkpoint}/restore`);
  expect(await box.sh("ls; cat precious")).toBe("precious\nwork");
  const events = eventsIn(await (await box.stream("echo more >>precious", { checkpoint: true })).text());
  expect(events.slice(-2)).toMatchObject([
    { type: "exit" },
    { type: "changes", changes: { changed: ["/workspace/precious"] } },
  ]);
  await box.post("/save");
  expect(await box.post("/save")).toMatchObject({ uploadedBytes: 0 });
});

test("a fork of a runner, a sleeper or a checkpoint is independent, and outlives its source", async ({
  create,
  named,
}) => {
  const source = await create({ env: { A: "1" } });
  await source.sh("echo old >file; head -c 20M /dev/urandom >big");
  await source.post("/checkpoints", { name: "old" });
  await source.write("file", "new\n");
  const tree = await source.fingerprint();
  const running = named((await source.post("/fork")).id);
  await source.post("/sleep");
  const [sleeping, earlier] = [named(), named()];
  expect((await source.send("POST", "/fork", { id: sleeping.id })).status).toBe(201);
  await source.post("/fork", { id: earlier.id, checkpoint: "old", env: { A: "2" } });
  await expect(source.post("/fork", { id: earlier.id })).rejects.toMatchObject({ status: 409 });
  await expect(source.post("/fork", { id: source.id })).rejects.toMatchObject({ status: 409 });
  expect(await source.containers()).toEqual([]);
  await source.destroy();

  expect(await running.fingerprint()).toBe(tree);
  await running.sh("echo $A >file");
  await running.post("/save");
  expect([await running.read("file"), await sleeping.read("file"), await earlier.sh("cat file; echo $A")]).toEqual([
    "1\n",
    "new\n",
    "old\n2\n",
  ]);
  await sleeping.expectSoundStore();
});

test("a sleeper's files are listed, read and downloaded with no container", async ({ create }) => {
  const box = await create();
  await box.sh("mkdir -p d/empty; seq 500000 >d/numbers; ln -s d link; printf x >日本; chmod 751 日本");
  const ask = async () => [
    (await box.get("/dir?path=/workspace&recursive=true")).entries.map((entry) => ({
      ...entry,
      size: entry.type === "directory" || entry.size,
    })),
    await box.get("/stat?path=日本"),
    await box.read("link/../d/numbers"),
    await box.call("GET", "/files?path=d/numbers", undefined, { headers: { range: "bytes=-7" } }),
    await box.read("missing").catch(({ status, message }) => [status, message]),
    await box.read("d").catch(({ status, message }) => [status, message]),
    execFileSync("tar", ["-xO", "./numbers"], {
      input: await (await box.send("GET", "/archive?path=d")).bytes(),
      maxBuffer: 1e7,
    }).length,
  ];
  const awake = await ask();
  await box.post("/sleep");
  expect(await ask()).toEqual(awake);
  expect(await box.containers()).toEqual([]);
  expect(await box.read("/etc/debian_version")).toMatch(/^12/);
  expect(await box.state()).toBe("running");
});

test("persist and exclude change on a live sandbox", async ({ create }) => {
  const box = await create({ exclude: ["*.log"] });
  await box.sh("mkdir cache /data; touch a.log cache/x /data/y /tmp/z");
  await box.patch({ persist: ["/workspace", "/data"], exclude: ["cache/"] });
  await box.post("/sleep");
  expect(await box.sh("find /workspace /data /tmp -type f")).toBe("/workspace/a.log\n/data/y\n");
  await box.patch({ persist: [] });
  await box.post("/sleep");
  expect(await box.sh("find /workspace -type f; ls -d /data 2>&1 || true")).toMatch(/^ls: cannot access/);
});

test("a save past the quota harms no earlier version, and works again once there is room", async ({ create }) => {
  const box = await create({ storageQuota: 4 * 2 ** 20 });
  await box.sh("head -c 2M /dev/urandom >kept");
  await box.post("/checkpoints", { name: "good" });
  await box.sh("mkdir models; head -c 9M /dev/urandom >models/big");
  await expect(box.post("/save")).rejects.toMatchObject({
    status: 507,
    message: expect.stringMatching(/4194304 bytes.*\/workspace\/models \(9.4 MB\)/),
  });
  await box.expectSoundStore();
  await box.sh("rm -r models; head -c 1M /dev/urandom >more");
  expect((await box.post("/save")).storedBytes).toBeLessThan(3.1 * 2 ** 20);
  expect((await box.get()).unsavedSince).toBeUndefined();
});

test("keepSystem keeps installed packages, the store stays the truth, and a missing snapshot is reported", async ({
  create,
}) => {
  const box = await create({ keepSystem: true, image: "slim" });
  await box.sh("echo echo installed >/usr/local/bin/tool; chmod +x /usr/local/bin/tool; touch kept");
  await box.post("/checkpoints", { name: "early" });
  await box.sh("touch doomed");
  const { system } = await box.post("/sleep");
  expect(Date.parse(system.expiresAt) - Date.parse(system.takenAt)).toBe(30 * 86_400_000);
  await box.post("/checkpoints/early/restore");
  expect(await box.sh("tool; ls -I cmd.log")).toBe("installed\nkept\n");

  await box.post("/sleep");
  await box.editSaves(({ system }) => ({ system: { ...system, id: crypto.randomUUID() } }));
  expect(await box.exec("ls -I cmd.log; tool")).toMatchObject({ stdout: "kept\n", exitCode: 127 });
  expect(await box.eventTypes()).toContain("snapshot-missing");
  expect((await box.get()).system).toBe(null);
});

test("a template brings its files, settings and system, and outlives its source", async ({ create, named }) => {
  const name = unique();
  const source = await create({ keepSystem: true, env: { A: "1" }, labels: { not: "inherited" } });
  await source.sh("echo system >/opt/installed; echo files >file");
  expect(await call("POST", "/templates", { name, sandbox: source.id })).toMatchObject({
    name,
    system: { expiresAt: expect.any(String) },
  });
  await expect(call("POST", "/templates", { name, sandbox: source.id })).rejects.toMatchObject({ status: 409 });
  await expect(call("POST", "/templates", { name: unique(), sandbox: "nobody" })).rejects.toMatchObject({
    code: "SANDBOX_NOT_FOUND",
  });
  await source.destroy();

  const copy = await create({ from: name });
  expect((await call("GET", "/templates")).templates).toContainEqual({
    ...(await call("GET", `/templates/${name}`)),
    costUsd: expect.any(Number),
  });
  await call("DELETE", `/templates/${name}`);
  expect(await copy.sh("cat /opt/installed file; echo $A")).toBe("system\nfiles\n1\n");
  expect((await copy.get()).labels).toEqual({});
  const orphan = named();
  await expect(call("POST", "/sandboxes", { id: orphan.id, from: name })).rejects.toMatchObject({
    status: 404,
    code: "TEMPLATE_NOT_FOUND",
  });
  await orphan.expectNothingLeft();
});

test("a volume has one writer and any readers, and outlives them", async ({ create, named }) => {
  const { name } = await call("POST", "/volumes", { name: unique() });
  const writer = await create({ volumes: [{ name, path: "/workspace/shared" }] });
  await writer.sh("echo one >shared/file; head -c 5M /dev/urandom >shared/big; touch own");
  expect((await writer.post("/save")).storedBytes).toBeLessThan(10_000);

  const second = named();
  await expect(call("POST", "/sandboxes", { id: second.id, volumes: [{ name, path: "/v" }] })).rejects.toMatchObject({
    status: 409,
    message: expect.stringContaining(writer.id),
  });
  await second.expectNothingLeft();
  await expect(call("DELETE", `/volumes/${name}`)).rejects.toMatchObject({ status: 409 });

  const reader = await create({ volumes: [{ name, path: "/mnt/data", readOnly: true }] });
  await writer.write("shared/file", "two\n");
  await writer.post("/sleep");
  expect(await reader.read("/mnt/data/file")).toBe("one\n");
  await reader.post(`/volumes/${name}/refresh`);
  expect(await reader.read("/mnt/data/file")).toBe("two\n");
  expect(await call("GET", `/volumes/${name}`)).toMatchObject({ writer: writer.id, version: 3 });

  await writer.write("shared/file", "three\n");
  await writer.destroy();
  await reader.patch({ volumes: [{ name, path: "/v" }] });
  expect(await reader.sh("cat /v/file; ls -A /mnt/data 2>/dev/null; echo four >/v/file")).toBe("three\n");
  await expect(reader.patch({ volumes: [{ name, path: "/etc" }] })).rejects.toMatchObject({ code: "NOT_EMPTY" });
  await reader.patch({ volumes: [] });
  expect(await call("GET", `/volumes/${name}`)).toMatchObject({ writer: null });
  await reader.patch({ volumes: [{ name, path: "/again", readOnly: true }] });
  expect(await reader.read("/again/file")).toBe("four\n");
  await reader.patch({ volumes: [] });
  await call("DELETE", `/volumes/${name}`);
  expect((await call("GET", "/volumes")).volumes.map((volume) => volume.name)).not.toContain(name);
});

test("a read from a checkpoint starts from its session's directory", async ({ create }) => {
  const box = await create();
  await box.sh("mkdir in; echo outer >file; cd in; echo inner >file", { session: "s" });
  await box.post("/checkpoints", { name: "c" });
  expect(await box.read("file", { checkpoint: "c", session: "s" })).toBe("inner\n");
});
