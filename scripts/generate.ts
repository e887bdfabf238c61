// `npm run generate`: the files that are kept in git, and follow from others.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { packageRoot, say } from "./common.mjs";
import { pythonFiles } from "./python/files.ts";
import { workerReference } from "./reference.ts";

/** With `--check` it writes nothing, and fails if a file would change. */
export function generate([flag]: string[]): number {
  const files: [string, string][] = [...pythonFiles(), [join(packageRoot, "docs", "worker-api.md"), workerReference()]];
  const stale = files.filter(([path, text]) => !existsSync(path) || readFileSync(path, "utf8") !== text);
  if (flag === "--check" && stale.length > 0) {
    say(`Stale: ${stale.map(([path]) => relative(packageRoot, path)).join(", ")}. Run \`npm run generate\`.`);
    return 1;
  }
  for (const [path, text] of stale) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
  return 0;
}
