import { spawn } from "node:child_process";
import { Readable } from "node:stream";
import { expect } from "vitest";
import { newPage } from "./browser.ts";
import { test, until } from "./client.ts";

test("a real app runs, hot-reloads, sleeps, comes back whole and is destroyed on time", async ({ create }) => {
  const box = await create();
  const tar = spawn("tar", ["-c", "-C", "examples/vite-react", "."], {
    env: { ...process.env, COPYFILE_DISABLE: "1" },
  });
  await box.call("PUT", "/archive?path=/workspace", Readable.toWeb(tar.stdout));
  await box.sh("mkdir empty; chmod 600 index.html; test -L node_modules/.bin/vite");
  const url = await box.serve("npm run dev", 5173);

  const page = await newPage();
  await page.goto(url);
  await page.getByRole("button", { name: "Clicked 0 times" }).click();
  await box.write("src/App.jsx", (await box.read("src/App.jsx")).replace("Hello", "Edited"));
  await page.getByRole("heading", { name: "Edited from a sandbox" }).waitFor();
  // A full reload would have reset the count.
  expect(await page.getByRole("button").textContent()).toBe("Clicked 1 times");
  await page.goto("about:blank");

  // Vite removes its own lock when it is asked to end.
  const fingerprint = async () => (await box.fingerprint()).replace(/^.*\.vite\/lock.*\n/gm, "");
  const tree = await fingerprint();
  await box.patch({ sleepAfter: 1 });
  await until(async () => (await box.state()) === "asleep");
  expect(await box.containers()).toEqual([]);

  await box.patch({ sleepAfter: "10m" });
  expect(await fingerprint()).toBe(tree);
  expect(await box.serve("npm run dev", 5173)).toBe(url);
  await page.goto(url);
  await page.getByRole("heading", { name: "Edited from a sandbox" }).waitFor();
  await page.goto("about:blank");
  await box.expectSoundStore();

  await box.patch({ destroyAfter: 1 });
  await until(async () => (await box.status()) === 404);
  await box.expectNothingLeft();
});
