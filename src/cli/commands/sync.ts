import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { Command } from "commander";
import { failedWith, messageOf } from "../../protocol/errors.ts";
import { resolveFrom } from "../../protocol/paths.ts";
import { WORKSPACE } from "../../protocol/wire.ts";
import { connect } from "../connection.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, remotePath } from "../options.ts";
import { ownPath, writeOwn } from "../own-files.ts";
import { type Json, plain } from "../print.ts";
import { Here } from "../sync/here.ts";
import { type Manner, type Outcome, pass } from "../sync/pass.ts";
import type { Digests, Side } from "../sync/side.ts";
import { There } from "../sync/there.ts";

const MOST_NAMED = 20;
const AGAIN_MS = 3000;
const DETAILS = `
It remembers what both sides last agreed on. A file that has changed on the
other side since then is named and left alone, and if it has changed on both the
exit code is 1. .git and empty folders are never synced.

Examples:
  sandloft sync . demo:app --watch --delete
  sandloft sync . demo:app --pull`;

type Flags = Manner & Json & { pull?: boolean; watch?: boolean; all?: boolean };

function notesOf({ kept, conflicts, overwritten, ignored }: Outcome, where: string): string {
  const named = (paths: string[], what: string): string[] =>
    paths.length === 0
      ? []
      : [
          what,
          ...paths.slice(0, MOST_NAMED).map((path) => `  ${plain(path)}`),
          ...(paths.length > MOST_NAMED ? [`  and ${paths.length - MOST_NAMED} more`] : []),
        ];
  return [
    ...named(kept, `Changed only ${where}, and left so:`),
    ...named(
      conflicts,
      `Changed on both sides, and left so. The same command with --force undoes the change ${where}:`,
    ),
    ...named(overwritten, `Different ${where}, and now overwritten or deleted:`),
    ...named(ignored, `Not fetched, since git ignores them ${where}. --all takes them:`),
  ].join("\n");
}

/** Gives the sides, and the file that remembers what they agreed on. */
async function open(host: Host, folder: string, remote: string, flags: Flags): Promise<[Side, Side, string]> {
  const { id, path } = remotePath(remote) ?? {};
  if (!id || !path) throw new CliError("Give the folder first, and then <id>:<path>. --pull turns the direction.");
  const [sandbox, root] = [connect(host).sandbox(id), resolveFrom(WORKSPACE, path)];
  const { createdAt } = await sandbox.info();
  if (flags.pull) {
    const { type } = await sandbox.api.call("stat", { path: root, follow: true });
    if (type !== "directory") throw new CliError(`${remote} is not a folder. Use cp for one file.`);
    mkdirSync(folder, { recursive: true });
  }
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new CliError(`${folder} is not a folder. Use cp for one file.`);
  await sandbox.api.call("makeDirectory", { path: root, recursive: true });
  const local = realpathSync(folder);
  const pair = createHash("sha256").update(JSON.stringify([local, id, createdAt, root]));
  return [new Here(local, flags.all), new There(sandbox, root, flags.all), ownPath("sync", pair.digest("hex"))];
}

async function sync(host: Host, folder: string, remote: string, flags: Flags): Promise<void> {
  const [here, there, memory] = await open(host, folder, remote, flags);
  const [source, target] = flags.pull ? [there, here] : [here, there];
  let told: string | undefined;
  async function once(): Promise<Outcome> {
    const agreed: Digests = new Map(existsSync(memory) ? JSON.parse(readFileSync(memory, "utf8")) : []);
    const outcome = await pass(source, target, agreed, flags);
    writeOwn(memory, JSON.stringify([...agreed]));
    const { sent, deleted } = outcome;
    const notes = notesOf(outcome, flags.pull ? "here" : "in the sandbox");
    const isNews = sent.length + deleted.length > 0 || notes !== told;
    const counts = `${flags.pull ? "Fetched" : "Sent"} ${sent.length}, deleted ${deleted.length}.`;
    if (isNews) console.log(flags.json ? JSON.stringify(outcome) : counts);
    if (notes && notes !== told && !flags.json) console.error(notes);
    told = notes;
    return outcome;
  }
  if (!flags.watch) {
    if ((await once()).conflicts.length > 0) process.exitCode = 1;
    return;
  }
  for (let failed = false; ; ) {
    try {
      await (failed ? setTimeout(AGAIN_MS) : source.changed());
      await once();
      failed = false;
    } catch (error) {
      if (told === undefined || failedWith(error, "SANDBOX_NOT_FOUND")) throw error;
      if (!failed) console.error(`It will try again. ${plain(messageOf(error))}`);
      failed = true;
    }
  }
}

export function addSync(program: Command, host: Host): void {
  addJson(program.command("sync"))
    .description("bring a sandbox's folder up to date with one of yours, or yours with it")
    .argument("<folder>")
    .argument("<id:path>")
    .option("--pull", "fetch from the sandbox, in place of sending to it")
    .option("-w, --watch", "go on, until Ctrl-C")
    .option("--delete", "also delete what the source has deleted")
    .option("--force", "overwrite, or with --delete remove, what has changed on the other side")
    .option("-a, --all", "also sync what git ignores")
    .addHelpText("after", DETAILS)
    .action((folder: string, remote: string, flags: Flags) => sync(host, folder, remote, flags));
}
