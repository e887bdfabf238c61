// The real wrangler, as `npm start` runs it, with a small Worker and no container.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocket } from "ws";
import { packageRoot } from "../../scripts/common.mjs";
import { signalProcess } from "../../scripts/process.ts";
import { loadProject } from "../../scripts/project.ts";
import { startWrangler } from "../../scripts/wrangler/start.ts";
import { freePort } from "../ports.ts";

const PATIENTLY = { timeout: 60_000, interval: 50 };
const WORKER = `const heard = [];
export default {
  scheduled() { heard.push("scheduled"); },
  async fetch(request, env, ctx) {
    const { pathname } = new URL(request.url);
    if (pathname === "/heard") return Response.json(heard);
    if (pathname === "/flags") return Response.json(Cloudflare.compatibilityFlags);
    if (pathname === "/version") return new Response("first");
    if (pathname === "/headers") {
      const headers = { "content-disposition": "attachment; filename=語", "x-heard": request.headers.get("x-sent") };
      const streamed = new Response(await request.text()).body.pipeThrough(new TransformStream());
      return new Response(request.method === "GET" ? "whole" : streamed, { headers });
    }
    if (pathname === "/broken") return new Response(new ReadableStream({ pull: (stream) => stream.error("broke") }));
    if (pathname === "/silent") {
      heard.push(request.method + " began");
      request.signal.addEventListener("abort", () => heard.push("hung up"));
      await scheduler.wait(600_000);
    }
    if (request.headers.get("upgrade")) {
      const [client, server] = Object.values(new WebSocketPair());
      server.accept();
      server.addEventListener("message", ({ data }) => server.send(data));
      return new Response(null, { status: 101, webSocket: client });
    }
    const headers = [["set-cookie", "a=1"], ["set-cookie", "b=2"]];
    const seen = { url: request.url, ip: request.headers.get("cf-connecting-ip"), body: await request.text() };
    return Response.json(seen, { status: 201, headers });
  },
};`;

function config(date: string): string {
  return `name = "app"\nmain = "worker.js"\ncompatibility_date = "${date}"
compatibility_flags = ["nodejs_compat", "enable_request_signal"]\n[vars]\nSANDLOFT_API_KEY = "key"\n`;
}

async function serve(date: string) {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-wrangler-"));
  const write = (name: string, text: string): void => writeFileSync(join(dir, name), text);
  write("worker.js", WORKER);
  write("wrangler.toml", config(date));
  const port = await freePort();
  const { wrangler: bin, args } = loadProject(dir, ["--port", String(port)]);
  const env = { ...process.env, NO_COLOR: "1", WRANGLER_SEND_METRICS: "false", CLOUDFLARE_CF_FETCH_ENABLED: "false" };
  const wrangler = startWrangler({ bin, args, cwd: dir, env, output: openSync(join(dir, "log"), "w") });
  const origin = `http://127.0.0.1:${port}`;
  const log = (): string => readFileSync(join(dir, "log"), "utf8");
  const get = async (path: string): Promise<string> => (await fetch(origin + path)).text();
  await vi.waitFor(() => expect(log()).toContain(`Ready on http://localhost:${port}`), PATIENTLY);
  const remove = () => wrangler.stop().then(() => rmSync(dir, { recursive: true }));
  return { origin, port, log, get, write, wrangler, remove, flags: async () => JSON.parse(await get("/flags")) };
}

describe("two projects that start at once", { timeout: 120_000 }, () => {
  let old: Awaited<ReturnType<typeof serve>>;
  let current: typeof old;
  beforeAll(async () => {
    [old, current] = await Promise.all([serve("2025-05-06"), serve("2026-06-01")]);
  }, 120_000);
  afterAll(() => Promise.all([old?.remove(), current?.remove()]));

  test("both keep containers from this machine's processes, and keep their own flags", async () => {
    const expected = { containers_pid_namespace: true, nodejs_compat: true, enable_request_signal: true };
    expect([await old.flags(), await current.flags()]).toMatchObject([expected, expected]);
  });

  test("a request reaches the Worker as it was sent, and is logged without its query", async () => {
    const response = await fetch(`${old.origin}/echo?token=secret`, { method: "PUT", body: "語" });
    expect([response.status, response.headers.getSetCookie()]).toEqual([201, ["a=1", "b=2"]]);
    expect(await response.json()).toEqual({ url: `${old.origin}/echo?token=secret`, ip: "127.0.0.1", body: "語" });
    await expect.poll(old.log, PATIENTLY).toMatch(/PUT \/echo 201 Created \(\d+ms\)/);
  });

  test.each(["GET", "POST"])("headers that are not ASCII pass both ways, with a %s", async (method) => {
    const bytes = Buffer.from("語").toString("latin1");
    const body = method === "POST" ? { body: new Blob(["streamed"]).stream(), duplex: "half" as const } : {};
    const { headers } = await fetch(`${old.origin}/headers`, { method, headers: { "x-sent": bytes }, ...body });
    expect(Object.fromEntries(headers)).toMatchObject({
      "x-heard": bytes,
      "content-disposition": `attachment; filename=${bytes}`,
    });
  });

  test("WebSockets and wrangler's own routes work", async () => {
    const socket = new WebSocket(old.origin);
    await once(socket, "open");
    socket.send("there and back");
    expect(String((await once(socket, "message"))[0])).toBe("there and back");
    socket.terminate();
    await old.get("/cdn-cgi/handler/scheduled");
    expect(await old.get("/heard")).toContain("scheduled");
  });

  test("the Worker hears of a client that closes before any reply", async () => {
    const sent = request(`${old.origin}/silent`, { method: "POST" }).on("error", () => {});
    sent.end();
    await expect.poll(() => old.get("/heard"), PATIENTLY).toContain("POST began");
    sent.destroy();
    await expect.poll(() => old.get("/heard"), PATIENTLY).toContain("hung up");
  });

  test("a stream that breaks as it begins gives an error that the client knows", async () => {
    const response = await fetch(`${current.origin}/broken`, { method: "POST" });
    expect(response.status).toBe(409);
    expect(await response.json()).toMatchObject({ error: { code: "OPERATION_INTERRUPTED" } });
  });

  test("an edit reloads the Worker, answers what it cut off, and cannot take away the flag", async () => {
    const cutOff = fetch(`${current.origin}/silent`, { method: "POST" });
    await expect.poll(() => current.get("/heard"), PATIENTLY).toContain("POST began");
    current.write("worker.js", WORKER.replace('"first"', '"second"'));
    // Unlike a poll, this fails on a request that the reload breaks.
    while ((await current.get("/version")) === "first") await sleep(10);
    expect(await current.get("/version")).toBe("second");
    expect((await cutOff).status).toBe(503);

    current.write("wrangler.toml", config("2025-05-06"));
    await expect.poll(current.flags, PATIENTLY).toMatchObject({ enable_ctx_exports: false });
    expect(await current.flags()).toMatchObject({ containers_pid_namespace: true });
  });

  test("a stop leaves no process, and prints no dump of esbuild's", async () => {
    await old.wrangler.stop();
    await expect.poll(() => signalProcess(-old.wrangler.pid, 0), PATIENTLY).toBe(false);
    expect(old.log()).not.toMatch(/goroutine|ERROR/);
  });
});

test("a test's wrangler ends when its owner is killed", { timeout: 120_000 }, async () => {
  const dir = mkdtempSync(join(tmpdir(), "sandloft-wrangler-"));
  writeFileSync(join(dir, "worker.js"), WORKER);
  writeFileSync(join(dir, "wrangler.toml"), config("2026-06-01"));
  const script = `const { startWrangler } = await import("./test/wrangler.ts");
    const { pid, state } = await startWrangler(process.argv[1], { profile: null });
    console.log(JSON.stringify({ pid, state }));`;
  const owner = spawn(process.execPath, ["--input-type=module", "--eval", script, join(dir, "wrangler.toml")], {
    cwd: packageRoot,
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void owner.kill());
  const { pid, state } = JSON.parse(String((await once(owner.stdout, "data"))[0]));
  expect(signalProcess(-pid, 0)).toBe(true);
  owner.kill("SIGKILL");
  await expect.poll(() => signalProcess(-pid, 0), PATIENTLY).toBe(false);
  for (const each of [dir, state]) rmSync(each, { recursive: true });
});
