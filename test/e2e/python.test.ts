// The Python client: built into a wheel, installed outside the checkout, and tested there by pytest.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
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
