// Every fenced block of the README and the docs, as a user would run it, in a project that has the package installed.

import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { packageRoot } from "../../../scripts/common.mjs";
import { attempt } from "../../../scripts/process.ts";
import { expectTwoCustomers } from "./app-builder.ts";
import { DevServer } from "./dev-server.ts";
import { SET_UP_MS } from "./install.ts";
import { succeed, userEnv } from "./shell.ts";

/** Its blocks are declarations, which the compiler wrote. */
const GENERATED = "docs/worker-api.md";

/** By page, language and place among that page's blocks of that language, as in "README.md sh 2". */
function readSnippets(): Map<string, string> {
  const pages = ["README.md", ...readdirSync(join(packageRoot, "docs")).map((name) => `docs/${name}`)];
  const snippets = new Map<string, string>();
  for (const page of pages.filter((name) => name.endsWith(".md") && name !== GENERATED)) {
    const counts: Record<string, number> = {};
    const text = readFileSync(join(packageRoot, page), "utf8");
    for (const [, , language = "", code = ""] of text.matchAll(/^( *)```(\w+)\n(.*?)^\1```/gms)) {
      counts[language] = (counts[language] ?? 0) + 1;
      snippets.set(`${basename(page)} ${language} ${counts[language]}`, code.replace(/^ {3}(?=[A-Z])/gm, ""));
    }
  }
  return snippets;
}

const NOT_RUN_HERE = {
  "README.md sh 1": "It is `npm start` and `npm test`.",
  "local-setup.md sh 1": "It is how this project was made.",
  "local-setup.md sh 2": "It is `npm start` with options, which test/setup covers.",
  "contributing.md sh 1": "It is `npm test` and `npm run soak`.",
  "deploying.md sh 1": "It needs a Cloudflare account.",
  "rehearsing.md sh 1": "It is `npm start` with the profile, which test/e2e/profile.test.ts covers.",
  "tenants.md toml 1": "test/e2e/rates.test.ts runs the same bindings, with lower limits.",
  "buckets.md json 1": "It needs an account at AWS. test/e2e/mounts.test.ts has both kinds of mount.",
  "tools.md sh 1": "It needs Claude Code.",
  "python.md python 1": "test/e2e/python.test.ts runs it.",
  "python.md python 2": "test/e2e/python.test.ts runs it.",
  "guides.md sh 4": "test/e2e/python.test.ts runs it.",
};

/** What each program or shell script prints. */
const PRINTS: Record<string, RegExp> = {
  "README.md sh 2": /up to date.*http:\/\/5173-demo-/s,
  "README.md js 1": /^\[ '\/workspace\/notes.txt' \]\nkeep me\n$/,
  "api.md sh 1": /"stdout":"2 a.txt\\n".*"data":"b\\n"/s,
  "workspaces.md js 1": /added: \[ '\/workspace\/b' \].*changed: \[ '\/workspace\/a' \].*one\n two\n/s,
  "templates.md js 1": /^Hello, world\n/,
  "interpreter.md js 1": /'14', 'a chart, as base64'/,
  "tools.md js 1": /^1\n2\n3\n.*name: 'count.sh'/s,
  "review.md js 1": /^diff --git a\/list b\/list\n.*-5\n\+five\n\nlist\none\n2\n3\n4\nfive\n/s,
  "tenants.md js 1": /^destroy\nexec\ncreate\n.*budgetUsd: 20/s,
  "jobs.md js 1": /^exited 0 built\n/,
  "jobs.md sh 1": /Service db is starting.*Service web is \w+\. http:\/\/8000-shop-/s,
  "network.md sh 1": /http:\/\/8000-web-/,
  "guides.md sh 1": /code 0.*\n42\n/s,
  "guides.md sh 2": /^diff --git a\/stats.js.*\+.*toSorted\(\(a, b\)/s,
  "guides.md sh 5": /^20 of 20 passed, for \$0\.\d+\n$/,
  "guides.md sh 6": /"test": "node --test"/,
  "guides.md sh 7": /^Hello\n+42\nSaved page.png\n$/,
};

export function snippetTests(dir: string): void {
  const snippets = readSnippets();
  const covered = new Set([...Object.keys(NOT_RUN_HERE), ...Object.keys(PRINTS)]);
  let server: DevServer;

  const env = () => ({
    ...userEnv,
    SANDLOFT_URL: server.url,
    SANDLOFT_API_KEY: server.apiKey,
    XDG_STATE_HOME: join(dir, ".state"),
  });
  const local = (name: string): string => (snippets.get(name) ?? "").replaceAll(":8787", `:${server.port}`);

  function check(names: string[], run: (...codes: string[]) => Promise<void>): void {
    for (const name of names) covered.add(name);
    test(names.join(", "), () => run(...names.map(local)));
  }

  /** The command that runs a program, under the current Node since one snippet needs it. */
  function program(code: string): string {
    writeFileSync(join(dir, "snippet.mjs"), code);
    return `"${process.execPath}" snippet.mjs`;
  }

  async function sh(script: string): Promise<string> {
    const { ok, stdout, stderr } = await attempt(["bash", "-ec", script], { cwd: dir, env: env(), timeout: 240_000 });
    expect(ok, stdout + stderr).toBe(true);
    return stdout;
  }

  beforeAll(async () => {
    // The example's packages are installed already, so that the README's `npm install` needs no network.
    cpSync(join(packageRoot, "examples"), join(dir, "examples"), { recursive: true, verbatimSymlinks: true });
    writeFileSync(join(dir, "examples", "vite-react", ".npmrc"), "offline=true\naudit=false\nupdate-notifier=false\n");
    for (const scope of ["@e2b", "@openai"])
      symlinkSync(join(packageRoot, "node_modules", scope), join(dir, "node_modules", scope));
    // The README's Worker is served beside the project's own, so that one start does for all.
    writeFileSync(join(dir, "src", "readme.ts"), snippets.get("README.md ts 1") ?? "");
    writeFileSync(
      join(dir, "src", "both.ts"),
      `import own from "./index.ts"; import readme from "./readme.ts"; export * from "./index.ts";
       export default { fetch: (request, ...rest) => (request.url.endsWith("/readme") ? readme : own).fetch(request, ...rest) };`,
    );
    server = await DevServer.start(dir, "src/both.ts");
  }, SET_UP_MS);
  afterAll(async () => void (await server?.stop()), SET_UP_MS);

  test.each(Object.entries(PRINTS))("%s", async (name, output) => {
    expect(await sh(name.includes(" js ") ? program(local(name)) : local(name))).toMatch(output);
  });

  check(["guides.md sh 3"], (command = "") => expectTwoCustomers(command, dir, env()));

  check(["README.md ts 1"], async () => {
    for (const visits of ["1", "2"]) expect(await (await fetch(`${server.url}/readme`)).text()).toBe(visits);
  });

  check(["e2b.md sh 1", "e2b.md js 1"], async (exports = "", code = "") => {
    expect(await sh(exports + program(code))).toBe("user\n 42\n");
  });

  check(["network.md json 1"], async (json = "") => {
    const network = JSON.parse(json);
    expect(await server.post("/v1/sandboxes", { network })).toMatchObject({ network: { deny: network.deny } });
  });

  check(["tools.md json 1"], async (json = "") => {
    const { url, headers } = JSON.parse(json.replace(/<.*>/, server.apiKey)).mcpServers.sandloft;
    const client = new Client({ name: "test", version: "1" });
    await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("run_command");
    await client.close();
  });

  check(["deploying.md toml 1"], async (toml = "") => {
    const [top, vars] = toml.split("\n\n");
    const config = readFileSync(join(dir, "wrangler.toml"), "utf8");
    writeFileSync(join(dir, "previews.toml"), `${top}\n${config}\n${vars}`);
    const flags = ["--dry-run", "--containers-rollout=none", "--config", "previews.toml"];
    const wrangler = join(packageRoot, "node_modules", "wrangler", "bin", "wrangler.js");
    expect(await succeed(dir, process.execPath, wrangler, "deploy", ...flags)).toContain(
      'PREVIEW_HOSTNAME ("example.dev")',
    );
  });

  check(["migration.md dockerfile 1"], async (lines) => {
    expect(readFileSync(join(packageRoot, "test", "e2e", "images", "slim.Dockerfile"), "utf8")).toContain(lines);
  });

  test("none is left out", () => expect([...snippets.keys()].sort()).toEqual([...covered].sort()));
}
