import * as z from "zod";
import { concat, decodeExact, encodeText, piecesIn } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import { fit, joined, MOST_CHARACTERS, NOT_ENTERED } from "./output.ts";
import { replaceIn } from "./replace.ts";
import { asStep } from "./steps.ts";
import { failure, SHELL, structured, type Tool, type Turn, tool } from "./tool.ts";

const LINE_CHARACTERS = 2000;
const IMAGE_BYTES = 3 * MiB;
const EDIT_BYTES = 8 * MiB;
const EDIT_TRIES = 20;
const MOST_ENTRIES = 300;
const MOST_MATCHES = 200;
const MATCH_CHARACTERS = 400;
/** How each kind of image that a model can look at begins. */
const IMAGE_TYPES: [type: string, start: RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
];
const SIGNATURE_BYTES = 12;

const path = z.string().describe("Absolute, or relative to the shell's directory.");

/** A file's first bytes, and all of its pieces. */
async function peek(body: ReadableStream<Uint8Array>): Promise<{ start: Uint8Array; all: AsyncGenerator<Uint8Array> }> {
  const pieces = piecesIn(body);
  let start: Uint8Array = new Uint8Array();
  while (start.length < SIGNATURE_BYTES) {
    const { value } = await pieces.next();
    if (!value) break;
    start = concat([start, value]);
  }
  async function* all(): AsyncGenerator<Uint8Array> {
    try {
      yield start;
      yield* pieces;
    } finally {
      await pieces.return(undefined);
    }
  }
  return { start: start.subarray(0, SIGNATURE_BYTES), all: all() };
}

/** Each line, cut to a length. Nothing more is held, however large the file. */
async function* linesOf(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let line = "";
  const shown = (): string =>
    line.length > LINE_CHARACTERS
      ? `${line.slice(0, LINE_CHARACTERS).toWellFormed()} [line cut]`
      : line.replace(/\r$/, "");
  for await (const piece of pieces) {
    for (const [i, part] of decoder.decode(piece, { stream: true }).split("\n").entries()) {
      if (i > 0) yield shown();
      line = (i > 0 ? part : line + part).slice(0, LINE_CHARACTERS + 1);
    }
  }
  if (line) yield shown();
}

function tooLarge(advice: string): SandloftError {
  return new SandloftError("FILE_TOO_LARGE", `The file is too large for this tool. ${advice}`);
}

function write(
  turn: Turn,
  tool: string,
  input: { path: string; ifSha256?: string },
  body: string,
): Promise<{ path: string; size: number }> {
  const work = (): ReturnType<typeof write> => turn.api.call("writeFile", { ...input, session: SHELL }, { body });
  return asStep(turn, { before: `${tool} ${input.path}` }, work, ({ path }) => path);
}

type Edit = { path: string; old_text: string; new_text: string; replace_all: boolean };

async function applyEdit({ path, old_text, new_text, replace_all }: Edit, turn: Turn): ReturnType<Tool["run"]> {
  const file = await turn.api.download({ path, session: SHELL });
  const before = decodeExact(await file.bytes(EDIT_BYTES, () => tooLarge("Use sed in run_command.")));
  if (before === undefined) return failure(`${path} is not UTF-8 text. Change it with run_command.`);
  const { text, count, line } = replaceIn(before, old_text, new_text, EDIT_BYTES);
  if (count === 0)
    return failure(
      "old_text is not in the file. Read the file, and copy the text exactly, spaces included and line numbers left out.",
    );
  if (count > 1 && !replace_all)
    return failure(`old_text occurs ${count} times. Add the lines around it, or set replace_all.`);
  if (text.length > EDIT_BYTES)
    return failure(`The result would pass ${EDIT_BYTES / MiB} MiB. Use sed in run_command.`);
  await write(turn, "edit_file", { path, ifSha256: hashOf(encodeText(before)) }, text);
  return `Replaced ${count === 1 ? "it" : `${count} occurrences`}, from line ${line}.`;
}

export const fileTools: Record<string, Tool> = {
  read_file: tool({
    title: "Read a file",
    description: "Read a text file, with line numbers, or look at an image. A long file comes in ranges.",
    effect: "reads",
    input: { path, start_line: z.int().min(1).default(1), end_line: z.int().min(1).optional() },
    async run({ path, start_line, end_line = Number.POSITIVE_INFINITY }, { api }) {
      if (end_line < start_line) return failure("end_line is before start_line. Swap them.");
      const file = await api.download({ path, session: SHELL });
      const { start, all } = await peek(file.body);
      const [mimeType] = IMAGE_TYPES.find(([, signature]) => signature.test(start.toHex())) ?? [];
      if (mimeType) {
        const pieces: Uint8Array[] = [];
        let size = 0;
        for await (const piece of all) {
          size += piece.length;
          if (Math.max(size, file.size) > IMAGE_BYTES) throw tooLarge("Make a smaller copy with run_code.");
          pieces.push(piece);
        }
        return { content: [{ type: "image", data: concat(pieces).toBase64(), mimeType }] };
      }
      let [text, number] = ["", 0];
      for await (const line of linesOf(all)) {
        if (++number < start_line) continue;
        if (line.includes("\0")) return failure(`${path} is not text. Look at it with run_command.`);
        if (number > end_line || text.length > MOST_CHARACTERS)
          return `${text}[More follows: use start_line ${number}.]`;
        text += `${number}\t${line}\n`;
      }
      return (
        text ||
        (number === 0 ? "[The file is empty.]" : failure(`The file has only ${number} lines. Use a lower start_line.`))
      );
    },
  }),

  write_file: tool({
    title: "Write a file",
    description: "Create or replace a file, making its directories. To change part of one, use edit_file.",
    effect: "sets",
    input: { path, content: z.string() },
    async run({ path, content }, turn) {
      const written = await write(turn, "write_file", { path }, content);
      return `Wrote ${written.size} bytes to ${written.path}.`;
    },
  }),

  edit_file: tool({
    title: "Edit a file",
    description: "Replace exact text in a file. It must occur once, unless replace_all is set. Line endings are kept.",
    effect: "changes",
    input: { path, old_text: z.string().min(1), new_text: z.string(), replace_all: z.boolean().default(false) },
    async run(edit, turn) {
      // Models send edits side by side. One that finds the file changed is made again, on the new text.
      for (let tries = 1; ; tries++) {
        try {
          return await applyEdit(edit, turn);
        } catch (error) {
          if (!failedWith(error, "FILE_CHANGED") || tries === EDIT_TRIES) throw error;
        }
      }
    },
  }),

  list_files: tool({
    title: "List a directory",
    description: `List a directory. It does not go into ${NOT_ENTERED.join(", ")}.`,
    effect: "reads",
    input: { path: path.default("."), depth: z.int().min(1).max(10).default(2) },
    async run({ path, depth }, { api }) {
      const listing = await api.call("listDirectory", { path, depth, prune: NOT_ENTERED, session: SHELL });
      const lines = listing.entries.map(({ path, type, size, target }) => {
        const relative = path.slice(listing.path.replace(/\/+$/, "").length + 1);
        return type === "directory"
          ? `${relative}/`
          : target
            ? `${relative} -> ${target}`
            : `${relative} (${size} bytes)`;
      });
      const rest =
        lines.length > MOST_ENTRIES
          ? `\n[${lines.length - MOST_ENTRIES} more. List a subdirectory, or lower depth.]`
          : "";
      return lines.slice(0, MOST_ENTRIES).join("\n") + rest || "[The directory is empty.]";
    },
  }),

  search: tool({
    title: "Search the files",
    description: `Search text files for a Perl-style regular expression. It skips what git ignores, and ${NOT_ENTERED.join(", ")}, unless the path leads there.`,
    effect: "reads",
    input: {
      pattern: z.string().min(1),
      path: path.default("."),
      glob: z.string().min(1).optional().describe('Only such files: "*.ts" by name, or "lib/**/*.tsx" from the path.'),
      ignore_case: z.boolean().optional(),
    },
    output: {
      matches: z.array(z.object({ path: z.string(), line: z.int(), text: z.string() })),
      truncated: z.boolean(),
    },
    async run({ pattern, path, glob, ignore_case }, { api }) {
      const manner = {
        glob: glob ? [glob] : undefined,
        ignoreCase: ignore_case,
        prune: NOT_ENTERED,
        limit: MOST_MATCHES,
      };
      const found = await api.call("search", { pattern, path, ...manner, session: SHELL });
      const matches = found.matches.map((match) => ({
        path: path.replace(/\/+$/, "") + match.path.slice(found.path.replace(/\/+$/, "").length),
        line: match.line,
        text:
          match.text.length > MATCH_CHARACTERS
            ? `${match.text.slice(0, MATCH_CHARACTERS).toWellFormed()} [line cut]`
            : match.text,
      }));
      const none =
        found.files > 0
          ? "[No match.]"
          : glob
            ? `[The glob ${glob} selects no file in ${found.path}.]`
            : `[There is no file to search in ${found.path}.]`;
      const lines = await fit(api, matches.map(({ path, line, text }) => `${path}:${line}:${text}\n`).join(""));
      const { truncated } = found;
      const text = truncated
        ? joined(lines, "[There may be more. Give a narrower pattern, path or glob.]")
        : lines || none;
      return structured(text, { matches, truncated });
    },
  }),
};
