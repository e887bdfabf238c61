import { afterAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import fs from "node:fs";
import { count, scratch } from "./agent.ts";
import { context as newContext } from "./context.ts";

setDefaultTimeout(60_000);
const opened = [];
afterAll(() => Promise.all(opened.map((each) => each.end())));

function context(...args) {
  opened.push(newContext(...args));
  return opened.at(-1);
}

describe("a figure's chart", () => {
  const py = context("python");
  const chartOf = async (code) => {
    const { error, stderr, results } = await py(`import matplotlib.pyplot as plt, pandas as pd\n${code};`);
    expect([error, stderr, results.at(-1).png?.slice(0, 5)]).toEqual([undefined, "", "iVBOR"]);
    return results.at(-1).chart;
  };

  test("has lines without their guides, with units, and text in any script is drawn", async () => {
    const code = `plt.plot([1, 2, 3], [4, 5, 7], label="a"); plt.plot([1, 2, 3], [0, 1, 0]); plt.axhline(2)
plt.title("売上"); plt.xlabel("Time (s)"); plt.ylabel("Height [m]"); plt.yscale("symlog")`;
    expect(await chartOf(code)).toMatchObject({
      type: "line",
      title: "売上",
      x_label: "Time (s)",
      x_unit: "s",
      y_unit: "m",
      x_scale: "linear",
      y_scale: "symlog",
      elements: [
        {
          label: "a",
          points: [
            [1, 4],
            [2, 5],
            [3, 7],
          ],
        },
        { label: "Line 1" },
      ],
    });
  });

  test("has dates as dates, whoever plots them, and names as categories", async () => {
    const series = 'pd.Series([1, 2, 4], pd.date_range("2030-01-01", periods=3))';
    for (const code of [`plt.plot(${series})`, `${series}.plot()`]) {
      const { x_scale, elements } = await chartOf(code);
      expect([x_scale, elements[0].points[2]], code).toEqual(["datetime", ["2030-01-03T00:00:00", 4]]);
    }
    expect(await chartOf('plt.scatter(["a", "b"], [1, 5])')).toMatchObject({
      type: "scatter",
      title: null,
      x_scale: "categorical",
      x_tick_labels: ["a", "b"],
      elements: [
        {
          points: [
            [0, 1],
            [1, 5],
          ],
        },
      ],
    });
  });

  test("has bars either way up, even if they are of one height", async () => {
    for (const [plot, label] of [
      ["bar", "xlabel"],
      ["barh", "ylabel"],
    ]) {
      expect(await chartOf(`plt.${plot}(["a", "b"], [3, 3], label="g"); plt.${label}("Kind")`)).toMatchObject({
        type: "bar",
        x_label: "Kind",
        elements: [
          { label: "a", group: "g", value: 3 },
          { label: "b", group: "g", value: 3 },
        ],
      });
    }
  });

  test("has boxes either way up, slices, and a chart for each of several axes", async () => {
    for (const orientation of ["vertical", "horizontal"]) {
      const code = `plt.boxplot([[1, 2, 3, 4, 5, 50], [2, 2, 2]], tick_labels=["a", "b"], patch_artist=True, orientation="${orientation}")`;
      expect((await chartOf(code)).elements).toEqual([
        { label: "a", min: 1, first_quartile: 2.25, median: 3.5, third_quartile: 4.75, max: 5, outliers: [50] },
        { label: "b", min: 2, first_quartile: 2, median: 2, third_quartile: 2, max: 2, outliers: [] },
      ]);
    }
    const code = 'f, (a, b) = plt.subplots(2); f.suptitle("All"); a.pie([1, 3], labels=["x", "y"]); b.imshow([[1]])';
    expect(await chartOf(code)).toMatchObject({
      type: "superchart",
      title: "All",
      elements: [
        { type: "pie", elements: [{ label: "x", angle: 90, radius: 1 }, { angle: 270 }] },
        { type: "unknown" },
      ],
    });
  });

  test("is left out where it would be huge, and the picture stays", async () => {
    expect(await chartOf("plt.plot(range(50_001))")).toBeUndefined();
  });
});

test("a saved image is shown only where that is asked for", async () => {
  const py = context("python", { cwd: scratch() });
  const code = 'from PIL import Image; Image.new("RGB", (2, 2)).save("a.png")';
  const shown = async (options) => (await py(code, options)).results.map(({ png }) => png.slice(0, 5));
  expect([await shown({ showSavedImages: true }), await shown()]).toEqual([["iVBOR"], []]);
});

test.each([
  ["python", (name) => `open("${name}", "w").close()`],
  ["javascript", (name) => `require("fs").writeFileSync("${name}", "")`],
  ["bash", (name) => `touch ${name}`],
])("a umask holds for one cell of %s", async (language, make) => {
  const cwd = scratch();
  const run = context(language, { cwd });
  await run(make("open"), { umask: 0 });
  await run(make("usual"));
  expect(["open", "usual"].map((name) => fs.statSync(`${cwd}/${name}`).mode & 0o777)).toEqual([0o666, 0o644]);
});

test("bash keeps its state, borrows variables, reports a failure and can be interrupted", async () => {
  const bash = context("bash", { cwd: "/tmp", env: { OWN: "own" } });
  await bash("\uFEFFx=1\r\nf() { echo $x $OWN $FROM_SANDBOX $ONCE $PWD; }\r\n");
  expect(await bash("f; cd /; echo no >&2", { env: { ONCE: "once" } })).toMatchObject({
    stdout: "1 own yes once /tmp\n",
    stderr: "no\n",
    results: [],
    executionCount: 2,
  });
  expect(await bash("sleep 71", { timeoutMs: 200 })).toMatchObject({ timedOut: true, error: { name: "TimeoutError" } });
  expect((await bash("exit 3")).error).toMatchObject({ name: "ExitError", message: expect.stringContaining("3") });
  expect([(await bash("f")).stdout, count("sleep 71")]).toEqual(["1 own yes /\n", 0]);
});

test("a package that was missing is found once it is installed", async () => {
  const cwd = scratch();
  const js = context("javascript", { cwd });
  fs.mkdirSync(`${cwd}/node_modules`);
  fs.writeFileSync(`${cwd}/package.json`, '{"name": "self", "exports": "./self.js"}');
  fs.writeFileSync(`${cwd}/self.js`, "module.exports = 'itself'");
  for (const [name, code] of [
    ["one", 'require("one")'],
    ["@s/two", 'import two from "@s/two"; two'],
  ]) {
    expect((await js(code)).error.message).toContain(`Cannot find module '${name}'`);
    fs.mkdirSync(`${cwd}/node_modules/${name}`, { recursive: true });
    fs.writeFileSync(`${cwd}/node_modules/${name}/package.json`, '{"main": "main.js"}');
    fs.writeFileSync(`${cwd}/node_modules/${name}/main.js`, "module.exports = 'found'");
    expect(await js.value(code)).toBe("found");
  }
  expect(await js.value('require("self")')).toBe("itself");
});

test.each([
  ["python", "\n    import os\n    os.sep\n  "],
  ["javascript", '\n    import path from "path"\n    path.sep\n  '],
  ["typescript", '\n    import { sep } from "node:path"\n    sep as string\n  '],
])("a cell of %s may be indented", async (language, code) => {
  expect(await context(language).value(code)).toMatch(/^'?\/'?$/);
});

test("the image has the usual packages, and %pip and %conda reach their programs", async () => {
  const { error, stdout } = await context("python")("import requests, openpyxl\n%pip --version\n%conda list dill");
  expect([error, stdout]).toEqual([undefined, expect.stringMatching(/^pip \d.*dill/s)]);
});

test("a language that the image has no kernel for is refused with the remedy", async () => {
  await expect(context("cobol")("1")).rejects.toThrow(/Unsupported language 'cobol'.*jupyter_client/);
});
