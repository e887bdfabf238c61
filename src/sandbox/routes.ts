// The two ways to an operation's handler: a request to the object, and the SDK inside it.

import { Hono } from "hono";
import { isAudited } from "../catalog/audit-detail.ts";
import { codeOf, madeIn } from "../catalog/audit-trail.ts";
import { info } from "../protocol/control.ts";
import { SandloftError } from "../protocol/errors.ts";
import { importOperation } from "../protocol/history.ts";
import type { Operation } from "../protocol/operation.ts";
import type { Operations } from "../protocol/operations.ts";
import { operations } from "../protocol/operations.ts";
import { answerErrors, mapTable, responseOf, serve } from "../protocol/serve.ts";
import type { Caller, Claims } from "../protocol/tokens.ts";
import { requireKeyScopes } from "../protocol/tokens.ts";
import type { Call } from "./features/call.ts";
import { callOfRequest } from "./features/call.ts";
import { forVisitor } from "./features/preview-page.ts";
import { handlers, reported } from "./handlers.ts";
import { notFound } from "./state/records.ts";
import { idOfToken, isVisitor, requireKeyScope, requireScope } from "./state/tokens.ts";
import type { Wired } from "./wiring.ts";

interface Bindings {
  sandbox: Wired;
  caller: Caller;
  /** Of the caller's token, if it came with one and not with the API key. */
  claims?: Claims;
}

export async function perform(sandbox: Wired, name: keyof Operations, input: object, call: Call): Promise<Response> {
  if (!sandbox.records.live) throw notFound(sandbox.records.id);
  const operation: Operation = operations[name];
  return sandbox.audit.around(call.caller ?? {}, [name, operation], input, async (amend) => {
    const reply = await handlers[name](input as never, call, sandbox);
    if (operation.status === 201) amend({ detail: madeIn(reply) });
    return responseOf(operation, reply);
  });
}

function route(
  operation: Operation,
  name: keyof Operations,
): (input: object, request: Request, bindings: Bindings) => Promise<Response> {
  return async (input, request, { sandbox, caller, claims }) => {
    const call = { ...callOfRequest(operation, request), visitor: isVisitor(claims), caller };
    if (caller.face && sandbox.records.current.run.state === "asleep") {
      await sandbox.lifecycle.ready(call).catch((error) => Promise.reject(call.visitor ? forVisitor(error) : error));
    }
    const facet = caller.face === undefined ? undefined : sandbox.facets[caller.face];
    const whole = facet?.complete(sandbox.records.current.face?.facts, name, input, caller) ?? input;
    const response = await perform(sandbox, name, whole, call);
    // Variables often hold what a token's bearer is not meant to have.
    const isLimited = claims || (caller.scopes && !caller.scopes.includes("manage"));
    return isLimited && operation.output === info
      ? responseOf(operation, { ...((await response.json()) as object), env: {} })
      : response;
  };
}

/** A sandbox's routes, as they stand under `/v1/sandboxes/:id`. */
export const sandboxRoutes = new Hono<{ Bindings: Bindings }>();
answerErrors(sandboxRoutes);
serve(
  sandboxRoutes,
  { importOperation },
  {
    async importOperation(input, request, { sandbox, caller }) {
      if (caller.token !== undefined || caller.face !== undefined) {
        throw new SandloftError("FORBIDDEN", "This needs the API key, not a sandbox's token.");
      }
      requireKeyScopes(caller, "import", "manage");
      const leftOut = await sandbox.exports.import(input, request.body ?? new Blob([]).stream());
      if (leftOut) sandbox.audit.note(caller, "import", input);
      return leftOut ? { ...(await reported(sandbox)), leftOut } : new Response(null, { status: 204 });
    },
  },
);
sandboxRoutes.use(({ env }, next) => {
  const { records, tokens } = env.sandbox;
  const { token, face } = env.caller;
  if (face !== undefined && records.live?.face?.name !== face) throw notFound(records.id);
  if (token !== undefined) {
    try {
      env.claims = tokens.verify(token);
    } catch (error) {
      // A face tells a sandbox that is gone from a wrong token, and a tenant's must not be found out by that.
      throw face !== undefined && env.caller.tenant !== undefined ? notFound(records.id) : error;
    }
    env.caller = { ...env.caller, keyId: idOfToken(token), expires: env.claims.expires };
  }
  if (!records.live) throw notFound(records.id);
  return next();
});
for (const [name, operation] of Object.entries(operations)) {
  // Before the input is read, so that a token is told the same whatever it sends.
  sandboxRoutes.on(operation.method, operation.path || "/", ({ env: { sandbox, claims, caller } }, next) => {
    try {
      if (claims) requireScope(claims, name, operation, caller.face !== undefined);
      else requireKeyScope(caller, name, operation);
    } catch (error) {
      if (isAudited(name, operation)) sandbox.audit.note(caller, name, {})({ error: codeOf(error) });
      throw error;
    }
    return next();
  });
}
serve(sandboxRoutes, operations, mapTable(operations, route));
