// Whatever one tenant asks about another's things, it is told what it would be if there were no such things.
import { Sandbox } from "@e2b/code-interpreter";
import { expect, onTestFinished, test } from "vitest";
import { auditOperations } from "../../src/protocol/audit.ts";
import { catalogOperations } from "../../src/protocol/catalog.ts";
import { configOperation, fleetOperations } from "../../src/protocol/fleet.ts";
import { importOperation } from "../../src/protocol/history.ts";
import { operations } from "../../src/protocol/operations.ts";
import { tenantOperations } from "../../src/protocol/tenants.ts";
import { API_KEY } from "../wrangler.ts";
import { origin, send, unique, until } from "./client.ts";
import { create as createE2b } from "./e2b-client.ts";
import { connect, textFrom } from "./mcp-client.ts";
import { bearing, clientOf, newTenant, operator } from "./tenant.ts";

/** What a reply says, apart from the name that was asked about. */
async function told(reply, name) {
  const response = await reply;
  return `${response.status} ${(await response.text()).replaceAll(name, "NAME").replace(/req_\w+/g, "")}`;
}

async function expectAlike(what, name, ask) {
  const unused = name.slice(0, -4) + (name.endsWith("aaaa") ? "bbbb" : "aaaa");
  const [real, absent] = [await told(ask(name), name), await told(ask(unused), unused)];
  expect(real, what).toBe(absent);
  expect(real, what).toMatch(/^(4\d\d|502) /);
}

const OWNERS = { "another tenant": newTenant, "the operator": async () => ({ key: API_KEY, client: operator }) };

test.each(Object.keys(OWNERS))(
  "no operation reaches what belongs to %s",
  async (whose) => {
    const [owner, other] = [await OWNERS[whose](), await newTenant()];
    // One name for a sandbox, a template, a volume and a sandbox that is gone.
    const name = unique("theirs");
    await (await owner.client.create({ id: name })).destroy();
    const box = await owner.client.create({ id: name }, `${name} key`);
    await box.writeFile("secret", "theirs");
    await owner.client.api.call("createVolume", { name });
    await owner.client.api.call("createTemplate", { name, sandbox: name });
    onTestFinished(async () => {
      await box.destroy();
      for (const operation of ["deleteVolume", "deleteTemplate"]) await owner.client.api.call(operation, { name });
    });
    await box.sleep();
    const before = await box.api.call("events", {});
    const ask = (method, path, body, headers) => send(method, path, body, bearing(other.key, headers));

    // Every list, from its start and from a cursor that the owner could have got.
    const cursors = { listSandboxes: "999999", audit: `${Date.now() + 9999}-z`, listTemplates: "a", listVolumes: "a" };
    for (const [operation, { method, path }] of Object.entries({
      ...fleetOperations,
      ...catalogOperations,
      ...auditOperations,
    })) {
      if (method !== "GET" || path.includes(":")) continue;
      for (const query of ["", ...(cursors[operation] ? [`?cursor=${cursors[operation]}`] : [])])
        expect(await (await ask("GET", path + query)).text(), operation).not.toContain(name);
    }
    expect((await other.client.usage()).costUsd).toBe(0);

    for (const [operation, { method, path }] of Object.entries({ ...operations, import: importOperation }))
      await expectAlike(operation, name, (id) => ask(method, `/sandboxes/${id}${path.replace(/:\w+/g, "1")}`));
    for (const [operation, { method, path }] of Object.entries({ ...catalogOperations, ...auditOperations })) {
      const body = operation === "shareTemplate" ? { shared: true } : undefined;
      if (path.includes(":")) await expectAlike(operation, name, (id) => ask(method, path.replace(/:\w+/, id), body));
    }
    for (const [operation, { method, path }] of Object.entries({
      ...tenantOperations,
      getPool: fleetOperations.getPool,
      warmPool: fleetOperations.warmPool,
      emptyPool: fleetOperations.emptyPool,
      configOperation,
    }))
      await expectAlike(operation, owner.id ?? name, (id) => ask(method, path.replace(/:\w+/g, id)));
    await expectAlike("acting for it", owner.id ?? name, (id) =>
      ask("GET", `/sandboxes/${name}`, undefined, { "x-sandloft-tenant": id }),
    );
    for (const prefix of [`-tenant:${owner.id}/`, `../../sandboxes/`, "-template:"])
      await expectAlike(prefix, name, (id) => ask("GET", `/sandboxes/${encodeURIComponent(prefix + id)}`));

    const own = await other.client.create({ id: "own" });
    const references = {
      from: (id) => ask("POST", "/sandboxes", { from: id }),
      volumes: (id) => ask("POST", "/sandboxes", { volumes: [{ name: id, path: "/data" }] }),
      "a fork's volumes": (id) =>
        ask("POST", "/sandboxes/own/fork", { volumes: [{ name: id, path: "/data", readOnly: true }] }),
      merge: (id) => ask("POST", "/sandboxes/own/merge", { from: id }),
      "a template's sandbox": (id) => ask("POST", "/templates", { name: "t", sandbox: id }),
      "a template's base": (id) => ask("POST", "/templates", { name: "t", from: id, steps: [{ run: "true" }] }),
    };
    for (const [what, refer] of Object.entries(references)) await expectAlike(what, name, refer);

    const { token } = await own.createToken();
    await expectAlike("its own token", name, (id) => send("GET", `/sandboxes/${id}`, undefined, bearing(token)));
    await expectAlike("a forged token", name, (id) => {
      const claims = Buffer.from(JSON.stringify({ id, tenant: owner.id, scopes: ["read"] })).toString("base64url");
      return send("GET", `/sandboxes/${id}`, undefined, bearing(`slt_${claims}.${token.split(".")[1]}`));
    });

    expect((await Array.fromAsync(owner.client.audit({ sandbox: name }))).length).toBeGreaterThan(2);
    expect(
      (await Array.fromAsync(other.client.audit({ sandbox: name }))).filter(({ keyId }) => keyId !== other.keyId),
    ).toEqual([]);
    expect((await Array.fromAsync(other.client.list())).map(({ id }) => id)).toEqual(["own"]);

    // The same names and the same idempotency key are free to use, on every face that can choose one.
    await own.writeFile("secret", "own");
    const file = await new Response(await other.client.export("sandbox", "own")).bytes();
    const makers = [
      () => own.fork({ id: name }),
      () => other.client.import("sandbox", name, file),
      async () => (await other.client.create({ id: name }, `${name} key`)).writeFile("secret", "own"),
      async () =>
        textFrom(await connect(other.key, `?sandbox=${name}`), "write_file", { path: "secret", content: "own" }),
    ];
    for (const make of makers) {
      await make();
      expect(await other.client.sandbox(name).readText("secret")).toBe("own");
      await other.client.sandbox(name).destroy();
    }
    await other.client.api.call("createVolume", { name });
    await other.client.api.call("createTemplate", { name, sandbox: "own" });
    expect([await box.readText("secret"), await box.api.call("events", {})]).toEqual(["theirs", before]);
  },
  240_000,
);

test("nor does any of E2B's routes", async () => {
  const [owner, other] = [await newTenant(), await newTenant()];
  const [theirs, own] = [await createE2b({ apiKey: owner.key }), await createE2b({ apiKey: other.key })];
  await theirs.files.write("secret", "theirs");
  const { snapshotId } = await theirs.createSnapshot();
  const ask = (method, path, body, headers) =>
    fetch(origin + path, {
      method,
      body: method === "GET" ? undefined : JSON.stringify(body),
      headers: { "x-api-key": other.key, ...headers },
    });
  const routes = [
    "GET ",
    "DELETE ",
    "GET /metrics",
    "PUT /network",
    ..."connect resume timeout pause fork snapshots".split(" ").map((name) => `POST /${name}`),
  ];
  for (const route of routes) {
    const [method, path] = route.split(" ");
    await expectAlike(route, theirs.sandboxId, (id) => ask(method, `/sandboxes/${id}${path}`, { timeout: 60 }));
  }
  const snapshot = snapshotId.replace(":default", "");
  await expectAlike("a create", snapshot, (id) => ask("POST", "/sandboxes", { templateID: id }));
  await expectAlike("a snapshot", snapshot, (id) => ask("DELETE", `/templates/${id}`));
  const forged = (id) =>
    `slt_${Buffer.from(JSON.stringify({ id, tenant: owner.id, scopes: ["read"] })).toString("base64url")}.x`;
  for (const route of ["GET /health", "GET /files?path=secret", "POST /filesystem.Filesystem/Stat"]) {
    for (const tokenFor of [() => own.envdAccessToken, forged]) {
      const headers = (id) => ({
        "e2b-sandbox-id": id,
        "x-access-token": tokenFor(id),
        "content-type": "application/json",
      });
      await expectAlike(route, theirs.sandboxId, (id) => ask(...route.split(" "), { path: "secret" }, headers(id)));
    }
  }
  const { pathname, search } = new URL(await own.downloadUrl("secret"));
  await expectAlike("a signed URL", theirs.sandboxId, (id) =>
    ask("GET", pathname + search, undefined, { "e2b-sandbox-id": id }),
  );
  expect((await Sandbox.list({ apiKey: other.key }).nextItems()).map(({ sandboxId }) => sandboxId)).toEqual([
    own.sandboxId,
  ]);
  // The list need not be empty: it has whatever the operator shares at the time.
  expect(await (await ask("GET", "/snapshots")).text()).not.toContain(snapshot);

  // Their owner can do all of that.
  expect([await theirs.isRunning(), await (await fetch(await theirs.downloadUrl("secret"))).text()]).toEqual([
    true,
    "theirs",
  ]);
  const copy = await Sandbox.create(snapshotId, { apiKey: owner.key });
  expect(await copy.files.read("secret")).toBe("theirs");
  await until(async () => (await Array.fromAsync(clientOf(owner.key).list())).length === 2);
}, 240_000);
