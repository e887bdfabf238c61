// The Python client: built into a wheel, installed outside the checkout, and tested there by pytest.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { origin } from "./client.ts";

const dir = mkdtempSync(join(tmpdir(), "sandloft-python-"));
const env = { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY, PYTHONPATH: join(dir, "site") };

function python(args, cwd = dir) {
  return promisify(execFile)(process.env.SANDLOFT_TEST_PYTHON, args, { cwd, env }).then(
    ({ stdout }) => stdout,
    ({ stdout, stderr }) => Promise.reject(new Error(stdout + stderr)),
  );
}

beforeAll(async () => {
  await python(["-m", "hatchling", "build", "--target=wheel", `--directory=${dir}`], "clients/python");
  await python(["-m", "pip", "install", "--no-index", "--no-deps", "--target=site", ...readdirSync(dir)]);
  cpSync("clients/python/tests", join(dir, "tests"), { recursive: true });
});
afterAll(() => rmSync(dir, { recursive: true, force: true }));

test("the wheel says that it has types", () =>
  expect(existsSync(join(dir, "site", "sandloft", "py.typed"))).toBe(true));

test.each(readdirSync("clients/python/tests").filter((name) => name.startsWith("test_")))(
  "pytest passes %s",
  async (name) => {
    expect(await python(["-m", "pytest", "-q", "--tb=short", `tests/${name}`])).toMatch(/\n\d+ passed in/);
  },
  240_000,
);

test("the analyst's example prints a table, and draws a chart after a sleep", async () => {
  expect(await python([resolve("examples/analyst/analyse.py")])).toMatch(/west +39.5\nSaved chart.png\n$/);
  expect(readFileSync(join(dir, "chart.png")).toString("latin1", 1, 4)).toBe("PNG");
});

test("the manual's snippets run", async () => {
  const snippets = [...readFileSync("docs/python.md", "utf8").matchAll(/^```python\n(.*?)^```/gms)];
  const printed = [];
  for (const [, code] of snippets) printed.push(await python(["-c", code]));
  expect(printed).toEqual(["2 notes.txt\n1\n2\n3\nFILE_NOT_FOUND\n", "['1', '4', '9']\n"]);
});
