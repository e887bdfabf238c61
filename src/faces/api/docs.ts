// /docs: the OpenAPI document as one page, with no script and nothing from another host.
import { html } from "hono/html";
import type * as z from "zod";
import { openApiDocument } from "./openapi.ts";

type Schema = z.core.JSONSchema.BaseSchema;
type Markup = ReturnType<typeof html>;
type Content = Record<string, { schema: Schema }>;

interface Described {
  operationId: string;
  summary?: string;
  parameters?: { name: string; required?: boolean; description?: string; schema: Schema }[];
  requestBody?: { content: Content };
  responses: Record<string, { description?: string; content?: Content }>;
}

export const DOCS_STYLE = `:root{color-scheme:light dark}body{font:15px/1.5 system-ui;max-width:60rem;margin:2rem auto;padding:0 1rem}
details{border-top:1px solid #8884;padding:.5rem 0}summary{cursor:pointer}summary b{display:inline-block;width:4.2rem}
summary span{display:block;margin-left:5.3rem;opacity:.75}code,b{font-family:ui-monospace,monospace}h3{font-size:.9rem;margin:1rem 0 .2rem}
ul{margin:.2rem 0}i{opacity:.7}`;

function typeOf(schema: Schema): string {
  if (schema.const !== undefined) return JSON.stringify(schema.const);
  const choices = schema.enum?.map((each) => JSON.stringify(each)) ?? (schema.anyOf ?? schema.oneOf)?.map(typeOf);
  if (choices) return [...new Set(choices)].join(" | ");
  return schema.type === "array"
    ? `list of ${typeOf(schema.items as Schema)}`
    : (schema.format ?? String(schema.type ?? "any"));
}

function field(name: string, schema: Schema, required: boolean | undefined, note = schema.description): Markup {
  return html`<li><code>${name}</code> <i>${typeOf(schema)}${required ? "" : ", optional"}</i> ${note}${fieldsOf(schema)}</li>`;
}

function fieldsOf(schema: Schema): Markup | Markup[] | undefined {
  const inner = [...(schema.anyOf ?? schema.oneOf ?? []), schema.items, schema.additionalProperties];
  if (!schema.properties) return inner.flatMap((each) => (typeof each === "object" && fieldsOf(each as Schema)) || []);
  const all = Object.entries(schema.properties as Record<string, Schema>);
  return html`<ul>${all.map(([name, each]) => field(name, each, schema.required?.includes(name)))}</ul>`;
}

function bodies(title: string, content: Content = {}): Markup[] {
  return Object.entries(content).map(([type, { schema }]) => html`<h3>${title}: ${type}</h3>${fieldsOf(schema)}`);
}

function section(
  method: string,
  path: string,
  { operationId, summary, parameters = [], requestBody, responses }: Described,
): Markup {
  const successes = Object.entries(responses).filter(([status]) => status !== "default");
  return html`<details id="${operationId}"><summary><b>${method.toUpperCase()}</b> <code>${path}</code><span>${summary}</span></summary>
<p>Name: <code>${operationId}</code></p>
${parameters.length > 0 && html`<h3>Path and query</h3><ul>${parameters.map((each) => field(each.name, each.schema, each.required, each.description))}</ul>`}
${bodies("Request", requestBody?.content)}
${successes.map(([status, { content, description }]) => (content ? bodies(status, content) : html`<h3>${status}: ${description}</h3>`))}
</details>`;
}

export function docsPage(): Markup {
  const { paths } = openApiDocument() as { paths: Record<string, Record<string, Described>> };
  return html`<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Sandloft's HTTP API</title>
<link rel="stylesheet" href="/docs.css"><h1>Sandloft's HTTP API</h1>
<p>Send <code>Authorization: Bearer &lt;SANDLOFT_API_KEY&gt;</code>. A failure is <code>{"error": {"code", "message"}}</code> with a fitting status.
This page is made from <a href="/openapi.json">/openapi.json</a>.</p>
${Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, each]) => section(method, path, each)))}</html>`;
}
