import { once } from "node:events";
import type { Command } from "commander";
import { piecesIn } from "../../protocol/bytes.ts";
import { ignoring } from "../../protocol/errors.ts";
import { formatTime } from "../../protocol/format.ts";
import type { DiffPage, PatchOptions } from "../../protocol/history.ts";
import { noteAfterJob } from "../../protocol/jobs.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { SandboxHandle } from "../../sdk/client.ts";
import { type Noticed, noticesIn } from "../../sdk/notices.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, collect } from "../options.ts";
import { type Json, plain, show, table } from "../print.ts";

function describeDiff({ added, changed, removed, truncated, counts }: DiffPage): string {
  const lines = Object.entries({ A: added, M: changed, D: removed }).flatMap(([mark, paths]) =>
    paths.map((path) => `${mark} ${plain(path)}`),
  );
  const rest = truncated ? [`(and ${counts.added + counts.changed + counts.removed - lines.length} more)`] : [];
  return [...lines.sort((a, b) => (a.slice(2) < b.slice(2) ? -1 : 1)), ...rest].join("\n");
}

async function printPatch({ api }: SandboxHandle, input: PatchOptions & { from: string; to?: string }): Promise<void> {
  const { headers, body } = await api.send("diff", { ...input, format: "patch" });
  told({ lostChanges: headers.has(HEADER.lostChanges) });
  const decoder = new TextDecoder();
  let bytes = 0;
  for await (const piece of piecesIn(body)) {
    bytes += piece.length;
    // A file's text must not be able to drive the terminal.
    const shown = process.stdout.isTTY ? decoder.decode(piece, { stream: true }).replace(/[^\t\n]+/g, plain) : piece;
    if (!process.stdout.write(shown)) await once(process.stdout, "drain");
  }
  if (bytes !== Number(headers.get(HEADER.length))) throw new CliError("The patch broke off. Do not apply it.");
}

/** The latest checkpoint that is not a job's end or, in a fork that has none, its base. */
async function latestCheckpoint({ api, id }: SandboxHandle): Promise<string> {
  const { checkpoints } = await api.call("listCheckpoints", {});
  const latest = checkpoints.findLast(({ note }) => !note?.startsWith(noteAfterJob("")))?.id;
  if (latest ?? (await api.call("diff", { from: "base", to: "base" }).catch(ignoring("CHECKPOINT_NOT_FOUND"))))
    return latest ?? "base";
  throw new CliError(`Sandbox '${id}' has no checkpoint. Take one with \`sandloft checkpoint ${id}\`.`);
}

type DiffFlags = Json & PatchOptions & { patch?: true };
type StopFlags = Json & { keepRunning?: true };
const KEEP_RUNNING = "stop no service and end no process; what they write to a replaced file is lost";

function told<Reply extends Noticed>(reply: Reply): Reply {
  for (const notice of noticesIn(reply)) console.error(plain(notice));
  return reply;
}

export function addHistoryCommands(program: Command, host: Host): void {
  const command = (name: string, description: string): Command =>
    addJson(program.command(name)).description(description).argument("<id>");

  command("checkpoint", "keep the present state of a sandbox's files")
    .argument("[name]")
    .option("--list", "list the checkpoints instead")
    .action(async (id: string, name: string | undefined, options: Json & { list?: boolean }) => {
      const sandbox = connect(host).sandbox(id);
      if (!options.list) return show(options, told(await sandbox.checkpoint(name)), (checkpoint) => checkpoint.id);
      if (name) throw new CliError("--list takes no name.");
      show(options, (await sandbox.api.call("listCheckpoints", {})).checkpoints, (all) =>
        table([
          ["ID", "NAME", "KIND", "TAKEN"],
          ...all.map((each) => [each.id, each.name ?? "", each.kind, formatTime(each.createdAt)]),
        ]),
      );
    });

  command("diff", "list the paths that changed since a checkpoint, or print a patch")
    .argument("[from]", 'a checkpoint\'s ID or name, or "base" in a fork; the latest unless set')
    .argument("[to]", "another; now unless set")
    .option("-p, --patch", "print a patch for `git apply`")
    .option("--path <path>", "only this file or directory (repeatable)", collect)
    .option("--gitignore", "leave out .git, and what git ignores")
    .option("--exclude <pattern>", "leave out what this gitignore-style pattern matches (repeatable)", collect)
    .option("--relative-to <directory>", "with --patch: only this directory, with names that begin there")
    .action(
      async (id: string, given: string | undefined, to: string | undefined, { json, patch, ...filters }: DiffFlags) => {
        if (patch && json) throw new CliError("--patch and --json cannot be used together.");
        if (filters.relativeTo && !patch) throw new CliError("--relative-to needs --patch.");
        const sandbox = connect(host).sandbox(id);
        const from = given ?? (await latestCheckpoint(sandbox));
        if (patch) return printPatch(sandbox, { ...filters, from, to });
        show({ json }, told(await sandbox.diff(from, to, filters)), describeDiff);
      },
    );

  command("restore", "put a sandbox's files back as they were at a checkpoint")
    .argument("<checkpoint>", "its ID or name")
    .argument("[paths...]", "only these files and directories")
    .option("--keep-running", KEEP_RUNNING)
    .action(async (id: string, checkpoint: string, paths: string[], options: StopFlags) => {
      const manner = { paths: paths.length > 0 ? paths : undefined, restartServices: options.keepRunning && false };
      const outcome = told(await connect(host).sandbox(id).restore(checkpoint, manner));
      show(options, outcome, ({ undo }) => `Restored. To undo: sandloft restore ${id} ${undo.id}`);
    });

  command("merge", "bring what a fork has changed into its source")
    .argument("<fork>", "the fork's ID")
    .option("--keep-ignored", "where both have changed what git ignores, keep the source's")
    .option("--keep-running", KEEP_RUNNING)
    .action(async (id: string, fork: string, options: StopFlags & { keepIgnored?: true }) => {
      const manner = { keepIgnored: options.keepIgnored, restartServices: options.keepRunning && false };
      show(options, told(await connect(host).sandbox(id).merge(fork, manner)), ({ changes, undo }) => {
        const paths = describeDiff(changes);
        return paths ? `${paths}\nMerged. To undo: sandloft restore ${id} ${undo.id}` : "There was nothing to merge.";
      });
    });

  command("fork", "copy a sandbox, and print the copy's ID")
    .argument("[new-id]", "one is chosen if you give none")
    .option("--at <checkpoint>", "copy this checkpoint, not the present")
    .action(async (id: string, copy: string | undefined, options: Json & { at?: string }) =>
      show(
        options,
        told(await connect(host).sandbox(id).api.call("fork", { id: copy, checkpoint: options.at })),
        (info) => info.id,
      ),
    );
}
