// The limits that wrangler's own process imposes. The profile's other parts tell it so by a variable.
export const LIMITS_VARIABLE = "SANDLOFT_IMPOSE_LIMITS";

/** Cloudflare's limits are longer. These are short enough to meet in a rehearsal. */
export const IMPOSED = { alarmMs: 20_000, idleSocketMs: 30_000 };
