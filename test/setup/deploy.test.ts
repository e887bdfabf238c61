// `sandloft deploy`, with a stand-in for wrangler's command and with the real one's --dry-run. Nothing is deployed.
import { execFile } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { packageRoot } from "../../scripts/common.mjs";

vi.setConfig({ testTimeout: 120_000 });

/** It keeps the Worker's secrets, and what it was asked, in files. */
const STAND_IN = `const fs = require("node:fs");
const [command, verb, name] = process.argv.slice(2);
fs.appendFileSync("asked", process.argv.slice(2).join(" ") + "\\n");
if (process.env.FAILING === (command === "deploy" ? command : verb)) process.exit(1);
fs.mkdirSync("secrets", { recursive: true });
const targets = [process.env.TARGET, "*.example.dev/*"];
if (command === "deploy") fs.writeFileSync(process.env.WRANGLER_OUTPUT_FILE_PATH, JSON.stringify({ type: "deploy", targets }));
if (verb === "list") console.log(JSON.stringify(fs.readdirSync("secrets").map((name) => ({ name }))));
if (verb === "put") fs.writeFileSync("secrets/" + name, fs.readFileSync(0));`;

const CONFIG = readFileSync(join(packageRoot, "wrangler.toml"), "utf8");
const PREVIEWS = `workers_dev = true\nroutes = [{ pattern = "*.example.dev/*", zone_name = "example.dev" }]
${CONFIG}\n[vars]\nPREVIEW_HOSTNAME = "example.dev"\n`;

function sandloft(cwd: string, args: string[], more: object = {}): Promise<{ code: unknown; output: string }> {
  const env = {
    ...process.env,
    SANDLOFT_API_KEY: "",
    WRANGLER_SEND_METRICS: "false",
    TARGET: "http://127.0.0.1:9",
    ...more,
  };
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      [join(packageRoot, "scripts/sandloft.ts"), "deploy", ...args],
      { cwd, env },
      (error, out, err) => resolve({ code: error?.code ?? 0, output: out + err }),
    ),
  );
}

function project(config: string) {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-deploy-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const files = {
    "wrangler.toml": config,
    "container/Dockerfile": "",
    "node_modules/wrangler/package.json": '{ "name": "wrangler", "version": "999.0.0" }',
    "node_modules/wrangler/index.js": `module.exports = require(${JSON.stringify(join(packageRoot, "node_modules/wrangler"))});`,
    "node_modules/wrangler/bin/wrangler.js": STAND_IN,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), text);
  }
  const read = (path: string) => readFileSync(join(dir, path), "utf8");
  const secrets = () =>
    Object.fromEntries(readdirSync(join(dir, "secrets")).map((name) => [name, read(`secrets/${name}`)]));
  return { dir, read, secrets, deploy: (args: string[], env?: object) => sandloft(dir, args, env) };
}

test("it deploys, makes both keys once and keeps them private, and explains the DNS record", async () => {
  const { dir, read, secrets, deploy } = project(PREVIEWS);
  const { code, output } = await deploy(["--no-test", "--minify"]);
  const made = secrets();
  expect([code, output, read("asked")]).toEqual([
    0,
    expect.stringMatching(/AAAA +Name \*\.example\.dev/),
    expect.stringMatching(/^deploy --minify\n/),
  ]);
  expect(Object.keys(made)).toEqual(["SANDLOFT_API_KEY", "SANDLOFT_SECRETS_KEY"]);
  for (const [name, value] of Object.entries(made)) {
    expect(read(".dev.vars.deployed-sandloft")).toContain(`${name}=${value}\n`);
    expect(output + read("asked")).not.toContain(value);
  }
  expect(statSync(join(dir, ".dev.vars.deployed-sandloft")).mode & 0o777).toBe(0o600);

  // As on a colleague's machine, and then with Cloudflare not answering.
  rmSync(join(dir, ".dev.vars.deployed-sandloft"));
  expect(await deploy([])).toMatchObject({ code: 1, output: expect.stringContaining("nothing was tested") });
  expect(await deploy([], { FAILING: "list" })).toMatchObject({
    code: 1,
    output: expect.stringContaining("Run this again"),
  });
  expect(secrets()).toEqual(made);
});

test("it tests what it deployed, with the new key, and fails if that does", async () => {
  const { secrets, deploy } = project(CONFIG);
  const keys = new Set();
  const server = createServer(({ url, headers }, reply) => {
    if (url?.startsWith("/v1")) keys.add(headers.authorization);
    if (url?.startsWith("/v1/sandboxes"))
      reply.writeHead(500).end('{"error":{"code":"AGENT_MISSING","message":"Raw."}}');
    else reply.end('{"info":{"version":"0.1.0"},"warnings":[]}');
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { code, output } = await deploy([], { TARGET: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
  expect([code, output, [...keys]]).toEqual([
    1,
    expect.stringMatching(/^ok +cost.*^FAIL +guest +AGENT_MISSING: Raw\./ms),
    [`Bearer ${secrets().SANDLOFT_API_KEY}`],
  ]);
});

test("a deploy that fails makes no key, and says how a first one goes on", async () => {
  const { dir, deploy } = project(CONFIG);
  expect(await deploy([], { FAILING: "deploy" })).toMatchObject({
    code: 1,
    output: expect.stringContaining("run this again"),
  });
  expect(existsSync(join(dir, "secrets"))).toBe(false);
});

test("a configuration that cannot work is not deployed, and each fault is named", async () => {
  const { dir, deploy } = project(
    PREVIEWS.replace("workers_dev = true", "")
      .replace("2026-12-01", "2026-01-01")
      .replace("redact_query_string = true", "")
      .replace('= "example.dev"\n', '= "localhost:8787"\nSANDLOFT_API_KEY = "k"\n'),
  );
  const { code, output } = await deploy([]);
  for (const word of [
    "workers_dev",
    "containers_pid_namespace",
    "nodejs_compat",
    "redact_query_string",
    "localhost:8787",
    "under [vars]",
  ])
    expect(output).toContain(word);
  expect([code, existsSync(join(dir, "asked"))]).toEqual([1, false]);
});

test("the real wrangler accepts this project in a dry run, with no warning of ours", async () => {
  const { code, output } = await sandloft(packageRoot, ["--dry-run", "--containers-rollout=none"]);
  expect([code, output, output.includes("Warning:")]).toEqual([
    0,
    expect.stringMatching(/Total Upload.*dry run/s),
    false,
  ]);
});
