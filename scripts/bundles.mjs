// Bundles what the Worker carries as text, into modules that it imports. So no project needs a setting for them.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "./common.mjs";

/**
 * The text of each file that esbuild makes of an entry, by its extension.
 * @param {string} entry
 * @param {import("esbuild").BuildOptions} options
 */
async function bundle(entry, options) {
  const { build } = await import("esbuild");
  const { outputFiles = [] } = await build({
    entryPoints: [join(packageRoot, entry)],
    outdir: "/",
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
    ...options,
  });
  return Object.fromEntries(outputFiles.map(({ path, text }) => [path.split(".").at(-1), text]));
}

/**
 * @param {string} path
 * @param {Record<string, string>} constants
 */
function writeModule(path, constants) {
  const lines = Object.entries(constants).map(
    ([name, text]) => `export const ${name}: string = ${JSON.stringify(text)};\n`,
  );
  const source = `// Made by scripts/bundles.mjs.\n${lines.join("")}`;
  const file = join(packageRoot, path);
  // A write would make a running `wrangler dev` reload.
  if (!existsSync(file) || readFileSync(file, "utf8") !== source) writeFileSync(file, source);
}

export async function buildBundles() {
  /** @type {import("esbuild").BuildOptions} */
  const forBun = { platform: "node", external: ["bun", "bun:*"], keepNames: true, mainFields: ["module", "main"] };
  const [page, docs, agent, loader] = await Promise.all([
    bundle("src/faces/dashboard/page/main.tsx", { target: "es2022" }),
    bundle("src/faces/dashboard/page/docs.ts", { target: "es2022" }),
    bundle("container/agent/main.ts", forBun),
    bundle("container/agent/loader.ts", { ...forBun, keepNames: false, format: "iife" }),
  ]);
  writeModule("src/faces/dashboard/built.ts", {
    SCRIPT: page.js,
    STYLE: page.css,
    DOCS_SCRIPT: docs.js,
    DOCS_STYLE: docs.css,
  });
  const BUILD = createHash("sha256").update(agent.js).digest("hex").slice(0, 16);
  writeModule("src/cloudflare/built.ts", { BUILD, LOADER: loader.js, SOURCE: agent.js });
}
