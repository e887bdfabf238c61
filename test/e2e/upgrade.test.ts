// The storage of a `wrangler dev` that ran release 0.1.0, opened by this release. docs/store-format.md says what is in it.
import { readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { extract } from "tar";
import { afterAll, expect, test } from "vitest";
import { Sandloft } from "../../src/sdk/client.ts";
import { API_KEY, startWrangler } from "../wrangler.ts";

const { serviceHost, portHost, e2b } = JSON.parse(readFileSync("test/fixtures/release-0.1.0.json", "utf8"));
const { origin, state, stop } = await startWrangler("wrangler.toml", {
  vars: {
    SANDLOFT_SECRETS_KEY: "a-key-that-was-set-later",
    SANDLOFT_WEBHOOK_URL: "http://127.0.0.1:9/",
    SANDLOFT_WEBHOOK_SECRET: "plain",
  },
  fillState: (cwd) => extract({ file: "test/fixtures/release-0.1.0.tar.gz", cwd, sync: true }),
});
const client = new Sandloft({ url: origin, apiKey: API_KEY });
afterAll(async () => {
  for await (const { id } of client.list()) await client.sandbox(id).destroy();
  await stop();
});

test("a sandbox keeps its settings, files, volume, checkpoint, context and links", async () => {
  const box = client.sandbox("old");
  expect(await Array.fromAsync(client.list({ labels: { team: "red" } }))).toMatchObject([
    { id: "old", state: "asleep" },
  ]);
  const [visited] = await new Promise((resolve) =>
    request(`${origin}/file`, { headers: { host: serviceHost } }, (reply) => resolve(reply.toArray())).end(),
  );
  expect(String(visited)).toBe("two\n");
  expect((await box.exec("echo $A; cat file /data/file")).stdout).toBe("a\ntwo\nshared\n");
  expect((await box.api.call("listContexts", {})).contexts).toMatchObject([{ id: "kept" }]);
  expect((await box.exposePort(9000)).url).toContain(portHost.split(".")[0]);
  await box.api.call("restoreCheckpoint", { checkpoint: "first" });
  await box.sleep();
  expect([await box.readText("file"), (await box.api.call("verify", {})).problems]).toEqual(["one\n", []]);
});

test("a template makes sandboxes", async () => {
  const box = await client.create({ from: "base" });
  expect(await box.readText("file")).toBe("one\n");
});

test("E2B's signed URL still works, and the Registry no longer holds its token in the clear", async () => {
  expect(await (await fetch(origin + e2b.signedPath)).text()).toBe("signed");
  const folder = join(state, "v3/do/sandloft-Registry");
  const file = readdirSync(folder).find((name) => /^\w{64}\.sqlite$/.test(name));
  using registry = new DatabaseSync(join(folder, file), { readOnly: true });
  const entries = JSON.stringify(registry.prepare("SELECT entry FROM sandboxes").all());
  expect([entries.includes(e2b.id), entries.includes(e2b.token.split(".")[1])]).toEqual([true, false]);
});

test("a webhook secret that the standard libraries cannot use is a warning", async () => {
  const { warnings } = await client.api.call("getConfig", {});
  expect(warnings).toEqual([{ check: "webhook", message: expect.stringContaining("whsec_") }]);
});
