import type { Context, Env, Hono } from "hono";
import { errorResponse, SandloftError } from "./errors.ts";
import { unshorten } from "./long-input.ts";
import {
  hasRawBody,
  type Input,
  type Operation,
  type Output,
  parseInput,
  readJsonBody,
  takesJson,
} from "./operation.ts";
import { EVENT_STREAM, HEADER } from "./wire.ts";

// biome-ignore lint/suspicious/noConfusingVoidType: a handler with no output returns whatever it calls.
export type Reply<O extends Operation> = Response | (Output<O> extends undefined ? void : Output<O>);

type Handler<O extends Operation, B extends object> = (
  input: Input<O>,
  request: Request,
  bindings: B,
) => Reply<O> | Promise<Reply<O>>;

/** A handler for every operation of a table: one that is declared but not served does not compile. */
export type Handlers<T extends Record<string, Operation>, B extends object = object> = {
  [Name in keyof T]: Handler<T[Name], B>;
};

/** One value for each operation of a table. */
export function mapTable<T extends Record<string, Operation>, V>(
  operations: T,
  make: (operation: Operation, name: keyof T & string) => V,
): Record<keyof T, V> {
  const made = Object.entries(operations).map(([name, operation]) => [name, make(operation, name)]);
  return Object.fromEntries(made);
}

export function responseOf(operation: Operation, reply: unknown): Response {
  if (reply instanceof Response) return reply;
  if (reply === undefined) return new Response(null, { status: 204 });
  return Response.json(reply, { status: operation.status ?? 200 });
}

/** A function of its own, so that the request's bytes are not kept for as long as the call takes. */
async function inputOf(operation: Operation, request: Request, params: Record<string, string>): Promise<object> {
  const hasJson = takesJson(operation) && !hasRawBody(operation, request);
  return parseInput(operation, request.url, params, hasJson ? await readJsonBody(request, "input") : undefined);
}

export function serve<T extends Record<string, Operation>, B extends object>(
  app: Hono<{ Bindings: B }>,
  operations: T,
  handlers: Handlers<T, B>,
): void {
  for (const [name, operation] of Object.entries(operations)) {
    const handler = handlers[name] as unknown as (input: unknown, request: Request, bindings: B) => unknown;
    app.on(operation.method, operation.path || "/", async (context) => {
      const request = takesJson(operation) && operation.upload ? await unshorten(context.req.raw) : context.req.raw;
      const reply = await handler(await inputOf(operation, request, context.req.param()), request, context.env);
      return responseOf(operation, reply);
    });
  }
}

/** Gives every failure of an app the one error shape. */
export function answerErrors<E extends Env>(app: Hono<E>): void {
  app.onError((error) => errorResponse(error));
  app.notFound(({ req }: Context) => {
    const message = `There is no route for ${req.method} ${req.path.slice(0, 200)}. /openapi.json lists the routes.`;
    return errorResponse(new SandloftError("ROUTE_NOT_FOUND", message));
  });
}

export function wantsEvents(request: Request): boolean {
  return request.headers.get("accept")?.includes(EVENT_STREAM) ?? false;
}

export function isPassive(request: Request): boolean {
  return request.method === "GET" && request.headers.has(HEADER.passive) && !isUpgrade(request);
}

export function isUpgrade(request: Request): boolean {
  return request.headers.get("upgrade")?.toLowerCase() === "websocket";
}
