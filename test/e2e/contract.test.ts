import { expect } from "vitest";
import { MACHINE_CONTRACT } from "../contract/machine.ts";
import { test } from "./client.ts";

test.for(Object.keys(MACHINE_CONTRACT))("a real container: %s", async (name, { named }) => {
  expect(await named().tap("contract", name)).toBe("passed");
});

test("wrangler's R2", async ({ named }) => {
  expect(await named().tap("blobsContract")).toBe("passed");
});
