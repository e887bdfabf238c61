import { SandloftError } from "../../protocol/errors.ts";

/** A binding does not tell its period, and this is the longest that it can have. */
const PERIOD_SECONDS = 60;

/** Counts one use against one of Cloudflare's rate limits, if that is bound. */
export async function spend(limit: RateLimit | undefined, key: string, what: string): Promise<void> {
  if (!limit || (await limit.limit({ key })).success) return;
  const context = { retryAfterSeconds: PERIOD_SECONDS };
  throw new SandloftError("RATE_LIMITED", `Too many ${what}. Try again in a minute.`, context);
}
