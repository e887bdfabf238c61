// Whose change an agent's `undo` takes back, when the user changes files too.
import { expect } from "bun:test";
import { historyTools } from "../../src/faces/mcp/history-tools.ts";
import { asStep, beginStep } from "../../src/faces/mcp/steps.ts";
import { outcome, scenario } from "./scenario.ts";
import { HOUR } from "./time.ts";

/** The simulated container has no processes to look at. */
function modelOf(box) {
  const call = async (name, ...rest) => (name === "listProcesses" ? { processes: [] } : box.call(name, ...rest));
  const turn = { api: { call, exec: async () => ({ stdout: "" }) }, notes: new Set() };
  return {
    turn,
    run: (command) => asStep(turn, { before: command }, () => box.exec(command)),
    undo: () => historyTools.undo.run({}, turn),
  };
}

scenario("a command's change to an uploaded file is taken back", async ({ create }) => {
  const box = await create();
  const model = modelOf(box);
  await model.run("echo good >notes");
  await box.write("app", "uploaded");
  await model.run("echo broken >app");
  expect(await model.undo()).toStartWith("Took back: echo broken");
  expect([await box.read("app"), await box.read("notes")]).toEqual(["uploaded", "good\n"]);
});

scenario("a file that the user has changed since is left, and named", async ({ create }) => {
  const box = await create();
  const model = modelOf(box);
  await model.run("echo good >notes");
  await model.run("echo broken >app");
  await box.write("app", "mended");
  expect(await model.undo()).toContain("since others write them: /workspace/app");
  expect(await box.read("app")).toBe("mended");
});

scenario("a job that nobody followed ends where it ended", async ({ create, wait }) => {
  const box = await create();
  const model = modelOf(box);
  await beginStep(model.turn, { before: "build", job: "job" });
  await box.call("startJob", { id: "job", command: "sleep 70; echo x >built" });
  await wait(HOUR);
  await box.write("mine", "kept");
  await model.undo();
  expect([await box.read("mine"), (await outcome(box.read("built"))).code]).toEqual(["kept", "FILE_NOT_FOUND"]);
});
