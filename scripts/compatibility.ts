// Which of the flags that Sandloft needs are left out by a project's date and list.
import { describeNeed, NEEDS, type Need, NODE, PID_NAMESPACE } from "../src/protocol/compatibility.ts";
import { SetupError } from "./common.mjs";

export interface Compatibility {
  /** Without one, wrangler uses the latest. */
  date: string | undefined;
  flags: string[];
}

export function isOn({ flag, since, opposite }: Need, { date, flags }: Compatibility): boolean {
  if (flags.includes(opposite)) return false;
  return flags.includes(flag) || (since !== undefined && (date === undefined || date >= since));
}

function describe(need: Need, { flags }: Compatibility): string {
  const local = need === PID_NAMESPACE ? " It is on for this run, but not when you deploy." : "";
  return describeNeed(need, flags) + local;
}

/** A sentence for each flag that is missing. Throws them all if the Worker could not even start. */
export function missingFlags(compatibility: Compatibility): string[] {
  const missing = NEEDS.filter((need) => !isOn(need, compatibility));
  const sentences = missing.map((need) => describe(need, compatibility));
  // With this flag alone, the runtime has Node's modules too.
  if (missing.includes(NODE) && !compatibility.flags.includes("nodejs_compat_v2")) {
    throw new SetupError(sentences.join("\n"));
  }
  return sentences.filter((_, index) => missing[index] !== NODE);
}

/**
 * The flags with which containers have process IDs of their own, or undefined if they already do. Locally a
 * container's host is the user's machine, all of which one `kill -1` in a sandbox would otherwise reach.
 */
export function withOwnProcessIds(compatibility: Compatibility): string[] | undefined {
  if (isOn(PID_NAMESPACE, compatibility)) return undefined;
  const flags = compatibility.flags.filter((flag) => flag !== PID_NAMESPACE.opposite);
  // workerd prints a complaint about a flag that the date already implies.
  return isOn(PID_NAMESPACE, { ...compatibility, flags }) ? flags : [...flags, PID_NAMESPACE.flag];
}
