// The package as npm makes it from a git URL, where it has to build itself.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { expectFirstRun } from "./support/first-run.ts";
import { createProject, publishToGit, SET_UP_MS } from "./support/install.ts";
import { Scratch, succeed } from "./support/shell.ts";
import { snippetTests } from "./support/snippet-tests.ts";

const scratch = new Scratch();
const dir = scratch.folder("from-git");

beforeAll(async () => createProject(dir, await publishToGit(scratch)), SET_UP_MS);
afterAll(() => scratch.remove(), SET_UP_MS);

test("installs from a git URL, runs commands in a sandbox and stops cleanly", async () => {
  expect(await succeed(dir, "npm", "ls", "sandloft")).toContain("git+file:");
  await expectFirstRun(dir);
});

describe("the snippets of the manual", () => snippetTests(dir));
