import type { Target } from "../connection.ts";
import { type Json, show } from "../print.ts";
import { checkSandbox, checkWorker } from "./basic.ts";
import { describeCost, type FullOptions, runTrials } from "./full.ts";
import { lineOf, Report } from "./report.ts";

export type DoctorOptions = Json & FullOptions & { full?: boolean };

/** Prints each finding as it comes or, for `json`, all at the end. Says whether all passed. */
export async function examine(findTarget: () => Target, options: DoctorOptions): Promise<boolean> {
  const report = new Report((finding) => options.json || console.log(lineOf(finding)));
  if (options.full) {
    report.add({ check: "cost", ok: true, detail: describeCost() });
    if (options.json) console.error(`This starts ${describeCost()}.`);
  }
  let target: Target | undefined;
  await report.check("address", () => {
    target = findTarget();
    return `${target.url}, from ${target.source}`;
  });
  const client = target && (await checkWorker(target, report));
  if (target && client)
    await (options.full ? runTrials(client, target.url, report, options) : checkSandbox(client, target, report));
  show(options, report.findings, () => "");
  return report.ok;
}
