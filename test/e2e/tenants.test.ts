import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";
import { operations } from "../../src/protocol/operations.ts";
import { recipe } from "../../src/sdk/client.ts";
import { API_KEY } from "../wrangler.ts";
import { newPage } from "./browser.ts";
import { origin, send, unique, until } from "./client.ts";
import { create as createE2b } from "./e2b-client.ts";
import { bearing, clientOf, newTenant, operator } from "./tenant.ts";

const codeOf = (call) =>
  call.then(
    () => "done",
    ({ code }) => code,
  );

test("a key does what its scopes say, until it expires or is revoked", async () => {
  const { id, client, keyId } = await newTenant();
  const box = await client.create({ id: "dev", env: { A: "hidden" } });
  const keyWith = async (options) => (await operator.createKey(id, options)).key;
  const reader = await keyWith({ scopes: ["read"] });
  const { token } = await box.createToken({ scopes: ["read"] });
  for (const [name, { method, path }] of Object.entries(operations)) {
    const statusWith = async (key) =>
      (await send(method, `/sandboxes/dev${path.replace(/:\w+/g, "1")}?unknown=1`, undefined, bearing(key))).status;
    expect(await statusWith(reader), name).toBe(await statusWith(token));
  }
  expect((await clientOf(reader).sandbox("dev").info()).env).toEqual({});
  const manager = clientOf(await keyWith({ scopes: ["manage", "ports"], expiresIn: "10m" }));
  const refused = [
    clientOf(reader).create(),
    clientOf(reader).api.call("createVolume", { name: "v" }),
    clientOf(reader).export("volume", "v"),
    manager.export("sandbox", "dev"),
    manager.sandbox("dev").exec("true"),
    manager.sandbox("dev").createToken({ scopes: ["exec"] }),
  ];
  expect(await Promise.all(refused.map(codeOf))).toEqual(refused.map(() => "FORBIDDEN"));
  await expect(createE2b({ apiKey: reader })).rejects.toThrow("scope");
  const { expiresAt } = await manager.sandbox("dev").createToken({ expiresIn: "1d" });
  expect(Date.parse(expiresAt)).toBeLessThan(Date.now() + 11 * 60_000);

  const brief = clientOf(await keyWith({ expiresIn: 3 }));
  expect([(await brief.getTenant(id)).running, JSON.stringify(await Array.fromAsync(operator.listKeys(id)))]).toEqual([
    1,
    expect.not.stringContaining("e2b_"),
  ]);
  await operator.revokeKey(id, keyId);
  for (const each of [brief, client])
    await until(async () => (await codeOf(each.sandbox("dev").info())) === "UNAUTHORIZED", 30_000);
  expect(await operator.forTenant(id).sandbox("dev").info()).toMatchObject({ id: "dev", tenant: id });
  expect(await codeOf(operator.forTenant("nobody").sandbox("dev").info())).toBe("TENANT_NOT_FOUND");
});

test("a shared template serves every tenant, and none can change it", async () => {
  const [name, { client }] = [unique("shared"), await newTenant()];
  await operator.buildTemplate(name, recipe().run("echo system >/etc/mark; echo files >mark"));
  onTestFinished(() => operator.api.call("deleteTemplate", { name }));
  expect(await codeOf(client.create({ from: name }))).toBe("TEMPLATE_NOT_FOUND");
  await operator.api.call("shareTemplate", { name, shared: true });
  const box = await client.create({ from: name });
  expect((await box.exec("cat /etc/mark mark")).stdout).toBe("system\nfiles\n");
  expect((await client.api.call("listTemplates", {})).templates).toMatchObject([{ name, shared: true, costUsd: 0 }]);
  for (const operation of ["deleteTemplate", "templateLogs", "exportTemplate"])
    expect(await codeOf(client.api.send(operation, { name })), operation).toBe("TEMPLATE_NOT_FOUND");
  await client.api.call("createTemplate", { name: "own", sandbox: box.id });
  expect(await codeOf(client.api.call("shareTemplate", { name: "own", shared: true }))).toBe("VALIDATION_FAILED");
  await operator.api.call("shareTemplate", { name, shared: false });
  expect((await client.api.call("listTemplates", {})).templates).toMatchObject([{ name: "own" }]);
});

test("the audit trail says who did what, keeps no secret, and outlasts the sandbox", async () => {
  const { id, client, keyId } = await newTenant();
  const box = await client.create({ id: "dev", env: { PASSWORD: "first-secret" }, labels: { a: "b" } });
  const made = await box.createToken();
  await clientOf(made.token)
    .sandbox("dev")
    .exec("echo first-secret; cat <<END\nsecond-secret\nEND", { env: { B: "third-secret" } });
  await box.writeFile("notes", "fourth-secret");
  await box.readText("notes");
  await operator
    .forTenant(id)
    .sandbox("dev")
    .update({
      sleepAfter: "5m",
      network: { allow: ["a.example"], secrets: { K: { value: "fifth-secret", hosts: ["a.example"] } } },
    });
  await box.exposePort(3000, { access: "private", token: "sixth_secret" });
  const failure = await box.deleteFile("absent").catch((error) => error);
  await box.destroy();

  const entries = (await Array.fromAsync(client.audit({ sandbox: "dev", limit: 3 }))).reverse();
  expect(entries).toMatchObject([
    { operation: "create", keyId, tenant: id, detail: { env: ["PASSWORD"] } },
    { operation: "createToken", detail: { made: made.id } },
    { operation: "exec", keyId: made.id, detail: { command: "echo [hidden]; cat <<END …" } },
    { operation: "writeFile", detail: { path: "notes" } },
    { operation: "update", keyId: expect.stringMatching(/^operator_/), detail: { sleepAfter: "5m" } },
    { operation: "exposePort", detail: { port: 3000, access: "private" } },
    { operation: "deleteFile", error: "FILE_NOT_FOUND", requestId: failure.requestId },
    { operation: "destroy" },
  ]);
  const all = await Array.fromAsync(client.audit());
  expect(all.at(-1)).toMatchObject({ operation: "createKey", detail: { made: keyId } });
  const gone = await client.getDestroyed("dev");
  expect(JSON.stringify([all, gone])).not.toMatch(/[-_]secret|e2b_|slt_/);
  expect([gone.costUsd > 0, gone.labels, gone.events[0].type]).toEqual([true, { a: "b" }, "created"]);
  expect(await Array.fromAsync(operator.audit({ keyId: made.id }))).toMatchObject([{ tenant: id, operation: "exec" }]);
  expect(failure.requestId).toMatch(/^req_/);
  await expect
    .poll(() => readFileSync(inject("log"), "utf8"))
    .toMatch(new RegExp(`${failure.requestId}.*/v1/sandboxes/dev/files.*FILE_NOT_FOUND`));
});

test("every face's reply has a request ID", async () => {
  const ids = [];
  for (const path of ["/health", "/", "/v1/sandboxes", "/mcp", "/v2/sandboxes", "/nowhere"])
    ids.push((await fetch(origin + path, { headers: { "x-request-id": "req_mine" } })).headers.get("x-request-id"));
  expect([...new Set(ids)]).toEqual(ids.map(() => expect.stringMatching(/^req_\w{20}$/)));
});

test("the CLI and the dashboard take a tenant's key, and deleting the tenant leaves nothing", async () => {
  const id = unique("tenant");
  const cli = async (env, ...args) =>
    (
      await promisify(execFile)(process.execPath, ["scripts/sandloft.ts", ...args], {
        env: { ...process.env, SANDLOFT_URL: origin, SANDLOFT_API_KEY: API_KEY, ...env },
      })
    ).stdout.trim();
  expect(await cli({}, "tenant", "create", id, "--max-running", "2", "--budget", "5")).toMatch(/active +0 +2 .*\$5/);
  const key = await cli({}, "tenant", "key", id);
  const [theirs, box] = [{ SANDLOFT_API_KEY: key }, unique("dev")];
  await cli(theirs, "create", box);
  await cli({ SANDLOFT_TENANT: id }, "exec", box, "echo hello >greeting");
  await clientOf(key).api.call("createVolume", { name: "data" });
  expect(await cli({}, "ls")).toMatch(new RegExp(`${box} +${id}`));
  expect([await cli({}, "ls", "-q"), await cli(theirs, "ls", "-q")]).toEqual([expect.not.stringContaining(box), box]);
  await cli(theirs, "expose", box, "8000", "--access", "private", "-c", "python3 -m http.server $PORT");
  expect(await cli(theirs, "link", box, "8000")).toContain("sandloft_link=");
  await expect.poll(() => cli(theirs, "audit", box)).toMatch(/operator_.*echo hello/);

  const page = await newPage();
  for (const each of [key, API_KEY]) {
    await page.goto("about:blank");
    await page.goto(`${origin}/#key=${each}`);
    await page.getByRole("link", { name: box }).click();
    await page.getByRole("link", { name: "files" }).click();
    await page.getByRole("link", { name: "greeting" }).waitFor();
  }
  await page.getByRole("link", { name: "previews" }).click();
  const [preview] = await Promise.all([
    page.context().waitForEvent("page"),
    page.getByRole("button", { name: "Open for an hour" }).click(),
  ]);
  await preview.getByRole("link", { name: "greeting" }).waitFor();
  await page.goto("about:blank");

  await cli({}, "tenant", "rm", id);
  await until(async () => (await codeOf(operator.getTenant(id))) === "TENANT_NOT_FOUND", 60_000);
  await operator.createTenant(id);
  onTestFinished(() => operator.deleteTenant(id));
  const again = operator.forTenant(id);
  expect([
    await codeOf(clientOf(key).usage()),
    await codeOf(again.sandbox(box).info()),
    await codeOf(again.api.call("getVolume", { name: "data" })),
  ]).toEqual(["UNAUTHORIZED", "SANDBOX_NOT_FOUND", "VOLUME_NOT_FOUND"]);
  expect([await Array.fromAsync(again.audit()), (await again.usage()).costUsd]).toEqual([[], 0]);
}, 240_000);
