import * as z from "zod";
import { auditOperations } from "../../protocol/audit.ts";
import { catalogOperations } from "../../protocol/catalog.ts";
import { createOperation } from "../../protocol/control.ts";
import { STATUS_OF } from "../../protocol/errors.ts";
import { configOperation, fleetOperations } from "../../protocol/fleet.ts";
import { importOperation } from "../../protocol/history.ts";
import { type Operation, takesJson } from "../../protocol/operation.ts";
import { operations } from "../../protocol/operations.ts";
import { tenantOperations } from "../../protocol/tenants.ts";
import { EVENT_STREAM, VERSION } from "../../protocol/wire.ts";

type Schema = z.core.JSONSchema.BaseSchema;

const JSON_TYPE = "application/json";
const BINARY = { schema: { type: "string", format: "binary" } };

const errorReply = z.object({
  error: z.object({
    code: z.enum(Object.keys(STATUS_OF)),
    message: z.string(),
    context: z.record(z.string(), z.unknown()).optional(),
    requestId: z.string().optional(),
  }),
});

function schemaOf(type: z.ZodType): Schema {
  const { $schema: _, ...schema } = z.toJSONSchema(type, { unrepresentable: "any" });
  return schema;
}

function requestOf(operation: Operation): { parameters: object[]; requestBody?: object } {
  const { properties = {}, required = [], ...input } = schemaOf(operation.input);
  const inPath = (name: string): boolean => operation.path.split("/").includes(`:${name}`);
  const parameters: object[] = Object.entries(properties)
    .filter(([name]) => inPath(name) || !takesJson(operation))
    .map(([name, schema]) => ({
      name,
      in: inPath(name) ? "path" : "query",
      required: required.includes(name),
      schema,
    }));
  const content: Record<string, object> = operation.upload ? { [operation.upload]: BINARY } : {};
  if (takesJson(operation)) {
    const fields = Object.fromEntries(Object.entries(properties).filter(([name]) => !inPath(name)));
    content[JSON_TYPE] = {
      schema: { ...input, properties: fields, required: required.filter((name) => !inPath(name)) },
    };
    const description = "The JSON input, when the body is the raw bytes of stdin.";
    if (operation.upload) parameters.push({ name: "request", in: "query", description, schema: { type: "string" } });
  }
  return { parameters, requestBody: Object.keys(content).length > 0 ? { content } : undefined };
}

function responsesOf({ output, events, download, websocket, status }: Operation): object {
  const content = {
    ...(output && { [JSON_TYPE]: { schema: schemaOf(output) } }),
    ...(events && { [EVENT_STREAM]: { schema: schemaOf(events) } }),
    ...(download && { [download]: BINARY }),
  };
  const success = websocket
    ? { 101: { description: "A WebSocket." } }
    : Object.keys(content).length > 0
      ? { [status ?? 200]: { description: "Success.", content } }
      : { 204: { description: "Done." } };
  return { ...success, default: { $ref: "#/components/responses/Error" } };
}

/** Derived from the tables that the routes are served from, so the two cannot differ. */
export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {
    "/health": {
      get: { operationId: "health", security: [], responses: { 200: { description: "The Worker is up." } } },
    },
  };
  const mounts: [string, Record<string, Operation>][] = [
    ["/v1/sandboxes", { create: createOperation }],
    ["/v1/sandboxes/:sandbox", { ...operations, import: importOperation }],
    [
      "/v1",
      { getConfig: configOperation, ...fleetOperations, ...catalogOperations, ...tenantOperations, ...auditOperations },
    ],
  ];
  for (const [base, table] of mounts) {
    for (const [operationId, operation] of Object.entries(table)) {
      const request = requestOf(operation);
      if (base.includes(":"))
        request.parameters.unshift({ name: "sandbox", in: "path", required: true, schema: { type: "string" } });
      const path = (base + operation.path).replace(/:(\w+)/g, "{$1}");
      const described = { operationId, summary: operation.summary, ...request, responses: responsesOf(operation) };
      paths[path] = { ...paths[path], [operation.method.toLowerCase()]: described };
    }
  }
  return {
    openapi: "3.1.0",
    info: { title: "Sandloft", version: VERSION },
    security: [{ apiKey: [] }],
    paths,
    components: {
      securitySchemes: { apiKey: { type: "http", scheme: "bearer" } },
      responses: {
        Error: { description: "The cause and the remedy.", content: { [JSON_TYPE]: { schema: schemaOf(errorReply) } } },
      },
    },
  };
}
