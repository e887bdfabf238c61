// Builds under resets, deploys and lost snapshots.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

const steps = (text = "one") => [
  { run: "sleep 20" },
  { run: `echo ${text} >/opt/tool` },
  { copy: { to: "file", text } },
];
const post = ({ world }, body) => world.catalog.call("createTemplate", { name: "t", ...body });
const info = ({ world }, name = "t") => world.catalog.call("getTemplate", { name });
const builders = ({ world }) => [...world.objects.values()].filter(({ name }) => name.startsWith("build-"));
const contents = async (box) => [await box.read("/opt/tool"), await box.read("file")].join("");

async function built(t, body = { steps: steps() }) {
  await post(t, body);
  await t.wait(5 * MINUTE);
  return info(t, body.name);
}

scenario("a create waits for the first build, and an unchanged recipe then starts nothing", async (t) => {
  expect(await post(t, { steps: steps() })).toMatchObject({ version: 1, status: "building", readyVersion: null });
  expect((await outcome(post(t, { steps: steps("other") }))).code).toBe("TEMPLATE_BUILDING");
  expect(await contents(await t.create({ from: "t" }))).toBe("one\none");
  expect(await post(t, { steps: steps() })).toMatchObject({ version: 1, status: "ready" });
  expect(await built(t, { rebuild: true })).toMatchObject({ version: 2, status: "ready" });
  expect(builders(t).map(({ storage }) => storage.tables)).toEqual([[], []]);
});

scenario("a failure names its step, and leaves the last good version in use", async (t) => {
  await built(t);
  const error = "Step 4 of 4 (run exit 3) failed: It exited with code 3.";
  expect(await built(t, { steps: [...steps("two"), { run: "exit 3" }] })).toMatchObject({
    version: 2,
    status: "failed",
    readyVersion: 1,
    error,
  });
  expect(await contents(await t.create({ from: "t" }))).toBe("one\none");
  expect(await built(t, { steps: steps("three") })).toMatchObject({ version: 3, readyVersion: 3 });
  await built(t, { name: "never", steps: [{ run: "exit 1" }] });
  expect(await outcome(t.create({ from: "never" }))).toMatchObject({
    code: "TEMPLATE_UNUSABLE",
    message: expect.stringContaining("Step 1"),
  });
});

const MISHAPS = {
  "its object is reset": ({ world }) => world.template("t").evict(),
  "its sandbox's object is reset": (t) => builders(t).at(-1).evict(),
  "its container is lost": (t) => builders(t).at(-1).machine.kill(),
  "its container restarts empty": (t) => builders(t).at(-1).machine.restartEmpty(),
};
for (const [name, strike] of Object.entries(MISHAPS)) {
  scenario(`a build is whole, and leaves nothing, wherever in it ${name}`, async (t) => {
    await built(t);
    for (let hops = 0; hops < 110; hops++) {
      let left = hops;
      t.world.network.trap(
        () => left-- <= 0,
        () => strike(t),
      );
      await outcome(post(t, { steps: steps(`v${hops}`) }));
      expect(await built(t, { steps: steps(`v${hops}`) })).toMatchObject({ status: "ready" });
      t.world.network.calm();
      const box = await t.create({ from: "t" });
      expect(await contents(box)).toBe(`v${hops}\nv${hops}`);
      await box.call("destroy");
    }
    expect(builders(t).flatMap(({ storage }) => storage.tables)).toEqual([]);
  });
}

scenario(
  "a lost snapshot is built again, once, for creates that come together, even with one running place",
  async (t) => {
    await built(t);
    t.world.snapshots.clear();
    const first = await Promise.any([t.create({ from: "t" }), t.create({ from: "t" })]);
    expect([await contents(first), (await info(t)).version]).toEqual(["one\none", 2]);
  },
  { maxRunning: 1 },
);

scenario(
  "so is one that has expired, and a changed image; if that build fails, the old one still serves",
  async (t) => {
    await built(t);
    await built(t, { name: "child", from: "t", steps: [{ env: { A: "b" } }] });
    await t.wait(31 * 24 * HOUR);
    expect(await contents(await t.create({ from: "child" }))).toBe("one\none");
    t.world.release = { agent: "first", image: "second" };
    expect(await (await t.create({ from: "child" })).info()).toMatchObject({ env: { A: "b" } });
    expect([(await info(t)).version, (await info(t, "child")).version]).toEqual([3, 3]);
    t.world.release = { agent: "first", image: "third" };
    t.world.onObject = ({ name, machine }) =>
      name.startsWith("build-") && Object.assign(machine, { snapshotsFail: true });
    for (const _ of [1, 2]) expect(await contents(await t.create({ from: "t" }))).toBe("one\none");
    expect(await info(t)).toMatchObject({
      version: 4,
      readyVersion: 3,
      error: expect.stringContaining("took no snapshot"),
    });
  },
);

scenario(
  "a template of a sandbox that has lost its snapshot says so, and gives its files only when asked",
  async (t) => {
    const source = await t.create({ keepSystem: true });
    await source.write("file", "kept");
    await post(t, { sandbox: source.id });
    expect((await outcome(t.create({ from: "t", image: "other" }))).message).toContain("filesOnly");
    expect((await outcome(post(t, { steps: [] }))).code).toBe("TEMPLATE_EXISTS");
    t.world.snapshots.clear();
    expect(await outcome(t.create({ id: "box", from: "t" }))).toMatchObject({
      code: "TEMPLATE_UNUSABLE",
      message: expect.stringContaining("filesOnly"),
    });
    expect(t.named("box").remains).toEqual([]);
    expect(await (await t.create({ from: "t", filesOnly: true })).read("file")).toBe("kept");
  },
);

scenario("a delete ends a build, a build ends in an hour, and none may stand on itself", async (t) => {
  await post(t, { steps: [{ run: "sleep 99999" }] });
  await t.wait(10 * SECOND);
  await t.world.catalog.call("deleteTemplate", { name: "t" });
  await t.wait(MINUTE);
  expect([t.world.containers, t.world.template("t").storage.tables, t.world.template("t").alarmAt]).toEqual([
    0,
    [],
    undefined,
  ]);
  await post(t, { steps: [{ run: "sleep 99999" }] });
  await t.wait(HOUR + MINUTE);
  expect([t.world.containers, (await info(t)).error]).toEqual([0, expect.stringContaining("over 60 minutes")]);
  await built(t);
  await built(t, { name: "child", from: "t", steps: [] });
  expect((await outcome(post(t, { from: "child", steps: [] }))).message).toContain("built on itself");
});

scenario("a sandbox's variables add to a recipe's, and its files alone need no build", async (t) => {
  await built(t, { steps: [...steps(), { env: { A: "a", B: "b" } }] });
  expect((await (await t.create({ from: "t", env: { B: "own" } })).info()).env).toEqual({ A: "a", B: "own" });
  t.world.release = { agent: "first", image: "second" };
  expect(await (await t.create({ from: "t", filesOnly: true })).read("file")).toBe("one");
  expect((await info(t)).version).toBe(1);
});

scenario("a template is stamped with the base that it began on, not one that came during its steps", async (t) => {
  await built(t);
  const child = { name: "child", from: "t", steps: [{ run: "sleep 900" }] };
  await post(t, child);
  await t.wait(MINUTE);
  await built(t, { steps: steps("two") });
  await t.wait(HOUR);
  expect(await post(t, child)).toMatchObject({ version: 2, status: "building" });
});

scenario("a template of a sleeper whose last snapshot failed says what it lacks", async (t) => {
  const source = await t.create({ keepSystem: true });
  await source.exec("echo tool >/opt/tool");
  source.machine.snapshotsFail = true;
  await source.call("sleep");
  expect((await post(t, { sandbox: source.id })).leftOut).toEqual([expect.stringContaining("at its sleep failed")]);
});
