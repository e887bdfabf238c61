import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import { expect } from "vitest";
import { API_KEY } from "../wrangler.ts";
import { docker, eventsIn, origin, test, unique } from "./client.ts";

test("a context outlasts a sleep, and its next result says that its variables did not", async ({ create }) => {
  const box = await create();
  const { id } = await box.post("/contexts", { language: "js", cwd: "/etc", env: { A: "a" } });
  const run = (code, more) => box.post("/code", { code, context: id, ...more });
  await run("const x = 1");
  await box.post("/sleep");
  expect((await box.get("/contexts")).contexts).toMatchObject([{ id, language: "javascript" }]);
  await expect(run("1", { language: "python" })).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("runs javascript"),
  });
  await expect(run("1", { context: "absent" })).rejects.toMatchObject({ status: 404 });
  await expect(box.post("/code", { code: "1", language: "no such" })).rejects.toMatchObject({ status: 400 });
  expect(await box.state()).toBe("asleep");

  expect(await run("[typeof x, process.cwd(), process.env.A]")).toMatchObject({
    results: [{ json: ["undefined", "/etc", "a"] }],
    reset: expect.stringMatching(/slept.*variables were reset/),
  });
  expect(await run("const x = 2")).not.toHaveProperty("reset");
  await box.reset();
  expect((await run("x")).results[0].text).toBe("2");
  await box.post(`/contexts/${id}/restart`);
  const fresh = await run("typeof x");
  expect([fresh.results[0].text, fresh.reset]).toEqual(["undefined", undefined]);
});

test("a kernel that runs out of memory says so, and a container that dies mid-cell is an error", async ({ create }) => {
  const box = await create();
  await docker("update", "--memory=400m", "--memory-swap=400m", ...(await box.containers()));
  const starved = await box.post("/code", { code: "a = [b'x' * 10**7 + bytes(1) for _ in range(100)]" });
  expect(starved.error).toMatchObject({ name: "KernelDied", message: expect.stringContaining("out of memory") });
  expect((await box.post("/code", { code: "1 + 1" })).results[0].text).toBe("2");

  const headers = { accept: "text/event-stream" };
  const response = await box.send("POST", "/code", { code: "import time; time.sleep(99)" }, { headers });
  await box.kill();
  expect(eventsIn(await response.text()).at(-1)).toMatchObject({ type: "error", error: { code: "CONTAINER_LOST" } });
});

test("the example uploads 20 MB of CSV, analyses it and saves a chart", async ({ onTestFinished }) => {
  const chart = `${tmpdir()}/${unique("chart")}.png`;
  onTestFinished(() => rmSync(chart, { force: true }));
  const env = { SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY };
  const { stdout } = await promisify(execFile)(process.execPath, ["examples/csv-chart/analyse.mjs", chart], { env });
  expect(stdout).toMatch(/Uploaded 20\.\d MB.*north +175000/s);
  expect(readFileSync(chart).toString("latin1", 1, 4)).toBe("PNG");
});
