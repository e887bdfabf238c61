import * as z from "zod";
import { concat, decodeText, piecesIn } from "../../protocol/bytes.ts";
import { failedWith } from "../../protocol/errors.ts";
import type { MergeOutcome } from "../../protocol/history.ts";
import { MiB } from "../../protocol/limits.ts";
import { latestOwnChange } from "./blame.ts";
import { changesBetween, describeChanges, describeIgnored, fit, joined, SOURCE_ONLY } from "./output.ts";
import { asStep, endStep, marksIn, noteOf } from "./steps.ts";
import type { Turn } from "./tool.ts";
import { failure, fromShell, structured, type Tool, takeNotice, tool } from "./tool.ts";

const MOST_LISTED = 30;
const MOST_OTHERS = 5;
const PATCH_BYTES = MiB;

/** The label by which a fork names the sandbox that it was made of. */
export const SOURCE_LABEL = "forkOf";

export const forkName = z
  .string()
  .regex(/^[a-z0-9][a-z0-9-]{0,19}(?<!-)$/, "must be up to 20 lowercase letters, digits and hyphens");

/** As much of a patch as is worth keeping for a model. */
async function patchSince({ api }: Turn, from: string, path: string[] | undefined): Promise<string> {
  const { body } = await api.send("diff", { from, path, ...SOURCE_ONLY, format: "patch", binary: false });
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of piecesIn(body)) {
    pieces.push(piece);
    size += piece.length;
    if (size > PATCH_BYTES) return `${decodeText(concat(pieces))}\n[The patch goes on. Give paths to see the rest.]`;
  }
  return decodeText(concat(pieces));
}

async function restore(
  turn: Turn,
  checkpoint: string,
  manner: { paths?: string[]; forgetMerges?: boolean; note: string },
): Promise<string> {
  const { api, notes } = turn;
  const { undo } = takeNotice(await api.call("restoreCheckpoint", { checkpoint, ...manner }), notes);
  const changes = await changesBetween(api, undo.id, await endStep(turn, undo.id), manner.paths);
  return joined(`To reverse this, undo with checkpoint ${undo.id}.`, changes);
}

export const historyTools: Record<string, Tool> = {
  checkpoint: tool({
    title: "Take a checkpoint",
    description:
      "Keep the present state of the saved files (/workspace) under a name, to diff against or go back to. One is also taken before each command and edit.",
    effect: "adds",
    input: { name: z.string().optional() },
    async run({ name }, { api, notes }) {
      const { id } = takeNotice(await api.call("createCheckpoint", { name }), notes);
      return `Checkpoint ${name ?? ""}${name ? ", with ID " : ""}${id} taken.`;
    },
  }),

  list_checkpoints: tool({
    title: "List the checkpoints",
    description: `The checkpoints that were asked for, and those from before your last ${MOST_LISTED} calls that changed files. Oldest first.`,
    effect: "reads",
    input: {},
    output: {
      checkpoints: z.array(
        z.object({ id: z.string(), name: z.string().optional(), before: z.string().optional(), createdAt: z.string() }),
      ),
    },
    async run(_input, turn) {
      const marks = await marksIn(turn);
      const unchanged = new Set(marks.map(({ after, version }) => `${after}@${version}`));
      const named = marks.filter(({ kind }) => kind === "manual").slice(-MOST_LISTED);
      const steps = marks
        .filter(({ id, before, version }) => before && !unchanged.has(`${id}@${version}`))
        .slice(-MOST_LISTED);
      const checkpoints = marks
        .filter((mark) => named.includes(mark) || steps.includes(mark))
        .map(({ id, name, before, createdAt }) => ({ id, name, before, createdAt }));
      const lines = checkpoints.map(({ id, name, before, createdAt }) =>
        `${id} ${createdAt} ${name ?? (before ? `before: ${before.replaceAll("\n", " ")}` : "")}`.trim(),
      );
      return structured(joined(...lines) || "[There are no checkpoints.]", { checkpoints });
    },
  }),

  diff: tool({
    title: "Show what changed",
    description: "A patch of the source files that changed since a checkpoint, and a count of what git ignores.",
    effect: "reads",
    input: {
      checkpoint: z
        .string()
        .optional()
        .describe(
          'An ID or a name; in a fork, "base" is its start. Unless set: the one from before your latest change.',
        ),
      paths: z.array(z.string()).max(50).optional().describe("Only these files and directories."),
    },
    async run({ checkpoint, paths }, turn) {
      const { api, notes } = turn;
      const from = checkpoint ?? (await latestOwnChange(turn, false))?.step.start.id;
      if (!from) return "[Nothing has changed.]";
      const path = paths && (await fromShell(turn, paths));
      const page = takeNotice(await api.call("diff", { from, path, ...SOURCE_ONLY, limit: 100 }), notes);
      const patch = await patchSince(turn, from, path).catch((error) => {
        if (!failedWith(error, "LIMIT_EXCEEDED")) throw error;
        return "";
      });
      return (
        (patch ? joined(await fit(api, patch), describeIgnored(page)) : describeChanges(page)) ||
        "[Nothing has changed.]"
      );
    },
  }),

  undo: tool({
    title: "Undo",
    description:
      "Take back your latest change to the saved files (/workspace), and leave what other programs wrote. Call it again to go further back. With a checkpoint, it puts all the files back, or the given paths. Services restart. Packages installed elsewhere stay.",
    effect: "changes",
    input: {
      checkpoint: z.string().optional().describe("An ID or a name."),
      paths: z.array(z.string()).min(1).optional().describe("With a checkpoint: only these files and directories."),
    },
    async run({ checkpoint, paths }, turn) {
      if (checkpoint !== undefined) {
        const backTo =
          (await marksIn(turn)).find(({ id, name }) => checkpoint === id || checkpoint === name)?.id ?? checkpoint;
        const manner = paths
          ? { paths: await fromShell(turn, paths), note: noteOf({ before: `undo of ${paths.join(", ")}` }) }
          : { note: noteOf({ before: "undo", backTo }) };
        return `${paths ? "Those paths are back" : "Back"} at checkpoint ${checkpoint}. ${await restore(turn, checkpoint, manner)}`;
      }
      if (paths) return failure("paths needs a checkpoint. Use list_checkpoints to choose one.");
      const change = await latestOwnChange(turn, true);
      if (!change) return failure("There is no recent change to undo. To go further back, name a checkpoint.");
      const { id, before, isMerge } = change.step.start;
      const manner = { paths: change.paths, forgetMerges: isMerge, note: noteOf({ before: "undo", backTo: id }) };
      const others = change.others.slice(0, MOST_OTHERS).join(", ");
      return joined(
        `Took back: ${before}. ${await restore(turn, id, manner)}`,
        others &&
          `[Left as they are, since others write them: ${others}. To restore those too, undo with checkpoint ${id}.]`,
      );
    },
  }),

  fork: tool({
    title: "Fork the sandbox",
    description:
      "Make a copy of the saved files (/workspace) in a sandbox of its own, to try something. Give its name as `fork` to any other tool to work there, and merge it if it is good. It is deleted a day after its last use.",
    effect: "adds",
    forForks: true,
    input: { name: forkName, checkpoint: z.string().optional().describe("Copy this checkpoint, not the present.") },
    output: { fork: z.string(), sandbox: z.string().describe("Its ID in the HTTP API.") },
    async run({ name, checkpoint }, { api, notes, forkId }) {
      const source = await api.call("info", {});
      const settings = {
        destroyAfter: "1d",
        keepAlive: false,
        labels: { ...source.labels, [SOURCE_LABEL]: source.id },
      };
      const { id } = takeNotice(await api.call("fork", { id: forkId(name), checkpoint, ...settings }), notes);
      const text = `Fork ${name} is ready, as sandbox ${id}. Its shell begins in /workspace, and it has no services.`;
      return structured(text, { fork: name, sandbox: id });
    },
  }),

  merge: tool({
    title: "Merge a fork",
    description:
      "Bring what a fork has changed into the main sandbox, line by line. A conflict changes nothing. It can be undone, and done again after more work in the fork.",
    effect: "sets",
    forForks: true,
    input: { fork: forkName },
    async run({ fork: name }, turn) {
      const { api, notes, forkId } = turn;
      const merge = (): Promise<MergeOutcome> => api.call("merge", { from: forkId(name), keepIgnored: true });
      const { undo } = takeNotice(await asStep(turn, { before: `merge ${name}`, isMerge: true }, merge), notes);
      const changes = describeChanges(await api.call("diff", { from: undo.id, ...SOURCE_ONLY, limit: 100 }));
      return changes
        ? `Merged fork ${name}.\n${changes}`
        : `Fork ${name} has no source changes that are not here already.`;
    },
  }),
};
