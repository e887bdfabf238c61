// Lists the files, picks them by glob, and has ripgrep search those. An image without ripgrep gets find and grep.
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { decodeExact, partialCharacter } from "../../../src/protocol/bytes.ts";
import { SandloftError } from "../../../src/protocol/errors.ts";
import { LIMITS, MiB } from "../../../src/protocol/limits.ts";
import { fromByteString } from "../../../src/protocol/manifest.ts";
import type { SearchInput, SearchResult } from "../../../src/protocol/search.ts";
import { bytesOf } from "../linux/paths.ts";
import { runTool } from "../tool.ts";
import { isUpload } from "./write.ts";

const TEXT_BYTES = 1000;
/** A path, a line number and as much text as is kept. */
const RECORD_BYTES = LIMITS.pathLength + 20 + TEXT_BYTES;
const NAMES_BYTES = 24 * MiB;

/** `file` is a byte string that begins with "./". */
type Found = { file: string; line: number; text: Buffer };

/** One search's programs, which share its directory, its time and its caller. */
class Runner {
  /** A program was stopped before its end. */
  truncated = false;
  readonly #endAt = performance.now() + LIMITS.searchMs;

  constructor(
    private readonly cwd: string,
    private readonly hangUp: AbortSignal,
  ) {}

  /** Gives `take` each record of the output, as a byte string and cut to a length, until it says false. */
  async run(argv: string[], separator: string, take: (record: string) => boolean, stdin?: Buffer): Promise<string> {
    const enough = new AbortController();
    let record = "";
    const onStdout = (bytes: Uint8Array): void => {
      for (const [i, part] of Buffer.from(bytes).toString("latin1").split(separator).entries()) {
        if (i > 0 && !enough.signal.aborted && !take(record)) enough.abort();
        record = ((i > 0 ? "" : record) + part).slice(0, RECORD_BYTES);
      }
    };
    const { timedOut, stderr } = await runTool(argv, {
      cwd: this.cwd,
      // So that grep takes any bytes for text.
      env: { LC_ALL: "C", RIPGREP_CONFIG_PATH: null },
      stdin: stdin && [stdin],
      onStdout,
      signal: AbortSignal.any([this.hangUp, enough.signal]),
      timeoutMs: Math.max(1, Math.round(this.#endAt - performance.now())),
    });
    this.truncated ||= timedOut || enough.signal.aborted;
    return enough.signal.aborted || timedOut ? "" : stderr;
  }
}

function lister({ prune = [], gitignore = true }: SearchInput, hasRipgrep: boolean): string[] {
  const names = [".git", ...prune].map((name) => name.replace(/[\\*?[\]{}]/g, "\\$&"));
  if (!hasRipgrep) {
    const pruned = names.flatMap((name, i) => [...(i > 0 ? ["-o"] : []), "-name", name]);
    return ["find", ".", "(", ...pruned, ")", "-prune", "-o", "-type", "f", "-print0"];
  }
  const ignoring = gitignore ? "--no-require-git" : "--no-ignore";
  return [
    "rg",
    "--files",
    "--null",
    "--hidden",
    "--no-messages",
    ignoring,
    ...names.map((name) => `--glob=!${name}`),
    "./",
  ];
}

/** A glob without a slash is for a file's own name. */
function selector(globs: string[], directory: string): (file: string) => boolean {
  const compiled = globs.map((given) => {
    const text = given.replace(/^!/, "");
    const relative = text.startsWith(`${directory}/`) ? text.slice(directory.length) : text;
    const whole = relative.replace(/\/$/, "").includes("/") ? relative.replace(/^\.?\//, "") : `**/${relative}`;
    return { wanted: !given.startsWith("!"), glob: new Bun.Glob(whole.replace(/\/$/, "/**")) };
  });
  const takesAll = !compiled.some(({ wanted }) => wanted);
  return (file) => {
    const verdicts = compiled
      .filter(({ glob }) => glob.match(fromByteString(file.slice(2))))
      .map(({ wanted }) => wanted);
    return !verdicts.includes(false) && (takesAll || verdicts.length > 0);
  };
}

function searcher({ pattern, literal, ignoreCase }: SearchInput, hasRipgrep: boolean, asBytes: boolean): string[] {
  const source = literal ? pattern.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : pattern;
  const common = ["--line-number", "--with-filename", "--null", "--no-messages", ...(ignoreCase ? ["-i"] : [])];
  if (!hasRipgrep) return ["grep", ...common, "-IP", "-e", `(*ANYCRLF)(?m)${source}`];
  const inLatin1 = source.replace(/[\u0080-\u00ff]/g, (char) => `\\x${char.charCodeAt(0).toString(16)}`);
  const manner = ["--threads=1", "--no-heading", "--crlf", "--engine=auto", "--no-mmap"];
  return ["rg", ...common, ...manner, ...(asBytes ? ["--no-unicode", "-e", inLatin1] : ["-e", source])];
}

function textOf(bytes: Buffer): string {
  const cut = bytes.length > TEXT_BYTES ? bytes.subarray(0, TEXT_BYTES) : bytes;
  const whole = cut === bytes ? cut : cut.subarray(0, cut.length - partialCharacter(cut));
  return (decodeExact(whole) ?? cut.toString("latin1")).replace(/\r$/, "");
}

function isUtf8(bytes: Buffer): boolean {
  return (
    decodeExact(bytes.length > TEXT_BYTES ? bytes.subarray(0, bytes.length - partialCharacter(bytes)) : bytes) !==
    undefined
  );
}

export async function search(path: string, input: SearchInput, hangUp: AbortSignal): Promise<SearchResult> {
  const { pattern, glob = [], limit = 1000, gitignore } = input;
  const hasRipgrep = Bun.which("rg") !== null;
  if (gitignore && !hasRipgrep) {
    throw new SandloftError(
      "NOT_SUPPORTED",
      '"gitignore" needs ripgrep, which the image lacks. Add it to the Dockerfile.',
    );
  }
  const isDirectory = statSync(path).isDirectory();
  const directory = isDirectory ? path.replace(/\/+$/, "") : dirname(path).replace(/\/$/, "");
  const runner = new Runner(directory || "/", hangUp);
  const selects = selector(glob, directory);

  const files: string[] = [];
  let namesBytes = 0;
  const add = (file: string): boolean => {
    if (files.length >= LIMITS.searchFiles || namesBytes > NAMES_BYTES) return false;
    if (!selects(file) || isUpload(basename(file))) return true;
    namesBytes += file.length;
    return files.push(file) > 0;
  };
  if (isDirectory) await runner.run(lister(input, hasRipgrep), "\0", add);
  else add(Buffer.from(`./${basename(path)}`).toString("latin1"));
  // With no file to search, this one still shows whether the pattern is valid.
  const names = bytesOf([...files.sort(), "/dev/null", ""].join("\0"));

  const found = new Map<string, Found>();
  const look = (asBytes: boolean): Promise<string> => {
    let carried = "";
    const take = (record: string): boolean => {
      // A name may hold a line break. A notice that a file is binary has no NUL, and is dropped with the next name.
      const whole = record.startsWith("./") ? record : carried + record;
      const [, file, line, text] = /^([^\0]*)\0(\d+):(.*)$/s.exec(whole) ?? [];
      carried = file === undefined ? `${whole}\n`.slice(-RECORD_BYTES) : "";
      if (file === undefined || text === undefined || (asBytes && isUtf8(bytesOf(text)))) return true;
      found.set(`${file}\0${line}`, { file, line: Number(line), text: bytesOf(text) });
      return found.size <= limit;
    };
    return runner.run(["xargs", "-0", ...searcher(input, hasRipgrep, asBytes), "--"], "\n", take, names);
  };
  const problem = await look(false);
  if (problem && found.size === 0) throw new SandloftError("VALIDATION_FAILED", `pattern: ${problem.slice(0, 600)}`);
  // Ripgrep's "." and its classes match only UTF-8. A line that is anything else is searched again, as Latin-1.
  const mayMissLatin1 = /[\u0080-\u00ff]/.test(pattern) || (!input.literal && /(?<!\\)\.|\[\^|\\[SWD]/.test(pattern));
  if (hasRipgrep && mayMissLatin1 && !runner.truncated) await look(true);

  const sorted = [...found.values()].sort((a, b) => (a.file === b.file ? a.line - b.line : a.file < b.file ? -1 : 1));
  const matches = sorted
    .slice(0, limit)
    .map(({ file, line, text }) => ({ path: directory + fromByteString(file.slice(1)), line, text: textOf(text) }));
  return { path, matches, truncated: runner.truncated, files: files.length };
}
