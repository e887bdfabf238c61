import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { connect } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { announceServer } from "../../scripts/servers.mjs";
import { API_KEY } from "../wrangler.ts";
import { BIN, bash, begin, cli, home, output, start, write } from "./cli-runner.ts";
import { Box, origin, send, test, unique, until, visit } from "./client.ts";

const box = new Box();

beforeAll(async () => {
  write({
    ".env": "\uFEFFexport A=\"a b\"\r\n# note\r\nB='$c #d'\r\nC=plain # why\r\n",
    "wide.env": Buffer.from("\uFEFFD=語\r\n", "utf16le"),
  });
  expect(
    await output(
      "create",
      box.id,
      "--env-file",
      ".env",
      "--env-file",
      "wide.env",
      "-l",
      `run=${box.id}`,
      "--sleep-after",
      "600",
    ),
  ).toBe(`${box.id}\n`);
});
afterAll(async () => {
  expect(await output("rm", box.id)).toBe(`${box.id}\n`);
  fs.rmSync(home, { recursive: true });
});

test("exec passes variables, arguments, pipes and exit codes as ssh would", async () => {
  expect(await cli("exec", box.id, 'echo "$A|$B|$C|$D"; echo no >&2; exit 3')).toEqual({
    code: 3,
    stdout: "a b|$c #d|plain|語\n",
    stderr: "no\n",
  });
  expect(await output("exec", box.id, "-C", "/etc", "-e", "E=e", "sh", "-c", 'echo "$PWD $E $0"', "a  b")).toBe(
    "/etc e a  b\n",
  );
  write({ random: randomBytes(3e6) });
  expect(await bash(`sandloft exec ${box.id} cat <random | cmp - random`)).toMatchObject({ code: 0 });
  expect(await bash(`sandloft exec -n ${box.id} yes | head -1; echo \${PIPESTATUS[0]}`)).toEqual({
    code: 0,
    stdout: "y\n141\n",
    stderr: "",
  });
  expect(await bash(`yes | sandloft exec ${box.id} head -1`)).toEqual({ code: 0, stdout: "y\n", stderr: "" });
  expect(JSON.parse((await cli("exec", "--json", "-t", "0.2", box.id, "echo a; sleep 9")).stdout)).toMatchObject({
    stdout: "a\n",
    exitCode: 124,
    timedOut: true,
  });
  expect(await cli("exec", "absent", "true")).toMatchObject({
    code: 255,
    stderr: expect.stringContaining("no sandbox 'absent'"),
  });

  const waiting = begin(["exec", box.id, "echo ready; sleep 906"]);
  await until(() => waiting.stdout === "ready\n");
  waiting.child.kill("SIGINT");
  expect([(await waiting.ended).code, (await box.exec("pgrep -cx 'sleep|yes'")).stdout]).toEqual([130, "0\n"]);
});

test("cp copies files and folders both ways, less what .gitignore names", async () => {
  write({
    "app/.gitignore": "\uFEFF*.log\r\nbuild/\r\n",
    "app/a.log": "",
    "app/build/x": "",
    "app/src/.gitignore": "!keep.log",
    "app/src/keep.log": "kept",
    "app/@語 -.sh": "echo ran",
  });
  fs.chmodSync(`${home}/app/@語 -.sh`, 0o755);
  fs.symlinkSync("src/keep.log", `${home}/app/link`);
  fs.mkdirSync(`${home}/app/empty`);
  await output("cp", "app", `${box.id}:`);
  const listing = "find . -mindepth 1 | LC_ALL=C sort | tr '\\n' ' '";
  expect(await box.sh(`cd app; ./@*; cat link; ${listing}`)).toBe(
    "ran\nkept./.gitignore ./@語 -.sh ./empty ./link ./src ./src/.gitignore ./src/keep.log ",
  );
  await box.sh("touch app/b.log; truncate -s 5M app/sparse");
  await output("cp", `${box.id}:app`, "back");
  expect((await bash(`cd back; ./@*; cat link; wc -c <sparse | tr -d ' '; ${listing}`)).stdout).toBe(
    "ran\nkept5242880\n./.gitignore ./@語 -.sh ./empty ./link ./sparse ./src ./src/.gitignore ./src/keep.log ",
  );

  write({ large: randomBytes(20e6) });
  expect(
    await bash(
      `sandloft cp large ${box.id}:in/ && sandloft cp ${box.id}:in/large copy && cmp large copy && sandloft cp ${box.id}:in/large - | cmp - large`,
    ),
  ).toMatchObject({ code: 0 });
  expect(await cli("cp", `${box.id}:absent`, ".")).toMatchObject({
    code: 1,
    stderr: "error: File not found: /workspace/absent\n",
  });
});

test("cp copies a folder out of a sandbox that is over its budget", async ({ create }) => {
  const spent = await create();
  await spent.write("out/file", "kept");
  await spent.post("/sleep");
  await spent.patch({ budgetUsd: 1e-12 });
  expect(await cli("cp", `${spent.id}:out`, "rescued")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("budget"),
  });
  expect(fs.readFileSync(`${home}/rescued/file`, "utf8")).toBe("kept");
});

test("run copies the folder, exits with the command's code and leaves nothing", async () => {
  write({ "job/a": "copied", "job/.gitignore": "b", "job/b": "" });
  const label = `run=${unique()}`;
  expect(await begin(["run", "-l", label, "cat a; ls; exit 7"], { cwd: `${home}/job` }).ended).toEqual({
    code: 7,
    stdout: "copieda\n",
    stderr: "",
  });
  expect(await output("ls", "-q", "-l", label)).toBe("");
});

test("shell is a real terminal that follows its window's size, and cp shows a bar on one", async () => {
  const driver = `import fcntl, os, pty, struct, sys, termios
def run(args, steps):
    pid, fd = pty.fork()
    if pid == 0: os.execv(sys.argv[1], sys.argv[1:3] + args)
    seen = b""
    for size, keys, wanted in steps:
        fcntl.ioctl(fd, termios.TIOCSWINSZ, struct.pack("HHHH", *size, 0, 0))
        while wanted not in seen:
            os.write(fd, keys)
            __import__("time").sleep(0.1)
            seen += os.read(fd, 65536)
    return pid, fd
pid, fd = run(["shell", sys.argv[3]], [((30, 91), b"", b"# "), ((30, 91), b"stty size\\r", b"30 91"), ((40, 120), b"stty size\\r", b"40 120")])
os.write(fd, b"exit 5\\r")
try:
    while os.read(fd, 65536): pass
except OSError: pass
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
os.waitpid(run(["cp", "large", sys.argv[3] + ":bar"], [((24, 80), b"", b"of 20 MB")])[0], 0)`;
  expect(await start(["python3", "-c", driver, process.execPath, BIN, box.id]).ended).toMatchObject({
    code: 0,
    stdout: "5\n",
  });
  await box.sh("rm -r in bar");
});

test("shell gets its terminal back after a deploy, shows nothing twice, and does not wake a sleeper", async ({
  create,
}) => {
  const own = await create();
  const shell = begin(["shell", own.id]);
  shell.child.stdin.write("kept=$((6*7)); echo before-$kept; until [ -e go ]; do sleep 0.1; done; echo during-$kept\n");
  await until(() => shell.stdout.includes("before-42"));
  await own.reset();
  await own.write("go", "");
  await until(() => shell.stdout.includes("during-42"));
  shell.child.stdin.write("echo after-$kept\n");
  await until(() => shell.stdout.includes("after-42"));
  expect(shell.stdout.match(/\w+-42/g)).toEqual(["before-42", "during-42", "after-42"]);
  await own.kill();
  expect(await shell.ended).toMatchObject({ code: 255, stderr: expect.stringContaining("the terminal is gone") });
  expect(await own.containers()).toEqual([]);
});

test("logs, expose and forward reach a service", async () => {
  await box.post("/services", { name: "web", command: "python3 -u -m http.server 8000 --bind 127.0.0.1", port: 8000 });
  const [following, forwarding] = [
    begin(["logs", "-f", box.id, "web"]),
    begin(["forward", "--json", box.id, "0:8000"]),
  ];
  onTestFinished(() => void [following.child.kill(), forwarding.child.kill()]);
  expect((await visit((await output("expose", box.id, "8000")).trim())).status).toBe(200);
  await until(() => forwarding.stdout.endsWith("}\n"));
  const socket = connect(JSON.parse(forwarding.stdout).port, "127.0.0.1").end("GET /app/link HTTP/1.0\r\n\r\n");
  expect(Buffer.concat(await socket.toArray()).toString()).toMatch(/200 OK.*kept$/s);
  await until(() => following.stderr.includes("GET /app/link"));
  expect((await cli("logs", box.id)).stdout).toContain("Serving HTTP");
  const url = await output("expose", box.id, "8001", "--command", "python3 -m http.server $PORT");
  await output("sleep", box.id);
  expect((await visit(url.trim())).status).toBe(200);
});

test("checkpoint, diff, restore, fork, sleep, ls, info and usage work together", async ({ named }) => {
  await output("checkpoint", box.id, "before");
  await box.sh("touch $'new\\e[2J'");
  expect(await output("diff", box.id)).toBe("A /workspace/new\\x1b[2J\n");
  expect(await output("restore", box.id, "before")).toContain("To undo");
  const fork = named();
  await output("fork", box.id, fork.id);
  await output("sleep", box.id);
  expect(await output("ls", "-l", `run=${box.id}`, "--state", "asleep")).toMatch(
    new RegExp(`^ID +STATE.*\\n${fork.id} +asleep.*\\n${box.id} +asleep`),
  );
  expect(JSON.parse(await output("info", "--json", box.id))).toMatchObject({ state: "asleep", sleepAfter: 600 });
  expect(await Promise.all([output("usage", box.id), output("usage", "--by", "run")])).toEqual([
    expect.stringMatching(/total .*\$0\.00/),
    expect.stringContaining(box.id),
  ]);
});

test("it finds a dev server by itself, and doctor says what is wrong", async () => {
  onTestFinished(announceServer({ url: origin, apiKey: API_KEY, dir: home }));
  const doctor = (env) => begin(["doctor"], { env }).ended;
  expect(await doctor({ SANDLOFT_URL: "", SANDLOFT_API_KEY: "" })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^ok +address.*dev server.*ok +previews/s),
  });
  expect(await doctor({ SANDLOFT_API_KEY: "wrong" })).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/FAIL +key +UNAUTHORIZED: The API key is wrong/),
  });
  expect((await doctor({ SANDLOFT_URL: "http://127.0.0.1:1", SANDLOFT_API_KEY: "" })).stdout).toContain(
    "SANDLOFT_API_KEY must be set",
  );
});

test("template build reads a Dockerfile, and export and import move what is made from it", async ({ named }) => {
  const [name, source, copy] = [unique(), named(), named()];
  onTestFinished(() => send("DELETE", `/templates/${name}`));
  write({
    "env/Dockerfile": "\ufeffFROM default\r\nARG WORD\r\nCOPY --chown=user src /srv\r\nRUN echo $WORD >/opt/word\r\n",
    "env/src/odd 'name'": "copied\n",
  });
  const build = () => cli("template", "build", name, "env", "--build-arg", "WORD=built");
  expect(await build()).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("is ready"),
    stderr: expect.stringContaining("Step 2 of 2"),
  });
  expect(await build()).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("is up to date"),
    stderr: "note: The values of --build-arg are stored with the recipe, and are in its export.\n",
  });
  await output("create", source.id, "--from", name);
  expect(await source.sh("cat /opt/word /srv/odd* | tee kept; stat -c %U /srv /srv/odd*")).toBe(
    "built\ncopied\nroot\nuser\n",
  );
  expect(await cli("export", source.id)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("Left out: Installed packages"),
  });
  const cut = await bash(`head -c -5 ${source.id}.sandloft | sandloft import - ${copy.id}`);
  expect([cut.code, cut.stderr, await copy.status()]).toEqual([
    1,
    expect.stringContaining("damaged or cut short"),
    404,
  ]);
  expect((await bash(`sandloft export ${source.id} - | sandloft import - ${copy.id}`)).stdout).toBe(`${copy.id}\n`);
  expect(await copy.read("kept")).toBe("built\ncopied\n");
});

test("the loop from a shell: a job in a fork, its patch, a merge, one file back, search and services", async ({
  create,
  named,
}) => {
  const { id } = await create();
  const fork = named().id;
  await output("exec", id, "seq 3 >a");
  await output("fork", id, fork);
  expect(await output("job", "start", fork, "--name", "fix", "echo 4 | tee -a a b; exit 2")).toBe("fix\n");
  expect(await cli("job", "wait", fork, "fix")).toMatchObject({ code: 2, stdout: "Job fix exited with code 2.\n" });
  await output("sleep", fork);
  expect([
    await output("logs", fork),
    await output("logs", "-f", fork, "fix"),
    await output("job", "ls", fork),
  ]).toEqual(["4\n", "4\n", expect.stringMatching(/fix +exited +2/)]);
  expect(await output("diff", fork, "--patch", "--path", "a")).toMatch(/^diff --git a\/a b\/a\n.* 3\n\+4\n$/s);
  const merged = await output("merge", id, fork);
  expect(merged).toMatch(/^M \/workspace\/a\nA \/workspace\/b\nMerged/);
  await output("restore", id, /cp_\w+/.exec(merged)[0], "a");
  expect([await output("search", id, "^4"), (await cli("search", id, "4", "-g", "*.rs")).stderr]).toEqual([
    "/workspace/b:1:4\n",
    expect.stringContaining("glob selects none"),
  ]);
  expect(await cli("service", "start", id, "web", "sleep 0.1; mistyped")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("after exit code 127"),
  });
  await output("service", "start", id, "web", "echo up; sleep 99", "--ready-command", "true");
  await until(async () => (await output("logs", id, "web")) === "up\n");
  expect([await output("service", "stop", id, "web"), await output("service", "ls", id)]).toEqual([
    "Service web is stopped.\n",
    expect.stringMatching(/web +stopped/),
  ]);
  expect(JSON.parse(await output("info", fork, "--json")).state).toBe("asleep");
});
