import type * as z from "zod";
import { readBounded } from "./bytes.ts";
import { messageOf, SandloftError } from "./errors.ts";
import { LIMITS, MiB } from "./limits.ts";
import type { Stage } from "./memory.ts";
import { BYTES } from "./wire.ts";

/** One route, declared once. The agent or the object serves it, the SDK calls it and OpenAPI describes it. */
export interface Operation {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Relative to a sandbox. `:name` is filled from the input. */
  path: string;
  summary: string;
  /** JSON for POST and PATCH; the query string otherwise. */
  input: z.ZodObject;
  /** The JSON reply. With no `output`, `events` or `download`, the reply is 204. */
  output?: z.ZodType;
  status?: 201;
  /** What it streams for `Accept: text/event-stream`. */
  events?: z.ZodType;
  /** The media type of a raw reply. */
  download?: string;
  /** The media type of a raw request body. A POST that has one takes its JSON in the `request` parameter. */
  upload?: string;
  websocket?: true;
  /** Its stream only observes, so being open is not activity. */
  passive?: true;
}

export const SCOPES = ["read", "write", "exec", "ports"] as const;
export type Scope = (typeof SCOPES)[number];

/** A tenant's key can also have "manage", for what no token can do. */
export const KEY_SCOPES = [...SCOPES, "manage"] as const;
export type KeyScope = (typeof KEY_SCOPES)[number];

/** The scope that a token needs for an operation. No token can do what needs "key": that takes the API key. */
export type Access = Scope | { any: Scope[] } | { all: Scope[] } | "key";

/** An operation on one sandbox. */
export interface SandboxOperation extends Operation {
  scope: Access;
  /** A visitor's token may ask for it too, on the face that made the sandbox. It must then run nothing. */
  visitors?: true;
}

export type Input<O extends Operation> = z.output<O["input"]>;
export type Output<O extends Operation> = O["output"] extends z.ZodType ? z.output<O["output"]> : undefined;

export function takesJson(operation: Operation): boolean {
  return operation.method === "POST" || operation.method === "PATCH";
}

export function hasRawBody(operation: Operation, request: Request): boolean {
  if (!operation.upload) return false;
  return !takesJson(operation) || new URL(request.url).searchParams.has("request");
}

function describeIssue(issue: z.core.$ZodIssue): string {
  const where = issue.path.join(".");
  if (issue.code === "unrecognized_keys") {
    return `${issue.keys.map((key) => JSON.stringify(key)).join(", ")} is not an option${where && ` of ${where}`}`;
  }
  const missing = issue.code === "invalid_type" && issue.message.endsWith("received undefined");
  const message = missing ? "is required" : issue.message;
  return where ? `${where}: ${message}` : message;
}

export function validate<S extends z.ZodType>(schema: S, value: unknown): z.output<S> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const causes = result.error.issues.slice(0, 5).map((issue) => describeIssue(issue).slice(0, 300));
  throw new SandloftError("VALIDATION_FAILED", `${causes.join("; ").replace(/\.$/, "")}.`);
}

function jsonTooLarge(): SandloftError {
  const message = `A JSON request may be at most ${LIMITS.jsonBytes / MiB} MiB. Send large data as ${BYTES}.`;
  return new SandloftError("BODY_TOO_LARGE", message);
}

export function readJsonBody(
  request: Pick<Request, "body" | "headers" | "arrayBuffer">,
  stage: Stage = "request",
): Promise<Uint8Array> {
  // The rest stays readable, since a client that is cut off while it sends never hears why.
  return readBounded(request, { bytes: LIMITS.jsonBytes, error: jsonTooLarge, room: [stage, 3], keepRest: true });
}

/** Drops a BOM, which Windows tools put before JSON. */
const jsonDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });

function parseJsonObject(source: string | Uint8Array): object {
  let value: unknown;
  try {
    const text = typeof source === "string" ? source : jsonDecoder.decode(source);
    value = text.trim() === "" ? {} : JSON.parse(text);
  } catch (error) {
    throw new SandloftError("VALIDATION_FAILED", `The request is not valid JSON in UTF-8: ${messageOf(error)}`);
  }
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  throw new SandloftError("VALIDATION_FAILED", "The request must be a JSON object.");
}

function parseQuery(url: string): Record<string, string | string[]> {
  const start = url.indexOf("?");
  if (start < 0) return {};
  const query = new URLSearchParams(url.slice(start + 1));
  return Object.fromEntries(
    Array.from(new Set(query.keys()), (key) => {
      const values = query.getAll(key);
      return [key, values.length === 1 ? (values[0] as string) : values];
    }),
  );
}

export async function readJson<S extends z.ZodType>(request: Request, schema: S): Promise<z.output<S>> {
  return validate(schema, parseJsonObject(await readJsonBody(request)));
}

/** Gathers an operation's input from the path, the query and the JSON body, and checks it. */
export function parseInput<O extends Operation>(
  operation: O,
  url: string,
  params: Record<string, string>,
  json: Uint8Array | undefined,
): Input<O> {
  const query = parseQuery(url);
  if (!takesJson(operation)) return validate(operation.input, { ...query, ...params }) as Input<O>;
  const inQuery = operation.upload && typeof query.request === "string" ? query.request : undefined;
  const stray = Object.keys(query).find((key) => key !== "request" || inQuery === undefined);
  if (stray !== undefined) {
    throw new SandloftError("VALIDATION_FAILED", `Put "${stray}" in the JSON body: this route reads no query.`);
  }
  return validate(operation.input, { ...parseJsonObject(inQuery ?? json ?? ""), ...params }) as Input<O>;
}
