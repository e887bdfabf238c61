import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { origin, test } from "./client.ts";

const run = promisify(execFile);

test("a sleeper gives a patch of any size, by path, in pages, and restores one file", async ({ create }) => {
  const box = await create({ persist: ["/workspace", "/root"] });
  await box.sh("mkdir -p repo/src; cd repo; echo dist >.gitignore; echo 1 | tee src/a src/b >~/note");
  await box.post("/checkpoints", { name: "start" });
  const blob = randomBytes(5e6);
  await box.write("repo/blob", blob);
  await box.sh("cd repo; mkdir dist; echo 2 | tee src/a src/b dist/out >~/note");
  await box.post("/sleep");
  const diff = (query) => box.get(`/diff?from=start&${query}`);
  expect(await diff("gitignore=true&path=repo&limit=2")).toMatchObject({
    added: ["/workspace/repo/blob"],
    changed: ["/workspace/repo/src/a"],
    counts: { added: 1, changed: 2, removed: 0, ignored: 2 },
    ignoredIn: ["/workspace/repo/dist"],
    cursor: expect.any(String),
  });
  expect([await diff("format=patch&path=repo/src/a"), await diff("format=patch&path=~")]).toEqual([
    expect.stringMatching(/^diff --git a\/repo\/src\/a b\/repo\/src\/a\n.*-1\n\+2\n$/s),
    expect.stringContaining("+++ b/note"),
  ]);
  const folder = fs.mkdtempSync(`${tmpdir()}/sandloft-patch-`);
  fs.writeFileSync(`${folder}.patch`, await diff("format=patch&gitignore=true&relativeTo=repo"));
  await run("bash", ["-ec", `mkdir src; echo 1 | tee src/a src/b; git apply ${folder}.patch; rm ${folder}.patch`], {
    cwd: folder,
  });
  expect([fs.readdirSync(folder), fs.readFileSync(`${folder}/blob`).equals(blob)]).toEqual([["blob", "src"], true]);
  fs.rmSync(folder, { recursive: true });
  for (const [query, code] of [
    ["path=/etc", "NOT_PERSISTED"],
    ["format=patch&limit=1", "VALIDATION_FAILED"],
    ["format=patch&relativeTo=typo", "NOT_DIRECTORY"],
  ])
    await expect(diff(query)).rejects.toMatchObject({ code });
  await expect(box.get("/diff?from=never")).rejects.toThrow(
    /^There is no checkpoint "never". None has that name or ID.$/,
  );

  const { undo } = await box.post("/checkpoints/start/restore", { paths: ["repo/src/a", "~/note"] });
  expect([await box.read("~/note"), await box.state()]).toEqual(["1\n", "asleep"]);
  expect(await box.sh("cat repo/src/*")).toBe("1\n2\n");
  await box.post(`/checkpoints/${undo.id}/restore`, { paths: ["/workspace/repo/src"] });
  expect(await box.sh("cat repo/src/* ~/note")).toBe("2\n2\n1\n");
  await box.expectSoundStore();
});

test("a merge lands beside a busy database, for the paths that both keep", async ({ create, named }) => {
  const box = await create({ persist: ["/workspace", "/srv"] });
  await box.sh("seq 9 >a; echo ours >/srv/only; mkdir cache; echo ours >cache/x");
  const fork = named((await box.post("/fork", { persist: ["/workspace"], exclude: ["cache"] })).id);
  await fork.sh("sed -i 9s/9/nine/ a; rm -r cache; mkdir many; touch many/{1..3000}; head -c 20M /dev/urandom >big");
  const script =
    "import sqlite3\nd = sqlite3.connect('db', isolation_level=None)\nd.execute('create table t(n)')\nfor n in range(1, 10**9):\n  d.execute('insert into t values (?)', (n,))\n  print(n, flush=True)";
  const { id } = await box.post("/processes", { argv: ["python3", "-c", script] });
  await box.post(`/processes/${id}/wait`, { log: "20\n" });
  await box.sh("sed -i 1s/1/one/ a");
  const { changes, stopped, undo } = await box.post("/merge", { from: fork.id });
  expect([changes.counts, stopped]).toEqual([{ added: 3002, changed: 1, removed: 0, ignored: 0 }, []]);
  expect(await box.post(`/processes/${id}/kill`)).toMatchObject({ wasRunning: true });
  expect(
    await box.sh(
      "sqlite3 db 'pragma integrity_check; select count(*) = max(n) from t'; sed -n '1p;$p' a; cat /srv/only cache/x",
    ),
  ).toBe("ok\n1\none\nnine\nours\nours\n");
  expect(await box.sh("cksum big")).toBe(await fork.sh("cksum big"));

  await fork.sh("sed -i 1s/1/uno/ a; touch more");
  await expect(box.post("/merge", { from: fork.id })).rejects.toMatchObject({
    status: 409,
    code: "MERGE_CONFLICT",
    context: { paths: ["/workspace/a"] },
  });
  expect((await box.exec("test -e more")).exitCode).toBe(1);
  await fork.post("/checkpoints/base/restore", { paths: ["a"] });
  expect((await box.post("/merge", { from: fork.id })).changes.added).toEqual(["/workspace/more"]);
  await fork.post("/checkpoints", { name: "base" });
  await fork.sh("touch later");
  expect([(await fork.get("/diff?from=base")).added, (await fork.get("/checkpoints")).checkpoints.length]).toEqual([
    ["/workspace/later"],
    2,
  ]);

  await fork.destroy();
  await box.post("/sleep");
  expect(await box.sh("ls many | wc -l; wc -c <big")).toBe("3000\n20971520\n");
  await box.post(`/checkpoints/${undo.id}/restore`);
  expect(await box.sh("ls -d many big 2>/dev/null; tail -1 a")).toBe("9\n");
  await box.expectSoundStore();
});

test("a download has its file's name, and a sandbox with no network says so", async ({ create }) => {
  const box = await create({ network: "none", expiresAt: "1h" });
  await box.write('d/résumé "1".txt', "x");
  const nameOf = async (path) => (await box.send("GET", path)).headers.get("content-disposition");
  const names = async () => [
    await nameOf(`/files?path=${encodeURIComponent('d/résumé "1".txt')}`),
    await nameOf("/archive?path=d/"),
  ];
  const wanted = [
    `attachment; filename="r_sum_ _1_.txt"; filename*=UTF-8''r%C3%A9sum%C3%A9%20%221%22.txt`,
    'attachment; filename="d.tar"',
  ];
  expect(await names()).toEqual(wanted);
  expect(await box.sh("curl -s http://example.com")).toContain("has no network");
  const { expiresAt } = await box.post("/sleep");
  expect([await names(), Math.round((Date.parse(expiresAt) - Date.now()) / 600_000)]).toEqual([wanted, 6]);
});

test("the example tries three fixes, merges the one that passes, and prints a patch that applies", async () => {
  const env = { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY };
  const folder = fs.mkdtempSync(`${tmpdir()}/sandloft-example-`);
  fs.cpSync("examples/best-of-three/project", folder, { recursive: true });
  const passes = () =>
    run(process.execPath, ["--test"], { cwd: folder }).then(
      () => true,
      () => false,
    );
  expect(await passes()).toBe(false);
  const { stdout, stderr } = await run(process.execPath, ["examples/best-of-three/run.mjs"], { env });
  expect(stderr.match(/passes|fails/g).sort()).toEqual(["fails", "fails", "passes"]);
  fs.writeFileSync(`${folder}/fix.patch`, stdout);
  await run("git", ["apply", "fix.patch"], { cwd: folder });
  expect(await passes()).toBe(true);
  fs.rmSync(folder, { recursive: true });
});
