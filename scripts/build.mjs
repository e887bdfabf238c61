// npm's `prepare`: compiles the package into dist/. Plain JavaScript, because npm runs it under whatever Node it has.
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { buildBundles } from "./bundles.mjs";
import { packageRoot, reportingErrors, SetupError, say } from "./common.mjs";

const DECLARATIONS = ["--declaration", "--declarationMap", "--sourceMap"];
const PROJECTS = [
  // The command has no types to offer. It goes first, so that what it shares with the library ends up with a map.
  ["src/cli/tsconfig.json"],
  ["src/xterm/tsconfig.json", ...DECLARATIONS],
  ["tsconfig.json", ...DECLARATIONS],
];

const compiler = join(packageRoot, "node_modules", ".bin", "tsc");

/**
 * Output goes to stderr, since the stdout of `npm pack` is read by programs.
 * @param {string} program
 * @param {string[]} args
 */
function runOrFail(program, args) {
  const { status, error } = spawnSync(program, args, { cwd: packageRoot, stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  throw new SetupError(`\`${program} ${args.join(" ")}\` failed. ${error?.message ?? "Its output has the cause."}`);
}

function compile() {
  rmSync(join(packageRoot, "dist"), { recursive: true, force: true });
  // Types are left to `npm run check`: a type error in work in progress must not fail `npm ci`.
  const flags = ["--noEmit", "false", "--noCheck", "--rootDir", ".", "--outDir", "dist"];
  for (const project of PROJECTS) runOrFail(compiler, [...flags, "--project", ...project]);
  chmodSync(join(packageRoot, "dist", "scripts", "sandloft.js"), 0o755);
}

process.exitCode = await reportingErrors(async () => {
  if (existsSync(compiler)) {
    await buildBundles();
    compile();
  } else if (["pack", "publish"].includes(process.env.npm_command ?? "")) {
    // A fresh clone. The install ends by running this file again, with a compiler.
    runOrFail("npm", ["ci", "--include=dev", "--no-dry-run", "--no-json", "--no-audit", "--no-fund"]);
  } else {
    say(`dist/ was not built, because TypeScript is not installed. To build it, run \`npm ci\` in ${packageRoot}`);
  }
  return 0;
});
