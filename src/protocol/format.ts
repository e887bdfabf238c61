// Amounts as people read them, for the CLI and the dashboard.

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB"][power]}`;
}

/** A sandbox often costs a small part of a cent. Every amount has the same digits, so that a column lines up. */
export function formatUsd(usd: number): string {
  return usd > 0 && usd < 0.00005 ? "<$0.0001" : `$${usd.toFixed(4)}`;
}

export function formatSeconds(seconds: number): string {
  const [size, unit] = (
    [
      [86_400, "d"],
      [3600, "h"],
      [60, "min"],
    ] as const
  ).find(([each]) => seconds >= each * 1.5) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function formatLabels(labels: Record<string, string>, separator = ", "): string {
  return Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(separator);
}

/** "in 9 min", or "2 h ago". */
export function formatTime(time: string, now = Date.now()): string {
  const seconds = (Date.parse(time) - now) / 1000;
  return seconds > 0 ? `in ${formatSeconds(seconds)}` : `${formatSeconds(-seconds)} ago`;
}

/** For text in a page, or in a quoted attribute. */
export function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
