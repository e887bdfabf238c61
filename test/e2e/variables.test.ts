// What the interpreter needs a real sleep, or another image, for.
import { expect } from "vitest";
import { test } from "./client.ts";

const runIn = (box, more) => (code, options) => box.post("/code", { code, ...more, ...options });

test("variables, imports and functions outlast two sleeps, and what could not is named once", async ({ create }) => {
  const box = await create({ keepVariables: true });
  const run = runIn(box);
  await box.write("src/helper.py", "VALUE = 7");
  await run(`import os, sys, socket, xml.etree.ElementTree, pandas as pd
os.chdir("src"); import helper
frame = pd.DataFrame({"a": [1, 2]}); rate = 2; first = [1]; second = first
log = open("log", "w"); log.write("kept"); log.flush()
big = os.urandom(40 << 20); numbers = (n for n in first); mixed = [first, log]
class Point:
    def scaled(self): return rate * helper.VALUE
point = Point()
def total(): return int(frame.a.sum()) * rate
fits = os.urandom(20 << 20)`);
  const endless = run("while True: pass").catch((error) => error);
  await expect.poll(() => box.sh("top -bn1 | grep -c ' R .*python' || true")).toBe("1\n");
  await box.post("/sleep");
  await endless;
  await box.post("/wake");
  await box.post("/sleep");

  const back = await run(`rate = 10
[total(), point.scaled(), isinstance(point, Point), first is second, xml.etree.ElementTree.__name__, open("log").read(), len(fits)]`);
  expect(back.results[0]?.json, JSON.stringify(back)).toEqual([
    30,
    70,
    true,
    true,
    "xml.etree.ElementTree",
    "kept",
    20 << 20,
  ]);
  expect(back.reset).toMatch(
    /but for: log \(an open file\), big \(too large\), numbers \(TypeError.*\), mixed \(an open file\)\.$/,
  );
  expect((await run("del fits")).reset).toBeUndefined();

  await box.post("/sleep");
  expect(await run("total()")).toMatchObject({ results: [{ text: "30" }] });
  // What a sleep kept is out of date by now.
  await box.kill();
  await expect.poll(() => box.state()).toBe("asleep");
  expect(await run("rate")).toMatchObject({
    error: { name: "NameError" },
    reset: expect.stringContaining("were reset"),
  });
});

test("what fails to load spoils nothing unnamed, and a cell that meets a sleep has its variables", async ({
  create,
}) => {
  const box = await create({ keepVariables: true });
  const run = runIn(box);
  await run(`import os, tempfile, fractions
class Odd(Exception):
    def __init__(self, a, b): super().__init__(a)
broken = [1, Odd(1, 2), "hello", fractions.Fraction(1, 2)]; alias = broken; holder = {"all": broken}
name = "hello"; third = fractions.Fraction(1, 3)
with tempfile.TemporaryDirectory() as gone: os.chdir(gone)`);
  await box.post("/processes", { command: "trap 'sleep 1; exit' TERM; touch /tmp/set; sleep 99 & wait" });
  await expect.poll(() => box.sh("ls /tmp")).toContain("set");
  const sleeping = box.post("/sleep");
  await expect.poll(() => box.state()).not.toBe("running");
  const back = await run("[name, str(third)]");
  await sleeping;
  expect(back.results[0]?.json).toEqual(["hello", "1/3"]);
  expect(back.reset).toMatch(/broken \(TypeError.*alias \(it shares a part with broken\), holder \(it shares/);
});

test("a context chooses for itself, and a restart drops what was kept", async ({ create }) => {
  const box = await create();
  for (const id of ["kept", "restarted"]) await box.post("/contexts", { id, keepVariables: true });
  await expect(box.post("/contexts", { language: "js", keepVariables: true })).rejects.toThrow("only Python's");
  const runs = [runIn(box, { context: "kept" }), runIn(box, { context: "restarted" }), runIn(box)];
  for (const run of runs) await run("x = 1");
  await box.post("/sleep");
  await box.post("/contexts/restarted/restart");
  const results = await Promise.all(runs.map((run) => run("x")));
  expect(results.map(({ error, reset }) => [error?.name, reset !== undefined])).toEqual([
    [undefined, false],
    ["NameError", false],
    ["NameError", true],
  ]);
  expect((await box.tap("storage")).keys.filter((key) => key.includes("variables"))).toEqual([]);
});

test("R runs through the image's Jupyter kernel", async ({ create }) => {
  const box = await create({ image: "apps" });
  const run = runIn(box, { language: "R" });
  await run("x <- 6");
  expect(await run('cat(getwd(), Sys.getenv("A"), "\\n"); x * 7', { env: { A: 'é"' } })).toMatchObject({
    stdout: '/workspace é" \n',
    results: [{ main: true, text: "[1] 42" }],
  });
  expect((await run("plot(1:3)")).results[0].png).toMatch(/^iVBOR/);
  expect((await run('stop("no")')).error.message).toContain("no");
  expect(await run("Sys.sleep(60)", { timeoutMs: 500 })).toMatchObject({ timedOut: true });
  expect((await run('paste(x, Sys.getenv("A"))')).results[0].text).toBe('[1] "6 "');

  await expect(run("1", { language: "cobol" })).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("of: "),
  });
  expect((await box.get("/contexts")).contexts.map(({ id }) => id)).toEqual(["default-r"]);
});

test("a context that has not run since a sleep leaves the others the rest of the room", async ({ create }) => {
  const box = await create({ keepVariables: true });
  const [first, second] = [runIn(box), runIn(box, { context: (await box.post("/contexts", {})).id })];
  await first("import os; big = os.urandom(20 << 20)");
  await box.post("/sleep");
  await second("import os; small = 1; big = os.urandom(15 << 20)");
  await box.post("/sleep");
  expect(await second("small")).toMatchObject({
    results: [{ text: "1" }],
    reset: expect.stringContaining("big (too large)"),
  });
  expect((await first("len(big) >> 20")).results[0].text).toBe("20");
});
