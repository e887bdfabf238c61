// The parts of the Python client that follow from the OpenAPI document and from its async half.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openApiDocument } from "../../src/faces/api/openapi.ts";
import { packageRoot } from "../common.mjs";
import { PythonApi } from "./models.ts";
import { pythonTool } from "./tools.ts";

const PACKAGE = join(packageRoot, "clients", "python", "src", "sandloft");
const BY_HAND = ["transport", "sandbox", "client"];

const TO_SYNC: [RegExp, string][] = [
  [/await asyncio\.to_thread\(([\w.]+), /g, "$1("],
  [/import asyncio/g, "import time"],
  [/asyncio\.sleep/g, "time.sleep"],
  [/Awaitable\[(\w+)\]/g, "$1"],
  [/Awaitable, /g, ""],
  [/AsyncGenerator\[([^\]]+), None\]/g, "Generator[$1, None, None]"],
  [/\b(async|await) /g, ""],
  [/\bAsync(?=[A-Z])/g, ""],
  [/(?<=\b|__)a(?=close\b|read\b|iter_bytes|enter__|exit__)/g, ""],
  [/async(?=contextmanager)|async_(?=request)/g, ""],
];

function formatted(name: string, source: string): string {
  const ruff = (input: string, ...args: string[]): string =>
    execFileSync(pythonTool("ruff"), [...args, "--quiet", "--no-cache", "--stdin-filename", join(PACKAGE, name)], {
      input,
      cwd: packageRoot,
      encoding: "utf8",
    });
  return ruff(
    ruff(`# Made by \`npm run generate\`. Do not edit it.\n${source}`, "check", "--select=I,F401", "--fix"),
    "format",
  );
}

/** The text of each file, by its path. */
export function pythonFiles(): [string, string][] {
  const { models, options, routes, api } = new PythonApi(openApiDocument());
  const halves = [
    ...BY_HAND.map((name) => [name, readFileSync(join(PACKAGE, "_async", `${name}.py`), "utf8")]),
    ["api", api],
    ["__init__", ""],
  ];
  const sync = halves.map(([name, text = ""]) => [
    `_sync/${name}.py`,
    TO_SYNC.reduce((all, rule) => all.replace(...rule), text),
  ]);
  const files: Record<string, string> = {
    "models.py": models,
    "options.py": options,
    "_routes.py": routes,
    "_async/api.py": api,
    ...Object.fromEntries(sync),
  };
  return Object.entries(files).map(([name, source]) => [join(PACKAGE, name), formatted(name, source)]);
}
