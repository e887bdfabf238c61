// /docs: the OpenAPI document as one page, with nothing from another host.
import { html, raw } from "hono/html";
import { type ErrorCode, STATUS_OF } from "../../protocol/errors.ts";
import { escapeHtml } from "../../protocol/format.ts";
import { nameIn, type Schema } from "./components.ts";
import { exampleOf } from "./examples.ts";
import { type Content, type Described, JSON_TYPE, openApiDocument } from "./openapi.ts";
import { COMMON_ERRORS, GROUPS, type Listed, listOperations, WAKING_ERRORS } from "./reference.ts";

type Markup = ReturnType<typeof html>;

function prose(text = ""): Markup {
  return raw(escapeHtml(text).replace(/`([^`]+)`/g, "<code>$1</code>"));
}

function joined(parts: (Markup | string)[], separator: string): Markup {
  return html`${parts.map((part, i) => html`${i > 0 ? separator : ""}${part}`)}`;
}

function typeOf(schema: Schema): Markup | string {
  const name = nameIn(schema);
  const known = (schema.enum ?? schema["x-extensible-enum"]) as unknown[] | undefined;
  if (name) return html`<a href="#type-${name}">${name}</a>`;
  if (schema.const !== undefined) return JSON.stringify(schema.const);
  if (known) return known.length > 30 ? "text" : known.map((each) => JSON.stringify(each)).join(" or ");
  if (schema.anyOf) return joined(schema.anyOf.map(typeOf), " or ");
  if (schema.items) return html`list of ${typeOf(schema.items as Schema)}`;
  if (typeof schema.additionalProperties === "object") return html`map of ${typeOf(schema.additionalProperties)}`;
  if (schema.format === "date-time") return "time";
  const words: Record<string, string> = { string: "text", boolean: "true or false" };
  return [schema.type ?? "any value"]
    .flat()
    .map((each) => words[each] ?? each)
    .join(" or ");
}

function fieldTable(fields: { name: string; schema: Schema; required?: boolean; description?: string }[]): Markup {
  const rows = fields.map(
    ({ name, schema, required, description = schema.description }) =>
      html`<div><dt><code>${name}</code> <i>${typeOf(schema)}${required ? "" : ", optional"}</i></dt><dd>${prose(description)}</dd></div>`,
  );
  return html`<dl>${rows}</dl>`;
}

function fieldsOf(schema: Schema): Markup {
  if (!schema.properties) return html`<p>${schema.anyOf ? "One of " : ""}${typeOf(schema)}</p>`;
  const all = Object.entries(schema.properties as Record<string, Schema>);
  return fieldTable(all.map(([name, each]) => ({ name, schema: each, required: schema.required?.includes(name) })));
}

function codesOf(codes: ErrorCode[]): Markup {
  const sorted = codes.toSorted((a, b) => STATUS_OF[a] - STATUS_OF[b]);
  return html`<p class="codes">${sorted.map((code) => html`<span><i>${STATUS_OF[code]}</i> <code>${code}</code></span> `)}</p>`;
}

function accessOf({ operation }: Listed): string {
  const scope = "scope" in operation ? (operation.scope as string | { any?: string[]; all?: string[] }) : "key";
  if (scope === "key") return "It needs a key.";
  const names = typeof scope === "string" ? scope : (scope.any?.join("` or `") ?? scope.all?.join("` and `"));
  return `A token needs \`${names}\`.`;
}

function section(listed: Listed, described: Described, schemas: Record<string, Schema>): Markup {
  const { name, path, operation, wakes, errors } = listed;
  const { parameters, requestBody, responses } = described;
  const bodies = (title: string, content: Content = {}): Markup[] =>
    Object.entries(content).map(
      ([type, { schema }]) =>
        html`<h4>${title}${type === JSON_TYPE ? "" : html`, as <code>${type}</code>`}</h4>${schema.$ref && fieldsOf(schemas[nameIn(schema) ?? ""] ?? schema)}`,
    );
  const usual = operation.status ?? Number(Object.keys(responses)[0]);
  const others = Object.entries(responses).filter(([status]) => Number(status) < 300 && Number(status) !== usual);
  const own = parameters.filter((each) => each.name !== "sandbox" || each.in !== "path");
  return html`<details id="${name}" class="operation"><summary><b class="${operation.method}">${operation.method}</b>
<code>${path.replace("/v1/sandboxes/{sandbox}", "/v1/sandboxes/{id}")}</code><span>${prose(operation.summary)}</span></summary>
<p>In the clients: <code>${name}</code>. ${prose(accessOf(listed))}</p>
<pre>${exampleOf(listed)}</pre>
${own.length > 0 && html`<h4>Parameters</h4>${fieldTable(own)}`}
${bodies("Request", requestBody?.content)}
${responses[usual]?.content ? bodies(`Reply (${usual})`, responses[usual].content) : html`<h4>Reply (${usual})</h4><p>${responses[usual]?.description}</p>`}
${others.map(([status, { description }]) => html`<p>Or ${status}: ${prose(description)}</p>`)}
<h4>Errors</h4>${codesOf(errors)}<p>${errors.length > 0 ? "And those" : "Those"} of <a href="#errors">any call${wakes && ", and of one that needs the container"}</a>.</p>
</details>`;
}

export function docsPage(): Markup {
  const { paths, components } = openApiDocument();
  const operations = listOperations();
  const groups = Object.keys(GROUPS).map((group) => {
    const sections = operations
      .filter((each) => each.group === group)
      .map((each) =>
        section(each, paths[each.path]?.[each.operation.method.toLowerCase()] as Described, components.schemas),
      );
    return html`<section id="${group}"><h2>${group}</h2>${sections}</section>`;
  });
  const types = Object.entries(components.schemas)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(
      ([name, schema]) =>
        html`<details id="type-${name}"><summary><code>${name}</code></summary>${fieldsOf(schema)}</details>`,
    );
  return html`<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Sandloft's HTTP API</title>
<link rel="icon" href="/icon.svg"><link rel="stylesheet" href="/docs.css"><script type="module" src="/docs.js"></script>
<nav><a class="brand" href="/">Sandloft</a><input type="search" aria-label="Search" placeholder="Search">
${[...Object.keys(GROUPS), "errors", "types"].map((id) => html`<a href="#${id}">${id}</a>`)}</nav>
<main><header><h1>The HTTP API</h1>
<p>Send <code>Authorization: Bearer &lt;key&gt;</code>. The examples read the address and the key from <code>SANDLOFT_URL</code> and <code>SANDLOFT_API_KEY</code>.
A duration is a number of seconds, or text such as <code>"10m"</code>. <a href="/openapi.json">/openapi.json</a> has all of this for generators, and <code>/health</code> needs no key.</p></header>
<p id="none" hidden>Nothing matches.</p>${groups}
<section id="errors"><h2>Errors</h2><p>A failure is <code>{"error": {"code", "message", "requestId"}}</code>. Its message names the cause and the remedy.</p>
<h4>Of any call</h4>${codesOf(COMMON_ERRORS)}<h4>Of a call that needs the container</h4>${codesOf(WAKING_ERRORS)}</section>
<section id="types"><h2>Types</h2>${types}</section></main></html>`;
}
