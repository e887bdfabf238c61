// Caps, bills and deletion, where time and mishaps matter.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE } from "./time.ts";

const DAY = 24 * HOUR;
const by = (tenant) => ({ tenant, keyId: "key" });
const codeOf = async (call) => (await outcome(call))?.code ?? "done";

async function enrol(world, tenants) {
  for (const [id, limits] of Object.entries(tenants)) await world.fleet.call("createTenant", { id, ...limits });
}

scenario(
  "a tenant's burst leaves places for the others",
  async ({ world, create }) => {
    await enrol(world, { usual: {}, greedy: { maxRunning: 99 }, quiet: {} });
    const burst = async (tenant) => {
      const results = await Promise.all(Array.from({ length: 12 }, () => outcome(create({ by: by(tenant) }))));
      for (const { code } of results) expect([undefined, "TOO_MANY_RUNNING"]).toContain(code);
      return results.filter(({ code }) => !code);
    };
    const usual = await burst("usual");
    expect(usual).toHaveLength(3);
    for (const box of usual) await box.call("sleep");
    expect(await burst("greedy")).toHaveLength(5);
    await create({ by: by("quiet") });
    expect((await outcome(create({ by: by("quiet") }))).message).not.toMatch(/\d/);
  },
  { maxRunning: 6 },
);

scenario(
  "a tenant's budget stops its own sandboxes alone, and each bill is its own",
  async ({ world, create, wait }) => {
    await enrol(world, { poor: { monthlyBudgetUsd: 0.05 }, rich: {} });
    const [poor, rich] = [
      await create({ by: by("poor"), keepAlive: true }),
      await create({ by: by("rich"), keepAlive: true }),
    ];
    await poor.write("kept", "yes");
    await wait(6 * HOUR);
    expect([
      await poor.state(),
      await rich.state(),
      await codeOf(poor.exec("exit 0")),
      await poor.read("kept"),
    ]).toEqual(["asleep", "running", "BUDGET_EXCEEDED", "yes"]);
    await rich.call("sleep");
    const billOf = async (tenant) => (await world.as({ tenant }).fleet.call("fleetUsage", {})).costUsd;
    expect(await billOf("poor")).toBeWithin(0.045, 0.06);
    expect(await billOf("rich")).toBeCloseTo((await rich.call("usage")).costUsd, 5);
    expect(await billOf(undefined)).toBeCloseTo((await billOf("poor")) + (await billOf("rich")), 5);
    await world.fleet.call("updateTenant", { id: "poor", monthlyBudgetUsd: 1 });
    expect(await codeOf(poor.exec("exit 0"))).toBe("done");
  },
);

scenario(
  "a tenant never gets a sandbox from the pool",
  async ({ world, create, wait }) => {
    await enrol(world, { a: {} });
    await world.fleet.call("warmPool", {});
    await wait(MINUTE);
    const box = await create({ id: undefined, by: by("a") });
    expect([(await box.info()).tenant, await world.fleet.call("getPool", {})]).toEqual(["a", { size: 2, ready: 2 }]);
  },
  { pool: { size: 2, idleMs: HOUR, settings: {} } },
);

scenario(
  "deleting a tenant removes all that it has, through resets, and nobody else's",
  async ({ world, create, wait }) => {
    await enrol(world, { gone: {}, stays: {} });
    const boxes = {};
    for (const tenant of ["gone", "stays"]) {
      const { catalog } = world.as(by(tenant));
      await world.fleet.call("createKey", { id: tenant });
      await catalog.call("createVolume", { name: "data" });
      boxes[tenant] = await create({
        id: "dev",
        by: by(tenant),
        keepAlive: true,
        volumes: [{ name: "data", path: "/data" }],
      });
      await boxes[tenant].write("file", tenant);
      await catalog.call("createTemplate", { name: "base", sandbox: "dev" });
      await boxes[tenant].call("fork", { id: "fork", volumes: [] });
    }
    await world.fleet.call("deleteTenant", { id: "gone" });
    for (let i = 0; i < 20; i++) {
      await wait(i * i * 3);
      world.registry.evict();
    }
    await wait(2 * DAY);
    const left = [...world.objects].filter(
      ([name, { storage, machine }]) => name.includes("gone") && (storage.tables.length > 0 || machine?.container),
    );
    expect(left.map(([name]) => name)).toEqual([]);
    expect((await world.audit.call("audit", {})).entries.filter(({ tenant }) => tenant === "gone")).toEqual([]);
    expect([
      await codeOf(world.fleet.call("getTenant", { id: "gone" })),
      await codeOf(create({ by: by("gone") })),
    ]).toEqual(["TENANT_NOT_FOUND", "TENANT_NOT_FOUND"]);

    expect((await world.fleet.call("listSandboxes", {})).sandboxes.map(({ tenant }) => tenant)).toEqual([
      "stays",
      "stays",
    ]);
    expect(await boxes.stays.read("file")).toBe("stays");
  },
  { auditDays: 90 },
);

scenario(
  "a command waits for no other object, and its entry lapses on time",
  async ({ world, create, wait }) => {
    await enrol(world, { a: {} });
    const box = await create({ by: by("a") });
    await wait(MINUTE);
    const others = [world.registry, world.objects.get("-audit")];
    for (const object of others) object.call = () => new Promise(() => {});
    await box.exec("exit 0", {}, { caller: by("a") });
    await wait(5000);
    for (const object of others) delete object.call;
    const operationsSeen = async () =>
      (await world.as(by("a")).audit.call("audit", {})).entries.map(({ operation }) => operation);
    await wait(2 * MINUTE);
    expect(await operationsSeen()).toEqual(["exec", "create"]);
    await box.call("destroy", {}, { caller: by("a") });
    await wait(6 * DAY);
    expect((await world.as(by("a")).audit.call("getDestroyed", { id: "box-1" })).costUsd).toBeGreaterThan(0);
    await wait(2 * DAY);
    expect([await operationsSeen(), world.objects.get("-audit").alarmAt]).toEqual([[], undefined]);
  },
  { auditDays: 7 },
);

scenario("a port that was made private stays so in an import", async ({ world, create, named }) => {
  const box = await create();
  await box.call("startService", { name: "web", command: "sleep 999", port: 8000 });
  await box.call("exposePort", { port: 8000, access: "private" });
  await world.import("copy", await world.export(box.id));
  expect((await named("copy").call("listPorts", { all: true })).ports).toMatchObject([
    { port: 8000, access: "private" },
  ]);
});

scenario("a key that only reads gets no variables from a template", async ({ world, create }) => {
  await enrol(world, { a: {} });
  await create({ id: "dev", by: by("a"), env: { KEY: "hidden" } });
  await world.as(by("a")).catalog.call("createTemplate", { name: "t", sandbox: "dev" });
  const toldTo = async (...scopes) =>
    JSON.stringify(await world.as({ tenant: "a", scopes }).catalog.call("listTemplates", {}));
  expect([(await toldTo("read")).includes("hidden"), (await toldTo("read", "manage")).includes("hidden")]).toEqual([
    false,
    true,
  ]);
});

scenario("a Registry that has lost a tenant costs it no files", async ({ world, create, wait }) => {
  await enrol(world, { a: {} });
  const box = await create({ by: by("a"), destroyAfter: "never" });
  await box.write("kept", "yes");
  await wait(HOUR);
  world.registry.instance.built.platform.database.sql.exec("DELETE FROM tenants");
  await wait(3 * DAY);
  expect(await codeOf(box.exec("exit 0"))).toBe("TENANT_NOT_FOUND");
  await enrol(world, { a: {} });
  expect((await box.exec("cat kept")).stdout).toBe("yes");
});

scenario(
  "what is tried in an absent tenant's name is not left for a later one",
  async ({ world, create, wait }) => {
    const { catalog, audit } = world.as(by("a"));
    expect([await codeOf(catalog.call("createVolume", { name: "v" })), await codeOf(create({ by: by("a") }))]).toEqual([
      "TENANT_NOT_FOUND",
      "TENANT_NOT_FOUND",
    ]);
    await wait(MINUTE);
    expect((await audit.call("audit", { sandbox: "box-1" })).entries).toMatchObject([
      { operation: "create", error: "TENANT_NOT_FOUND" },
    ]);
    await enrol(world, { a: {} });
    expect([(await audit.call("audit", {})).entries, (await catalog.call("listVolumes", {})).volumes]).toEqual([
      [],
      [],
    ]);
  },
  { auditDays: 7 },
);

scenario(
  "a destroy does not fail for the audit log, which hears of it later",
  async ({ world, create, wait }) => {
    const box = await create({ by: by(undefined) });
    await wait(MINUTE);
    const log = world.objects.get("-audit");
    log.call = () => new Promise(() => {});
    await box.call("destroy");
    expect(box.remains).toEqual([]);
    delete log.call;
    await wait(MINUTE);
    expect(await world.audit.call("getDestroyed", { id: box.id })).toMatchObject({ id: box.id });
  },
  { auditDays: 7 },
);
