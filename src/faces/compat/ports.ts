// Ports, and the state of the container, in the shapes of 0.x.

import * as z from "zod";
import { exposablePort, previewToken } from "../../protocol/control.ts";
import { STATUS_OF } from "../../protocol/errors.ts";
import { isUpgrade } from "../../protocol/serve.ts";
import type { SandboxCore } from "../../sandbox/sandbox.ts";
import { type TunnelOptions, tunnelOptions } from "../gateway/tunnels.ts";
import { SandboxSecurityError } from "./errors.ts";
import { invalid, makeError } from "./translate.ts";
import type * as T from "./types.ts";

export function checkPort(port: number, token?: string): void {
  const problem = exposablePort.safeParse(port).error ?? previewToken.optional().safeParse(token).error;
  if (problem)
    throw makeError(
      SandboxSecurityError,
      "INVALID_PORT",
      STATUS_OF.VALIDATION_FAILED,
      `${problem.issues[0]?.message}.`,
    );
}

export function requireUpgrade(request: Request, method: string): void {
  if (!isUpgrade(request)) throw invalid(`${method}() requires a WebSocket upgrade request.`);
}

export function requestOf(input: Request | string | URL, init: RequestInit | undefined): Request {
  if (input instanceof Request) return init ? new Request(input, init) : input;
  return new Request(new URL(input, "http://container"), init);
}

const STATUSES = { starting: "running", running: "healthy", stopping: "stopping", asleep: "stopped" } as const;

export function containerStateOf({ records, info }: SandboxCore): T.ContainerState {
  const run = records.live?.run;
  if (!run || !info) return { status: "stopped", lastChange: Date.now() };
  const lastChange = run.since;
  if (run.state === "asleep" && run.exitCode !== undefined)
    return { status: "stopped_with_code", lastChange, exitCode: run.exitCode };
  return { status: STATUSES[info.state], lastChange };
}

export function checkTunnel(port: number, options: TunnelOptions = {}): void {
  checkPort(port);
  const problem = tunnelOptions.safeParse(options).error;
  if (problem)
    throw makeError(SandboxSecurityError, "VALIDATION_FAILED", STATUS_OF.VALIDATION_FAILED, z.prettifyError(problem));
}

/** The port that `switchPort` of `@cloudflare/containers`, or a path under `/proxy/<port>`, asks for. */
export function portAskedBy({ headers, url }: Request): number | undefined {
  const asked = headers.get("cf-container-target-port") ?? /^\/proxy\/(\d+)(\/|$)/.exec(new URL(url).pathname)?.[1];
  if (asked === undefined) return undefined;
  checkPort(Number(asked));
  return Number(asked);
}
