import { appendFileSync, existsSync, lstatSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CliError } from "../errors.ts";
import type { Scaffold } from "./files.ts";

/** wrangler would read either of these and ignore the new wrangler.toml. */
const RIVAL_CONFIGS = ["wrangler.json", "wrangler.jsonc"];

/** Unlike `existsSync`, this sees a link that leads nowhere. */
function isTaken(path: string): boolean {
  return isFolder(dirname(path)) && !!lstatSync(path, { throwIfNoEntry: false });
}

function isFolder(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

function obstacles(dir: string, { files, ignores }: Scaffold): string[] {
  const names = Object.keys(files);
  return [
    ...[...names, ...RIVAL_CONFIGS].filter((name) => isTaken(join(dir, name))),
    ...names.map(dirname).filter((name) => isTaken(join(dir, name)) && !isFolder(join(dir, name))),
    ...Object.keys(ignores).filter((name) => isFolder(join(dir, name))),
  ];
}

/** Appends the lines that an ignore file lacks, and says whether there were any. */
function addLines(file: string, wanted: string[]): boolean {
  const before = existsSync(file) ? readFileSync(file, "utf8") : "";
  const present = before.split("\n").map((line) => line.trim());
  const missing = wanted.filter((line) => !present.includes(line));
  if (missing.length === 0) return false;
  // The last line that matches decides, so an exception has to follow whatever is added.
  const lines = wanted.filter((line) => missing.includes(line) || line.startsWith("!"));
  const newline = before.includes("\r\n") ? "\r\n" : "\n";
  appendFileSync(file, `${before === "" || before.endsWith("\n") ? "" : newline}${lines.join(newline)}${newline}`);
  return true;
}

function write(dir: string, { files, ignores }: Scaffold): string[] {
  const changes: string[] = [];
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text, { flag: "wx" });
    changes.push(`Created ${name}`);
  }
  for (const [name, lines] of Object.entries(ignores)) {
    const verb = existsSync(join(dir, name)) ? "Added to" : "Created";
    if (addLines(join(dir, name), lines)) changes.push(`${verb} ${name}`);
  }
  return changes;
}

/** Writes a project into `dir`, or nothing if any file is in the way. Gives a line about each change. */
export function writeScaffold(dir: string, scaffold: Scaffold): string[] {
  try {
    const inTheWay = obstacles(dir, scaffold);
    if (inTheWay.length === 0) return write(dir, scaffold);
    const [are, them] = inTheWay.length === 1 ? ["is", "it"] : ["are", "them"];
    throw new CliError(
      `Nothing was written, because ${inTheWay.join(", ")} ${are} in the way. ` +
        `Move ${them}, or run \`sandloft init\` in another folder.`,
    );
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error)) throw error;
    throw new CliError(`The project could not be written: ${error.message}`);
  }
}
