// The two ways to an operation's handler: a request to the object, and the SDK inside it.
import { Hono } from "hono";
import { info } from "../protocol/control.ts";
import { errorResponse, type SandloftError } from "../protocol/errors.ts";
import { type Operation, validate } from "../protocol/operation.ts";
import { type Operations, operations } from "../protocol/operations.ts";
import { asIfSent } from "../protocol/request.ts";
import { answerErrors, mapTable, responseOf, serve } from "../protocol/serve.ts";
import type { Claims } from "../protocol/tokens.ts";
import type { CallOptions } from "../sdk/routes.ts";
import { SandboxApi } from "../sdk/sandbox.ts";
import { CALLER } from "./address.ts";
import { type Call, callInProcess, callOfRequest } from "./call.ts";
import type { Creation } from "./configuration.ts";
import type { Core } from "./core.ts";
import { handlers } from "./handlers.ts";
import { notFound } from "./record.ts";
import { requireScope } from "./tokens.ts";

interface Bindings {
  core: Core;
  /** Of the request's token, if it came with one and not with the API key. */
  claims?: Claims;
}

async function perform(core: Core, name: keyof Operations, input: object, call: Call): Promise<Response> {
  const { records } = core.parts;
  if (!records.live) throw notFound(records.id);
  return responseOf(operations[name], await handlers[name](input as never, call, core));
}

function route(
  operation: Operation,
  name: keyof Operations,
): (input: object, request: Request, bindings: Bindings) => Promise<Response> {
  return async (input, request, { core, claims }) => {
    if (claims) requireScope(claims, name);
    const response = await perform(core, name, input, callOfRequest(operation, request));
    // Variables often hold what a token's bearer is not meant to have.
    return claims && operation.output === info
      ? responseOf(operation, { ...(await response.json<object>()), env: {} })
      : response;
  };
}

/** A sandbox's routes, as they stand under `/v1/sandboxes/:id`. */
export const sandboxRoutes = new Hono<{ Bindings: Bindings }>();
answerErrors(sandboxRoutes);
sandboxRoutes.use(({ env, req }, next) => {
  const { records, tokens, activity } = env.core.parts;
  const { token, e2b } = JSON.parse(req.header(CALLER) ?? "{}");
  if (e2b && !records.live?.e2b) throw notFound(records.id);
  if (token) env.claims = tokens.verify(token);
  if (!records.live) throw notFound(records.id);
  if (e2b && records.live.state === "asleep") return activity.during(() => env.core.lifecycle.ready()).then(next);
  return next();
});
serve(sandboxRoutes, operations, mapTable(operations, route));

/** The SDK for the object's own class. It makes no request, and creates the sandbox if there is none. */
export function apiInProcess(
  core: Core,
  creation: () => Creation,
  translate: (error: SandloftError) => Error,
): SandboxApi {
  async function send(name: keyof Operations, given: object, options: CallOptions): Promise<Response> {
    // First, so that bad input creates nothing.
    const input = validate(operations[name].input, asIfSent(operations[name], given));
    if (!core.parts.records.live) await core.configuration.create(creation());
    return perform(core, name, input, callInProcess(options));
  }
  return new SandboxApi({ send: (...args) => send(...args).catch(errorResponse) }, translate);
}
