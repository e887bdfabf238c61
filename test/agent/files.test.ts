import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { api, fresh, growthDuring, request, scratch, until } from "./agent.ts";

const write = (path, body, more = {}) => api.call("writeFile", { path, ...more }, { body });
const read = async (path) => Buffer.from(await new Response((await api.download({ path })).body).arrayBuffer());
const codeOf = (call) =>
  call.then(
    () => "no error",
    ({ code }) => code,
  );

test.each(["a b", 'it\'s "q"', "line\nbreak", "-rf", "日本🙂.txt", "a+b&c=%41#?", "$(touch x)", "back\\slash"])(
  "the name %j works in every call",
  async (name) => {
    const dir = scratch();
    const bytes = Buffer.from([0xef, 0xbb, 0xbf, 0, 13, 10, 0xff]);
    await write(`${dir}/${name}/${name}`, bytes);
    expect(await read(`${dir}/${name}/${name}`)).toEqual(bytes);
    const { entries } = await api.call("listDirectory", { path: dir, recursive: true });
    expect(entries.map((entry) => [entry.name, entry.type])).toEqual([
      [name, "directory"],
      [name, "file"],
    ]);
    await api.call("move", { from: `${dir}/${name}/${name}`, to: `${dir}/x${name}` });
    await api.call("deleteFile", { path: `${dir}/${name}`, recursive: true });
    expect(fs.readdirSync(dir)).toEqual([`x${name}`]);
  },
);

test("a write keeps the mode and goes through a link, and one that breaks off changes nothing", async () => {
  const dir = scratch();
  await write(`${dir}/real`, "old", { mode: "750" });
  fs.symlinkSync("real", `${dir}/link`);
  await write(`${dir}/link`, "new");
  expect([fs.readlinkSync(`${dir}/link`), fs.statSync(`${dir}/real`).mode & 0o777]).toEqual(["real", 0o750]);

  const controller = new AbortController();
  const body = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from("half")) });
  const upload = request(`/files?path=${dir}/real`, { method: "PUT", body, signal: controller.signal }).catch(() => {});
  await until(() => fs.readdirSync(dir).length === 3);
  expect((await api.call("listDirectory", { path: dir })).entries).toHaveLength(2);
  controller.abort();
  await upload;
  await until(() => fs.readdirSync(dir).length === 2);
  expect(fs.readFileSync(`${dir}/real`, "utf8")).toBe("new");
});

test("a large file streams both ways in little memory", async () => {
  const path = `${scratch()}/big`;
  let left = 600;
  const piece = Buffer.alloc(2 ** 20, 1);
  const body = () => new ReadableStream({ pull: (stream) => (left-- > 0 ? stream.enqueue(piece) : stream.close()) });
  const growth = await growthDuring(async () => {
    expect((await write(path, body())).size).toBe(600 * 2 ** 20);
    let size = 0;
    for await (const bytes of (await api.download({ path })).body) size += bytes.length;
    left = 600;
    expect((await fresh("sleep 1; wc -c", {}, { stdin: body() })).stdout).toBe(`${size}\n`);
  });
  expect(growth).toBeLessThan(200);
  fs.rmSync(path);
}, 60_000);

test("ranges, special files and mistakes get their own answers", async () => {
  const dir = scratch();
  await write(`${dir}/f`, "0123456789");
  const ranged = (range) => request(`/files?path=${dir}/f`, { headers: { range } });
  for (const [range, text] of [
    ["bytes=2-4", "234"],
    ["bytes=7-", "789"],
    ["bytes=-2", "89"],
    ["bytes=8-99", "89"],
  ]) {
    expect(await (await ranged(range)).text()).toBe(text);
  }
  expect((await ranged("bytes=10-")).status).toBe(416);
  expect((await read("/proc/version")).toString()).toStartWith("Linux");
  await write("/etc/hosts", fs.readFileSync("/etc/hosts"));
  await fresh(`mkfifo ${dir}/fifo; ln -s loop ${dir}/loop`);
  const calls = {
    FILE_NOT_FOUND: [read(`${dir}/no`), api.call("move", { from: `${dir}/f`, to: `${dir}/no/f` })],
    IS_DIRECTORY: [read(dir), write(dir, "x"), api.call("deleteFile", { path: dir })],
    NOT_DIRECTORY: [write(`${dir}/f/x`, "x"), api.call("listDirectory", { path: `${dir}/f` })],
    NOT_REGULAR_FILE: [read(`${dir}/fifo`), read("/dev/zero"), write(`${dir}/fifo`, "x")],
    TOO_MANY_LINKS: [read(`${dir}/loop`), write(`${dir}/loop`, "x")],
    NAME_TOO_LONG: [write(`${dir}/${"n".repeat(300)}`, "x")],
    NO_SPACE: [write("/dev/full", "x")],
    FILE_EXISTS: [api.call("makeDirectory", { path: dir })],
  };
  const codes = await Promise.all(Object.values(calls).map((all) => Promise.all(all.map(codeOf))));
  expect(codes).toEqual(Object.entries(calls).map(([code, all]) => all.map(() => code)));
});

test("a move acts as mv does, across file systems too", async () => {
  const dir = scratch();
  await write(`${dir}/d/f`, "x");
  expect((await api.call("move", { from: `${dir}/d`, to: "/dev/shm" })).path).toBe("/dev/shm/d");
  expect([fs.readFileSync("/dev/shm/d/f", "utf8"), fs.readdirSync(dir)]).toEqual(["x", []]);
});

test.each([undefined, "gzip", "zstd", "lz4"])("an archive (%s) carries a tree whole", async (compress) => {
  const [from, to] = [scratch(), scratch()];
  await fresh("mkdir -p empty a/b; echo x > a/b/f; chmod 751 a/b/f; ln -s a/b l; ln a/b/f h; touch $'\\xff' ./-x", {
    cwd: from,
  });
  const { body } = await api.send("readArchive", { path: from, compress });
  await api.call("writeArchive", { path: `${to}/new` }, { body });
  const listing = async (cwd) =>
    (await fresh("find . -mindepth 1 -printf '%p %M %n %l\\n' | sort | base64", { cwd })).stdout;
  expect(await listing(`${to}/new`)).toBe(await listing(from));
});

test("a bad archive is refused, and with `replace` harms nothing", async () => {
  const dir = scratch();
  await write(`${dir}/keep`, "x".repeat(100_000));
  const whole = await (await api.send("readArchive", { path: dir })).bytes();
  for (const body of [Buffer.from("hello"), Buffer.alloc(5000, 65), whole.subarray(0, 50_000)]) {
    expect(await codeOf(api.call("writeArchive", { path: dir, replace: true }, { body }))).toBe("INVALID_ARCHIVE");
  }
  expect([fs.readdirSync(dir), fs.statSync(`${dir}/keep`).size]).toEqual([["keep"], 100_000]);
});

test("a watch names each kind of change, in new directories too, and skips what is excluded", async () => {
  const dir = scratch();
  const watch = await api.subscribe("watch", { path: dir });
  await fresh(
    "mkdir -p node_modules/x; touch node_modules/x/y; mkdir d; sleep 0.05; echo 1 > d/a; mv d/a d/b; rm d/b",
    { cwd: dir },
  );
  await write(`${dir}/w`, "1");
  await write(`${dir}/w`, "2");
  await fresh(`mv ${dir} ${dir}.gone`);
  const seen = [];
  for await (const event of watch)
    seen.push(event.eventType ? `${event.eventType} ${event.path.slice(dir.length + 1)}` : event.type);
  expect(seen.join(", ")).toBe(
    "watching, create d, create d/a, modify d/a, move_from d/a, move_to d/b, delete d/b, create w, modify w, modify w, stopped",
  );
});

test("checkChanges tells unchanged from changed from unknown", async () => {
  const path = scratch();
  const check = (since) => api.call("checkChanges", { path, since, include: ["*.ts"] });
  const { version } = await check();
  await write(`${path}/a.js`, "");
  expect((await check(version)).status).toBe("unchanged");
  await write(`${path}/a.ts`, "");
  expect((await check(version)).status).toBe("changed");
  expect(await check("other:boot:0")).toMatchObject({ status: "resync", reason: "restarted" });
});

test("a clone works with credentials, which reach no error or file", async () => {
  const dir = scratch();
  const identity = "-c user.name=t -c user.email=t@example.com";
  await fresh(
    `git init -qb main r; cd r; echo x > f; git add f; git ${identity} commit -qm m; git branch dev; git update-server-info`,
    { cwd: dir },
  );
  using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch({ url, headers }) {
      if (headers.get("authorization") !== `Basic ${btoa("me:s3cret@/")}`) {
        return new Response(null, { status: 401, headers: { "www-authenticate": "Basic" } });
      }
      const file = Bun.file(new URL(url).pathname.replace("/repo.git", `${dir}/r/.git`));
      return (await file.exists()) ? new Response(file) : new Response(null, { status: 404 });
    },
  });
  const url = (secret, name = "repo") => `http://me:${secret}@127.0.0.1:${server.port}/${name}.git`;
  const clone = await api.call("gitClone", { url: url("s3cret%40%2F"), branch: "dev", path: `${dir}/c` });
  expect(clone).toEqual({ url: `http://127.0.0.1:${server.port}/repo.git`, branch: "dev", path: `${dir}/c` });
  expect((await fresh("cat f; grep -r s3cret .", { cwd: `${dir}/c` })).stdout).toBe("x\n");

  for (const [code, input] of [
    ["GIT_AUTH_FAILED", { url: url("s3cret-wrong") }],
    ["GIT_REPOSITORY_NOT_FOUND", { url: url("s3cret%40%2F", "other") }],
    ["GIT_BRANCH_NOT_FOUND", { url: url("s3cret%40%2F"), branch: "nope" }],
    ["GIT_NETWORK_ERROR", { url: "http://me:s3cret@127.0.0.1:1/r.git" }],
    ["GIT_NETWORK_ERROR", { url: "http://me:s3cret/x@127.0.0.1:1/r.git" }],
    ["INVALID_GIT_URL", { url: "--upload-pack=touch s3cret" }],
  ]) {
    const error = await api.call("gitClone", { ...input, path: `${dir}/e` }).catch((failure) => failure);
    expect(error.code).toBe(code);
    expect(JSON.stringify([error.message, error.context])).not.toContain("s3cret");
  }
});
