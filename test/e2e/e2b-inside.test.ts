import { randomBytes } from "node:crypto";
import { Sandbox } from "@e2b/code-interpreter";
import {
  AuthenticationError,
  CommandExitError,
  FileNotFoundError,
  InvalidArgumentError,
  NotFoundError,
  TimeoutError,
} from "e2b";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { origin, until } from "./client.ts";
import { stdoutOf } from "./e2b-client.ts";

let box = null;
const sh = (...args) => stdoutOf(box, ...args);
beforeAll(async () => {
  box = await Sandbox.create({ envs: { GLOBAL: "g" }, timeoutMs: 600_000 });
});
afterAll(() => box.kill());

describe("commands", () => {
  test("run as user, with sudo, or as root, with the variables that E2B sets", async () => {
    expect(
      await sh("echo $USER $PWD $(sudo whoami) $GLOBAL $A $E2B_SANDBOX $E2B_TEMPLATE_ID $E2B_SANDBOX_ID", {
        envs: { A: "a" },
      }),
    ).toBe(`user /home/user root g a true code-interpreter-v1 ${box.sandboxId}\n`);
    expect(await box.commands.run("sudo true; echo $(whoami) $PWD >/dev/stderr", { cwd: "/etc" })).toMatchObject({
      stderr: "user /etc\n",
    });
    expect(await sh("whoami; pwd", { user: "root" })).toBe("root\n/root\n");
    expect(await sh("printf '日本\\xff'; python -c 'import pandas'")).toBe("日本\ufffd");
    await expect(sh("true", { user: "nobody-at-all" })).rejects.toThrow(AuthenticationError);
    await expect(sh("true", { cwd: "/absent" })).rejects.toThrow(InvalidArgumentError);
    const failure = await sh("echo out; echo err >&2; exit 3").catch((error) => error);
    expect(failure).toBeInstanceOf(CommandExitError);
    expect(failure.result).toEqual({ exitCode: 3, stdout: "out\n", stderr: "err\n", error: "exit status 3" });
  });

  test("200 in a row each give their output", async () => {
    for (let i = 0; i < 200; i++)
      expect(await box.commands.run("echo ok")).toMatchObject({ stdout: "ok\n", exitCode: 0 });
  });

  test("are listed, and a kill or a timeout leaves no survivor", async () => {
    const command = "sleep 901 & sleep 902 & wait";
    const handle = await box.commands.run(command, { background: true, envs: { A: "a" } });
    expect(await box.commands.list()).toEqual([
      { pid: handle.pid, cmd: "/bin/bash", args: ["-l", "-c", command], envs: { A: "a" } },
    ]);
    await until(async () => (await sh("pgrep -cx sleep; true")) === "2\n");
    expect([await handle.kill(), await box.commands.kill(handle.pid), await box.commands.kill(999_999)]).toEqual([
      true,
      false,
      false,
    ]);
    await expect(handle.wait()).rejects.toMatchObject({ exitCode: -1, error: "signal: killed" });
    await expect(sh("sleep 903", { timeoutMs: 500 })).rejects.toThrow(TimeoutError);
    await until(async () => (await sh("pgrep -cx sleep; true")) === "0\n");
  });

  test("take stdin in every way, and can be left and joined again", async () => {
    const first = await box.commands.run("cat", { background: true, stdin: true });
    await first.sendStdin("early\n");
    await until(() => first.stdout === "early\n");
    await first.disconnect();
    const second = await box.commands.connect(first.pid);
    await box.commands.sendStdin(first.pid, new TextEncoder().encode("a"));
    const input = box.commands.streamInput(first.pid);
    await input.send("b");
    await until(() => second.stdout === "ab");
    await input.send("c".repeat(300_000));
    await input.close();
    await box.commands.closeStdin(first.pid);
    expect((await second.wait()).stdout).toBe(`ab${"c".repeat(300_000)}`);
    expect(await sh("cat")).toBe("");
    await expect(box.commands.connect(999_999)).rejects.toThrow(NotFoundError);
    await expect(box.commands.sendStdin(999_999, "a")).rejects.toThrow(NotFoundError);
  });

  test("run on a terminal that can be resized, joined and killed", async () => {
    let screen = "";
    const onData = (bytes) => {
      screen += Buffer.from(bytes);
    };
    const type = (text) => box.pty.sendInput(terminal.pid, Buffer.from(text));
    const terminal = await box.pty.create({ cols: 81, rows: 24, onData, envs: { A: "a" }, cwd: "/tmp" });
    await type("echo $A $PWD $(whoami) $(tput cols)\n");
    await until(() => screen.includes("a /tmp user 81"));
    await terminal.disconnect();
    const again = await box.pty.connect(terminal.pid, { onData });
    await box.pty.resize(terminal.pid, { cols: 99, rows: 30 });
    const input = box.pty.streamInput(terminal.pid);
    await input.send("stty size\n");
    await input.close();
    await until(() => screen.includes("30 99"));
    await type("exit\n");
    expect((await again.wait()).exitCode).toBe(0);
    const other = await box.pty.create({ cols: 80, rows: 24, onData });
    expect([await box.pty.kill(other.pid), await box.pty.kill(999_999)]).toEqual([true, false]);
  });
});

describe("files", () => {
  test("come back under the same name with the same bytes, however they were sent", async () => {
    const bytes = randomBytes(3e6);
    for (const [path, data, options] of [
      ["/tmp/日本🙂.txt", new Blob([bytes]), {}],
      ["raw/a b", new Blob([bytes]), { useOctetStream: true }],
      ["~/packed", new Blob([bytes]), { gzip: true }],
      ["streamed", new Blob([bytes]).stream(), {}],
    ]) {
      const written = await box.files.write(path, data, options);
      expect(written).toMatchObject({ name: path.split("/").at(-1), type: "file" });
      expect(bytes.equals(await box.files.read(written.path, { format: "bytes", gzip: options.gzip }))).toBe(true);
    }
    const many = await box.files.writeFiles([
      { path: 'many/語/"q".txt', data: "\uFEFFa\r\n" },
      { path: "./many/empty", data: "" },
    ]);
    expect(many.map(({ path }) => path)).toEqual(['/home/user/many/語/"q".txt', "/home/user/many/empty"]);
    expect([(await box.files.read(many[0].path, { format: "blob" })).size, await box.files.read("many/empty")]).toEqual(
      [6, ""],
    );
    expect((await new Response(await box.files.read("streamed", { format: "stream" })).bytes()).length).toBe(3e6);
    await expect(box.files.read("absent")).rejects.toThrow(FileNotFoundError);
    await expect(box.files.read("many")).rejects.toThrow(InvalidArgumentError);
  });

  test("are listed, described, moved and removed, with owners and metadata", async () => {
    expect([await box.files.makeDir("d/e"), await box.files.makeDir("d/e")]).toEqual([true, false]);
    expect((await box.files.write("d/e/f", "123", { metadata: { Author: "a b" } })).metadata).toEqual({
      author: "a b",
    });
    await box.files.write("/home/user/d/root", "", { user: "root" });
    await sh("ln -s e/f d/link");
    expect(await box.files.getInfo("d/e/f")).toMatchObject({
      name: "f",
      path: "/home/user/d/e/f",
      type: "file",
      size: 3,
      mode: 0o644,
      permissions: "-rw-r--r--",
      owner: "user",
      group: "user",
      metadata: { author: "a b" },
      modifiedTime: expect.any(Date),
    });
    expect(await box.files.list("d")).toMatchObject([
      { name: "e", type: "dir", owner: "user" },
      { name: "link", type: "symlink", symlinkTarget: "/home/user/d/e/f" },
      { name: "root", owner: "root" },
    ]);
    expect(await box.files.list("d", { depth: 2 })).toHaveLength(4);
    expect(await box.files.rename("d/e/f", "d/new/g")).toMatchObject({
      path: "/home/user/d/new/g",
      metadata: { author: "a b" },
    });
    await box.files.write("d/new/g", "again");
    expect((await box.files.getInfo("d/new/g")).metadata).toBeUndefined();
    for (let i = 0; i < 2; i++) await box.files.remove("d");
    expect([await box.files.exists("d"), await box.files.exists("/etc")]).toEqual([false, true]);
    for (const call of [
      () => box.files.list("d"),
      () => box.files.rename("d", "e"),
      () => box.files.watchDir("d", () => {}),
    ])
      await expect(call()).rejects.toThrow(FileNotFoundError);
  });

  test("are watched by stream, and by the polling that Python's sync client uses", async () => {
    await box.files.makeDir("w/node_modules");
    const rpc = async (method, body) => {
      const headers = { "e2b-sandbox-id": box.sandboxId, "x-access-token": box.envdAccessToken };
      return (
        await fetch(`${origin}/filesystem.Filesystem/${method}`, {
          method: "POST",
          headers,
          body: JSON.stringify(body),
        })
      ).json();
    };
    const watcher = await rpc("CreateWatcher", { path: "w", recursive: true });
    const events = [];
    const handle = await box.files.watchDir("w", (event) => void events.push(event), {
      recursive: true,
      includeEntry: true,
    });
    await box.files.write("w/node_modules/a", "1");
    await until(() => events.length === 2);
    await sh("cd w; chmod 600 node_modules/a; mv node_modules/a b; rm b");
    await until(() => events.length === 6);
    await handle.stop();
    const expected = [
      "create node_modules/a",
      "write node_modules/a",
      "chmod node_modules/a",
      "rename node_modules/a",
      "create b",
      "remove b",
    ];
    expect([events.map(({ type, name }) => `${type} ${name}`), events[1].entry.size]).toEqual([expected, 1]);
    expect(
      (await rpc("GetWatcherEvents", watcher)).events.map(
        ({ type, name }) => `${type.slice(11).toLowerCase()} ${name}`,
      ),
    ).toEqual(expected);
    expect([await rpc("GetWatcherEvents", watcher), await rpc("RemoveWatcher", watcher)]).toEqual([{ events: [] }, {}]);
    expect((await rpc("GetWatcherEvents", watcher)).code).toBe("not_found");
  });

  test("go by signed URL, which is good for one path and one direction, for a time", async () => {
    const form = new FormData();
    form.append("file", "signed");
    expect(await (await fetch(await box.uploadUrl("s.txt"), { method: "POST", body: form })).json()).toEqual([
      { name: "s.txt", path: "/home/user/s.txt", type: "file" },
    ]);
    const url = await box.downloadUrl("s.txt", { useSignatureExpiration: 100 });
    expect(await (await fetch(url)).text()).toBe("signed");
    expect([
      (await fetch(url.replace("s.txt", "t.txt"))).status,
      (await fetch(url, { method: "POST", body: "x" })).status,
    ]).toEqual([401, 401]);
    expect(await (await fetch(await box.downloadUrl("s.txt", { useSignatureExpiration: -10 }))).json()).toEqual({
      code: 401,
      message: "signature is already expired",
    });
    const headers = { "content-type": "multipart/form-data; boundary=b" };
    const cut = await fetch(await box.uploadUrl("s.txt"), {
      method: "POST",
      headers,
      body: '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf',
    });
    expect([cut.status, await box.files.read("s.txt")]).toEqual([400, "signed"]);
    expect(
      (
        await fetch(`${origin}/files?path=s.txt`, {
          headers: { "e2b-sandbox-id": box.sandboxId, "x-access-token": "guess" },
        })
      ).status,
    ).toBe(401);
  });
});

test("every method of the git module works", async () => {
  const { git } = box;
  const [bare, a, b] = ["bare.git", "a", "b"].map((name) => `/tmp/git/${name}`);
  await git.configureUser("A", "a@example.com");
  await git.dangerouslyAuthenticate({ username: "u", password: "p", host: "git.test" });
  await git.init(bare, { bare: true, initialBranch: "main" });
  await git.init(a, { initialBranch: "main" });
  await box.commands.run("git daemon --export-all --enable=receive-pack --base-path=/tmp/git --listen=127.0.0.1", {
    background: true,
  });
  await git.remoteAdd(a, "origin", "git://127.0.0.1/bare.git");
  const commit = async (text) => {
    await box.files.write(`${a}/file`, text);
    await git.add(a);
    await git.commit(a, text);
    await git.push(a, { remote: "origin", branch: "main" });
  };
  await commit("one");
  await git.clone(await git.remoteGet(a, "origin"), { path: b });
  await commit("two");
  await git.pull(b);
  await git.createBranch(b, "side");
  await box.files.write(`${b}/file`, "three");
  await git.add(b);
  await git.reset(b);
  expect(await git.status(b)).toMatchObject({ currentBranch: "side", isClean: false });
  await git.restore(b, { paths: ["file"] });
  await git.checkoutBranch(b, "main");
  await git.deleteBranch(b, "side");
  await git.setConfig("a.b", "c");
  expect([await box.files.read(`${b}/file`), (await git.branches(b)).branches, await git.getConfig("a.b")]).toEqual([
    "two",
    ["main"],
    "c",
  ]);
});

describe("the interpreter", () => {
  test("keeps state, and gives rich results, logs and errors", async () => {
    const heard = [];
    const code =
      "import os, pandas as pd\nx = 1\nprint(os.getcwd(), os.environ['GLOBAL'], os.environ['A'])\nf = pd.DataFrame({'a': [1, 2]})\nf.plot()\nf";
    const execution = await box.runCode(code, {
      envs: { A: "a" },
      onStdout: ({ line }) => heard.push(line),
      onResult: (result) => heard.push(result.isMainResult),
    });
    expect(execution.logs.stdout).toEqual(["/home/user g a\n"]);
    expect(execution.results).toMatchObject([
      { data: { a: [1, 2] }, html: expect.stringContaining("<table") },
      { png: expect.any(String) },
    ]);
    expect([heard, execution.executionCount]).toEqual([["/home/user g a\n", true, false], 1]);
    expect((await box.runCode("x += 1; x")).text).toBe("2");
    expect((await box.runCode("1 / 0")).error).toMatchObject({
      name: "ZeroDivisionError",
      value: "division by zero",
      traceback: expect.stringContaining("line 1"),
    });
    expect((await box.runCode("const n: number = 3; n", { language: "ts" })).text).toBe("3");
    await expect(box.runCode("1", { language: "r" })).rejects.toThrow("install jupyter_client");
    await expect(box.runCode("while True: pass", { timeoutMs: 500 })).rejects.toThrow(TimeoutError);
    expect((await box.runCode("x")).text).toBe("2");
  });

  test("has contexts that are created, listed, restarted and removed", async () => {
    const context = await box.createCodeContext({ language: "javascript", cwd: "/tmp" });
    const all = await box.listCodeContexts();
    expect([all[0].language, all[1].language, all.at(-1)]).toEqual([
      "python",
      "javascript",
      { id: context.id, language: "javascript", cwd: "/tmp" },
    ]);
    expect((await box.runCode("let y = process.cwd(); y", { context })).text).toBe("/tmp");
    await box.restartCodeContext(context);
    expect((await box.runCode("y", { context })).error.name).toBe("ReferenceError");
    await box.removeCodeContext(context);
    await expect(box.runCode("1", { context })).rejects.toThrow("not found");
  });
});
