import { createReadStream, createWriteStream, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import { piecesIn, randomName } from "../../protocol/bytes.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import type { ExportHeader } from "../../protocol/export-file.ts";
import { openExport } from "../../protocol/export-reader.ts";
import { formatBytes } from "../../protocol/format.ts";
import type { ImportOptions, Kind } from "../../sdk/client.ts";
import { connect } from "../connection.ts";
import { withProgress } from "../copy.ts";
import { CliError } from "../errors.ts";
import type { Host } from "../host.ts";
import { addJson, positive } from "../options.ts";
import { type Json, plain, show } from "../print.ts";

/** Reads the header, and gives it with the whole file. */
async function withHeader(
  source: AsyncIterable<Uint8Array>,
  file: string,
): Promise<{ header: ExportHeader; pieces: AsyncIterable<Uint8Array> }> {
  const rest = source[Symbol.asyncIterator]();
  const read: Uint8Array[] = [];
  async function* start(): AsyncGenerator<Uint8Array> {
    for (let next = await rest.next(); !next.done; next = await rest.next()) {
      read.push(next.value);
      yield next.value;
    }
  }
  async function* pieces(): AsyncGenerator<Uint8Array> {
    yield* read;
    yield* { [Symbol.asyncIterator]: () => rest };
  }
  try {
    return { header: (await openExport(start())).header, pieces: pieces() };
  } catch (error) {
    throw failedWith(error, "INVALID_EXPORT") ? new SandloftError(error.code, `${file}: ${error.message}`) : error;
  }
}

function tellLeftOut(leftOut: string[]): void {
  for (const each of leftOut) console.error(`Left out: ${plain(each)}`);
}

async function save(pieces: AsyncIterable<Uint8Array>, file: string): Promise<number> {
  const counter = { bytes: 0 };
  if (file === "-") await pipeline(pieces, process.stdout);
  else {
    // An earlier backup of that name stays until this one is whole.
    const partial = join(dirname(file), `.sandloft-${randomName(8)}`);
    try {
      await pipeline(withProgress(pieces, 0, counter), createWriteStream(partial, { mode: 0o600, flush: true }));
      renameSync(partial, file);
    } finally {
      rmSync(partial, { force: true });
    }
  }
  return counter.bytes;
}

export function addExportCommands(program: Command, host: Host): void {
  addJson(program.command("export"))
    .description("write a sandbox, with its settings and checkpoints, to one file")
    .argument("<name>", "a sandbox's ID, or the name of a template or a volume")
    .argument("[file]", "<name>.sandloft unless set; - is stdout")
    .addOption(new Option("--template", "the name is a template's").conflicts("volume"))
    .option("--volume", "the name is a volume's")
    .action(async (name: string, given: string | undefined, options: Json & { template?: true; volume?: true }) => {
      const kind: Kind = options.template ? "template" : options.volume ? "volume" : "sandbox";
      const file = given ?? `${name.replaceAll("/", "_")}.sandloft`;
      if (file === "-" && (options.json || process.stdout.isTTY))
        throw new CliError("- needs stdout for itself: a pipe or a file, and no --json.");
      const { header, pieces } = await withHeader(piecesIn(await connect(host).export(kind, name)), file);
      const bytes = await save(pieces, file);
      tellLeftOut(header.leftOut);
      if (file !== "-")
        show(options, { file, bytes, leftOut: header.leftOut }, () => `Wrote ${formatBytes(bytes)} to ${plain(file)}`);
    });

  addJson(program.command("import"))
    .description("make a sandbox, a template or a volume from an export, and print its name")
    .argument("<file>", "- is stdin")
    .argument("[name]", "the one that it had unless set")
    .option("--image <name>", "for a sandbox: this image of wrangler.toml, in place of its own")
    .option("--storage-quota <bytes>", "for a sandbox: this quota, in place of its own", positive)
    .action(async (file: string, given: string | undefined, { json, ...options }: Json & ImportOptions) => {
      const size = file === "-" ? 0 : statSync(file).size;
      const { header, pieces } = await withHeader(file === "-" ? process.stdin : createReadStream(file), file);
      const name = given ?? header.name;
      const made = await connect(host).import(header.kind, name, withProgress(pieces, size, { bytes: 0 }), options);
      tellLeftOut(header.leftOut);
      show({ json }, made, () => plain(name));
    });
}
