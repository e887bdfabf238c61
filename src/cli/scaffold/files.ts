// A new project's files. They are made from the package's own, so that the two cannot drift apart.
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { CliError } from "../errors.ts";
import { type Installation, USUAL_PLACE } from "./installation.ts";

export interface Scaffold {
  /** The text of each new file, by its path in the project. */
  files: Record<string, string>;
  /** The lines that each ignore file needs, in order. */
  ignores: Record<string, string[]>;
}

/** Cloudflare's limit for the name of a Worker that has preview URLs. */
const MAX_NAME_LENGTH = 54;
/** Secrets and stored sandboxes belong neither in a repository nor in an image. */
const PRIVATE = [".wrangler", ".dev.vars*", ".env"];

/** A Worker's name is part of a host name. */
function workerName(projectDir: string): string {
  const letters = basename(projectDir).normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = letters.match(/[a-z0-9]+/g) ?? ["sandloft-app"];
  return words.join("-").slice(0, MAX_NAME_LENGTH).replace(/-$/, "");
}

/** Reads a file with whole lines replaced. One that is missing would give a project that fails later, and obscurely. */
function adapt(file: string, replacements: Record<string, string>): string {
  const lines = readFileSync(file, "utf8").split(/\r?\n/);
  const missing = Object.keys(replacements).find((line) => !lines.includes(line));
  if (missing) throw new CliError(`${file} lacks the line \`${missing}\`. Install the sandloft package again.`);
  const replacementOf = new Map(Object.entries(replacements));
  return lines.map((line) => replacementOf.get(line) ?? line).join("\n");
}

export function projectFiles(projectDir: string, packageRoot: string, installation: Installation): Scaffold {
  const { buildContext, packageInContext } = installation;
  const files = {
    "wrangler.toml": adapt(join(packageRoot, "wrangler.toml"), {
      'name = "sandloft"': `name = "${workerName(projectDir)}"`,
      'main = "src/worker.ts"': 'main = "src/index.ts"',
      'dockerfile = "container/Dockerfile"': 'dockerfile = "Dockerfile"',
      'build_context = "."': `build_context = "${buildContext}"`,
      '# dockerfile = "container/Dockerfile"': '# dockerfile = "Dockerfile"',
      '# build_context = "."': `# build_context = "${buildContext}"`,
    }),
    "src/index.ts": readFileSync(join(packageRoot, "src", "cli", "template", "index.ts"), "utf8"),
    Dockerfile: adapt(join(packageRoot, "container", "Dockerfile"), {
      "ARG SANDLOFT_DIR=.": `ARG SANDLOFT_DIR=${packageInContext}`,
    }),
  };
  const ignores: Scaffold["ignores"] = { ".gitignore": ["node_modules", ...PRIVATE] };
  if (buildContext === ".") ignores[".dockerignore"] = [".git", ...PRIVATE, "node_modules", `!${USUAL_PLACE}`];
  return { files, ignores };
}
