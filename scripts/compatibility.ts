// The compatibility flags that Sandloft needs, and which of them a project's date and list leave out.
import { SetupError } from "./common.mjs";

export interface Compatibility {
  /** Without one, wrangler uses the latest. */
  date: string | undefined;
  flags: string[];
}

interface Need {
  flag: string;
  /** The compatibility date from which it is on without being listed. */
  since?: string;
  /** The flag that turns it off. */
  opposite: string;
  /** What goes wrong without it. */
  otherwise: string;
}

const PID_NAMESPACE: Need = {
  flag: "containers_pid_namespace",
  since: "2026-04-01",
  opposite: "no_containers_pid_namespace",
  otherwise: "a sandbox can see and signal its host's processes. It is on for this run, but not when you deploy",
};
const NODE: Need = {
  flag: "nodejs_compat",
  since: "2026-08-04",
  opposite: "no_nodejs_compat",
  otherwise: "the Worker cannot start",
};
const HANG_UP = "a command runs on after its HTTP client has hung up";
const NEEDS: Need[] = [
  NODE,
  PID_NAMESPACE,
  {
    flag: "enable_ctx_exports",
    since: "2025-11-17",
    opposite: "disable_ctx_exports",
    otherwise: "network rules and outbound handlers are refused",
  },
  {
    flag: "enhanced_error_serialization",
    since: "2026-04-21",
    opposite: "legacy_error_serialization",
    otherwise: "an error from a raw stub has no name or code",
  },
  { flag: "enable_request_signal", since: "2026-11-17", opposite: "disable_request_signal", otherwise: HANG_UP },
  { flag: "request_signal_passthrough", opposite: "no_request_signal_passthrough", otherwise: HANG_UP },
];

function isOn({ flag, since, opposite }: Need, { date, flags }: Compatibility): boolean {
  if (flags.includes(opposite)) return false;
  return flags.includes(flag) || (since !== undefined && (date === undefined || date >= since));
}

function describe({ flag, opposite, otherwise }: Need, { flags }: Compatibility): string {
  const remedy = flags.includes(opposite) ? `Remove "${opposite}" from` : `Add "${flag}" to`;
  return `${remedy} compatibility_flags. Without ${flag}, ${otherwise}.`;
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
