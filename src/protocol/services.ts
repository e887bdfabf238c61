import * as z from "zod";
import { exposablePort, hostHeader, hostname } from "./control.ts";
import { env, numeric, path, storageName, systemText } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { SandboxOperation } from "./operation.ts";
import { AGENT_PORT } from "./wire.ts";

const serviceSpec = z.strictObject({
  name: storageName,
  command: systemText.min(1).max(16_384).describe("Run by bash, and again whenever it ends."),
  port: exposablePort.optional().describe("Gets a preview URL that wakes the sandbox. The command sees it as PORT."),
  cwd: path.optional(),
  env: env.optional(),
});
export type ServiceSpec = z.infer<typeof serviceSpec>;

function areDistinct(values: unknown[]): boolean {
  const given = values.filter((value) => value !== undefined);
  return new Set(given).size === given.length;
}

export const serviceSpecs = z
  .array(serviceSpec)
  .max(LIMITS.services)
  .refine((all) => areDistinct(all.map(({ name }) => name)), "must not name a service twice")
  .refine((all) => areDistinct(all.map(({ port }) => port)), "must not share a port");

export const serviceState = z.object({
  status: z.enum(["running", "restarting", "stopped"]).describe('"stopped" while the sandbox sleeps.'),
  restarts: z.int().describe("Since the container started."),
  exitCode: z.int().optional().describe("Of the latest run that ended."),
});
export type ServiceState = z.infer<typeof serviceState>;

const serviceInfo = serviceSpec.extend({
  ...serviceState.shape,
  process: z.string().describe("The ID under which /processes has its logs."),
  url: z.string().optional().describe("Absent with no port, or where there can be no preview."),
});
export type ServiceInfo = z.infer<typeof serviceInfo>;

export function processOfService(name: string): string {
  return `service:${name}`;
}

export const serviceOperations = {
  startService: {
    method: "POST",
    path: "/services",
    scope: { all: ["exec", "ports"] },
    summary: "Keep a command running, across exits and sleeps. It replaces a service of the same name.",
    input: serviceSpec.extend({ hostname, hostHeader }),
    output: serviceInfo,
    status: 201,
  },
  listServices: {
    method: "GET",
    path: "/services",
    scope: { all: ["exec", "ports"] },
    summary: "List the services, without waking the sandbox.",
    input: z.strictObject({ hostname }),
    output: z.object({ services: z.array(serviceInfo) }),
  },
  deleteService: {
    method: "DELETE",
    path: "/services/:name",
    scope: { all: ["exec", "ports"] },
    summary: "Stop a service for good, and revoke its preview URL.",
    input: z.strictObject({ name: storageName }),
  },
} as const satisfies Record<string, SandboxOperation>;

const PORT_RULE = `must be a port from 1 to 65535, other than the agent's ${AGENT_PORT}`;

/** What a tunnel, or a Worker's own request, may reach. */
export const reachablePort = z
  .int(PORT_RULE)
  .refine((port) => port >= 1 && port <= 65535 && port !== AGENT_PORT, PORT_RULE);

export const tunnelOperations = {
  tunnel: {
    method: "GET",
    path: "/tunnel/:port",
    scope: "ports",
    summary: "A TCP connection to a port in the sandbox, as the messages of a WebSocket.",
    input: z.strictObject({ port: numeric(reachablePort) }),
    websocket: true,
  },
} as const satisfies Record<string, SandboxOperation>;
