import * as z from "zod";
import type { Checkpoint } from "../../protocol/history.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { describeChanges } from "./output.ts";
import { failure, type Tool, takeNotice, tool } from "./tool.ts";

const MOST_PATHS = 200;
const LOOK_BACK = 50;

const checkpoint = z
  .string()
  .optional()
  .describe("An ID or a name. Unless set: the one from before the latest change.");

async function beforeLatestChange(api: SandboxApi): Promise<Checkpoint | undefined> {
  const { checkpoints } = await api.call("listCheckpoints", {});
  // After an undo, those that it passed over lie in the future, so a second undo goes further back.
  let inFuture = checkpoints.at(-1)?.kind === "undo";
  for (const each of checkpoints
    .filter(({ kind }) => kind !== "undo")
    .reverse()
    .slice(0, LOOK_BACK)) {
    if (describeChanges(await api.call("diff", { from: each.id })) === "") inFuture = false;
    else if (!inFuture) return each;
  }
  return undefined;
}

export const historyTools: Record<string, Tool> = {
  checkpoint: tool({
    description:
      "Keep the present state of the saved files (/workspace) under a name, to diff against or go back to. One is also taken before each command and edit.",
    input: { name: z.string().optional() },
    async run(input, api, notes) {
      const { id } = takeNotice(await api.call("createCheckpoint", input), notes);
      return `Checkpoint ${input.name ?? ""}${input.name ? ", with ID " : ""}${id} taken.`;
    },
  }),

  diff: tool({
    description: "List the paths that were added, changed or removed since a checkpoint.",
    input: { checkpoint },
    readOnly: true,
    async run(input, api, notes) {
      const from = input.checkpoint ?? (await beforeLatestChange(api))?.id;
      return (
        (from && describeChanges(takeNotice(await api.call("diff", { from }), notes), MOST_PATHS)) ||
        "[Nothing has changed.]"
      );
    },
  }),

  undo: tool({
    description:
      "Put the saved files (/workspace) back as they were at a checkpoint. Services restart, and a process that is writing one of those files is ended. Packages installed elsewhere stay.",
    input: { checkpoint },
    async run(input, api, notes) {
      const target = input.checkpoint ?? (await beforeLatestChange(api))?.id;
      if (!target) return failure("There is no recent change to undo. To go further back, name a checkpoint.");
      const { restored, undo } = takeNotice(await api.call("restoreCheckpoint", { checkpoint: target }), notes);
      const changes = describeChanges(await api.call("diff", { from: undo.id, to: restored.id }));
      return `Back at checkpoint ${target}. To reverse this, undo with checkpoint ${undo.id}.\n${changes}`;
    },
  }),
};
