import * as z from "zod";
import { decodeExact, encodeText, piecesIn } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";
import { failedWith, SandloftError } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import type { Download, SandboxApi } from "../../sdk/sandbox.ts";
import { fit, MOST_CHARACTERS } from "./output.ts";
import { failure, safetyCheckpoint, type Tool, tool } from "./tool.ts";

const LINE_CHARACTERS = 2000;
const IMAGE_BYTES = 3 * MiB;
const EDIT_BYTES = 8 * MiB;
const EDIT_TRIES = 20;
const MOST_ENTRIES = 300;
const NOT_ENTERED = [".git", "node_modules", "__pycache__", ".venv"];
const IMAGE_TYPES: Record<string, string> = {
  png: "image/png",
  jpg: "image/jpeg",
  jpeg: "image/jpeg",
  gif: "image/gif",
  webp: "image/webp",
};

const path = z.string().describe("Absolute, or relative to /workspace.");

/** Each line, cut to a length. Nothing more is held, however large the file. */
async function* linesOf({ body }: Download): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let line = "";
  const shown = (): string =>
    line.length > LINE_CHARACTERS
      ? `${line.slice(0, LINE_CHARACTERS).toWellFormed()} [line cut]`
      : line.replace(/\r$/, "");
  for await (const piece of piecesIn(body)) {
    for (const [i, part] of decoder.decode(piece, { stream: true }).split("\n").entries()) {
      if (i > 0) yield shown();
      line = (i > 0 ? part : line + part).slice(0, LINE_CHARACTERS + 1);
    }
  }
  if (line) yield shown();
}

function tooLarge(advice: string): () => SandloftError {
  return () => new SandloftError("FILE_TOO_LARGE", `The file is too large for this tool. ${advice}`);
}

type Edit = { path: string; old_text: string; new_text: string; replace_all: boolean };

async function applyEdit({ path, old_text, new_text, replace_all }: Edit, api: SandboxApi): ReturnType<Tool["run"]> {
  const text = decodeExact(await (await api.download({ path })).bytes(EDIT_BYTES, tooLarge("Use sed in run_command.")));
  if (text === undefined) return failure(`${path} is not UTF-8 text. Change it with run_command.`);
  // read_file shows CRLF as LF, so that is what a model sends.
  const crlf = text.includes("\r\n") && !/(?<!\r)\n/.test(text);
  const asInFile = (given: string): string => (crlf ? given.replace(/\r?\n/g, "\r\n") : given);
  const parts = text.split(asInFile(old_text));
  const count = parts.length - 1;
  if (count === 0)
    return failure(
      "old_text is not in the file. Read the file, and copy the text exactly, spaces included and line numbers left out.",
    );
  if (count > 1 && !replace_all)
    return failure(`old_text occurs ${count} times. Add the lines around it, or set replace_all.`);
  await api.call("writeFile", { path, ifSha256: hashOf(encodeText(text)) }, { body: parts.join(asInFile(new_text)) });
  return `Replaced ${count === 1 ? "it" : `${count} occurrences`}, from line ${parts[0]?.split("\n").length}.`;
}

export const fileTools: Record<string, Tool> = {
  read_file: tool({
    description: "Read a text file, with line numbers, or look at an image. A long file comes in ranges.",
    input: { path, start_line: z.int().min(1).default(1), end_line: z.int().min(1).optional() },
    readOnly: true,
    async run({ path, start_line, end_line = Number.POSITIVE_INFINITY }, api) {
      if (end_line < start_line) return failure("end_line is before start_line. Swap them.");
      const file = await api.download({ path });
      const mimeType = IMAGE_TYPES[/\.(png|jpe?g|gif|webp)$/.exec(path.toLowerCase())?.[1] ?? ""];
      if (mimeType) {
        const data = (await file.bytes(IMAGE_BYTES, tooLarge("Make a smaller copy with run_code."))).toBase64();
        return { content: [{ type: "image", data, mimeType }] };
      }
      let [text, number] = ["", 0];
      for await (const line of linesOf(file)) {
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
    description: "Create or replace a file, making its directories. To change part of one, use edit_file.",
    input: { path, content: z.string() },
    async run({ path, content }, api, notes) {
      await safetyCheckpoint(api, notes);
      const written = await api.call("writeFile", { path }, { body: content });
      return `Wrote ${written.size} bytes to ${written.path}.`;
    },
  }),

  edit_file: tool({
    description: "Replace exact text in a file. It must occur once, unless replace_all is set.",
    input: { path, old_text: z.string().min(1), new_text: z.string(), replace_all: z.boolean().default(false) },
    async run(edit, api, notes) {
      await safetyCheckpoint(api, notes);
      // Models send edits side by side. One that finds the file changed is made again, on the new text.
      for (let tries = 1; ; tries++) {
        try {
          return await applyEdit(edit, api);
        } catch (error) {
          if (!failedWith(error, "FILE_CHANGED") || tries === EDIT_TRIES) throw error;
        }
      }
    },
  }),

  list_files: tool({
    description: `List a directory. It does not go into ${NOT_ENTERED.join(", ")}.`,
    input: { path: path.default("."), depth: z.int().min(1).max(10).default(2) },
    readOnly: true,
    async run({ path, depth }, api) {
      const listing = await api.call("listDirectory", { path, depth, prune: NOT_ENTERED });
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
    description: `Search text files for a Perl-style regular expression. It skips ${NOT_ENTERED.join(", ")}.`,
    input: {
      pattern: z.string().min(1),
      path: path.default("."),
      glob: z.string().optional().describe('Only files with such a name, as "*.ts".'),
    },
    readOnly: true,
    async run({ pattern, path, glob }, api) {
      const filters = [...NOT_ENTERED.map((name) => `--exclude-dir=${name}`), ...(glob ? [`--include=${glob}`] : [])];
      const argv = ["grep", "-rnHIP", ...filters, "-e", pattern, "--", path];
      const { stdout, stderr, exitCode, timedOut } = await api.exec({
        argv,
        timeoutMs: 30_000,
        maxOutputBytes: 4 * MiB,
      });
      if (timedOut) return failure("The search took over 30 s. Give a narrower path.");
      if (!stdout)
        return exitCode === 1 ? "[No match.]" : failure(`${await fit(api, stderr)}Correct the pattern or the path.`);
      return fit(api, stdout.replace(/^(.{400}).+$/gm, "$1 [line cut]"));
    },
  }),
};
