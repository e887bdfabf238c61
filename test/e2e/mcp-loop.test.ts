// MCP as a model really uses it, through the official client.
import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { test as base, until } from "./client.ts";
import { connect, textFrom } from "./mcp-client.ts";

const test = base.extend({
  model: async ({ create }, provide) => {
    const box = await create();
    const client = await connect(API_KEY, `?sandbox=${box.id}`);
    const use = (...args) => textFrom(client, ...args);
    await provide({
      box,
      client,
      use,
      sh: (command, more, options) => use("run_command", { command, ...more }, options),
    });
    await client.close();
  },
});
const REPOSITORY =
  "git init -q; echo a >a; echo b >b; git add .; git -c user.name=t -c user.email=t@localhost commit -qm first";

test.for([
  ["nothing else writes", undefined],
  ["a service appends to a file every second", "while true; do date >>ticks; sleep 1; done"],
  ["a server logs each request", "exec python3 -m http.server 8000 2>>requests"],
])("undo walks back through the model's own changes while %s", async ([, command], { model: { box, use, sh } }) => {
  await box.sh(REPOSITORY);
  if (command) await use("start_service", { name: "other", command });
  await use("edit_file", { path: "a", old_text: "a", new_text: "A" });
  await sh("echo B >b; mkdir -p new/deep; touch new/deep/file");
  await sh("sleep 1.1; curl -s localhost:8000 >/dev/null; git status");
  await box.write("mine", "the user's");
  const files = () => box.sh("cat a b mine; ls -d new 2>/dev/null; true");
  const first = await use("undo");
  expect([first.includes("Took back: echo B"), /^changed .*(ticks|requests)/m.test(first)]).toEqual([true, false]);
  expect(await files()).toBe("A\nb\nthe user's");
  await sh("touch a; git status");
  const second = await use("undo");
  expect(await files()).toBe("a\nb\nthe user's");
  expect(await use("undo")).toMatch(/^ERROR There is no recent change/);
  await use("undo", { checkpoint: /cp_\w+/.exec(second)[0] });
  expect(await files()).toBe("A\nb\nthe user's");
  expect(await use("undo")).toContain("Took back: edit_file a");
});

test("a 70 s command gives progress and its output, or else becomes a job", async ({
  model: { box, use, sh },
  create,
}) => {
  const other = await connect(API_KEY, `?sandbox=${(await create()).id}`);
  const command = "echo begun; sleep 70; echo done | tee out";
  let heard = 0;
  const patient = textFrom(
    other,
    "run_command",
    { command, timeout_seconds: 100 },
    { onprogress: () => heard++, resetTimeoutOnProgress: true },
  );
  await sh("mkdir lib; cd lib; export KEPT=yes");
  await box.patch({ sleepAfter: 5 });
  const first = await sh(command);
  expect(first).toMatch(/^begun\n\[Still running after 50 s, as job /);
  expect(await sh("echo $KEPT $PWD")).toBe("yes /workspace/lib\n[exit code 0]");
  expect(await use("follow_job", { name: /job-\w+/.exec(first)[0] })).toMatch(
    /^begun\ndone\n\[exit code 0]\n.*added \/workspace\/lib\/out/s,
  );
  expect(await use("undo")).toContain("removed /workspace/lib/out");
  expect([await patient, heard > 10]).toEqual([expect.stringMatching(/^begun\ndone\n\[exit code 0]/), true]);
}, 180_000);

test.for([
  ["2025", {}],
  ["2026", { versionNegotiation: { mode: "auto" } }],
])("cancelling kills the command, in the protocol of %s", async ([, options], { create }) => {
  const box = await create();
  const client = await connect(API_KEY, `?sandbox=${box.id}`, options);
  const count = async () => (await box.exec("pgrep -cx sleep")).stdout;
  const cancel = new AbortController();
  const call = textFrom(client, "run_command", { command: "sleep 300" }, { signal: cancel.signal }).catch(
    () => "cancelled",
  );
  await until(async () => (await count()) === "1\n");
  cancel.abort();
  await until(async () => (await count()) === "0\n", 20_000);
  // Another client's request has the same number.
  const next = await connect(API_KEY, `?sandbox=${box.id}`, options);
  expect([await call, await textFrom(next, "run_command", { command: "echo on" })]).toEqual([
    "cancelled",
    "on\n[exit code 0]",
  ]);
});

test("all tools share the shell's directory, and take files as they are", async ({ model: { box, use, sh } }) => {
  await sh(
    "mkdir -p lib/ui; cd lib; printf 'one\\r\\ntwo\\nthree\\r\\ntotal;\\r\\n' >response.js; echo '<html>' >logo.png; echo total >ui/a.tsx",
  );
  expect(await use("read_file", { path: "logo.png" })).toBe("1\t<html>\n");
  await use("edit_file", { path: "response.js", old_text: "one\ntwo\nthree", new_text: "ONE\nmore\ntwo\nthree" });
  expect(await box.read("lib/response.js")).toBe("ONE\r\nmore\ntwo\nthree\r\ntotal;\r\n");
  expect(await use("search", { pattern: "total;$" })).toBe("./response.js:5:total;\n");
  expect(await use("search", { pattern: "total", path: "/workspace", glob: "lib/**/*.tsx" })).toBe(
    "/workspace/lib/ui/a.tsx:1:total\n",
  );
  expect(await use("search", { pattern: "total", glob: "*.rs" })).toContain("selects no file");
  expect(await use("write_file", { path: "new", content: "x" })).toContain("/workspace/lib/new");
  expect(await use("list_files", { depth: 1 })).toContain("response.js");
  expect(await use("run_code", { code: "import os; print(os.getcwd())" })).toBe("/workspace/lib");
  await box.post("/jobs", { id: "where", command: "true" });
  await box.get("/jobs/where?waitMs=20000");
  await use("start_service", { name: "where", command: "pwd; sleep 99" });
  expect(await use("follow_job", { name: "where" })).toBe("/workspace/lib\n[Service where is running.]");
  expect([await use("stop", { name: "where" }), await use("stop", { name: "what" })]).toEqual([
    "Service where is stopped.",
    expect.stringMatching(/^ERROR.*are: where/),
  ]);
});

test("diff is a patch of the source and a line for the rest, and a fork is tried, merged and undone", async ({
  model: { box, client, use, sh },
  named,
}) => {
  await sh("seq 9 >a");
  await sh("mkdir -p node_modules/p; touch node_modules/p/{1..2000}; sed -i 1s/1/one/ a");
  expect(await use("diff")).toMatch(
    /^diff --git a\/a b\/a\n.*\n-1\n\+one\n 2\n 3\n 4\n\[and 2002 ignored paths, in \/workspace\/node_modules]$/s,
  );
  named((await client.callTool({ name: "fork", arguments: { name: "try" } })).structuredContent.sandbox);
  await use("edit_file", { fork: "try", path: "a", old_text: "9", new_text: "nine" });
  expect(await use("diff", { fork: "try", checkpoint: "base" })).toContain("+nine");
  expect(await use("read_file", { fork: "other", path: "a" })).toMatch(/^ERROR There is no sandbox/);
  for (let i = 0; i < 2; i++) {
    expect(await use("merge", { fork: "try" })).toContain("changed /workspace/a");
    expect(await use("undo")).toContain("Took back: merge try");
  }
  expect([await box.sh("tail -1 a"), await use("list_checkpoints")]).toEqual([
    "9\n",
    expect.stringContaining("before: seq 9 >a"),
  ]);

  const { tools } = await client.listTools();
  expect(tools.filter(({ title, annotations }) => !title || annotations.openWorldHint === undefined)).toEqual([]);
  const withToken = await connect((await box.post("/tokens", {})).token);
  expect(JSON.stringify((await withToken.listTools()).tools)).not.toContain('"fork"');
});

test("search works on an image that has no ripgrep", async ({ create }) => {
  const box = await create({ image: "slim" });
  await box.write("lib/a.ts", "total;\r\n");
  const client = await connect(API_KEY, `?sandbox=${box.id}`);
  expect(await textFrom(client, "search", { pattern: "total;$", glob: "**/*.ts" })).toBe("./lib/a.ts:1:total;\n");
});
