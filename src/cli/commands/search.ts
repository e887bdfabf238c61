import type { Command } from "commander";
import type { SearchInput } from "../../protocol/search.ts";
import { connect } from "../connection.ts";
import type { Host } from "../host.ts";
import { addJson, collect, positive } from "../options.ts";
import { type Json, plain, show } from "../print.ts";

type Flags = Json & Pick<SearchInput, "glob" | "ignoreCase" | "literal" | "limit"> & { all?: true };

export function addSearch(program: Command, host: Host): void {
  addJson(program.command("search"))
    .description("print the lines of a sandbox's files that match a regular expression; exit with 1 if none does")
    .argument("<id>")
    .argument("<pattern>")
    .argument("[path]", "a directory or a file; /workspace unless set")
    .option("-g, --glob <glob>", 'only such files, as "*.ts" or "lib/**" (repeatable)', collect)
    .option("-i, --ignore-case", "take capitals and small letters for the same")
    .option("-F, --literal", "the pattern is plain text")
    .option("-a, --all", "also search what git ignores")
    .option("--limit <count>", "the most matches; 1000 unless set", positive)
    .action(async (id: string, pattern: string, path: string | undefined, { json, all, ...flags }: Flags) => {
      const result = await connect(host)
        .sandbox(id)
        .search(pattern, { ...flags, path, gitignore: all && false });
      const lines = result.matches.map(
        (each) => `${plain(each.path)}:${each.line}:${each.text.replace(/[^\t]+/g, plain)}`,
      );
      show({ json }, result, () => lines.join("\n"));
      if (result.files === 0)
        console.error(`No file was searched: ${flags.glob ? "the glob selects none" : "there is none"}.`);
      if (result.truncated) console.error("There may be more. Narrow the search, or raise --limit.");
      if (lines.length === 0) process.exitCode = 1;
    });
}
