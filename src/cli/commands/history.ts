import type { Command } from "commander";
import { formatTime } from "../../protocol/format.ts";
import type { Diff } from "../../protocol/history.ts";
import { type Noticed, noticesIn } from "../../sdk/notices.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson } from "../options.ts";
import { type Json, plain, show, table } from "../print.ts";

function describeDiff({ added, changed, removed, truncated }: Diff): string {
  const lines = Object.entries({ A: added, M: changed, D: removed }).flatMap(([mark, paths]) =>
    paths.map((path) => `${mark} ${plain(path)}`),
  );
  return [...lines.sort((a, b) => (a.slice(2) < b.slice(2) ? -1 : 1)), ...(truncated ? ["(and more)"] : [])].join("\n");
}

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

  command("diff", "list the paths that changed since a checkpoint")
    .argument("[from]", "a checkpoint's ID or name; the latest unless set")
    .argument("[to]", "another; now unless set")
    .action(async (id: string, given: string | undefined, to: string | undefined, options: Json) => {
      const sandbox = connect(host).sandbox(id);
      const from = given ?? (await sandbox.api.call("listCheckpoints", {})).checkpoints.at(-1)?.id;
      if (!from) throw new CliError(`Sandbox '${id}' has no checkpoint. Take one with \`sandloft checkpoint ${id}\`.`);
      show(options, told(await sandbox.diff(from, to)), describeDiff);
    });

  command("restore", "put a sandbox's files back as they were at a checkpoint")
    .argument("<checkpoint>", "its ID or name")
    .option("--keep-running", "stop no service and end no process; what they write to a replaced file is lost")
    .action(async (id: string, checkpoint: string, options: Json & { keepRunning?: true }) =>
      show(
        options,
        told(
          await connect(host)
            .sandbox(id)
            .restore(checkpoint, options.keepRunning && { restartServices: false }),
        ),
        ({ undo }) => `Restored. To undo: sandloft restore ${id} ${undo.id}`,
      ),
    );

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
