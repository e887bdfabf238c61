import type { ServiceSpec } from "../../../src/protocol/services.ts";
import { runTool } from "../tool.ts";
import type { Place } from "./sessions.ts";
import { answers } from "./wait.ts";

const CHECK_MS = 10_000;

export function variablesOf({ port, env }: ServiceSpec): ServiceSpec["env"] {
  return { ...(port && { PORT: String(port) }), ...env };
}

/** Makes a service's readiness check once. */
export async function isReady(spec: ServiceSpec, place: Place, signal: AbortSignal): Promise<boolean> {
  const { port = spec.port, path, command } = spec.ready ?? {};
  if (command === undefined) return port === undefined || answers({ port, path, mode: path ? "http" : "tcp" }, signal);
  const options = { place, cwd: spec.cwd, env: variablesOf(spec), timeoutMs: CHECK_MS, signal };
  return runTool(["bash", "--norc", "-c", "--", command], options).then(
    ({ exitCode }) => exitCode === 0,
    () => false,
  );
}
