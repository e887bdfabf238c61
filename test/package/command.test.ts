// The `sandloft` command, run from its source: all that needs no install and no container.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { packageRoot } from "../../scripts/common.mjs";
import { loadProject } from "../../scripts/project.ts";
import { Scratch, userEnv } from "./support/shell.ts";

const scratch = new Scratch();
let folders = 0;
afterAll(() => scratch.remove());

function folder(files: Record<string, string> = {}, name = "app"): string {
  const dir = scratch.folder(join(String(folders++), name));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  return dir;
}

function sandloft(cwd: string, ...args: string[]): { status: number | null; stdout: string; stderr: string } {
  const bin = join(packageRoot, "scripts", "sandloft.ts");
  return spawnSync(process.execPath, [bin, ...args], { cwd, env: userEnv, encoding: "utf8" });
}

/** Puts what `init` reads of the package into a folder's node_modules. */
function install(dir: string): string {
  const target = join(dir, "node_modules", "sandloft");
  for (const name of ["package.json", "wrangler.toml", "container/Dockerfile", "src/cli/template"]) {
    cpSync(join(packageRoot, name), join(target, name), { recursive: true });
  }
  return target;
}

const read = (dir: string, name: string): string => readFileSync(join(dir, name), "utf8");
const list = (dir: string): string[] => readdirSync(dir, { recursive: true, encoding: "utf8" }).sort();

describe("sandloft", () => {
  test.each([
    [["--help"], /init +start a project.*dev .* run the project/s],
    [["init", "--help"], /overwrites nothing/],
    [["dev", "--help"], /passed on to `wrangler dev`/],
  ])("answers %j", (args, text) => {
    expect(sandloft(folder(), ...args)).toMatchObject({ status: 0, stdout: expect.stringMatching(text) });
  });

  test.each([
    [[], "Usage: sandloft"],
    [["int"], "Did you mean init?"],
    [["init", "elsewhere"], "too many arguments"],
    [["init", "--force"], "unknown option '--force'"],
    [["dev"], "Run: npx sandloft init"],
    [["dev", "--config", "other.toml"], "There is no other.toml"],
  ])("refuses %j", (args, text) => {
    const dir = folder();
    expect(sandloft(dir, ...args)).toMatchObject({ status: 1, stderr: expect.stringContaining(text) });
    expect(list(dir)).toEqual([]);
  });
});

describe("sandloft init", () => {
  test("writes a project, and says to install the package only if that is still to do", () => {
    const [bare, ready] = [folder(), folder()];
    install(ready);
    expect(sandloft(bare, "init").stdout).toContain("Next:\n\n  npm install sandloft\n  npx sandloft dev\n");
    expect(sandloft(ready, "init").stdout).toContain("Next:\n\n  npx sandloft dev\n");
    expect(list(bare)).toEqual([".dockerignore", ".gitignore", "Dockerfile", "src", "src/index.ts", "wrangler.toml"]);
    expect(read(bare, "wrangler.toml")).toContain('scheduling_policy = "durable_object"');
    expect(read(bare, "Dockerfile")).toBe(
      read(packageRoot, "container/Dockerfile").replace("SANDLOFT_DIR=.\n", "SANDLOFT_DIR=node_modules/sandloft\n"),
    );
  });

  test.each([
    ["My Café_2 $&", "my-cafe-2"],
    ["砂場", "sandloft-app"],
    [`${"a".repeat(53)} b`, "a".repeat(53)],
  ])("names the Worker of the folder %j", (name, worker) => {
    const dir = folder({}, name);
    sandloft(dir, "init");
    expect(read(dir, "wrangler.toml").split("\n")).toContain(`name = "${worker}"`);
  });

  test.each([
    [["wrangler.toml"], "wrangler.toml is"],
    [["wrangler.jsonc"], "wrangler.jsonc is"],
    [["src"], "src is"],
    [[".gitignore/file"], ".gitignore is"],
    [["src/index.ts", "Dockerfile"], "src/index.ts, Dockerfile are"],
  ])("writes nothing beside %j", (names, named) => {
    const dir = folder(Object.fromEntries(names.map((name) => [name, "mine"])));
    const before = list(dir);
    expect(sandloft(dir, "init")).toMatchObject({ status: 1, stderr: expect.stringContaining(`${named} in the way`) });
    expect(list(dir)).toEqual(before);
    for (const name of names) expect(read(dir, name)).toBe("mine");
  });

  test("does not write through a link that leads nowhere", () => {
    const dir = folder();
    symlinkSync("elsewhere", join(dir, "Dockerfile"));
    expect(sandloft(dir, "init")).toMatchObject({ status: 1, stderr: expect.stringContaining("Dockerfile is in") });
    expect(list(dir)).toEqual(["Dockerfile"]);
  });

  test("leaves package.json alone, and adds to ignore files only what they lack", () => {
    const dir = folder({
      "package.json": "{}",
      "src/other.ts": "",
      ".gitignore": ".env\r\nnode_modules",
      ".dockerignore": "*\n!node_modules/sandloft\n",
    });
    expect(sandloft(dir, "init").status).toBe(0);
    expect(read(dir, "package.json")).toBe("{}");
    expect(read(dir, ".gitignore")).toBe(".env\r\nnode_modules\r\n.wrangler\r\n.dev.vars*\r\n");
    expect(read(dir, ".dockerignore")).toMatch(/^\*\n.*\nnode_modules\n!node_modules\/sandloft\n$/s);
  });

  test("builds from the package's own folder when that is hoisted or linked", () => {
    const hoisted = folder({}, "packages/app");
    const target = install(join(hoisted, "..", ".."));
    const linked = folder({ "node_modules/.keep": "" });
    symlinkSync(target, join(linked, "node_modules", "sandloft"));
    for (const [dir, context] of [
      [hoisted, "../../node_modules/sandloft"],
      [linked, "node_modules/sandloft"],
    ] as const) {
      expect(sandloft(dir, "init").status).toBe(0);
      expect(read(dir, "wrangler.toml")).toContain(`build_context = "${context}"`);
      expect(read(dir, "Dockerfile")).toContain("ARG SANDLOFT_DIR=.\n");
    }
  });
});

describe("the wrangler of sandloft dev", () => {
  const ours = join(packageRoot, "node_modules", "wrangler");

  test.each([
    ["the package's if the project's is older", "4.86.0", false],
    ["the project's if that is newer", "10.0.0", true],
  ])("is %s", (_name, version, usesOwn) => {
    const dir = folder({
      "wrangler.toml": 'name = "app"\n[vars]\nSANDLOFT_API_KEY = "mine"\n',
      "node_modules/wrangler/package.json": JSON.stringify({ version }),
      "node_modules/wrangler/index.js": `module.exports = require(${JSON.stringify(ours)});`,
    });
    const expected = usesOwn ? join(dir, "node_modules", "wrangler") : ours;
    expect(loadProject(dir, []).wrangler).toBe(join(expected, "bin", "wrangler.js"));
  });
});
