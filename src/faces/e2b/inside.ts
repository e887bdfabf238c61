import type { Context } from "hono";
import type { Subscription } from "../../sdk/routes.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import { gatewayOfToken } from "../gateway/auth.ts";
import { type Env, Gateway } from "../gateway/gateway.ts";
import { E2bError } from "./errors.ts";
import { E2B, TRAFFIC_TOKEN } from "./facet.ts";

export const HOME = "/home/user";

/** The bindings of a route that works inside one sandbox. */
interface Inside {
  env: Env;
  id: string;
}
export type InsideEnv = { Bindings: Inside };

/** The object checks the token, on the same trip as the call. */
export function apiOf({ env: { env, id }, req }: Context<InsideEnv>): SandboxApi {
  const token = req.header("x-access-token") ?? req.header(TRAFFIC_TOKEN);
  if (!token || !/^[\w.-]+$/.test(token)) throw new E2bError(401, "The sandbox's access token is missing.");
  const { caller } = gatewayOfToken(env, req.raw, token, E2B);
  const unnamedUser = !req.header("authorization") && !req.query("username");
  return new Gateway(env, { ...caller, unnamedUser }).api(id, req.raw.signal);
}

/** It comes as the name in Basic authentication, which is no credential. */
export function userOf({ req }: Context<InsideEnv>): string {
  const encoded = /^Basic +(.*)$/i.exec(req.header("authorization") ?? "")?.[1];
  return (
    Buffer.from(encoded ?? "", "base64")
      .toString()
      .split(":")[0] || "user"
  );
}

export function closedBy<Event>(signal: AbortSignal, subscription: Subscription<Event>): Subscription<Event> {
  if (signal.aborted) subscription.close();
  signal.addEventListener("abort", subscription.close);
  return subscription;
}
