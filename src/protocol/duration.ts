import * as z from "zod";

const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const LONGEST_MS = 3650 * 86_400_000;

/** A number is seconds; a string is a number and one of `s m h d`. */
export type Duration = number | string;

/** NaN for what is no duration. */
export function toMs(value: Duration): number {
  if (typeof value === "number") return value * 1000;
  const [, amount, unit] = /^(\d+(?:\.\d+)?)([smhd])$/.exec(value) ?? [];
  return Number(amount) * (UNIT_MS[unit ?? ""] ?? Number.NaN);
}

export function isDuration(value: Duration): boolean {
  return toMs(value) >= 1000 && toMs(value) <= LONGEST_MS;
}

export function duration(alternative?: string): z.ZodType<Duration, Duration> {
  const hint = `must be a number of seconds or a duration such as "90s", "10m", "2h" or "30d", from 1 second to 10 years`;
  const message = alternative ? `${hint}, or "${alternative}"` : hint;
  return z
    .union([z.number(), z.string()], message)
    .refine((value) => value === alternative || isDuration(value), message);
}
