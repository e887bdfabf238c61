// Files behave as they do on any machine: inodes, "~", and search.
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { api, fresh, scratch, session } from "./agent.ts";

const write = (path, body, more = {}) => api.call("writeFile", { path, ...more }, { body });
const textOf = (path) => fs.readFileSync(path, "utf8");
const start = async (command, cwd) => (await api.call("startProcess", { command, cwd })).id;
const printed = async (id) => (await api.call("processLogs", { id })).stdout;
const kill = (id) => api.call("killProcess", { id, signal: "KILL" });

test("node --watch restarts after every write", async () => {
  const dir = scratch();
  await write(`${dir}/app.js`, "console.log('run 0')");
  const id = await start("node --watch app.js", dir);
  for (let run = 0; run < 4; run++) {
    await api.call("waitForProcess", { id, log: { source: `run ${run}\\n.*Completed` }, timeoutMs: 15_000 });
    await write(`${dir}/app.js`, `console.log('run ${run + 1}')`);
  }
  expect(await printed(id)).toContain("run 3");
  await kill(id);
}, 60_000);

test("a write keeps the inode, its links, owner, mode and attributes, in one piece or in parts", async () => {
  const dir = scratch();
  await fresh(
    "echo 'a long first text' >a; ln a b; chown user a; chmod 4750 a; python3 -c \"import os; os.setxattr('a', 'user.k', b'v')\"",
    { cwd: dir },
  );
  const facts = async () =>
    (await fresh("stat -c '%i %h %U %a' a; python3 -c \"import os; print(os.listxattr('a'))\"; ls -A", { cwd: dir }))
      .stdout;
  const before = await facts();
  for (const content of ["short", "", "x".repeat(3e6)]) {
    await write(`${dir}/a`, content);
    expect(textOf(`${dir}/b`) === content).toBe(true);
  }
  await write(`${dir}/a`, "one ", { upload: "abcdefgh", offset: 0, more: true });
  await write(`${dir}/a`, "two", { upload: "abcdefgh", offset: 4 });
  expect([textOf(`${dir}/b`), await facts()]).toEqual(["one two", before]);
});

test("a reader never sees half of a file, however it reads", async () => {
  const dir = scratch();
  const contents = ["a".repeat(2e6), "b".repeat(1e6)];
  await write(`${dir}/f`, contents[0]);
  const { ino } = fs.statSync(`${dir}/f`);
  await write(
    `${dir}/read.py`,
    `import time\nprint("ready", flush=True)\nwhile True:\n  t = open("f").read()\n  print("whole" if t in ("a" * 2000000, "b" * 1000000) else "TORN", flush=True)\n  time.sleep(0.002)`,
  );
  const id = await start("python3 read.py", dir);
  await api.call("waitForProcess", { id, log: "ready" });
  for (let i = 0; i < 40; i++) await write(`${dir}/f`, contents[i % 2]);
  const seen = await printed(id);
  await kill(id);
  expect([seen.includes("whole"), seen.includes("TORN"), fs.statSync(`${dir}/f`).ino]).toEqual([true, false, ino]);

  const held = fs.openSync(`${dir}/f`, "r");
  await write(`${dir}/f`, "new");
  expect([fs.readFileSync(held).length, textOf(`${dir}/f`)]).toEqual([1e6, "new"]);
  fs.closeSync(held);
}, 60_000);

test("a running program, and a library that it has loaded, are replaced and not written over", async () => {
  const dir = scratch();
  await fresh(`echo 'int f() { return 7; }' >l.c; gcc -shared -fPIC l.c -o l.so; cp /bin/sleep nap`, { cwd: dir });
  const script =
    "import ctypes, os, time\nl = ctypes.CDLL('./l.so')\nprint('loaded', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint(l.f())";
  const [nap, user] = [await start("exec ./nap 30", dir), await start(`python3 -c "${script}"`, dir)];
  await api.call("waitForProcess", { id: user, log: "loaded" });
  for (const name of ["l.so", "nap", "go"]) await write(`${dir}/${name}`, "other");
  await api.call("waitForProcess", { id: user });
  expect([await printed(user), (await api.call("getProcess", { id: nap })).status, textOf(`${dir}/nap`)]).toEqual([
    "loaded\n7\n",
    "running",
    "other",
  ]);
  await kill(nap);
}, 60_000);

test('"~" is the home directory, unless there is a directory of that name, and is never deleted', async () => {
  expect((await write("~/.tilde-test", "x")).path).toBe("/root/.tilde-test");
  const run = session();
  const { id } = await api.call("createSession", { cwd: "~" });
  const homes = [
    await fresh("pwd", { cwd: "~" }),
    await run("pwd", { cwd: "~/" }),
    await fresh("pwd", { session: id }),
  ];
  expect(homes.map(({ stdout }) => stdout)).toEqual(Array(3).fill("/root\n"));
  for (const path of ["~", "~/", "~/."])
    await expect(api.call("deleteFile", { path, recursive: true })).rejects.toThrow("Refusing");
  await api.call("deleteFile", { path: "~/.tilde-test" });
  expect([fs.existsSync("/root/.tilde-test"), fs.existsSync("/workspace/~")]).toEqual([false, false]);

  const dir = scratch();
  await run(`cd ${dir}; mkdir ./~`);
  expect((await write("~/a", "x", { session: run.id })).path).toBe(`${dir}/~/a`);
  await api.call("deleteFile", { path: "./~", recursive: true, session: run.id });
  expect((await write("~b", "x", { session: run.id })).path).toBe(`${dir}/~b`);
});

const PROJECT = `mkdir -p lib/ui node_modules .git; echo 'let total = 1;' | tee a.ts lib/b.ts lib/ui/c.tsx node_modules/d.ts .git/e $'odd\\nname' .hidden >ignored.js
  echo ignored.js >.gitignore; printf 'x\\r\\nreturn total;\\r\\n' >crlf.js; printf 'caf\\xe9 total\\nna\\xefve\\n' >latin.txt; printf 'total\\0' >a.bin; echo café >utf.txt`;

for (const tool of ["ripgrep", "grep"]) {
  test(`search finds what is there, with ${tool}`, async () => {
    const dir = scratch();
    await fresh(PROJECT, { cwd: dir });
    const search = (pattern, more) => api.call("search", { pattern, path: dir, prune: ["node_modules"], ...more });
    const found = async (...args) =>
      (await search(...args)).matches.map(({ path, line, text }) => `${path.slice(dir.length + 1)}:${line}:${text}`);
    const names = async (...args) => (await found(...args)).map((match) => match.split(":")[0]);
    if (tool === "grep") fs.renameSync("/usr/bin/rg", "/usr/bin/rg.away");
    try {
      expect(await names("let")).toEqual([
        ".hidden",
        "a.ts",
        ...(tool === "grep" ? ["ignored.js"] : []),
        "lib/b.ts",
        "lib/ui/c.tsx",
        "odd\nname",
      ]);
      expect(await names("total", { glob: ["**/*.ts"] })).toEqual(["a.ts", "lib/b.ts"]);
      expect(await names("total", { glob: ["lib/**/*.tsx"] })).toEqual(["lib/ui/c.tsx"]);
      expect(await names("total", { glob: ["*.{ts,tsx}", "!b.ts"] })).toEqual(["a.ts", "lib/ui/c.tsx"]);
      expect(await found("total;$")).toEqual(["crlf.js:2:return total;"]);
      expect(await found("^caf.+TOTAL", { ignoreCase: true })).toEqual(["latin.txt:1:café total"]);
      expect(await names("café")).toEqual(tool === "grep" ? ["utf.txt"] : ["latin.txt", "utf.txt"]);
      expect(await names("(?<=return )total")).toEqual(["crlf.js"]);
      expect(await names("let total = 1;", { literal: true, gitignore: false, glob: ["*.js"] })).toEqual([
        "ignored.js",
      ]);
      expect(await search("total", { glob: ["*.rs"] })).toMatchObject({ matches: [], files: 0 });
      expect(await search("total", { limit: 2 })).toMatchObject({ matches: [{}, {}], truncated: true });
      expect(await search("total", { path: `${dir}/a.ts` })).toMatchObject({
        matches: [{ path: `${dir}/a.ts` }],
        truncated: false,
      });
      await expect(search("a(")).rejects.toMatchObject({ code: "VALIDATION_FAILED" });
      await expect(search("a", { path: `${dir}/absent` })).rejects.toMatchObject({ code: "FILE_NOT_FOUND" });
      await fresh("head -c 30000000 /dev/zero | tr '\\0' x >long.txt; echo needle >>long.txt", { cwd: dir });
      expect(await found("needle")).toEqual([`long.txt:1:${"x".repeat(1000)}`]);
    } finally {
      if (tool === "grep") fs.renameSync("/usr/bin/rg.away", "/usr/bin/rg");
    }
  }, 60_000);
}

test("the image has the everyday tools", async () => {
  expect((await fresh("command -v ssh rg rsync patch file ss | wc -l")).stdout).toBe("6\n");
});
