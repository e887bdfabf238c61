import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { plain } from "../print.ts";

export interface Finding {
  check: string;
  ok: boolean;
  /** Something to put right, or that could not be tried, which does not fail the run. */
  warning?: true;
  detail: string;
  ms?: number;
}

/** Thrown by a check that found something which does not fail the run. */
export class Caveat extends Error {}

/** As it came, with its code, since it may be the platform's own. */
export function rawError(error: unknown): string {
  const cause = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : "";
  return `${error instanceof SandloftError ? `${error.code}: ` : ""}${messageOf(error)}${cause}`;
}

export function lineOf({ check, ok, warning, detail, ms }: Finding): string {
  const time = ms === undefined ? "" : ` (${ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`})`;
  return `${warning ? "warn" : ok ? "ok  " : "FAIL"}  ${check.padEnd(9)}  ${plain(detail)}${time}`;
}

export class Report {
  readonly findings: Finding[] = [];
  readonly #onFinding: (finding: Finding) => void;

  constructor(onFinding: (finding: Finding) => void) {
    this.#onFinding = onFinding;
  }

  get ok(): boolean {
    return this.findings.every(({ ok }) => ok);
  }

  add(finding: Finding): void {
    this.findings.push(finding);
    this.#onFinding(finding);
  }

  warn(check: string, detail: string): void {
    this.add({ check, ok: true, warning: true, detail });
  }

  /** `work` gives what to say of its success. Says whether the check passed. */
  async check(check: string, work: () => Promise<string> | string, remedy = ""): Promise<boolean> {
    const began = Date.now();
    const outcome = await Promise.resolve()
      .then(work)
      .then(
        (detail) => ({ ok: true, detail }),
        (error) =>
          error instanceof Caveat
            ? ({ ok: true, warning: true, detail: error.message } as const)
            : { ok: false, detail: `${rawError(error)} ${remedy}`.trim() },
      );
    this.add({ check, ...outcome, ms: Date.now() - began });
    return outcome.ok;
  }
}
