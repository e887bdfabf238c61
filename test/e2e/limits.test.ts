// The limits of docs/limits.md that a caller meets directly: each at its value, and past it.
import { expect } from "vitest";
import { LIMITS } from "../../src/protocol/limits.ts";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { auth, call, origin, test, unique, visit } from "./client.ts";

const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const named = (count, value) => Object.fromEntries(many(count, (i) => [`N${i}`, value]));
const secret = { value: "12345678", hosts: ["api.test"] };

const SIZES = {
  jsonBytes: (box, n) => box.exec("wc -c", { stdin: "x".repeat(n - '{"command":"wc -c","stdin":""}'.length) }),
  argumentBytes: (box, n) => box.post("/exec", { argv: ["true", "x".repeat(n)] }),
  outputBytes: (box, n) => box.exec("true", { maxOutputBytes: n }),
  timeoutMs: (box, n) => box.exec("true", { timeoutMs: n }),
  envBytes: (box, n) => box.exec("true", { env: named(4, "x".repeat(Math.floor(n / 4) - 9)) }),
  searchMatches: (box, n) => box.get(`/search?pattern=a&limit=${n}`),
  recipeSteps: async (_box, n) => {
    const { name } = await call("POST", "/templates", { name: unique(), steps: many(n, () => ({ env: { A: "a" } })) });
    await call("DELETE", `/templates/${name}`);
  },
  labels: (box, n) => box.patch({ labels: named(n, "v") }),
  persistRoots: (box, n) => box.patch({ persist: many(n, (i) => `/kept/${i}`) }),
  excludePatterns: (box, n) => box.patch({ exclude: many(n, (i) => `*.${i}`) }),
  bucketBytes: (box, n) => box.patch({ storageQuota: n }),
  pathLength: (box, n) => box.patch({ persist: [`/${"x".repeat(n - 1)}`] }),
  networkRules: (box, n) => box.patch({ network: { allow: many(n, (i) => `h${i}.test`) } }),
  secrets: (box, n) => box.patch({ network: { secrets: named(n, secret) } }),
};

test("a request at a limit is served, and one far over it is refused with the reason", async ({ create }) => {
  const box = await create({ network: {} });
  for (const [name, send] of Object.entries(SIZES)) {
    await send(box, LIMITS[name]);
    const { status, message } = await send(box, LIMITS[name] * 5).catch((error) => error);
    expect([name, status, message]).toEqual([name, name === "jsonBytes" ? 413 : 400, expect.stringMatching(/\d/)]);
  }
});

const COUNTS = {
  runningJobs: (box) => box.post("/jobs", { argv: ["sleep", "999"] }),
  exposedPorts: (box, i) => box.post("/ports", { port: 10_000 + i }),
  watchers: (box) => box.post("/watchers", { path: "." }),
  services: (box, i) => box.post("/services", { name: `s${i}`, command: "sleep 999" }),
  sessions: (box) => box.post("/sessions", {}),
  runningProcesses: (box) => box.post("/processes", { argv: ["sleep", "999"] }),
};

test("a sandbox holds as many of each thing as is stated, and refuses one more", async ({ create }) => {
  const box = await create();
  for (const [name, add] of Object.entries(COUNTS)) {
    for (let i = 0; i < LIMITS[name]; i++) await add(box, i);
    await expect(add(box, LIMITS[name]), name).rejects.toMatchObject({
      code: "LIMIT_EXCEEDED",
      message: expect.stringContaining(String(LIMITS[name])),
    });
    if (name === "runningJobs")
      for (const { id } of (await box.get("/jobs")).jobs) await box.call("DELETE", `/jobs/${id}`);
    if (name === "services") for (let i = 0; i < LIMITS[name]; i++) await box.call("DELETE", `/services/s${i}`);
  }
});

test("a sandbox keeps as many contexts as is stated, and attaches as many volumes", async ({ create }) => {
  const box = await create();
  // Each real context would start a kernel, so all but the last are put straight into storage.
  const context = (i) => JSON.stringify({ spec: { id: `c${i}`, language: "javascript" }, createdAt: 0, lastUsedAt: 0 });
  const rows = many(LIMITS.contexts - 1, (i) => `('context:c${i}', '${context(i)}')`);
  await box.tap("query", `INSERT INTO sandloft_meta VALUES ${rows}`);
  await box.reset();
  await box.post("/contexts", { language: "js" });
  await expect(box.post("/contexts", { language: "js" })).rejects.toMatchObject({ code: "LIMIT_EXCEEDED" });
  expect((await box.get("/contexts")).contexts).toHaveLength(LIMITS.contexts);

  const name = unique();
  const volumes = (count) => many(count, (i) => ({ name: name + i, path: `/v${i}`, readOnly: true }));
  for (const each of volumes(LIMITS.volumes)) await call("POST", "/volumes", { name: each.name });
  expect((await box.patch({ volumes: volumes(LIMITS.volumes) })).volumes).toHaveLength(LIMITS.volumes);
  await expect(box.patch({ volumes: volumes(LIMITS.volumes + 1) })).rejects.toMatchObject({ status: 400 });

  await call("GET", "/sandboxes?limit=1000");
  await expect(call("GET", "/sandboxes?limit=5000")).rejects.toThrow("1000");
});

test("the reason for a refusal reaches a client that is still sending", async ({ create }) => {
  const { id, path } = await create();
  const body = Buffer.alloc(LIMITS.jsonBytes * 2, "x");
  const cases = [
    ["POST", `/v1${path}/exec`, /BODY_TOO_LARGE/],
    ["PUT", `/v1${path}/files`, /path: is required/],
    ["PUT", `/v1${path}/files?path=/tmp`, /IS_DIRECTORY/],
    ["PUT", "/v1/sandboxes/absent/files?path=a", /SANDBOX_NOT_FOUND/],
    ["POST", "/v1/sandboxes", /BODY_TOO_LARGE/],
    ["POST", "/v1/pool", /BODY_TOO_LARGE/],
    ["POST", "/v1/volumes", /BODY_TOO_LARGE/],
    ["POST", "/sandboxes", /at most 8 MiB/],
    ["POST", "/process.Process/Start", /unknown kind/, { "e2b-sandbox-id": id }],
  ];
  for (const [method, route, reason, headers] of cases) {
    for (const sent of [body, new Blob([body]).stream()]) {
      const response = await fetch(origin + route, {
        method,
        headers: { ...auth, ...headers },
        body: sent,
        duplex: "half",
      });
      expect(await response.text(), route).toMatch(reason);
    }
  }
  expect(await visit(`http://3000-${id}-unknown.localhost/`, { method: "POST", body })).toMatchObject({ status: 404 });
});

test("byte stdin goes with the largest env, in a URL that Cloudflare would take", async ({ create }) => {
  const urls = [];
  const noting = (url, init) => urls.push(url) && fetch(url, init);
  const box = new Sandloft({ url: origin, apiKey: API_KEY, fetch: noting }).sandbox((await create()).id);
  const env = named(4, "語".repeat(20_000));
  const bytes = new Uint8Array(3e6).fill(255);
  for (const stdin of [bytes, new Blob([bytes]).stream(), new Uint8Array()]) {
    const { stdout } = await box.exec('wc -c; printf %s "$N3" | wc -c', { stdin, env });
    expect(stdout).toBe(`${stdin.length ?? bytes.length}\n60000\n`);
  }
  expect(Math.max(...urls.map(({ length }) => length))).toBeLessThan(16_000);
  await expect(box.readText("語".repeat(2000))).rejects.toMatchObject({ code: "NAME_TOO_LONG" });
});
