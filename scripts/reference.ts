// docs/worker-api.md, from the declarations that the compiler writes. Their layout is regular: each member begins a line.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageRoot, SetupError } from "./common.mjs";
import { localBin } from "./dependencies.ts";

const CLASS = "faces/compat/sandbox";
const FUNCTIONS: Record<string, string[]> = {
  "faces/compat/get-sandbox": ["getSandbox", "proxyTerminal"],
  "cloudflare/previews": ["proxyToSandbox"],
  "faces/compat/fleet": ["getFleet"],
  "faces/compat/catalog": ["getTemplates", "getVolumes"],
};
const TYPES = ["faces/compat/types", "faces/compat/interpreter-types", "faces/compat/catalog", "sdk/fleet"];
const INTERNAL = /^(#private|constructor|sandloft|\[)/;

const INTRODUCTION = `# Worker API

<!-- Made by \`npm run generate\` from the types and their comments. Do not edit it. -->

What \`import … from "sandloft"\` gives a Worker. "Added" marks what \`@cloudflare/sandbox\` 0.x does not have. Every
[setting](api.md#settings) is an option of \`getSandbox\`. A type that is not on this page is the HTTP API's, and a running Worker
lists its fields at \`/docs\`.`;

interface Declared {
  name: string;
  code: string;
  comment: string;
  example: string | undefined;
}

/** The declarations at the left margin of `text`, each with its comment. */
function declarationsIn(text: string): Declared[] {
  const found = text.matchAll(/^(?:\/\*\*((?:(?!\*\/)[\s\S])*)\*\/\n)?([\w#[].*(?:\n[ }].*)*)/gm);
  return Array.from(found, ([, said = "", code = ""]) => {
    const [comment = "", example] = said.replace(/^ \* ?/gm, "").split("@example");
    return {
      name:
        /^(?:(?:export|declare|function|class|interface|type|static|readonly|get) )*([\w#[]+)/.exec(code)?.[1] ?? "",
      code,
      comment: comment.trim().replace(/\s+/g, " "),
      example: example?.trim(),
    };
  });
}

function membersOf({ code }: Declared): Declared[] {
  const body = code.split("\n").slice(1, -1);
  return declarationsIn(body.map((line) => line.slice(4)).join("\n")).filter(({ name }) => !INTERNAL.test(name));
}

function oneLine(code: string): string {
  const bare = code.replace(/^export (declare )?(function )?|\b(T|I|commands|files)\.|\/\*\*.*?\*\/|;$/g, "");
  return bare
    .replace(/\s+/g, " ")
    .replace(/[;,] }/g, " }")
    .replace(/\b_(?=[a-z])/g, "");
}

function entry({ code, comment, example }: Declared): string {
  const block = example ? `\n\n  \`\`\`ts\n${example.replace(/^/gm, "  ")}\n  \`\`\`\n` : "";
  return `- \`${oneLine(code)}\`${comment && `<br>${comment}`}${block}`;
}

/** The class's members, under the comments that divide its source. */
function classSections(members: Declared[]): string[] {
  const source = readFileSync(join(packageRoot, "src", `${CLASS}.ts`), "utf8");
  const parts = ["Fields", ...source.split(/\n\n {2}\/\/ (.+)\n\n/)];
  const silent = members.find(({ name }) => !members.some((each) => each.name === name && each.comment));
  if (silent) throw new SetupError(`Sandbox's ${silent.name} has no comment for the reference.`);
  return parts.flatMap((title, i) => {
    const isHere = ({ name }: Declared): boolean =>
      new RegExp(`^ {2}(?:\\w+ )*${name}\\b`, "m").test(parts[i + 1] ?? "");
    const own = i % 2 === 0 ? members.filter(isHere) : [];
    return own.length > 0 ? `### ${title}\n\n${own.map(entry).join("\n")}` : [];
  });
}

function typeSection(type: Declared): string {
  const base = / extends (.*) {$/m.exec(type.code)?.[1];
  const text = [type.comment, base && `It has all of \`${base}\`, and:`].filter(Boolean).join(" ");
  return [`### ${type.name}`, text, membersOf(type).map(entry).join("\n")].filter(Boolean).join("\n\n");
}

export function workerReference(): string {
  const out = mkdtempSync(join(tmpdir(), "sandloft-declarations-"));
  const read = (name: string): Declared[] => declarationsIn(readFileSync(join(out, `${name}.d.ts`), "utf8"));
  try {
    const flags = ["--noEmit", "false", "--noCheck", "--declaration", "--emitDeclarationOnly"];
    execFileSync(localBin("tsc"), [...flags, "--rootDir", "src", "--outDir", out], { cwd: packageRoot });
    const functions = Object.entries(FUNCTIONS).flatMap(([file, names]) =>
      names.flatMap((name) => read(file).find((each) => each.name === name) ?? []),
    );
    const sandbox = read(CLASS).find(({ name }) => name === "Sandbox") as Declared;
    const types = TYPES.flatMap(read).toSorted((a, b) => (a.name < b.name ? -1 : 1));
    const parts = [
      INTRODUCTION,
      "## Functions",
      functions.map(entry).join("\n"),
      "## The class `Sandbox`",
      `${sandbox.comment}\n\n\`\`\`ts\n${sandbox.example}\n\`\`\``,
      ...classSections(membersOf(sandbox)),
      "## Types",
      types
        .filter(({ code }) => code.startsWith("export type"))
        .map(entry)
        .join("\n"),
      ...types.filter(({ code }) => /^(export )?(interface|declare class)/.test(code)).map(typeSection),
    ];
    return `${parts.join("\n\n").replace(/\n{3,}/g, "\n\n")}\n`;
  } finally {
    rmSync(out, { recursive: true, force: true });
  }
}
