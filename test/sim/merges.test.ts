// A merge happens whole or not at all, and knows what it has brought before.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR } from "./time.ts";

const lines = (...words) => `${words.join("\n")}\n`;

async function pair({ create, named }, settings) {
  const source = await create(settings);
  await source.write("a", lines(1, 2, 3, 4, 5));
  const fork = named((await source.call("fork")).id);
  return { source, fork, merge: () => source.call("merge", { from: fork.id }) };
}

for (const asleep of [false, true]) {
  scenario(`a merge can be repeated, undone and made again${asleep ? ", while both sleep" : ""}`, async (tools) => {
    const { source, fork, merge } = await pair(tools);
    const rest = async () => {
      if (asleep) for (const box of [source, fork]) await box.call("sleep");
      // Long enough for every version that nothing keeps to go.
      if (asleep) await tools.wait(48 * HOUR);
    };
    await source.write("a", lines("one", 2, 3, 4, 5));
    await fork.write("a", lines(1, 2, 3, 4, "five"));
    await rest();
    expect((await merge()).changes.changed).toEqual(["/workspace/a"]);
    expect((await fork.call("diff", { from: "base" })).changed).toEqual([]);
    await fork.write("a", lines(1, 2, 3, 4, "FIVE"));
    await rest();
    const { undo } = await merge();
    expect(await source.read("a")).toBe(lines("one", 2, 3, 4, "FIVE"));
    expect((await merge()).changes.counts).toMatchObject({ added: 0, changed: 0, removed: 0 });
    await source.call("restoreCheckpoint", { checkpoint: undo.id });
    expect(await source.read("a")).toBe(lines("one", 2, 3, 4, "five"));
    await rest();
    await merge();
    await fork.call("destroy");
    await tools.wait(asleep ? 48 * HOUR : 0);
    expect([await source.read("a"), await source.state()]).toEqual([
      lines("one", 2, 3, 4, "FIVE"),
      asleep ? "asleep" : "running",
    ]);
    expect(await source.call("verify")).toMatchObject({ ok: true });
  });
}

for (const path of ["/sync/save", "/sync/clear", "/sync/aim", "/sync/rewrite"]) {
  for (const [fault, strike] of Object.entries({
    "a lost container": (box) => box.machine.kill(),
    "a reset": (box) => box.object.evict(),
  })) {
    scenario(`${fault} at ${path} leaves all of a merge or none, and the next brings the rest`, async (tools) => {
      const { source, fork, merge } = await pair(tools);
      await fork.write("a", lines(1, 2, 3, 4, "five"));
      await fork.write("b", "new");
      const struck = source.at(path, () => strike(source));
      await outcome(merge());
      await struck;
      const files = async () => [await source.read("a"), await source.read("b").catch(({ code }) => code)];
      const merged = [lines(1, 2, 3, 4, "five"), "new"];
      expect([merged, [lines(1, 2, 3, 4, 5), "FILE_NOT_FOUND"]]).toContainEqual(await files());
      await merge();
      expect([await files(), (await source.call("verify")).ok]).toEqual([merged, true]);
    });
  }
}

scenario("a conflict that appears as services stop changes nothing, and is no failed save", async (tools) => {
  const { source, fork, merge } = await pair(tools);
  await fork.write("a", lines("theirs", 2, 3, 4, 5));
  void source.at("/sync/clear", () => source.machine.agent.disk.set("/workspace/a", lines("ours", 2, 3, 4, 5)));
  expect(await outcome(merge())).toMatchObject({ code: "MERGE_CONFLICT", context: { paths: ["/workspace/a"] } });
  expect([await source.read("a"), (await source.info()).saveError]).toEqual([lines("ours", 2, 3, 4, 5), undefined]);
});

scenario("only a fork of this very life is merged", async (tools) => {
  const { source, fork } = await pair(tools);
  const refusal = async (into, from) => (await outcome(into.call("merge", { from }))).code;
  const grandchild = (await fork.call("fork")).id;
  const codes = [await refusal(source, source.id), await refusal(fork, source.id), await refusal(source, grandchild)];
  expect([...codes, await refusal(source, "absent")]).toEqual([...Array(3).fill("NOT_A_FORK"), "SANDBOX_NOT_FOUND"]);
  await source.call("destroy");
  await tools.world.create({ id: source.id });
  expect(await refusal(source, fork.id)).toBe("NOT_A_FORK");
});

scenario("a fork's ancestor gives way to its quota, and the merge then says so", async (tools) => {
  const source = await tools.create({ storageQuota: 1024 * 1024 });
  await source.write("big", "x".repeat(700_000));
  const fork = tools.named((await source.call("fork")).id);
  await fork.write("big", "y".repeat(700_000));
  expect((await fork.call("save")).storedBytes).toBeLessThan(1024 * 1024);
  expect((await outcome(source.call("merge", { from: fork.id }))).message).toContain("storageQuota");
});

scenario("a diff refuses a path that neither version has, and a cursor that is none", async ({ create }) => {
  const box = await create();
  await box.write("a", "1");
  const { id: from } = await box.call("createCheckpoint");
  const codes = [];
  for (const more of [{ path: ["typo"] }, { cursor: "junk" }, { path: ["a", "/", "."] }])
    codes.push((await outcome(box.call("diff", { from, ...more }))).code);
  expect(codes).toEqual(["FILE_NOT_FOUND", "VALIDATION_FAILED", undefined]);
});
