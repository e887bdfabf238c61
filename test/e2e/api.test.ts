import { createHash, randomBytes } from "node:crypto";
import { afterAll, beforeAll, describe, expect } from "vitest";
import WebSocket from "ws";
import { auth, Box, call, eventsIn, origin, send, test, unique, until } from "./client.ts";

const box = new Box();
beforeAll(() => call("POST", "/sandboxes", { id: box.id, env: { GREETING: "it's $me" }, labels: { team: "a" } }));
afterAll(() => box.destroy());

describe("bad input names its cause, starts nothing and stores nothing", () => {
  test.for([
    ['{"id":', /not valid JSON/],
    ["[]", /JSON object/],
    [{ sleepAfter: "soon" }, /sleepAfter: must be a number of seconds/],
    [{ destroyAfter: -1 }, /destroyAfter/],
    [{ size: "huge" }, /size: .*standard-1/],
    [{ image: "nope" }, /"nope" is not in wrangler.toml/],
    [{ persist: ["relative"] }, /persist.0: must be an absolute/],
    [{ persist: ["/a", "/a/b"] }, /one inside another/],
    [{ persist: ["/proc"] }, /\/proc/],
    [{ env: { "A B": "1" } }, /variable name "A B"/],
    [{ expiresAt: "2020-01-01T00:00:00Z" }, /already passed/],
    [{ slepAfter: "1m" }, /"slepAfter" is not an option/],
  ])("%j", async ([settings, cause], { named }) => {
    const probe = named();
    const body = typeof settings === "string" ? settings : { id: probe.id, ...settings };
    await expect(call("POST", "/sandboxes", body)).rejects.toMatchObject({
      status: 400,
      code: "VALIDATION_FAILED",
      message: expect.stringMatching(cause),
    });
    await probe.expectNothingLeft();
  });

  test.for(["", "-a", "a/b", "admin", "x".repeat(64), 7])("the ID %j", async (id) => {
    await expect(call("POST", "/sandboxes", { id })).rejects.toMatchObject({
      status: 400,
      message: expect.stringMatching(/^id: /),
    });
  });

  test.for([
    ["POST", "/exec", {}, /exactly one of "command" and "argv"/],
    ["POST", "/exec", { command: "a\0" }, /NUL/],
    ["POST", "/exec", { command: "ls", timeoutMs: "1s" }, /timeoutMs/],
    ["GET", "/files", undefined, /path: is required/],
    ["GET", "/files?path=a%00", undefined, /NUL/],
    ["PUT", `/files?path=${"a".repeat(5000)}`, "x", /4096/],
    ["POST", "/ports", { port: 80 }, /Invalid port/],
    ["POST", "/ports", { port: 47653 }, /agent's/],
    ["POST", "/ports", { port: 8000, token: "No-Good" }, /Invalid token/],
  ])("%s %.30s %j wakes nothing", async ([method, path, body, cause], { named }) => {
    const sleeper = named();
    await sleeper.tap("configure", {});
    await expect(sleeper.call(method, path, body)).rejects.toMatchObject({
      status: 400,
      message: expect.stringMatching(cause),
    });
    expect(await sleeper.eventTypes()).toEqual(["created"]);
  });

  test("a JSON body over the limit", async () => {
    await expect(box.exec("cat", { stdin: "x".repeat(9 * 2 ** 20) })).rejects.toMatchObject({
      status: 413,
      message: expect.stringContaining("8 MiB"),
    });
  });

  test.for([
    ["", /missing/],
    ["Bearer wrong", /wrong/],
  ])("the authorization %j", async ([authorization, cause], { named }) => {
    const probe = named();
    await expect(call("POST", "/sandboxes", { id: probe.id }, { headers: { authorization } })).rejects.toMatchObject({
      status: 401,
      message: expect.stringMatching(cause),
    });
    await probe.expectNothingLeft();
  });

  test("every documented route of a sandbox that does not exist is a 404", async ({ named }) => {
    const probe = named();
    const { paths } = await (await fetch(`${origin}/openapi.json`)).json();
    const routes = Object.entries(paths).filter(([path]) => path.includes("{sandbox}") && !path.endsWith("/import"));
    expect(routes.length).toBeGreaterThan(30);
    for (const [path, methods] of routes) {
      for (const method of Object.keys(methods)) {
        const url = path
          .replace("/v1", "")
          .replace("{sandbox}", probe.id)
          .replace(/\{\w+\}/g, "8000");
        const error = await call(method.toUpperCase(), url).catch((error) => error);
        expect([method, path, error.status, error.code]).toEqual([method, path, 404, "SANDBOX_NOT_FOUND"]);
      }
    }
    await probe.expectNothingLeft();
  });

  test("the agent's own routes cannot be reached", async () => {
    await expect(box.post("/sync/freeze")).rejects.toMatchObject({ code: "ROUTE_NOT_FOUND" });
  });
});

test("a sandbox is described, changed, and created only once", async () => {
  expect(await box.get()).toMatchObject({
    id: box.id,
    state: "running",
    persist: ["/workspace"],
    sleepAfter: "10m",
    labels: { team: "a" },
  });
  await expect(call("POST", "/sandboxes", { id: box.id })).rejects.toMatchObject({
    status: 409,
    code: "SANDBOX_EXISTS",
  });
  expect(await box.sh('echo "$GREETING $SANDBOX_ID $SANDBOX_VERSION $(id -u) $PWD $(cat /proc/1/comm)"')).toBe(
    `it's $me ${box.id} 0.1.0 0 /workspace tini\n`,
  );
  const info = await box.patch({ sleepAfter: "2h", destroyAfter: "never", env: { GREETING: "new" } });
  expect(Date.parse(info.sleepAt) - Date.parse(info.lastActiveAt)).toBe(7_200_000);
  expect(info.destroyAt).toBe(null);
  expect(await box.sh("echo $GREETING")).toBe("new\n");
});

test("a repeated Idempotency-Key gives the same sandbox", async ({ named }) => {
  const headers = { "idempotency-key": unique() };
  const [first, second] = await Promise.all([1, 2].map(() => call("POST", "/sandboxes", {}, { headers })));
  expect(second.id).toBe(first.id);
  expect(await named(first.id).containers()).toHaveLength(1);
});

test("exec gives exact bytes and plain exit codes, buffered or streamed", async () => {
  const command = "printf 'a\\r\\n\\0'; echo oops >&2; exit 3";
  expect(await box.exec(command)).toMatchObject({
    exitCode: 3,
    stdout: "a\r\n\0",
    stderr: "oops\n",
    timedOut: false,
    truncated: false,
  });
  const events = eventsIn(await (await box.stream(command)).text());
  const textOf = (type) => events.flatMap((event) => (event.type === type ? [event.data] : [])).join("");
  expect([events[0].type, textOf("stdout"), textOf("stderr")]).toEqual(["start", "a\r\n\0", "oops\n"]);
  expect(events.at(-1)).toMatchObject({ type: "exit", exitCode: 3 });
  await box.exec("cd /tmp; export A=1; exit 1", { session: "s" });
  expect(await box.sh("echo $PWD $A", { session: "s" })).toBe("/tmp 1\n");
  expect(
    (await box.post(`/exec?request=${encodeURIComponent('{"argv":["wc","-c"]}')}`, randomBytes(20e6))).stdout,
  ).toBe("20000000\n");
});

test("a flood is capped when buffered, and whole when streamed", async () => {
  const { stdout, truncated } = await box.exec("seq 10000000");
  expect([stdout.length, truncated, stdout.slice(0, 4), stdout.slice(-9)]).toEqual([
    24 * 2 ** 20,
    true,
    "1\n2\n",
    "10000000\n",
  ]);
  const events = eventsIn(await (await box.stream("seq 10000000")).text());
  expect(events.reduce((sum, event) => sum + (event.data?.length ?? 0), 0)).toBe(78_888_897);
  expect(events.at(-1)).toMatchObject({ type: "exit", exitCode: 0 });
});

test("a stream is live, and hanging up on it kills the command", async () => {
  const reader = (
    await box.stream("printf partial; yes >/dev/null 931 & while sleep 0.1; do echo; done")
  ).body.getReader();
  for (let text = ""; !text.includes("partial"); ) text += Buffer.from((await reader.read()).value);
  await reader.cancel();
  await until(async () => (await box.exec("pgrep -xf 'yes 931'")).exitCode === 1);
});

test("a 300 MB file goes in and out as a stream, and a range of it can be read", async () => {
  const block = randomBytes(1e6);
  const sent = createHash("sha256");
  async function* blocks() {
    for (let i = 0; i < 300; i++) {
      sent.update(block);
      yield block;
    }
  }
  expect(await box.write("/tmp/big", ReadableStream.from(blocks()))).toEqual({ path: "/tmp/big", size: 3e8 });
  const received = createHash("sha256");
  const response = await box.send("GET", "/files?path=/tmp/big");
  for await (const piece of response.body) received.update(piece);
  expect(received.digest("hex")).toBe(sent.digest("hex"));
  const part = await box.send("GET", "/files?path=/tmp/big", undefined, {
    headers: { range: "bytes=1000005-1000009" },
  });
  expect([part.status, part.headers.get("content-range"), Buffer.from(await part.arrayBuffer())]).toEqual([
    206,
    "bytes 1000005-1000009/300000000",
    block.subarray(5, 10),
  ]);
  await box.call("DELETE", "/files?path=/tmp/big");
  await expect(box.read("/tmp/big")).rejects.toMatchObject({ status: 404, code: "FILE_NOT_FOUND" });
});

test("an upload that breaks off leaves the old file", async () => {
  await box.write("/tmp/up/kept", "old");
  const controller = new AbortController();
  const endless = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.alloc(3e6, "x")) });
  const upload = box
    .send("PUT", "/files?path=/tmp/up/kept", endless, {
      signal: controller.signal,
      headers: { "content-length": "9000000" },
    })
    .catch(() => {});
  await until(async () => (await box.sh("ls -A /tmp/up")) !== "kept\n");
  controller.abort();
  await upload;
  await until(async () => (await box.sh("ls -A /tmp/up")) === "kept\n");
  expect((await box.read("/tmp/up/kept")).slice(0, 9)).toBe("old");
});

test.for(["a b", 'it\'s "q"', "new\nline", "-rf", "日本🙂", "a+b&c=%41#?"])("a file may be named %j", async (name) => {
  await box.write(`/tmp/names/${name}`, "\ufeffx\r\n");
  expect(await box.post("/exec", { argv: ["cat", `/tmp/names/${name}`] })).toMatchObject({ stdout: "\ufeffx\r\n" });
  expect((await box.get("/dir?path=/tmp/names")).entries).toContainEqual(
    expect.objectContaining({ name, size: 6, type: "file" }),
  );
});

test("a page in a sandbox is never served as a page by the API", async () => {
  await box.write("/tmp/a.html", "<script></script>");
  const { headers } = await box.send("GET", "/files?path=/tmp/a.html");
  expect([headers.get("content-type"), headers.get("x-content-type-options")]).toEqual([
    "application/octet-stream",
    "nosniff",
  ]);
});

test("a directory is copied through a tar stream", async () => {
  await box.sh(
    "mkdir -p /tmp/from/empty; cd /tmp/from; head -c 40M /dev/urandom >data; chmod 700 data; ln -s data link",
  );
  await box.call("PUT", "/archive?path=/tmp/to", (await box.send("GET", "/archive?path=/tmp/from")).body);
  expect(await box.sh("diff -r --no-dereference /tmp/from /tmp/to; stat -c %a /tmp/to/data")).toBe("700\n");
  await expect(box.call("PUT", "/archive?path=/tmp/to", "no tar")).rejects.toMatchObject({
    status: 400,
    code: "INVALID_ARCHIVE",
  });
});

test("two sandboxes share no files, processes or localhost", async ({ create }) => {
  const other = await create();
  await box.serve("echo mine >/tmp/secret; exec python3 -m http.server 3000 -d /tmp", 3000);
  expect(await box.sh("curl -s localhost:3000/secret")).toBe("mine\n");
  expect(await other.sh("cat /tmp/secret; pgrep python; curl -s localhost:3000; echo $?")).toBe("7\n");
});

test("a terminal has input, resize, replay and an exit", async () => {
  const attach = async () => {
    const socket = new WebSocket(`${origin}/v1${box.path}/terminal?session=term&cols=100`, { headers: auth });
    const seen = { text: "", notices: [], socket };
    socket.on("message", (data, binary) => {
      if (binary) seen.text += data;
      else seen.notices.push(JSON.parse(data));
    });
    await until(() => seen.notices.length > 0);
    return seen;
  };
  await box.sh("cd /etc; export WHO=session", { session: "term" });
  const first = await attach();
  first.socket.send(Buffer.from("echo $PWD $WHO $(stty size)\n"));
  await until(() => first.text.includes("/etc session 24 100"));
  first.socket.close();
  const second = await attach();
  expect(second.text).toContain("/etc session 24 100");
  second.socket.send(JSON.stringify({ type: "resize", cols: 50, rows: 10 }));
  second.socket.send("{");
  second.socket.send(Buffer.from("stty size; exit 4\n"));
  await until(() => second.socket.readyState === WebSocket.CLOSED);
  expect(second.text).toContain("10 50");
  expect(second.notices).toMatchObject([{ type: "ready" }, { type: "error" }, { type: "exit", code: 4 }]);
  expect((await send("GET", `${box.path}/terminal`)).status).toBe(426);
});
