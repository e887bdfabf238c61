import { afterAll, beforeAll, expect, test } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { Box, visit } from "./client.ts";
import { connect, textFrom } from "./mcp-client.ts";

const box = new Box();
let client = null;
beforeAll(async () => {
  client = await connect(API_KEY, `?sandbox=${box.id}`);
});
afterAll(() => box.destroy());

const use = (name, input, by = client) => textFrom(by, name, input);
const sh = (command, more) => use("run_command", { command, ...more });

test("listing the tools starts nothing, and the first calls make one sandbox", async () => {
  expect((await client.listTools()).tools.map(({ name }) => name).join(" ")).toBe(
    "run_command run_code start_service follow_job stop read_file write_file edit_file list_files search checkpoint list_checkpoints diff undo fork merge",
  );
  expect(await box.status()).toBe(404);
  expect(await Promise.all([sh("echo hi"), use("list_files")])).toEqual([
    "hi\n[exit code 0]",
    "[The directory is empty.]",
  ]);
});

test("a command's output is what a person would see, with the rest of a long one left in a file", async () => {
  expect(await sh("printf '\\e[31mred\\e[0m\\n10%%\\r100%%\\r\\n'; echo no >&2; exit 2")).toBe(
    "ERROR red\n100%\n[stderr]\nno\n[exit code 2]",
  );
  const long = await sh("seq 100000");
  expect([long.length < 17_000, long.startsWith("1\n2\n"), long.endsWith("100000\n[exit code 0]")]).toEqual([
    true,
    true,
    true,
  ]);
  const [path] = /\/tmp\/output\/\w+\.txt/.exec(long);
  expect(await use("read_file", { path, start_line: 50_000, end_line: 50_001 })).toBe(
    "50000\t50000\n50001\t50001\n[More follows: use start_line 50002.]",
  );
  expect(await sh("echo so far; sleep 99", { timeout_seconds: 1 })).toMatch(/^ERROR so far\n.*start_service/);
});

test("code gives values, charts and tracebacks", async () => {
  expect(await use("run_code", { code: "import matplotlib.pyplot as plt\nplt.plot([1, 2])\n6 * 7" })).toBe(
    "42\n<image/png>",
  );
  expect(await use("run_code", { code: "1 / 0" })).toMatch(/^ERROR Traceback.*ZeroDivisionError/s);
  await use("run_code", { code: "plt.plot([1]); plt.savefig('/tmp/a.png')" });
  expect(await use("read_file", { path: "/tmp/a.png" })).toBe("<image/png>");
});

test("files are written, edited, searched and listed, and each change can be undone", async () => {
  await use("write_file", { path: "src/a.txt", content: "\uFEFFone\r\ntwo\r\ntwo\r\n" });
  await use("checkpoint", { name: "start" });
  const edit = (old_text, new_text, more) => use("edit_file", { path: "src/a.txt", old_text, new_text, ...more });
  expect([await edit("two", "2"), await edit("three", "3")]).toEqual([
    expect.stringMatching(/^ERROR.*2 times/),
    expect.stringMatching(/^ERROR.*Read the file/),
  ]);
  await edit("one\ntwo", "$&\n2");
  expect(await box.sh("cat src/a.txt")).toBe("\uFEFF$&\r\n2\r\ntwo\r\n");
  expect(await sh("mkdir node_modules; echo two >node_modules/b")).toContain(
    "2 ignored paths, in /workspace/node_modules",
  );
  expect(await use("search", { pattern: "t\\w+" })).toBe("./src/a.txt:3:two\n");
  expect(await use("list_files")).toBe("node_modules/\nsrc/\nsrc/a.txt (15 bytes)");
  expect(await use("diff", { checkpoint: "start" })).toContain("+++ b/src/a.txt");

  await sh("true");
  expect(await use("undo")).toContain("Took back: mkdir node_modules");
  await use("undo");
  expect(await use("read_file", { path: "src/a.txt" })).toBe("1\tone\n2\ttwo\n3\ttwo\n");
  expect(await use("read_file", { path: "absent" })).toMatch(/^ERROR File not found.*Use list_files/s);
});

test("a service gives its URL, and one that fails gives its output", async () => {
  const started = await use("start_service", { name: "web", command: "python3 -m http.server 8000", port: 8000 });
  expect((await visit(/https:\S+/.exec(started)[0])).status).toBe(200);
  expect(await use("start_service", { name: "bad", command: "echo broken; exit 1", port: 8001 })).toMatch(
    /^ERROR.*did not listen.*broken/s,
  );
});

test("a token reaches its own sandbox within its scopes, and anything else is refused", async () => {
  const { token } = await box.post("/tokens", { scopes: ["read"] });
  const reader = await connect(token);
  expect(await use("list_files", {}, reader)).toContain("src/");
  expect(await use("run_command", { command: "true" }, reader)).toMatch(/^ERROR.*"exec".*Ask the user/s);
  for (const [key, query] of [["wrong"], [`${token}x`], [token, "?sandbox=other"]])
    await expect(connect(key, query)).rejects.toThrow(/401|UNAUTHORIZED/i);
});

test("edits of one file that come side by side are all made", async () => {
  const words = ["one", "two", "three", "four", "five"];
  await box.write("together.txt", `\uFEFF${words.join(" ")}`);
  await Promise.all(
    words.map((word) => use("edit_file", { path: "together.txt", old_text: word, new_text: word.toUpperCase() })),
  );
  expect(await box.sh("cat together.txt")).toBe("\uFEFFONE TWO THREE FOUR FIVE");
});

test("a file, an image and a listing are each held to their limit", async () => {
  await sh(
    "mkdir -p /tmp/l; cd /tmp/l; touch {1..400}; for n in 3 9; do (printf '\\x89PNG\\r\\n\\x1a\\n'; head -c $((n * 2 ** 20 - 8)) /dev/zero) >../$n.png; (echo a; head -c $((n * 2 ** 20 - 2)) /dev/zero) >../$n.txt; done; cd /workspace",
  );
  const edit = (path) => use("edit_file", { path, old_text: "a", new_text: "b" });
  expect([await edit("/tmp/3.txt"), await use("read_file", { path: "/tmp/3.png" })]).toEqual([
    "Replaced it, from line 1.",
    "<image/png>",
  ]);
  expect(await edit("/tmp/9.txt")).toMatch(/^ERROR .*too large/);
  expect(await use("read_file", { path: "/tmp/9.png" })).toMatch(/^ERROR .*too large/);
  expect(await use("list_files", { path: "/tmp/l" })).toContain("[100 more.");
});

test("a model is told when there is no checkpoint to go back to", async () => {
  const limited = await connect((await box.post("/tokens", { scopes: ["exec"] })).token);
  expect(await use("run_command", { command: "true" }, limited)).toContain("No checkpoint was taken");
});

test("the model is told when a lost container took changes with it", async () => {
  await box.patch({ saveEvery: "1h" });
  await box.write("unsaved", "gone");
  await box.kill();
  await expect.poll(() => box.eventTypes()).toContain("lost");
  expect(await sh("true")).toContain("The container was lost");
});
