// Bundles the dashboard for browsers, into a module that the Worker imports. So no project needs an assets setting.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "./common.mjs";

export async function buildPages() {
  const { build } = await import("esbuild");
  const folder = join(packageRoot, "src", "faces", "dashboard");
  const { outputFiles } = await build({
    entryPoints: [join(folder, "page", "main.tsx")],
    outdir: "/",
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    write: false,
  });
  /** @param {string} extension */
  const textOf = (extension) => JSON.stringify(outputFiles.find(({ path }) => path.endsWith(extension))?.text);
  const source = `// Made by scripts/pages.mjs from ./page.\nexport const SCRIPT: string = ${textOf(".js")};\nexport const STYLE: string = ${textOf(".css")};\n`;
  const file = join(folder, "built.ts");
  // A write would make a running `wrangler dev` reload.
  if (!existsSync(file) || readFileSync(file, "utf8") !== source) writeFileSync(file, source);
}
