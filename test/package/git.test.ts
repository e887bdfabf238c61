// The package as npm makes it from a git URL, where it has to build itself.
import { expect, onTestFinished, test } from "vitest";
import { expectFirstRun } from "./support/first-run.ts";
import { createProject, publishToGit, SET_UP_MS } from "./support/install.ts";
import { Scratch, succeed } from "./support/shell.ts";

test("installs from a git URL, runs commands in a sandbox and stops cleanly", { timeout: SET_UP_MS }, async () => {
  const scratch = new Scratch();
  onTestFinished(() => scratch.remove(), SET_UP_MS);
  const dir = scratch.folder("from-git");
  await createProject(dir, await publishToGit(scratch));
  expect(await succeed(dir, "npm", "ls", "sandloft")).toContain("git+file:");
  await expectFirstRun(dir);
});
