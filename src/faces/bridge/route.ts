// What every route of the bridge does first: it checks the key and the ID, and finds or makes the sandbox.
import type { Context } from "hono";
import { failedWith, ignoring } from "../../protocol/errors.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { gatewayOf } from "../gateway/auth.ts";
import type { Env, Gateway } from "../gateway/gateway.ts";
import { BridgeError, failureResponse } from "./errors.ts";

/** `request` is as it came, with its prefix. */
export type Bindings = { env: Env; request: Request; prefix: string };
export type Asked = Context<{ Bindings: Bindings }>;

export const CREATION = { settings: { labels: { via: "bridge" } } };
export const OK = { ok: true };

/** `failure` is the code of whatever goes wrong that has none of its own. */
export function route(
  failure: string,
  answer: (context: Asked, gateway: Gateway, id: string) => Promise<Response>,
): (context: Asked) => Promise<Response> {
  return async (context) => {
    try {
      const id = context.req.param("id");
      if (id !== undefined && !/^[a-z2-7]{1,63}$/.test(id))
        throw new BridgeError(400, "invalid_request", "A sandbox's ID must be 1-63 of a-z and 2-7.");
      return await answer(context, await gatewayOf(context.env.env, context.env.request), id ?? "");
    } catch (error) {
      return failureResponse(error, failure);
    }
  };
}

/** The bridge knows no missing sandbox, so any ID makes one. */
export async function ensured(gateway: Gateway, id: string, signal: AbortSignal): Promise<SandboxApi> {
  const api = gateway.api(id, signal);
  await api.call("info", {}).catch(async (error) => {
    if (!failedWith(error, "SANDBOX_NOT_FOUND", "FORBIDDEN")) throw error;
    // With one key for them all, calls that come together make one sandbox.
    if (error.code === "SANDBOX_NOT_FOUND")
      await gateway.create(id, CREATION, { key: `bridge ${id}`, body: id }).catch(ignoring("SANDBOX_EXISTS"));
  });
  return api;
}

export function inside(
  failure: string,
  answer: (context: Asked, api: SandboxApi) => Promise<Response>,
): (context: Asked) => Promise<Response> {
  return route(failure, async (context, gateway, id) =>
    answer(context, await ensured(gateway, id, context.env.request.signal)),
  );
}
