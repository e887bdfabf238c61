// An import in parts, and what cuts one short.
import { expect } from "bun:test";
import { outcome, scenario } from "./scenario.ts";
import { HOUR, MINUTE } from "./time.ts";

async function exported({ create, world }) {
  const box = await create();
  await box.write("file", "a".repeat(400_000));
  const file = await world.export(box.id);
  const part = (from, to, upload = "uploading") =>
    outcome(world.import("copy", file.subarray(from, to), { upload, offset: from, more: to !== undefined }));
  return { file, part };
}

scenario("parts may be sent again or overlap, the last too, and one that leaves a gap is refused", async (t) => {
  const { part } = await exported(t);
  for (const range of [
    [0, 1000],
    [0, 1000],
    [500, 300_000],
  ])
    expect(await part(...range)).toBeUndefined();
  expect((await outcome(t.named("copy").info())).code).toBe("SANDBOX_NOT_FOUND");
  expect((await part(300_001)).code).toBe("UPLOAD_LOST");
  for (const _ of [1, 2]) expect(await part(300_000)).toMatchObject({ id: "copy", state: "asleep" });
  expect([(await t.named("copy").read("file")).length, (await part(0, undefined, "anotherone")).code]).toEqual([
    400_000,
    "SANDBOX_EXISTS",
  ]);
});

for (const [name, mishap] of Object.entries({
  "a long pause": (t) => t.wait(3 * MINUTE),
  "a reset": (t) => t.named("copy").object.evict(),
})) {
  scenario(`${name} loses an import, which leaves nothing and can be made again`, async (t) => {
    const { file, part } = await exported(t);
    await part(0, file.length - 200);
    await mishap(t);
    expect((await part(file.length - 200)).code).toBe("UPLOAD_LOST");
    await t.wait(HOUR);
    expect(t.named("copy").remains).toEqual([]);
    expect(await part(0)).toMatchObject({ id: "copy" });
  });
}

scenario("an import that was abandoned gives way to the next at once", async (t) => {
  const { file, part } = await exported(t);
  await part(0, file.length - 200);
  const [info, ms] = await t.timed(part(0, undefined, "anotherone"));
  expect([info.id, ms < MINUTE]).toEqual(["copy", true]);
});
