export interface Tally {
  passed: number;
  /** The name of each failed test, as the report spells it, and the start of its message. */
  failures: string[];
}

const FAULT = /<(?:failure|error)\b([^>]*)/;
const MESSAGE_LENGTH = 300;

const attribute = (name: string, tag: string): string => new RegExp(`\\b${name}="([^"]*)"`).exec(tag)?.[1] ?? "";

/** Counts a JUnit report's cases. A run that failed outside any test, or left no report, counts as one failure. */
export function tally(report: string, exitCode: number): Tally {
  const cases = report
    .replace(/<!\[CDATA\[.*?\]\]>/gs, "")
    .split("<testcase ")
    .slice(1);
  const failures = cases.flatMap((text) => {
    const fault = FAULT.exec(text);
    if (!fault) return [];
    const message = attribute("message", fault[1] ?? "").slice(0, MESSAGE_LENGTH);
    return [attribute("name", text) + (message && `: ${message}`)];
  });
  if (exitCode !== 0 && failures.length === 0) failures.push(`exit code ${exitCode}, outside any test`);
  return { passed: cases.filter((text) => !FAULT.test(text) && !/<skipped\b/.test(text)).length, failures };
}
