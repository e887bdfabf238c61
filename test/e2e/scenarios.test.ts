import { expect, test } from "vitest";
import { origin } from "./client.ts";

test.each(await (await fetch(`${origin}/scenarios`)).json())("%s", async (name) => {
  expect(await (await fetch(`${origin}/scenarios`, { method: "POST", body: name })).text()).toBe("passed");
});
