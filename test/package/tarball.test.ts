// The package as `npm pack` makes it.

import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { extract } from "tar";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { packageRoot } from "../../scripts/common.mjs";
import { localBin } from "../../scripts/dependencies.ts";
import { attempt } from "../../scripts/process.ts";
import { addonTests } from "./support/addon-tests.ts";
import { DevServer } from "./support/dev-server.ts";
import { expectFirstRun } from "./support/first-run.ts";
import { createProject, installInto, packTarball, SET_UP_MS } from "./support/install.ts";
import { Scratch, succeed } from "./support/shell.ts";

const scratch = new Scratch();
const dir = scratch.folder("From a Tarball");
const installed = join(dir, "node_modules", "sandloft");

let tarball: string;

beforeAll(async () => {
  tarball = await packTarball(scratch);
  await createProject(dir, tarball);
}, SET_UP_MS);
afterAll(() => scratch.remove(), SET_UP_MS);

test("holds the licence and the agent's lockfile, and no tests", () => {
  expect(readdirSync(installed)).toContain("LICENSE");
  expect(readdirSync(installed)).not.toContain("test");
  expect(readdirSync(join(installed, "container"))).toContain("package-lock.json");
});

test("prints its version", async () => {
  const { version } = JSON.parse(readFileSync(join(packageRoot, "package.json"), "utf8"));
  expect(await succeed(dir, "npx", "--no", "--", "sandloft", "--version")).toBe(`${version}\n`);
});

test("runs commands in a sandbox, stops cleanly, and has the files at the next start", async () => {
  const id = await expectFirstRun(dir);
  const server = await DevServer.start(dir);
  onTestFinished(async () => void (await server.stop()), SET_UP_MS);
  expect(await server.post(`/v1/sandboxes/${id}/exec`, { command: "cat note" })).toMatchObject({ stdout: "kept\n" });
});

test("runs, unchanged, a project that `sandloft init` of release 0.1.0 wrote", async () => {
  const project = scratch.folder("released");
  await extract({ file: join(packageRoot, "test", "fixtures", "release-0.1.0-project.tar.gz"), cwd: project });
  await installInto(project, tarball);
  await expectFirstRun(project);
});

test("the client is a package of its own too, of under 10 MB installed", async () => {
  const [packed, project] = [scratch.folder("client tarball"), scratch.folder("client")];
  await succeed(join(packageRoot, "clients", "javascript"), "npm", "pack", "--pack-destination", packed);
  await installInto(project, join(packed, readdirSync(packed)[0] as string));
  const files = readdirSync(join(project, "node_modules"), { recursive: true, withFileTypes: true });
  const sizes = files.filter((each) => each.isFile()).map((each) => statSync(join(each.parentPath, each.name)).size);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(10e6);
  const script = `import { Sandloft } from "sandloft-client";
    const fetch = async (url) => Response.json({ url });
    console.log((await new Sandloft({ apiKey: "key", fetch }).sandbox("a").info()).url);`;
  writeFileSync(join(project, "main.mjs"), script);
  expect(await succeed(project, "node", "main.mjs")).toMatch(/\/v1\/sandboxes\/a\n$/);
});

describe("a user's strict tsc", () => {
  const modules = join(packageRoot, "node_modules");

  async function compile(fixture: string, files: string[], options: object): Promise<string> {
    cpSync(join(import.meta.dirname, "fixtures", fixture), join(dir, fixture));
    const compilerOptions = { strict: true, noEmit: true, target: "es2024", types: [], ...options };
    writeFileSync(join(dir, "tsconfig.check.json"), JSON.stringify({ compilerOptions, files: [fixture, ...files] }));
    const { ok, stdout, stderr } = await attempt([localBin("tsc"), "-p", "tsconfig.check.json"], { cwd: dir });
    return ok ? "passed" : stdout + stderr;
  }

  test.each(["preserve", "nodenext"])("passes the scaffold and a subclass, with module %s", async (module) => {
    const files = ["src/index.ts", join(modules, "@cloudflare", "workers-types", "index.d.ts")];
    expect(await compile("typed-worker.ts", files, { module, lib: ["esnext"] })).toBe("passed");
  });

  test("passes a page that loads the addon, without the Workers types", async () => {
    const paths = { "@xterm/xterm": [join(modules, "@xterm", "xterm", "typings", "xterm.d.ts")] };
    expect(await compile("typed-page.ts", [], { module: "preserve", lib: ["es2022", "dom"], paths })).toBe("passed");
  });
});

describe("the xterm addon in Chromium", () => addonTests(dir));
