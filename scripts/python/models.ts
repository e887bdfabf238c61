// The OpenAPI document as Python: a dataclass for each reply, a TypedDict for each set of options, and a method for each operation.
import { capitalised, nameIn, type Schema } from "../../src/faces/api/components.ts";
import { type Described, JSON_TYPE, type OpenApiDocument } from "../../src/faces/api/openapi.ts";
import { EVENT_STREAM } from "../../src/protocol/wire.ts";

const KEYWORDS = ["from", "with", "import"];
const PLAIN: Record<string, string> = { string: "str", integer: "int", number: "float", boolean: "bool", null: "None" };
/** The event that ends a whole stream, by its first type that could. */
const ENDS = ["exit", "end", "stopped"];

type Field = { name: string; schema: Schema; required: boolean };

function snake(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`) + (KEYWORDS.includes(name) ? "_" : "");
}

function docOf(text: string | undefined, indent: string): string {
  return text ? `${indent}"""${text.replaceAll("\\", "\\\\").replace(/"$/, '" ')}"""\n` : "";
}

function membersOf(schema: Schema): Schema[] {
  if (schema.anyOf) return schema.anyOf.flatMap(membersOf);
  return Array.isArray(schema.type) ? schema.type.map((type: Schema["type"]) => ({ ...schema, type })) : [schema];
}

/** An input takes any sequence or mapping. `prefix` is that of a named schema's module. */
function typeOf(whole: Schema, isInput: boolean, prefix = "", optional = false): string {
  const inner = (each: unknown): string => typeOf(each as Schema, isInput, prefix);
  const types = membersOf(whole).flatMap((schema) => {
    const literal = (values: unknown[]): string => `Literal[${values.map((each) => JSON.stringify(each)).join(", ")}]`;
    const open = schema["x-extensible-enum"] as unknown[] | undefined;
    if (schema.$ref) return prefix + nameIn(schema);
    if (schema.enum || "const" in schema) return literal(schema.enum ?? [schema.const]);
    if (open && open.length < 30) return [literal(open), "str"];
    if (schema.items) return `${isInput ? "Sequence" : "list"}[${inner(schema.items)}]`;
    if (schema.type === "object")
      return `${isInput ? "Mapping" : "dict"}[str, ${inner(schema.additionalProperties ?? {})}]`;
    return schema.format === "date-time" ? "datetime" : (PLAIN[String(schema.type)] ?? "Any");
  });
  const all = new Set([...types, ...(optional ? ["None"] : [])]);
  return all.has("Any") ? "Any" : [...all].sort((a, b) => Number(a === "None") - Number(b === "None")).join(" | ");
}

function fieldsIn({ properties = {}, required = [] }: Schema): Field[] {
  return Object.entries(properties as Record<string, Schema>).map(([name, schema]) => ({
    name,
    schema,
    required: required.includes(name),
  }));
}

function typedDict(name: string, fields: Field[]): string {
  const lines = fields.map(({ name: field, schema, required }) => {
    // The server takes a time as text, and the client makes that of a datetime.
    const type = (field === "expiresAt" ? "datetime | " : "") + typeOf(schema, true, "", !required);
    return `    ${snake(field)}: ${required ? `Required[${type}]` : type}\n${docOf(schema.description, "    ")}`;
  });
  return `class ${name}(TypedDict, total=False):\n${lines.join("")}\n`;
}

function dataclass(name: string, fields: Field[]): string {
  const lines = fields.map(
    ({ name: field, schema, required }) =>
      `    ${snake(field)}: ${typeOf(schema, false, "", !required)}${required ? "" : " = None"}\n${docOf(schema.description, "    ")}`,
  );
  return `@dataclass(frozen=True, kw_only=True)\nclass ${name}:\n${lines.join("")}\n`;
}

export class PythonApi {
  readonly #schemas: Record<string, Schema>;
  readonly #operations: (Described & { path: string; method: string })[];

  constructor({ paths, components }: OpenApiDocument) {
    this.#schemas = components.schemas;
    this.#operations = Object.entries(paths)
      .filter(([path]) => path.startsWith("/v1"))
      .flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, each]) => ({ ...each, path, method: method.toUpperCase() })),
      );
  }

  get models(): string {
    const replies = Object.entries(this.#schemas).filter(([, schema]) => schema.additionalProperties !== false);
    const all = replies.map(([name, schema]) =>
      // An error in a stream is raised, and so is never an event.
      schema.anyOf
        ? `${name} = ${this.#eventsIn(schema).map(nameIn).join(" | ")}\n`
        : dataclass(name, fieldsIn(schema)),
    );
    return `"""What the API answers with."""\n\nfrom dataclasses import dataclass\nfrom datetime import datetime\nfrom typing import Any, Literal\n\n${all.join("\n")}`;
  }

  get options(): string {
    const nested = Object.entries(this.#schemas).filter(
      ([name, schema]) => schema.additionalProperties === false && !this.#isBody(name),
    );
    const own = this.#operations.flatMap((each) => {
      const optional = this.#fieldsOf(each).filter(({ required }) => !required);
      return optional.length > 0 ? typedDict(`${capitalised(each.operationId)}Options`, optional) : [];
    });
    const imports =
      "from collections.abc import Mapping, Sequence\nfrom datetime import datetime\nfrom typing import Literal, Required, TypedDict";
    const doc = "What the API takes. None leaves an option out, unless the API gives null a meaning there.";
    return `"""${doc}"""\n\n${imports}\n\n${nested.map(([name, schema]) => typedDict(name, fieldsIn(schema))).join("\n")}${own.join("\n")}`;
  }

  get routes(): string {
    const rows = this.#operations.map((each) => {
      const nullable = this.#fieldsOf(each).filter(({ schema }) =>
        membersOf(schema).some(({ type }) => type === "null"),
      );
      return `"${each.operationId}": ("${each.method}", "${each.path}", ${JSON.stringify(nullable.map(({ name }) => snake(name)))}),`;
    });
    const inputs = Object.values(this.#schemas).filter((schema) => schema.additionalProperties === false);
    const maps = inputs
      .flatMap(fieldsIn)
      .flatMap(({ name, schema }) => (schema.type === "object" ? [name, snake(name)] : []));
    return `# The fields whose keys are the user's own.\nMAPS = ${JSON.stringify([...new Set(maps)].sort())}\n
# Each operation's method, its path, and the fields for which null means something.
ROUTES: dict[str, tuple[str, str, list[str]]] = {\n${rows.join("\n")}\n}\n`;
  }

  get api(): string {
    const classOf = (name: string, ofSandbox: boolean): string => {
      const own = this.#operations.filter(({ path }) => path.includes("{sandbox}") === ofSandbox);
      return `class ${name}(AsyncRoutes):\n${own.flatMap((each) => this.#methodsOf(each)).join("\n")}\n`;
    };
    const imports = `from collections.abc import AsyncGenerator, Mapping\nfrom typing import Unpack\n
from .. import models as m\nfrom .. import options as o\nfrom .._names import convert, decode\nfrom .transport import AsyncRoutes`;
    return `${imports}\n\n${classOf("AsyncSandboxApi", true)}${classOf("AsyncDeploymentApi", false)}`;
  }

  #eventsIn({ anyOf = [] }: Schema): Schema[] {
    return anyOf.filter((each) => nameIn(each) !== "ErrorEvent");
  }

  #named(schema: Schema | undefined): Schema {
    return this.#schemas[nameIn(schema ?? {}) ?? ""] ?? {};
  }

  #isBody(name: string): boolean {
    return this.#operations.some(({ requestBody }) => nameIn(requestBody?.content[JSON_TYPE]?.schema ?? {}) === name);
  }

  #fieldsOf({ parameters, requestBody }: Described): Field[] {
    const own = parameters.filter(
      (each) => each.in !== "header" && each.name !== "request" && !(each.name === "sandbox" && each.in === "path"),
    );
    const given = own.map(({ name, schema, description, required }) => ({
      name,
      schema: { ...schema, description },
      required,
    }));
    return [...given, ...fieldsIn(this.#named(requestBody?.content[JSON_TYPE]?.schema))];
  }

  /** One for its JSON, one for its events and one for its bytes, as far as it has those. */
  #methodsOf(described: Described): string[] {
    const { operationId: id, summary, requestBody, responses } = described;
    const fields = this.#fieldsOf(described);
    const required = fields.filter((each) => each.required);
    const hasOptions = fields.length > required.length;
    const hasBody = Object.keys(requestBody?.content ?? {}).some((type) => type !== JSON_TYPE);
    const parameters = [
      "self",
      ...required.map(({ name, schema }) => `${snake(name)}: ${typeOf(schema, true, "o.")}`),
      ...(hasBody ? ["*, body: bytes | None = None"] : []),
      ...(hasOptions ? [`**options: Unpack[o.${capitalised(id)}Options]`] : []),
    ];
    const input = `"${id}", {${[...required.map(({ name }) => `"${snake(name)}": ${snake(name)}`), ...(hasOptions ? ["**options"] : [])].join(", ")}}`;
    const method = (head: string, returns: string, body: string): string =>
      `    ${head}(${parameters.join(", ")}) -> ${returns}:\n${docOf(summary, "        ")}        ${body}\n`;
    const [status = "", { content = {} } = {}] = Object.entries(responses)[0] ?? [];
    const { [JSON_TYPE]: json, [EVENT_STREAM]: events, ...bytes } = content;
    const [name, call] = [snake(id), `await self._call(${input}${hasBody ? ", body" : ""})`];
    const model = `m.${nameIn(json?.schema ?? {})}`;
    const types = JSON.stringify(
      this.#eventsIn(this.#named(events?.schema)).map((each) => this.#named(each).properties?.type),
    );
    const last = ENDS.find((each) => types.includes(`"${each}"`));
    const eventType = `m.${nameIn(events?.schema ?? {})}`;
    return [
      status === "204" && method(`async def ${name}`, "None", call),
      json && !responses[204] && method(`async def ${name}`, model, `return decode(${model}, ${call})`),
      json &&
        responses[204] &&
        method(
          `async def ${name}`,
          `${model} | None`,
          `made: ${model} | None = convert(${model}, ${call})\n        return made`,
        ),
      events &&
        method(
          `def ${name}_events`,
          `AsyncGenerator[${eventType}, None]`,
          `return self._events(${input}, ${hasBody ? "body" : "None"}, ${eventType}, "${last}")`,
        ),
      Object.keys(bytes).length > 0 &&
        method(
          `def ${name}${json ? "_download" : ""}`,
          "AsyncGenerator[bytes, None]",
          `return self._download(${input})`,
        ),
    ].filter((each) => typeof each === "string");
  }
}
