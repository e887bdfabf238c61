import * as z from "zod";
import { flag, name, numeric, path, systemText, texts } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { Input, Output, SandboxOperation } from "./operation.ts";

export const searchOperations = {
  search: {
    method: "GET",
    path: "/search",
    scope: "read",
    summary: "Find the lines of text files that match a regular expression, in the order of their paths.",
    input: z.strictObject({
      pattern: systemText.min(1).max(4096).describe("Perl-style. It matches within one line."),
      path: path.optional().describe("A directory or a file. /workspace unless set."),
      glob: texts
        .optional()
        .describe('Only such files: "*.ts" by name, "lib/**/*.{ts,tsx}" from `path`. With "!" before it, not those.'),
      prune: texts.optional().describe("Names of directories that are not entered. .git never is."),
      gitignore: flag.optional().describe("False also searches what git ignores."),
      ignoreCase: flag.optional(),
      literal: flag.optional().describe("The pattern is plain text."),
      limit: numeric(z.int().min(1).max(LIMITS.searchMatches)).optional().describe("1,000 matches unless set."),
      session: name.optional().describe("Resolve a relative path against this session's directory."),
    }),
    output: z.object({
      path: z.string(),
      matches: z.array(
        z.object({ path: z.string(), line: z.int(), text: z.string().describe("Its first 1,000 bytes.") }),
      ),
      truncated: z.boolean().describe("There were more matches or files than the limits allow, or time ran out."),
      files: z.int().describe("How many files the path and the globs selected."),
    }),
  },
} as const satisfies Record<string, SandboxOperation>;

export type SearchInput = Input<typeof searchOperations.search>;
export type SearchResult = Output<typeof searchOperations.search>;
