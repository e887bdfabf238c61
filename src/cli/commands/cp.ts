import { statSync } from "node:fs";
import { basename, join, posix, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import { piecesIn } from "../../protocol/bytes.ts";
import { ignoring } from "../../protocol/errors.ts";
import { formatBytes } from "../../protocol/format.ts";
import { connect } from "../connection.ts";
import { type CopyOptions, download, upload } from "../copy.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, remotePath } from "../options.ts";
import { type Json, plain, show } from "../print.ts";

const DETAILS = `
A path in a sandbox is <id>:<path>, relative to /workspace. As with cp -r, a
target that is a folder, or ends in /, gets the source inside it; a source that
ends in /. stands for its contents. - is stdin or stdout.

Examples:
  sandloft cp data.csv demo:
  sandloft cp . demo:app
  sandloft cp demo:dist ./out`;

function standsForContents(source: string): boolean {
  return /(^|\/)\.\/*$/.test(source);
}

async function copy(
  host: Host,
  source: string,
  target: string,
  options: CopyOptions,
): Promise<{ path: string; bytes: number } | undefined> {
  const [from, to] = [remotePath(source), remotePath(target)];
  if (to && !from) {
    const sandbox = connect(host).sandbox(to.id);
    if (source === "-")
      return sandbox.writeFile(to.path, process.stdin).then(({ path, size }) => ({ path, bytes: size }));
    if (!statSync(source, { throwIfNoEntry: false })) throw new CliError(`${source} does not exist.`);
    const existing = await sandbox.api.call("stat", { path: to.path, follow: true }).catch(ignoring("FILE_NOT_FOUND"));
    const inside = (existing?.type === "directory" || to.path.endsWith("/")) && !standsForContents(source);
    const path = inside ? posix.join(to.path, basename(resolve(source))) : to.path;
    return { path, bytes: await upload(sandbox, source, path, options) };
  }
  if (!from || to) throw new CliError("One side must be in a sandbox, as <id>:<path>, and the other on this machine.");
  const sandbox = connect(host).sandbox(from.id);
  if (target === "-") return void (await pipeline(piecesIn((await sandbox.download(from.path)).body), process.stdout));
  const entry = await sandbox.api.call("stat", { path: from.path, follow: true });
  const inside =
    (statSync(target, { throwIfNoEntry: false })?.isDirectory() || target.endsWith("/")) &&
    !standsForContents(from.path);
  // The name is the one that was asked for, never one that the sandbox chose.
  const path = inside ? join(target, posix.basename(posix.resolve("/workspace", from.path))) : target;
  return { path, bytes: await download(sandbox, entry, path, options) };
}

export function addCp(program: Command, host: Host): void {
  addJson(program.command("cp"))
    .description("copy files and folders to or from a sandbox")
    .argument("<source>")
    .argument("<target>")
    .option("-a, --all", "also copy what git ignores")
    .addHelpText("after", DETAILS)
    .action(async (source: string, target: string, options: CopyOptions & Json) => {
      const copied = await copy(host, source, target, options);
      const place = remotePath(target) ? `${remotePath(target)?.id}:` : "";
      if (copied) show(options, copied, ({ path, bytes }) => `Copied ${formatBytes(bytes)} to ${plain(place + path)}`);
    });
}
