import { execFile } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { fetchPreview, Sandloft, SandloftError } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { newPage } from "./browser.ts";
import { Box, origin, unique, until } from "./client.ts";

const connection = { url: origin, apiKey: API_KEY };
const client = new Sandloft(connection);
const run = (...argv) =>
  promisify(execFile)(argv[0], argv.slice(1), {
    env: { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY },
  });

test("a sandbox runs, streams, forks and lists, and goes at the end of its block", async () => {
  const labels = { run: unique() };
  const ids = async () => (await Array.fromAsync(client.list({ labels, limit: 1 }))).map(({ id }) => id);
  {
    await using box = await client.create({ labels });
    expect(await box.exec(["sh", "-c", "cat; printf '\\377' >&2; exit 3"], { stdin: "in" })).toMatchObject({
      success: false,
      exitCode: 3,
      stdout: "in",
      stderrBase64: "/w==",
    });
    for await (const event of box.stream("echo live; sleep 905")) if (event.type === "stdout") break;
    await until(async () => (await box.exec("pgrep -cx sleep")).stdout === "0\n");
    expect((await Array.fromAsync(box.streamCode("6 * 7"))).map(({ type }) => type)).toEqual([
      "start",
      "result",
      "end",
    ]);
    await box.writeFile("a b/語", new Blob(["text"]));
    await using fork = await box.fork();
    expect([await fork.readText("a b/語"), await ids()]).toEqual(["text", [fork.id, box.id]]);
    await expect(box.readFile("absent")).rejects.toSatisfy(
      (error) => error instanceof SandloftError && error.code === "FILE_NOT_FOUND",
    );
    const doomed = box.stream("sleep 99");
    await doomed.next();
    await new Box(box.id).kill();
    await expect(doomed.next()).rejects.toMatchObject({ code: "CONTAINER_LOST" });
  }
  expect(await ids()).toEqual([]);
});

test("a reply that is lost is asked for again only where nothing could happen twice", async () => {
  const sizes = [];
  let lose = false;
  // Every call reaches the server. Every other reply is lost.
  const lossy = new Sandloft({
    ...connection,
    async fetch(url, init) {
      const response = await fetch(url, init);
      sizes.push(init.body?.length ?? 0);
      lose = !lose;
      if (lose) throw new TypeError("lost");
      return response;
    },
  });
  const labels = { run: unique() };
  const { id } = await lossy.create({ labels });
  const box = client.sandbox(id);
  expect(await Array.fromAsync(client.list({ labels }))).toHaveLength(1);

  const bytes = randomBytes(40e6);
  const seen = [];
  await lossy.sandbox(id).writeFile("large", bytes, { onProgress: () => seen.push(box.listFiles()) });
  expect(Math.max(...sizes)).toBe(16 * 2 ** 20);
  expect([await seen[0], (await box.exec("ls -A; md5sum <large")).stdout]).toEqual([
    [],
    `large\n${createHash("md5").update(bytes).digest("hex")}  -\n`,
  ]);
  await expect(
    box.api.call("writeFile", { path: "gap", upload: "abcdefgh", offset: 5 }, { body: "x" }),
  ).rejects.toMatchObject({ code: "UPLOAD_LOST" });

  const ifSha256 = createHash("sha256").update("old").digest("hex");
  await box.writeFile("edited", "old");
  await expect(lossy.sandbox(id).writeFile("edited", "new", { ifSha256 })).rejects.toMatchObject({
    code: "UNREACHABLE",
  });
  lose = false;
  await expect(lossy.sandbox(id).exec("echo once >>count")).rejects.toMatchObject({ code: "UNREACHABLE" });
  expect(await box.readText("count")).toBe("once\n");
  await box.destroy();
});

test("the client works under Bun", async () => {
  const script = `import { Sandloft } from "./src/sdk/client.ts";
    await using box = await new Sandloft().create();
    await box.writeFile("f", new Uint8Array(20e6));
    for await (const event of box.stream("wc -c <f")) if (event.type === "stdout") console.log(event.data.trim());`;
  expect((await run("node_modules/.bin/bun", "-e", script)).stdout).toBe("20000000\n");
});

test("/docs has every operation, and loads nothing from another host", async () => {
  const page = await newPage();
  const hosts = new Set();
  page.on("request", (request) => hosts.add(new URL(request.url()).origin));
  await page.goto(`${origin}/docs`);
  const { paths } = await (await fetch(`${origin}/openapi.json`)).json();
  const shown = page.locator("details.operation:visible");
  expect(await shown.count(), "all but /health").toBe(Object.values(paths).flatMap(Object.keys).length - 1);
  await page.click("#exec summary");
  expect(await page.innerText("#exec")).toMatch(/curl -X POST.*timeoutMs integer, optional.*Errors/s);
  await page.getByLabel("Search").fill("merge_conflict");
  expect(await shown.evaluateAll((all) => all.map(({ id }) => id))).toEqual(["merge"]);
  expect([...hosts]).toEqual([origin]);
});

test("a silent command outlasts Node's wait for headers, and an aborted signal runs nothing", async () => {
  await using box = await client.create();
  const script = `import { Sandloft } from "./src/sdk/client.ts";
    const key = Response && Symbol.for("undici.globalDispatcher.1");
    globalThis[key] = new globalThis[key].constructor({ headersTimeout: 100 });
    console.log((await new Sandloft().sandbox("${box.id}").exec("sleep 2; echo late")).stdout);`;
  expect((await run(process.execPath, "--input-type=module", "-e", script)).stdout).toBe("late\n\n");
  expect(await box.exec("touch ran", { signal: AbortSignal.abort() })).toMatchObject({ cancelled: true });
  expect(await box.listFiles()).toEqual([]);
});

test("readFile refuses a file of over 2 GiB without fetching it", async () => {
  await using box = await client.create({ persist: [] });
  await box.exec("truncate -s 2147483649 huge");
  const before = process.resourceUsage().maxRSS;
  await expect(box.readFile("huge")).rejects.toMatchObject({ code: "FILE_TOO_LARGE" });
  expect(process.resourceUsage().maxRSS - before, "KiB").toBeLessThan(1024 * 1024);
});

test("fetchPreview reaches a local preview, whose host Node cannot resolve", async () => {
  await using box = await client.create();
  await box.writeFile("page", "served");
  const { url } = await box.startService({
    name: "web",
    command: "python3 -m http.server 8000",
    port: 8000,
    hostname: `localhost:${new URL(origin).port}`,
  });
  expect(await (await fetchPreview(new URL("/page", url))).text()).toBe("served");
});
