// The limits of docs/limits.md that are kept by the agent and by the store: each at its value, and past it.
import { expect, test } from "bun:test";
import { linkSync, rmSync, writeFileSync } from "node:fs";
import { hashOf } from "../../src/protocol/codec.ts";
import { LIMITS } from "../../src/protocol/limits.ts";
import { ManifestReader } from "../../src/protocol/manifest-reader.ts";
import { api, fresh, scratch } from "./agent.ts";
import { Workspace } from "./workspace.ts";

test("a listing has as many entries as is stated, and is refused with one more", async () => {
  const path = scratch();
  // Links are quicker to make than files, and one file can have 65,000.
  for (let i = 0; i < LIMITS.listEntries; i++) {
    if (i % 50_000 === 0) writeFileSync(`${path}/${i}`, "");
    else linkSync(`${path}/${i - (i % 50_000)}`, `${path}/${i}`);
  }
  expect((await api.call("listDirectory", { path })).entries).toHaveLength(LIMITS.listEntries);
  writeFileSync(`${path}/more`, "");
  await expect(api.call("listDirectory", { path })).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
  rmSync(path, { recursive: true });
}, 60_000);

test("only the latest finished processes are remembered", async () => {
  for (let i = 0; i < LIMITS.finishedProcesses + 10; i++) {
    await api.call("startProcess", { id: `brief-${i}`, argv: ["true"] });
    await api.call("waitForProcess", { id: `brief-${i}` });
  }
  const last = await api.call("startProcess", { argv: ["sleep", "999"] });
  const finished = (await api.call("listProcesses", {})).processes.filter(({ status }) => status !== "running");
  expect([finished.length, finished[0].id]).toEqual([LIMITS.finishedProcesses, "brief-10"]);
  await api.call("killProcess", { id: last.id, signal: "KILL" });
}, 30_000);

test("ifSha256 holds for a file at its limit, and a larger one is left alone", async () => {
  const path = `${scratch()}/file`;
  const replace = (size) => {
    writeFileSync(path, Buffer.alloc(size));
    return api.call("writeFile", { path, ifSha256: hashOf(Buffer.alloc(size)) }, { body: "new" });
  };
  expect((await replace(LIMITS.jsonBytes)).size).toBe(3);
  await expect(replace(LIMITS.jsonBytes + 1)).rejects.toThrow("at most 8 MiB");
  expect((await fresh(`wc -c <${path}`)).stdout).toBe(`${LIMITS.jsonBytes + 1}\n`);
});

test("a store takes as many checkpoints as is stated, and automatic ones give way", async () => {
  const { store, db } = new Workspace();
  db.sqlite.run(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${LIMITS.checkpoints - 1})
    INSERT INTO sandloft_checkpoints SELECT NULL, 'cp_' || i, NULL, 'manual', 1, 0 FROM n`);
  store.checkpoints.add(1, "manual");
  expect(() => store.checkpoints.add(1, "manual")).toThrow(String(LIMITS.checkpoints));
  const automatic = Array.from({ length: LIMITS.automaticCheckpoints + 5 }, () => store.checkpoints.add(1, "exec"));
  expect(store.checkpoints.list().slice(LIMITS.checkpoints)).toEqual(automatic.slice(5));
});

test("a version of too many chunks is refused, and the head stays", async () => {
  const workspace = new Workspace();
  workspace.sh("echo text >file");
  await workspace.save();
  const { store, head } = workspace;
  const commit = (chunks) =>
    store.commit(
      { ...head, data: Array(chunks - head.manifest.length).fill(head.data[0]) },
      store.versions.head.digest,
    );
  const { number } = commit(LIMITS.versionChunks);
  expect(() => commit(LIMITS.versionChunks + 1)).toThrow(String(LIMITS.versionChunks));
  expect(store.versions.head.number).toBe(number);
}, 30_000);

test.each([
  ["versionEntries", (n) => [n, 0]],
  ["manifestBytes", (n) => [0, n]],
])("a manifest may reach its %s, and no more", (name, amounts) => {
  const reader = new ManifestReader(["/workspace"]);
  reader.skip(reader.position, ...amounts(LIMITS[name]));
  expect(() => reader.skip(reader.position, ...amounts(1))).toThrow(String(LIMITS[name]));
});
