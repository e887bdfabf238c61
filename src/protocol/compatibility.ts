// The compatibility flags that Sandloft needs. The local server looks for them in the configuration, and a Worker in
// its runtime.

export interface Need {
  flag: string;
  /** The compatibility date from which it is on without being listed. */
  since?: string;
  /** The flag that turns it off. */
  opposite: string;
  /** What goes wrong without it. */
  otherwise: string;
}

export const PID_NAMESPACE: Need = {
  flag: "containers_pid_namespace",
  since: "2026-04-01",
  opposite: "no_containers_pid_namespace",
  otherwise: "a sandbox can see and signal its host's processes",
};
export const NODE: Need = {
  flag: "nodejs_compat",
  since: "2026-08-04",
  opposite: "no_nodejs_compat",
  otherwise: "the Worker cannot start",
};
const HANG_UP = "a command runs on after its HTTP client has hung up";
export const NEEDS: Need[] = [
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

export function describeNeed({ flag, opposite, otherwise }: Need, listed: string[] = []): string {
  const remedy = listed.includes(opposite) ? `Remove "${opposite}" from` : `Add "${flag}" to`;
  return `${remedy} compatibility_flags. Without ${flag}, ${otherwise}.`;
}
