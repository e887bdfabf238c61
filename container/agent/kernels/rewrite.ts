// Turns a cell into a script whose value is an async function of the kernel's helpers. Top-level
// declarations become global variables, so they last and may be declared again. Every line keeps its number.
import {
  type AnyNode,
  type ImportDeclaration,
  type Pattern,
  type Program,
  parse,
  type VariableDeclarator,
} from "acorn";
import { recursive } from "acorn-walk";
import MagicString from "magic-string";
import { transform } from "sucrase";
import type { CellError, Language } from "../../../src/protocol/code.ts";

const HELPERS = "__sandloft";

function stripTypes(code: string): string {
  // Sucrase would drop a namespace without a word. Bun keeps it, though not the line numbers.
  if (/^\s*(export\s+)?namespace\s+[\w.]+\s*\{/m.test(code)) {
    return new Bun.Transpiler({ loader: "ts", deadCodeElimination: false }).transformSync(code);
  }
  // An import that this cell does not use may be meant for the next.
  return transform(code, { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true }).code;
}

function namesIn(pattern: Pattern | null): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((each) => namesIn(each.type === "Property" ? each.value : each));
    case "ArrayPattern":
      return pattern.elements.flatMap(namesIn);
    case "AssignmentPattern":
      return namesIn(pattern.left);
    case "RestElement":
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

function importOf({ source, specifiers, attributes }: ImportDeclaration, code: string): string {
  const from = JSON.stringify(source.value);
  const options = `{ with: { ${attributes.map(({ start, end }) => code.slice(start, end)).join()} } }`;
  const bindings = specifiers.map((each) => {
    if (each.type === "ImportNamespaceSpecifier") return `${each.local.name} = ${HELPERS}.module;`;
    const imported = each.type === "ImportSpecifier" ? each.imported : undefined;
    const name = !imported ? "default" : imported.type === "Identifier" ? imported.name : imported.value;
    return `${each.local.name} = ${HELPERS}.pick(${HELPERS}.module, ${JSON.stringify(name)}, ${from});`;
  });
  return `;${HELPERS}.module = await ${HELPERS}.load(${from}, ${options}); ${bindings.join(" ")}`;
}

class Rewrite {
  readonly #text: MagicString;
  readonly #globals = new Set<string>();
  #hoisted = "";

  constructor(private readonly code: string) {
    this.#text = new MagicString(code);
  }

  of(program: Program): string {
    const last = program.body.findLast(({ type }) => type !== "EmptyStatement");
    this.#walk(program, true);
    for (const statement of program.body) this.#topLevel(statement);
    if (last?.type === "ExpressionStatement") {
      this.#text
        .appendLeft(last.start, ";return (")
        .appendLeft(last.end - (this.code[last.end - 1] === ";" ? 1 : 0), ")");
    }
    const declarations = this.#globals.size > 0 ? `var ${[...this.#globals].join()}; ` : "";
    return `${declarations}(async (${HELPERS}) => { ${this.#hoisted}${this.#text}\n})`;
  }

  /** Replaces text, and keeps its line breaks. */
  #replace(start: number, end: number, text: string): void {
    this.#text.update(start, end, text + this.code.slice(start, end).replace(/[^\n]/g, ""));
  }

  #walk(root: AnyNode, topLevel: boolean): void {
    recursive(root, topLevel, {
      Function: (node) => {
        for (const part of [...node.params, node.body]) this.#walk(part, false);
      },
      // A `var` belongs to the whole cell, wherever it stands. Without its keyword it is an assignment.
      VariableDeclaration: (node, inside) => {
        for (const { id, init } of node.declarations) for (const part of [id, init]) if (part) this.#walk(part, inside);
        if (!inside || node.kind !== "var") return;
        for (const name of node.declarations.flatMap(({ id }) => namesIn(id))) this.#globals.add(name);
        const last = node.declarations.at(-1) as VariableDeclarator;
        const isLoopVariable = !last.init && /^\s*(in|of)\b/.test(this.code.slice(last.end, last.end + 64));
        this.#replace(node.start, node.start + "var".length, isLoopVariable ? "" : "void (");
        if (!isLoopVariable)
          this.#text.appendLeft(last.end, /^\s*;/.test(this.code.slice(last.end, last.end + 64)) ? ")" : ");");
      },
      StaticBlock: (node) => {
        for (const statement of node.body) this.#walk(statement, false);
      },
      ImportExpression: (node, inside) => {
        this.#replace(node.start, node.start + "import".length, `${HELPERS}.load`);
        this.#walk(node.source, inside);
      },
      // An interrupted cell must not go on when what it was awaiting arrives.
      AwaitExpression: (node, inside) => {
        this.#walk(node.argument, inside);
        if (inside) this.#text.prependRight(node.start, `${HELPERS}.resume(`).appendLeft(node.end, ")");
      },
    });
  }

  #topLevel(node: AnyNode): void {
    switch (node.type) {
      case "ImportDeclaration":
        for (const { local } of node.specifiers) this.#globals.add(local.name);
        this.#replace(node.start, node.end, importOf(node, this.code));
        return;
      case "ExportAllDeclaration":
      case "ExportNamedDeclaration":
      case "ExportDefaultDeclaration": {
        const inner = "declaration" in node ? node.declaration : undefined;
        const declares =
          inner &&
          (inner.type === "VariableDeclaration" || (/Declaration$/.test(inner.type) && "id" in inner && inner.id));
        this.#replace(node.start, inner?.start ?? node.end, declares || !inner ? ";" : `;${HELPERS}.exported = `);
        if (declares) this.#topLevel(inner);
        return;
      }
      case "FunctionDeclaration":
        // The declaration stays, hoisted as ever, under a name that does not hide the global.
        if (!node.id) return;
        this.#globals.add(node.id.name);
        this.#replace(node.id.start, node.id.end, `${HELPERS}_${node.id.name}`);
        this.#hoisted += `${node.id.name} = ${HELPERS}.named(${HELPERS}_${node.id.name}, "${node.id.name}"); `;
        return;
      case "ClassDeclaration":
        if (!node.id) return;
        this.#globals.add(node.id.name);
        return void this.#text.prependRight(node.start, `;${node.id.name} = `).appendLeft(node.end, ";");
      case "VariableDeclaration":
        if (node.kind !== "let" && node.kind !== "const") return;
        this.#replace(node.start, node.start + node.kind.length, ";void (");
        for (const { id, init } of node.declarations) {
          for (const name of namesIn(id)) this.#globals.add(name);
          if (!init) this.#text.appendLeft(id.end, " = undefined");
        }
        return void this.#text.appendLeft(node.declarations.at(-1)?.end ?? node.end, ");");
    }
  }
}

function parseCell(code: string): Program {
  return parse(code, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    allowReturnOutsideFunction: true,
  });
}

function rewriteExactly(source: string, language: Language): string {
  const code = language === "typescript" ? stripTypes(source) : source;
  return new Rewrite(code).of(parseCell(code));
}

export function rewrite(cell: string, language: Language): string | CellError {
  const source = cell.replace(/^\uFEFF?(#!.*)?/, "");
  try {
    // As in any REPL, braces around the whole cell are an object if they can be.
    if (/^\s*\{.*\}\s*$/s.test(source)) return rewriteExactly(`(${source})`, language);
  } catch {
    // They are a block.
  }
  try {
    return rewriteExactly(source, language);
  } catch (error) {
    const { message, loc, position } = error as Error & Record<"loc" | "position", { line: number } | undefined>;
    const line = (loc ?? position)?.line;
    const shown = line === undefined ? [] : [source.split("\n")[line - 1]?.slice(0, 200) ?? ""];
    return { name: "SyntaxError", message, traceback: [...shown, `SyntaxError: ${message}`], line };
  }
}
