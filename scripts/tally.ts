export interface Tally {
  passed: number;
  failed: number;
}

/** Counts a JUnit report's cases. A run that failed outside any test, or left no report, counts as one failure. */
export function tally(report: string, exitCode: number): Tally {
  const cases = report
    .replace(/<!\[CDATA\[.*?\]\]>/gs, "")
    .split("<testcase ")
    .slice(1);
  const failed = cases.filter((text) => /<(failure|error)\b/.test(text)).length;
  const passed = cases.filter((text) => !/<(failure|error|skipped)\b/.test(text)).length;
  return { passed, failed: exitCode === 0 ? failed : Math.max(failed, 1) };
}
