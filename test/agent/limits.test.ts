// The limits of docs/limits.md that are kept by the agent and by the store: each at its value, and past it.
import { afterEach, expect, jest, test } from "bun:test";
import { once } from "node:events";
import { linkSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { writeFile } from "../../container/agent/files/write.ts";
import { Sampler } from "../../container/agent/metrics.ts";
import { hashOf } from "../../src/protocol/codec.ts";
import { LIMITS, MiB } from "../../src/protocol/limits.ts";
import { ManifestReader } from "../../src/protocol/manifest-reader.ts";
import { HEADER } from "../../src/protocol/wire.ts";
import { api, fresh, growthDuring, ORIGIN, request, scratch, TOKEN, until } from "./agent.ts";
import { diffOf, Workspace } from "./workspace.ts";

afterEach(() => void jest.useRealTimers());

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

test("a JSON reply just under its limit is read, and one far over is refused", async () => {
  const path = scratch() + `/${"d".repeat(250)}`.repeat(15);
  mkdirSync(path, { recursive: true });
  writeFileSync(`${path}/0`, "");
  const list = () => api.call("listDirectory", { path });
  const fitting = Math.floor((0.99 * LIMITS.replyBytes) / JSON.stringify((await list()).entries).length);
  for (let i = 1; i < fitting; i++) linkSync(`${path}/0`, `${path}/${i}`);
  expect((await list()).entries).toHaveLength(fitting);
  for (let i = fitting; i < 2 * fitting; i++) linkSync(`${path}/0`, `${path}/${i}`);
  await expect(list()).rejects.toThrow("over 30 MiB");
}, 30_000);

test("byte stdin goes with the largest env and the longest command", async () => {
  const value = "語".repeat(Math.floor(LIMITS.envBytes / 12) - 10);
  const env = { A: value, B: value, C: value, D: value };
  const command = `cat; printf %s "$A$B$C$D" | wc -c #`.padEnd(LIMITS.argumentBytes, "%");
  const { stdout } = await fresh(command, { env }, { stdin: Buffer.from("bytes ") });
  expect(stdout).toBe(`bytes ${12 * value.length}\n`);
});

test("a path of the most characters gets the file system's own answer", async () => {
  const path = scratch() + `/${"語".repeat(80)}`.repeat(16);
  await api.call("writeFile", { path }, { body: "deep" });
  expect(await new Response((await api.download({ path })).body).text()).toBe("deep");
  // Linux counts its 4,096 in bytes.
  await expect(api.download({ path: path.padEnd(LIMITS.pathLength, "語") })).rejects.toThrow(/too long/i);
});

test("128 KB of headers reach a user's server, on a WebSocket's handshake too", async () => {
  const cookie = `a=${"b".repeat(128_000)}`;
  const script = `Bun.serve({ port: 8126, websocket: { open: (socket) => socket.send(socket.data), message() {} },
    fetch(request, server) {
      const data = String(request.headers.get("cookie").length);
      if (!server.upgrade(request, { data })) return new Response(data, { headers: { "x-long": "c".repeat(128000) } });
    } })`;
  const { id } = await api.call("startProcess", { argv: ["bun", "--max-http-header-size=200000", "-e", script] });
  const headers = { cookie, [HEADER.target]: JSON.stringify({ port: 8126, host: "app.test", waitMs: 4000 }) };
  const response = await request("/", { headers });
  expect([await response.text(), response.headers.get("x-long")?.length]).toEqual([String(cookie.length), 128_000]);
  const socket = new WebSocket(ORIGIN.replace("http", "ws"), { headers: { ...headers, [HEADER.token]: TOKEN } });
  expect((await once(socket, "message"))[0].data).toBe(String(cookie.length));
  socket.close();
  await api.call("killProcess", { id });
});

test("a tunnel to a port that is not reading holds its sender back, and loses nothing", async () => {
  const server = createServer({ pauseOnConnect: true }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const socket = new WebSocket(`${ORIGIN.replace("http", "ws")}/tunnel/${server.address().port}`, {
    headers: { [HEADER.token]: TOKEN },
  });
  const [[peer]] = await Promise.all([once(server, "connection"), once(socket, "open")]);
  server.close();
  for (let i = 0; i < 128; i++) socket.send(Buffer.alloc(MiB));
  await Bun.sleep(500);
  expect(socket.bufferedAmount).toBeGreaterThan(64 * MiB);
  let received = 0;
  for await (const bytes of peer) {
    received += bytes.length;
    if (received === 128 * MiB) break;
  }
  expect(received).toBe(128 * MiB);
}, 60_000);

test("the largest output is whole as JSON, though it takes six times the room, and the agent never holds it", async () => {
  const { stdout, stdoutBase64, truncated } = await api
    .send("exec", { command: "yes 語😀 | head -c 1000001" })
    .then((reply) => reply.json());
  const bytes = Buffer.from("語😀\n".repeat(125_001)).subarray(0, 1_000_001);
  expect([stdout === bytes.toString(), stdoutBase64 === bytes.toBase64(), truncated]).toEqual([true, true, false]);
  let length = 0;
  const growth = await growthDuring(async () => {
    for await (const piece of (await api.send("exec", { command: `head -c ${LIMITS.outputBytes} /dev/zero` })).body)
      length += piece.length;
  });
  expect([length > 6 * LIMITS.outputBytes, growth < 100]).toEqual([true, true]);
}, 60_000);

test("a listing or a diff under deep paths stops at its bytes", async () => {
  const workspace = new Workspace();
  await workspace.save();
  const empty = workspace.tree();
  const deep = `${workspace.root}/${`${"d".repeat(250)}/`.repeat(15)}`;
  mkdirSync(deep, { recursive: true });
  for (let i = 0; i < 8500; i++) writeFileSync(deep + i, "");
  await expect(api.call("listDirectory", { path: deep })).rejects.toThrow("over 30 MiB");
  await workspace.save();
  const changes = diffOf(empty, workspace.tree());
  expect([changes.truncated, Math.round(JSON.stringify(changes).length / MiB)]).toEqual([true, LIMITS.diffBytes / MiB]);
  workspace.close();
}, 60_000);

test("an upload in parts may pause for just under an hour, and is then cleared away", async () => {
  const directory = scratch();
  const part = (offset) =>
    writeFile(`${directory}/file`, new Request(ORIGIN, { method: "PUT", body: "x" }), {
      upload: "u",
      offset,
      more: true,
    });
  jest.useFakeTimers();
  for (const offset of [0, 1, 2]) {
    expect(await part(offset)).toBe(offset + 1);
    jest.advanceTimersByTime(3_599_000);
  }
  jest.advanceTimersByTime(1000);
  jest.useRealTimers();
  await until(() => readdirSync(directory).length === 0);
  await expect(part(3)).rejects.toMatchObject({ code: "UPLOAD_LOST" });
});

test("metrics keep the last hour of samples, and add the present", () => {
  jest.useFakeTimers();
  const sampler = new Sampler();
  jest.advanceTimersByTime(2 * 3_600_000);
  const { samples } = sampler;
  expect(samples).toHaveLength(LIMITS.metricSamples + 1);
  expect(Date.parse(samples.at(-1).at) - Date.parse(samples[0].at)).toBe(3_595_000);
}, 30_000);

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
    INSERT INTO sandloft_checkpoints SELECT NULL, 'cp_' || i, NULL, 'manual', 1, 0, NULL FROM n`);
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
  ["versionEntries", (n) => ({ lines: n, bytes: 0 })],
  ["manifestBytes", (n) => ({ lines: 0, bytes: n })],
])("a manifest may reach its %s, and no more", (name, amounts) => {
  const reader = new ManifestReader(["/workspace"]);
  reader.append(amounts(LIMITS[name]));
  expect(() => reader.append(amounts(1))).toThrow(String(LIMITS[name]));
});
