import { describe, expect, setDefaultTimeout, test } from "bun:test";
import fs from "node:fs";
import * as fc from "fast-check";
import { Deframer } from "../../container/agent/kernels/wire.ts";

import { LIMITS } from "../../src/protocol/limits.ts";
import { api, collect, count, post, scratch, until } from "./agent.ts";
import { context } from "./context.ts";

setDefaultTimeout(30_000);

/** The events as short texts, with runs of one stream joined. */
async function transcript(subscription) {
  const lines = [];
  for (const { type, data, result } of await collect(await subscription)) {
    if (type === "result") lines.push(`result ${result.text}`);
    else if (data && lines.at(-1)?.startsWith(type)) lines.push(lines.pop() + data);
    else if (data) lines.push(`${type} ${data}`);
  }
  return lines;
}

describe("Python", () => {
  const py = context("python");

  test("gives the last expression as a result, and nothing of IPython's in stdout", async () => {
    expect(await py("x = 6\nprint('日本')\nx * 7")).toMatchObject({
      stdout: "日本\n",
      stderr: "",
      results: [{ main: true, text: "42" }],
      executionCount: 1,
      truncated: false,
    });
    expect((await py("x;")).results).toEqual([]);
    expect((await py("{'a': [1, None]}")).results[0].json).toEqual({ a: [1, null] });
    expect(await py.value("\uFEFFif x:\r\n    y = 1\r\ny")).toBe("1");
    expect((await py("")).error).toBeUndefined();
  });

  test("has magics, shell lines and await", async () => {
    expect(await py("!echo {x}; echo no >&2")).toMatchObject({ stdout: "6\n", stderr: "no\n" });
    expect((await py("%%time\npass")).stdout).toContain("Wall time");
    expect((await py("%%bash\necho $((2 + 2))")).stdout).toBe("4\n");
    expect((await py("len?")).results[0].text).toContain("number of items");
    expect((await py("%nothing")).error).toMatchObject({ name: "UsageError" });
    expect(await py.value("import asyncio\nawait asyncio.sleep(0.01, 'a')")).toBe("'a'");
    expect(await py.value("asyncio.run(asyncio.sleep(0, 'b'))")).toBe("'b'");
  });

  test("shows figures, tables and any _repr_*_", async () => {
    for (const ending of ["plt.show()", "None", "%matplotlib inline"]) {
      const { results, stderr } = await py(`import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\n${ending}`);
      expect(
        results.map(({ png }) => Buffer.from(png, "base64").toString("latin1", 1, 4)),
        stderr,
      ).toEqual(["PNG"]);
    }
    const frame = "pd.DataFrame({'k': ['a', 'b'], 'n': [1.5, None], 't': pd.Timestamp(0)}).set_index('k')";
    const [table] = (await py(`import pandas as pd\n${frame}`)).results;
    expect(table.html).toContain("<table");
    expect(table.text).toContain("NaN");
    expect(table.data).toMatchObject({ k: ["a", "b"], n: [1.5, null] });
    const rich = `class R:
    def _repr_markdown_(self): return '# m'
    def _repr_jpeg_(self): return b'\\xff\\xd8'
    def _repr_json_(self): return {'n': float('nan')}
    def _repr_mimebundle_(self, **_): return {'a/b': 1}
R()`;
    expect((await py(rich)).results).toMatchObject([
      { markdown: "# m", jpeg: "/9g=", json: { n: null }, extra: { "a/b": 1 } },
    ]);
  });

  test("a table's values are exact, and no label or column is lost", async () => {
    const dataOf = async (frame) => (await py(`import pandas as pd, decimal\n${frame}`)).results[0].data;
    const values =
      "{'i': [9007199254740993, 7], 'f': [0.1 + 0.2, float('inf')], 'd': [decimal.Decimal('1.10'), [1, None]], 't': [pd.Timestamp(1), pd.NaT], 'b': [True, False]}";
    expect(await dataOf(`pd.DataFrame(${values})`)).toEqual({
      i: ["9007199254740993", 7],
      f: [0.30000000000000004, "inf"],
      d: ["1.10", [1, null]],
      t: ["1970-01-01T00:00:00.000000001", null],
      b: [true, false],
    });
    expect(await dataOf("pd.DataFrame([[1, 2, 3, 4]], columns=['a', 'a', 'a.1', 'index'], index=['row'])")).toEqual({
      "index.1": ["row"],
      a: [1],
      "a.2": [2],
      "a.1": [3],
      index: [4],
    });
  });

  test("a cell may wrap its streams anew", async () => {
    await py(
      "import io, sys\nusual = sys.stdout\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nsys.stderr = io.TextIOWrapper(sys.stderr.buffer)",
    );
    expect(await py("print('out'); print('err', file=sys.stderr)")).toMatchObject({ stdout: "out\n", stderr: "err\n" });
    await py("kept = sys.stdout, sys.stderr\nsys.stdout = usual\nsys.stderr.reconfigure(write_through=True)");
  });

  test("a server goes on between cells", async () => {
    const serve =
      "import asyncio\nserver = await asyncio.start_server(lambda r, w: (w.write(b'HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nhi'), None)[1], '127.0.0.1', 0)\nserver.sockets[0].getsockname()[1]";
    const port = (await py(serve)).results[0].text;
    expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toBe("hi");
    await py("server.close()");
  });

  test("gives tracebacks of the user's frames alone, without colour", async () => {
    const { error, executionCount } = await py("def f():\n    return 1 / 0\nf()");
    expect(error).toMatchObject({ name: "ZeroDivisionError", message: "division by zero", line: 2 });
    expect(error.traceback.filter((line) => line.includes("File"))).toEqual([
      `  File "<cell ${executionCount}>", line 3, in <module>`,
      `  File "<cell ${executionCount}>", line 2, in f`,
    ]);
    for (const [code, name] of [
      ["1\nif", "SyntaxError"],
      ["if 1:\n    a\n  b", "IndentationError"],
      ["input('name? ')", "EOFError"],
      ["import sys; sys.exit(3)", "SystemExit"],
      ["await asyncio.sleep('x')", "TypeError"],
      ["%time 1 / 0", "ZeroDivisionError"],
      ["float('x' * 20_000_000)", "ValueError"],
      ["bytearray(2 ** 50)", "MemoryError"],
    ]) {
      const failed = await py(code);
      expect(failed.error.name).toBe(name);
      expect(JSON.stringify(failed)).not.toMatch(/\\u001b|IPython|sandloft/);
    }
    expect(await py.value("x")).toBe("6");
  });

  test("keeps the order of prints, displays, child processes and C code", async () => {
    const code = `import ctypes, os, subprocess, sys
print(1); print(2, file=sys.stderr); display(3); os.system('echo 4'); print(5, file=sys.stderr)
subprocess.run(['echo', '6']); ctypes.CDLL(None).printf(b'7'); subprocess.run('cat'); 8`;
    for (let i = 0; i < 20; i++) {
      expect(await transcript(py.stream(code))).toEqual([
        "stdout 1\n",
        "stderr 2\n",
        "result 3",
        "stdout 4\n",
        "stderr 5\n",
        "stdout 6\n7",
        "result 8",
      ]);
    }
    expect((await py("os.system('echo last >&2');")).stderr).toBe("last\n");
  });

  test("runs a multiprocessing pool, and survives a bare fork", async () => {
    const pool =
      "import multiprocessing\ndef sq(n): return n * n\nwith multiprocessing.Pool(2) as p: r = p.map(sq, [2, 3])\nr";
    expect(await py.value(pool)).toBe("[4, 9]");
    await py("pid = os.fork()\nif pid: os.waitpid(pid, 0)");
    expect(await py.value("pid > 0")).toBe("True");
  });

  test("caps text, and still gives the result", async () => {
    const { stdout, truncated, results } = await py("print('é' * 20_000_000); 1");
    expect([stdout === "é".repeat(LIMITS.cellTextBytes / 2), truncated, results[0].text]).toEqual([true, true, "1"]);
    expect(await py("'x' * 13_000_000")).toMatchObject({ truncated: true, results: [] });
  });

  test("imports from its directory, where nothing can shadow what the kernel needs", async () => {
    const cwd = scratch();
    fs.writeFileSync(`${cwd}/mine.py`, "N = 5");
    fs.writeFileSync(`${cwd}/traitlets.py`, "raise Exception");
    const own = context("python", { cwd, env: { A: "1" } });
    expect(await own.value("import mine; mine.N")).toBe("5");
    await own.end();
  });
});

describe.each(["javascript", "typescript"])("%s", (language) => {
  const cwd = scratch();
  const js = context(language, { cwd });

  test("keeps declarations, and lets them be made again", async () => {
    await js.value(
      "const a = 1, { b, c: [d = 4] } = { b: 2, c: [] }\nlet e\nclass K { n = a }\nfunction f() { return g() }\nfunction g() { return 1 }",
    );
    expect(await js.value("[a, b, d, e, new K().n, f(), f.name]")).toBe("[ 1, 2, 4, undefined, 1, 1, 'f' ]");
    expect(await js.value("let a = 5; const K = 6; function g() { return a + K }; f() // done")).toBe("11");
    expect(await js.value("export const z = await Promise.resolve(2)\nexport default z\nz")).toBe("2");
    expect(await js.value("for (const a of [9]) {}\nconst process2 = 1, fs = 2; a")).toBe("5");
  });

  test("keeps a var from any block, and survives a cell that takes the kernel's own names", async () => {
    await js.value(
      "var v = 1, w; try { var r = await 2 } catch {}\nif (v) var { v } = { v: 3 }; else;\nfor (var i = 0; i < 4; i++);\nfor (var [k] of [[5]]);",
    );
    expect(await js.value("[v, r, i, k].join()")).toBe("3,2,4,5");
    const own = context(language);
    await own.value("function process() {}; const Buffer = 1, JSON = 2");
    expect(await own.value("[JSON]", { env: { A: "a" } })).toBe("[ 2 ]");
    expect((await own("throw new Error('x'.repeat(2e7))")).error.message.length).toBeLessThan(70_000);
    await own.end();
  });

  test("awaits a final promise, and gives an object as JSON too", async () => {
    expect((await js("Promise.resolve({ a: [1] })")).results).toEqual([
      { main: true, text: "{ a: [ 1 ] }", json: { a: [1] } },
    ]);
    expect((await js("{ a: 1, b }")).results[0].json).toEqual({ a: 1, b: 2 });
    expect((await js("const o = {}; o.o = o; o")).results[0].text).toContain("Circular");
    expect((await js("undefined")).results).toEqual([]);
  });

  test("imports and requires the packages of its directory, and fetches", async () => {
    for (const [name, manifest, source] of [
      ["esm", { type: "module", exports: { import: "./index.js" } }, "export default 1; export const two = await 2"],
      ["cjs", {}, "module.exports = Object.fromEntries([['three', 3]])"],
    ]) {
      fs.mkdirSync(`${cwd}/node_modules/${name}`, { recursive: true });
      fs.writeFileSync(`${cwd}/node_modules/${name}/package.json`, JSON.stringify(manifest));
      fs.writeFileSync(`${cwd}/node_modules/${name}/index.js`, source);
    }
    expect(
      await js('import one, { two } from "esm"\nimport { three } from "cjs"\nimport * as os from "node:os"'),
    ).toMatchObject({ stderr: "", results: [] });
    expect(await js.value('[one, two, three, require("cjs").three, (await import("esm")).two, os.EOL].join("")')).toBe(
      "12332\n",
    );
    expect((await js('import "absent"')).error.message).toContain("absent");
    using server = Bun.serve({ port: 0, fetch: () => new Response("fetched") });
    expect(await js.value(`(await fetch("http://127.0.0.1:${server.port}")).text()`)).toBe("fetched");
  });

  test("gives errors their real name and line", async () => {
    const { error } = await js('import {\n  EOL,\n} from "node:os"\nconst n = null\nawait 1\nn.length');
    expect(error).toMatchObject({ name: "TypeError", line: 6 });
    expect(error.traceback.slice(1)).toEqual([expect.stringMatching(/<cell \d+>:6:/)]);
    expect((await js("1\nconst = 2")).error).toMatchObject({ name: "SyntaxError", line: 2 });
    expect((await js("class Mine extends Error {}; throw new Mine('m')")).error).toMatchObject({
      name: "Mine",
      message: "m",
    });
    expect((await js("throw 'text'")).error.message).toBe("text");
    expect((await js("await new Promise(() => setTimeout(() => nothing))")).error.name).toBe("ReferenceError");
  });

  test("keeps the order of its output", async () => {
    const code =
      "console.log(1); console.error(2); require('child_process').execSync('echo 3', { stdio: 'inherit' }); process.stdout.write('4'); 5";
    expect(await transcript(js.stream(code))).toEqual(["stdout 1\n", "stderr 2\n", "stdout 3\n4", "result 5"]);
  });
});

test("TypeScript's types go, and its enums and namespaces stay", async () => {
  const ts = context("typescript");
  await ts.value(
    "import type { A } from 'absent'\ninterface P {\n  n: number\n}\nenum E { A = 2 }\nclass C { constructor(public n: E) {} }",
  );
  await ts.value("namespace N { export const n = 3 }");
  expect(await ts.value("(new C(E.A) as P).n + N.n")).toBe("5");
  expect((await ts("type T = {\n  a: 1\n}\nthrow new RangeError()")).error).toMatchObject({
    name: "RangeError",
    line: 4,
  });
});

const CELLS = {
  python: {
    set: "x = 42",
    say: "print('so far')",
    loops: [
      "while True: pass",
      "import time; time.sleep(99)",
      "import asyncio; await asyncio.sleep(99)",
      "import os; os.system('sleep 987')",
    ],
    stubborn: "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(99)",
    deaths: [
      ["import os; os._exit(1)", "code 1"],
      ["import ctypes; ctypes.string_at(0)", "SIGSEGV"],
      ["import os; os.kill(os.getpid(), 9)", "out of memory"],
    ],
    env: "import os; print(os.getcwd(), *map(lambda n: os.environ.get(n, ''), ['A', 'B', 'FROM_SANDBOX']))",
    background: "import subprocess; subprocess.Popen(['sleep', '986']);",
  },
  javascript: {
    set: "let x = 42",
    say: "console.log('so far')",
    loops: [
      "while (true) {}",
      "await new Promise((r) => setTimeout(r, 1)); while (true) {}",
      "while (true) await null",
      "await new Promise(() => {})",
      "await new Promise(() => setTimeout(() => { while (true) {} }))",
      "async function tick() { for (let i = 0; ; i++) await new Promise((r) => setTimeout(r, 5)), i > 90 && x++ }; await tick()",
      "require('child_process').execSync('sleep 987')",
    ],
    stubborn: "process.removeAllListeners('SIGINT').on('SIGINT', () => {}); await new Promise(() => {})",
    deaths: [
      ["process.exit(1)", "code 1"],
      ["process.abort()", "SIGABRT"],
    ],
    env: "console.log(process.cwd(), ...['A', 'B', 'FROM_SANDBOX'].map((n) => process.env[n] ?? ''))",
    background: "void require('child_process').spawn('sleep', ['986'])",
  },
};

describe.each(Object.entries(CELLS))("a context of %s", (language, cells) => {
  const run = context(language);

  test.each(cells.loops)("is interrupted in `%s`, with its output and its variables", async (loop) => {
    await run.value(cells.set);
    const result = await run(`${cells.say}\n${loop}`, { timeoutMs: 200 });
    expect(result).toMatchObject({ stdout: "so far\n", timedOut: true, error: { name: "TimeoutError" } });
    expect(result.reset).toBeUndefined();
    if (loop.includes("tick")) await Bun.sleep(500);
    expect([await run.value("x"), count("sleep 987")]).toEqual(["42", 0]);
  });

  test("gives output live, and is interrupted by a cancel or a hang-up", async () => {
    for (const stop of [() => api.call("cancelExec", { id: "cell" }), (events) => events.close()]) {
      const events = await run.stream(`${cells.say}\n${cells.loops[0]}`, { id: "cell" });
      for await (const event of events) {
        if (event?.type === "stdout") await stop(events);
        if (event?.type === "end") expect(event).toMatchObject({ cancelled: true, error: { name: "AbortError" } });
      }
      expect(await run.value("x")).toBe("42");
    }
  });

  test("is restarted if it will not stop or if it dies, and says that its state is gone", async () => {
    expect(await run(cells.stubborn, { timeoutMs: 200 })).toMatchObject({
      timedOut: true,
      reset: expect.stringContaining("did not stop"),
    });
    for (const [code, cause] of cells.deaths) {
      expect(await run(`${cells.say}\n${code}`)).toMatchObject({
        stdout: "so far\n",
        error: { name: "KernelDied", message: expect.stringContaining(cause) },
        reset: expect.stringContaining("variables were reset"),
      });
    }
    const next = await run("x");
    expect([next.error.name, next.reset]).toEqual([expect.stringMatching(/NameError|ReferenceError/), undefined]);
  });

  test("has its directory and variables, shares nothing, and runs beside others", async () => {
    const own = context(language, { cwd: "/etc", env: { A: "a" } });
    expect((await own(cells.env, { env: { B: "b" } })).stdout).toBe("/etc a b yes\n");
    expect((await own(cells.env)).stdout).toBe("/etc a  yes\n");
    const busy = await own.stream(cells.loops[0]);
    expect((await run(cells.env)).stdout).toBe("/workspace   yes\n");
    busy.close();
    await own.end();
    await expect(context(language, { cwd: "/absent" })("1")).rejects.toMatchObject({ code: "INVALID_CWD" });
    await expect(context(language, { env: { PATH: "/absent" } })("1")).rejects.toMatchObject({
      code: `${language.toUpperCase()}_NOT_AVAILABLE`,
    });
  });

  test("outlives killAllProcesses, and takes its children along when it ends", async () => {
    for (const end of [() => api.call("killAllProcesses", {}), run.end]) {
      await run.value(cells.background);
      await until(() => count("sleep 986") === 1);
      await end();
      expect(count("sleep 986")).toBe(0);
      expect((await run("1")).reset).toBeUndefined();
    }
    await run.end();
  });
});

test("the pool has as many spares as its variables say, up to 16, and a context takes one", async () => {
  const open = (env) => post("/sync/open", { first: false, env: { FROM_SANDBOX: "yes", ...env }, roots: [] });
  const marked = () =>
    Number(Bun.spawnSync(["sh", "-c", "grep -ls TYPESCRIPT_POOL_MIN_SIZE=2 /proc/[0-9]*/environ | wc -l"]).stdout);
  const none = { PYTHON_POOL_MIN_SIZE: "0", JAVASCRIPT_POOL_MIN_SIZE: "0" };
  await open({ ...none, TYPESCRIPT_POOL_MIN_SIZE: "2" });
  expect(marked()).toBe(0);
  await until(() => marked() === 2);
  const taker = context("typescript");
  await taker("1");
  expect(marked()).toBe(2);
  await until(() => marked() === 3);
  await Promise.all([taker.end(), open(none)]);
  await until(() => marked() === 0);

  await open({ ...none, TYPESCRIPT_POOL_MIN_SIZE: "200" });
  for (let spares = 1; spares <= 16; spares++) await until(() => marked() >= spares);
  await Bun.sleep(1000);
  expect(marked()).toBe(16);
  await open(none);
  await until(() => marked() === 0);
}, 60_000);

test("frames come out of a pipe whole, however it is cut", async () => {
  const frame = (kind, text) =>
    Buffer.concat([Buffer.from(`\0mark${kind}\0`), Buffer.from([text.length]), Buffer.from(text)]);
  const all = Buffer.concat([
    Buffer.from("a\0ma"),
    frame("B", '{"cut'),
    frame("B", '{"type":'),
    frame("E", "e"),
    frame("M", '"idle"}\n'),
    Buffer.from("\0b"),
  ]);
  const property = fc.property(fc.array(fc.nat(all.length)), (cuts) => {
    const deframer = new Deframer("mark", "stdout");
    const edges = [0, ...cuts.sort((a, b) => a - b), all.length];
    const messages = edges.slice(1).flatMap((end, i) => [...deframer.read(all.subarray(edges[i], end))]);
    expect(messages.map(({ type, bytes }) => (type === "stdout" ? bytes : `<${bytes ?? type}>`)).join("")).toBe(
      "a\0ma<e><idle>\0b",
    );
  });
  await fc.assert(property, { seed: 1 });
});
