// Under the whole deployed profile, as a user has it: limits imposed, and without root's capabilities.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { afterAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { IMPOSED } from "../../scripts/profile/limits.ts";
import { LINK } from "../../scripts/profile/link.ts";
import { LIMITS } from "../../src/protocol/limits.ts";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";
import { Box } from "./client.ts";

const profile = { privileged: false, sizes: true, platform: true };
const { origin, stop } = await startWrangler("test/e2e/wrangler.toml", { profile });
const client = new Sandloft({ url: origin, apiKey: API_KEY, retries: 0 });
afterAll(async () => {
  for await (const { id } of client.list()) await client.sandbox(id).destroy();
  await stop();
});

const sh = async (box, command) => {
  const result = await box.exec(command);
  expect(result, result.stderr).toMatchObject({ exitCode: 0 });
  return result.stdout;
};
const eventsOf = async (box) => (await box.api.call("events", {})).events.map(({ type }) => type);
const reset = (box) => fetch(`${origin}/tap/${box.id}/reset`, { method: "POST", body: "[]" });

/** Resets the object again and again until `done`, and gives how often. */
async function resetting(box, everyMs, done) {
  for (let resets = 0; ; resets++) {
    for (const until = Date.now() + everyMs; Date.now() < until; await sleep(250))
      if (done(await box.info())) return resets;
    await reset(box);
  }
}

// Most of the time goes in waiting for the link, or for a socket to be idle.
describe.concurrent("under the profile", { timeout: 480_000 }, () => {
  test("doctor --full passes, states its cost first and leaves nothing", async () => {
    const env = { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY };
    const args = ["scripts/sandloft.ts", "doctor", "--full", "--json"];
    const findings = JSON.parse(
      (await promisify(execFile)(process.execPath, args, { env }).catch((error) => error)).stdout,
    );
    expect(findings.filter(({ ok, warning }) => !ok || warning)).toEqual([]);
    expect(
      findings
        .map(({ check }) => check)
        .join(" ")
        .replace(" socket", ""),
    ).toBe("cost address worker key guest sizes memory starts transfer snapshot egress streams hang-up previews");
    // It did go over the slow link, there and back.
    expect(findings.find(({ check }) => check === "transfer").ms).toBeGreaterThan(
      (2 * 200e6 * 1000) / LINK.bytesPerSecond,
    );
    expect(await Array.fromAsync(client.list({ labels: { via: "doctor" } }))).toEqual([]);
  });

  test("300 MB is saved, and comes back, with the object reset every 20 s", async () => {
    const box = await client.create({ saveEvery: "1h" });
    const sums = "cksum large small/* | cksum";
    const before = await sh(
      box,
      `head -c 250M /dev/urandom >large; mkdir small; head -c 40M /dev/urandom | split -b 20k - small/; ${sums}`,
    );
    await box.update({ saveEvery: 1 });
    expect(await resetting(box, 20_000, ({ version }) => version > 0)).toBeGreaterThanOrEqual(2);
    await box.sleep();
    void box.wake().catch(() => {});
    expect(await resetting(box, 20_000, ({ state }) => state === "running")).toBeGreaterThanOrEqual(2);
    expect([await sh(box, sums), (await box.api.call("verify", {})).problems]).toEqual([before, []]);
    expect(await eventsOf(box)).not.toContain("lost");
  });

  test("so is a volume, whose own object is reset as well", async () => {
    await client.api.call("createVolume", { name: "slow" });
    const box = await client.create({ saveEvery: "1h", volumes: [{ name: "slow", path: "/v" }] });
    const before = await sh(box, "head -c 80M /dev/urandom >/v/data; cksum /v/data");
    let saved = null;
    const saving = box.save().finally(() => {
      saved = true;
    });
    for (await sleep(6000); !saved; await sleep(6000)) await reset({ id: "-volume:slow" });
    expect((await saving).uploadedBytes).toBeLessThan(60e6);
    const reader = await client.create({ volumes: [{ name: "slow", path: "/v", readOnly: true }] });
    expect(await sh(reader, "cksum /v/data")).toBe(before);
  });

  test("pings keep a terminal and a tunnel open and are no activity, while a silent socket is closed", async ({
    expect,
  }) => {
    const box = await client.create({ sleepAfter: 50 });
    const server =
      "Bun.serve({ port: 3000, fetch: (r, s) => void s.upgrade(r), websocket: { idleTimeout: 0, message() {} } })";
    await box.startService({ name: "quiet", port: 3000, command: `python3 -m http.server 8000 & bun -e '${server}'` });
    await sh(box, "curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:8000");
    const { host } = new URL((await box.exposePort(3000)).url);
    const sockets = [
      new WebSocket(await box.socketUrl({})),
      new WebSocket(await box.socketUrl({ port: 8000 })),
      new WebSocket(origin, { headers: { host } }),
    ];
    await Promise.all(sockets.map((socket) => once(socket, "open")));
    await once(sockets[2], "close");
    await sleep(3000);
    expect(sockets.map(({ readyState }) => readyState)).toEqual([WebSocket.OPEN, WebSocket.OPEN, WebSocket.CLOSED]);
    await expect.poll(async () => (await box.info()).state, { timeout: 2 * IMPOSED.idleSocketMs }).toBe("asleep");
  });

  test("on lite, the largest calls leave the agent standing", async () => {
    const box = await client.create({ size: "lite" });
    await sh(box, "touch /tmp/same-container");
    const flood = (source) => `head -c ${LIMITS.outputBytes} ${source}`;
    const asJson = await box.api.send("exec", { command: flood("/dev/urandom") });
    const [json, ...raw] = await Promise.all([asJson.json(), ...[1, 2, 3, 4].map(() => box.exec(flood("/dev/zero")))]);
    expect(
      [Buffer.from(json.stdoutBase64, "base64"), ...raw.map(({ stdout }) => stdout)].map(({ length }) => length),
    ).toEqual(Array(5).fill(LIMITS.outputBytes));
    const stdin = "x".repeat(LIMITS.jsonBytes - 100);
    expect((await box.api.call("exec", { command: "wc -c", stdin })).stdout).toBe(`${stdin.length}\n`);
    await sh(box, "test -e /tmp/same-container");
  });

  test("a container that runs out of memory comes back on a new disk, and is taken for lost", async ({ expect }) => {
    const box = await client.create({ size: "lite", saveEvery: "1h" });
    await box.writeFile("saved", "yes");
    await box.save();
    const [first] = await new Box(box.id).containers();
    // The agent itself is made the kernel's first choice, once it has put its own score back after the spawn.
    await box.startProcess(
      "until [ -e /tmp/go ]; do sleep 0.1; done; echo 1000 >/proc/$PPID/oom_score_adj; echo 0 >/proc/self/oom_score_adj; touch unsaved; head -c 1G /dev/zero | tail -n 1",
    );
    await box.writeFile("/tmp/go", "");
    await expect
      .poll(async () => (await new Box(box.id).containers()).filter((id) => id !== first), { timeout: 120_000 })
      .toHaveLength(1);
    await expect.poll(() => box.exec("ls").then(({ stdout }) => stdout, String), { timeout: 60_000 }).toBe("saved\n");
    expect(await eventsOf(box)).toContain("lost");
  });
});
