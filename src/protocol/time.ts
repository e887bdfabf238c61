export function iso(time: number): string {
  return new Date(time).toISOString();
}

export function isoOrNull(time: number | undefined): string | null {
  return time === undefined ? null : iso(time);
}

/** The first of the times that are set. */
export function earliest(...times: (number | undefined)[]): number | undefined {
  const pending = times.filter((time) => time !== undefined);
  return pending.length > 0 ? Math.min(...pending) : undefined;
}
