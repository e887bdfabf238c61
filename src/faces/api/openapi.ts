import * as z from "zod";
import { type ErrorCode, STATUS_OF } from "../../protocol/errors.ts";
import { takesJson } from "../../protocol/operation.ts";
import { EVENT_STREAM, TENANT_HEADER, VERSION } from "../../protocol/wire.ts";
import { Components, capitalised, type Schema, schemaOf } from "./components.ts";
import { COMMON_ERRORS, GROUPS, type Listed, listOperations, WAKING_ERRORS } from "./reference.ts";

export const JSON_TYPE = "application/json";
const BINARY = { schema: { type: "string", format: "binary" } } as const;

export type Content = Record<string, { schema: Schema }>;

export interface Parameter {
  name: string;
  in: "path" | "query" | "header";
  required: boolean;
  description?: string;
  schema: Schema;
}

export interface Described {
  operationId: string;
  tags: string[];
  summary: string;
  parameters: Parameter[];
  requestBody?: { required: boolean; content: Content };
  responses: Record<string, { description: string; content?: Content }>;
  /** All but those that any operation can give. */
  "x-error-codes": ErrorCode[];
}

export interface OpenApiDocument {
  paths: Record<string, Record<string, Described>>;
  components: { schemas: Record<string, Schema>; securitySchemes: object };
  [more: string]: unknown;
}

const errorReply = z.object({
  error: z.object({
    code: z.enum(Object.keys(STATUS_OF)),
    message: z.string().describe("The cause and the remedy."),
    context: z.record(z.string(), z.unknown()).optional(),
    requestId: z.string().optional(),
  }),
});

const IDEMPOTENCY_KEY: Parameter = {
  name: "Idempotency-Key",
  in: "header",
  required: false,
  description: "The same key with the same body gives the same sandbox, so the request can be sent again.",
  schema: { type: "string" },
};

function requestOf(
  { name, path, operation }: Listed,
  components: Components,
): Pick<Described, "parameters" | "requestBody"> {
  const { properties = {}, required = [], ...input } = schemaOf(operation.input);
  const inPath = (field: string): boolean => path.includes(`{${field}}`) && operation.path.includes(`:${field}`);
  const parameters = Object.entries(properties as Record<string, Schema>)
    .filter(([field]) => inPath(field) || !takesJson(operation))
    .map(
      ([field, { description, ...schema }]): Parameter => ({
        name: field,
        in: inPath(field) ? "path" : "query",
        required: required.includes(field),
        description,
        schema,
      }),
    );
  if (path.includes("{sandbox}"))
    parameters.unshift({
      name: "sandbox",
      in: "path",
      required: true,
      description: "Its ID.",
      schema: { type: "string" },
    });
  if (name === "create") parameters.push(IDEMPOTENCY_KEY);
  const fields = takesJson(operation) ? Object.entries(properties).filter(([field]) => !inPath(field)) : [];
  const body = {
    ...input,
    properties: Object.fromEntries(fields),
    required: required.filter((field) => !inPath(field)),
  };
  const content: Content = {
    ...(fields.length > 0 && {
      [JSON_TYPE]: { schema: components.add(body, `${capitalised(name)}Request`, "request") },
    }),
    ...(operation.upload && { [operation.upload]: BINARY }),
  };
  if (operation.upload && takesJson(operation)) {
    const description = "The JSON input, when the body is the raw bytes of stdin.";
    parameters.push({ name: "request", in: "query", required: false, description, schema: { type: "string" } });
  }
  // A rule such as "one of these two" shows in no list of required fields.
  const given = Object.fromEntries(
    parameters
      .filter((each) => inPath(each.name))
      .map((each) => [each.name, each.schema.type === "integer" ? 8000 : "a"]),
  );
  const isRequired = !takesJson(operation) || !operation.input.safeParse(given).success;
  return { parameters, requestBody: Object.keys(content).length > 0 ? { required: isRequired, content } : undefined };
}

/** Successes other than the usual one, with whether they have its body. */
const ALSO: Record<string, [status: number, description: string, hasBody: boolean][]> = {
  exec: [[202, "With `jobAfterMs`: it goes on as a job.", true]],
  readFile: [[206, "The range that was asked for.", true]],
  createTemplate: [
    [200, "Nothing had to be built.", true],
    [202, "The build has begun.", true],
  ],
  ...Object.fromEntries(
    ["import", "importTemplate", "importVolume"].map((name) => [name, [[204, "A part has been taken.", false]]]),
  ),
};

function successesOf({ name, operation }: Listed, components: Components): Described["responses"] {
  const { output, events, download, websocket, status = 200 } = operation;
  const place = capitalised(name);
  const content: Content = {
    ...(output && { [JSON_TYPE]: { schema: components.add(schemaOf(output), `${place}Reply`, "reply") } }),
    ...(events && { [EVENT_STREAM]: { schema: components.add(schemaOf(events), `${place}Event`, "event") } }),
    ...(download && { [download]: BINARY }),
  };
  if (websocket) return { 101: { description: "A WebSocket." } };
  if (Object.keys(content).length === 0) return { 204: { description: "Done." } };
  const others = (ALSO[name] ?? []).map(([other, description, hasBody]) => [
    other,
    { description, content: hasBody ? content : undefined },
  ]);
  return { [status]: { description: "Success.", content }, ...Object.fromEntries(others) };
}

/** Derived from the tables that the routes are served from, so the two cannot differ. */
export function openApiDocument(): OpenApiDocument {
  const components = new Components();
  const failure = { [JSON_TYPE]: { schema: components.add(schemaOf(errorReply), "Failure", "reply") } };
  const health: Described = {
    operationId: "health",
    tags: ["Sandboxes"],
    summary: "Whether the Worker is up. It needs no key.",
    parameters: [],
    responses: { 200: { description: "It is." } },
    "x-error-codes": [],
  };
  const paths: OpenApiDocument["paths"] = {};
  for (const listed of listOperations()) {
    const { name, group, path, operation, wakes, errors } = listed;
    const codes = [...new Set([...errors, ...(wakes ? WAKING_ERRORS : [])])];
    const failures = Array.from(
      Map.groupBy(codes, (code) => STATUS_OF[code]),
      ([status, same]) => [status, { description: same.join(", "), content: failure }],
    );
    const request = requestOf(listed, components);
    const responses = {
      ...successesOf(listed, components),
      ...Object.fromEntries(failures),
      default: { description: "One of the errors that any operation can give.", content: failure },
    };
    const described = {
      operationId: name,
      tags: [group],
      summary: operation.summary,
      ...request,
      responses,
      "x-error-codes": codes,
    };
    paths[path] = { ...paths[path], [operation.method.toLowerCase()]: described };
  }
  paths["/health"] = { get: Object.assign(health, { security: [] }) };
  const description = `With the operator's key, the header ${TENANT_HEADER} acts for a tenant. A reply may gain fields, and an \`x-extensible-enum\` values.`;
  return {
    openapi: "3.1.0",
    info: { title: "Sandloft", version: VERSION, description },
    security: [{ apiKey: [] }],
    tags: Object.keys(GROUPS).map((name) => ({ name })),
    "x-error-codes": COMMON_ERRORS,
    paths,
    components: { securitySchemes: { apiKey: { type: "http", scheme: "bearer" } }, schemas: components.schemas },
  };
}
