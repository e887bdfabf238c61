import type { MiddlewareHandler } from "hono";
import { secretsEqual } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";

export const requireKey: MiddlewareHandler<{ Bindings: { SANDLOFT_API_KEY?: string } }> = async (
  { env, req },
  next,
) => {
  const wanted = env.SANDLOFT_API_KEY?.trim();
  if (!wanted) {
    const remedy = "Run `wrangler secret put SANDLOFT_API_KEY`, or for local use put that variable in .dev.vars.";
    throw new SandloftError("API_KEY_NOT_CONFIGURED", `No API key is configured, so every call is refused. ${remedy}`);
  }
  const given = /^Bearer +(.+)$/i.exec(req.header("authorization") ?? "")?.[1];
  if (given === undefined) {
    throw new SandloftError("UNAUTHORIZED", 'The API key is missing. Send "Authorization: Bearer <SANDLOFT_API_KEY>".');
  }
  if (!secretsEqual(given, wanted))
    throw new SandloftError("UNAUTHORIZED", "The API key is wrong. Use SANDLOFT_API_KEY.");
  await next();
};
