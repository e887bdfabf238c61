import * as z from "zod";
import { output } from "./commands.ts";
import { access, exposablePort, hostHeader, hostname } from "./control.ts";
import { anyPort, env, numeric, path, storageName, systemText } from "./fields.ts";
import { waitMs } from "./jobs.ts";
import { LIMITS } from "./limits.ts";
import type { SandboxOperation } from "./operation.ts";
import { AGENT_PORT } from "./wire.ts";

const readiness = z
  .strictObject({
    port: anyPort.optional().describe("It accepts a connection there. The service's own port unless set."),
    path: systemText.max(4096).optional().describe("A GET of this path, on that port, gives a status under 400."),
    command: systemText.min(1).max(16_384).optional().describe("This exits with 0, in the service's `cwd` and `env`."),
  })
  .refine(({ port, path, command }) => !command || (port ?? path) === undefined, '"command" must stand alone');

const serviceFields = z.strictObject({
  name: storageName,
  command: systemText.min(1).max(16_384).describe("Run by bash, and again whenever it ends."),
  port: exposablePort.optional().describe("Gets a preview URL that wakes the sandbox. The command sees it as PORT."),
  access,
  cwd: path.optional(),
  env: env.optional(),
  after: z.array(storageName).max(LIMITS.services).optional().describe("It starts only once these services are ready."),
  ready: readiness.optional().describe("Unless set, it is ready once its port, if it has one, accepts a connection."),
  stopped: z.boolean().optional().describe("It does not run until it is resumed."),
});
export type ServiceSpec = z.infer<typeof serviceFields>;

function canBeChecked({ port, ready }: ServiceSpec): boolean {
  return !ready || (ready.command ?? ready.port ?? port) !== undefined;
}
const CHECK_RULE = '"ready" needs a port or a command';

/** Why these services could not all start, if that is so. */
export function orderProblem(specs: ServiceSpec[]): string | undefined {
  for (const { name, after = [] } of specs) {
    const unknown = after.find((each) => !specs.some((spec) => spec.name === each));
    if (unknown) return `service '${name}' comes after '${unknown}', which does not or would no longer exist`;
  }
  let waiting = specs;
  for (const _ of specs) {
    const names = waiting.map(({ name }) => name);
    waiting = waiting.filter(({ after = [] }) => after.some((each) => names.includes(each)));
  }
  if (waiting.length === 0) return undefined;
  return `${waiting.map(({ name }) => `'${name}'`).join(", ")} would wait for ever, since "after" goes in a circle`;
}

function areDistinct(values: unknown[]): boolean {
  const given = values.filter((value) => value !== undefined);
  return new Set(given).size === given.length;
}

export const serviceSpecs = z
  .array(serviceFields.refine(canBeChecked, CHECK_RULE))
  .max(LIMITS.services)
  .refine((all) => areDistinct(all.map(({ name }) => name)), "must not name a service twice")
  .refine((all) => areDistinct(all.map(({ port }) => port)), "must not share a port");

export const serviceState = z.object({
  status: z
    .enum(["waiting", "starting", "running", "restarting", "failing", "stopped"])
    .describe(
      '"waiting" for those of `after`; "starting" until `ready` holds; "failing" after three short runs in a row; "stopped" also while the sandbox sleeps.',
    ),
  restarts: z.int().describe("Since the container started."),
  exitCode: z.int().optional().describe("Of the latest run that ended."),
});
export type ServiceState = z.infer<typeof serviceState>;

const serviceInfo = serviceFields.extend({
  ...serviceState.shape,
  process: z.string().describe("Its ID under /processes, where its name will do too."),
  url: z.string().optional().describe("Absent with no port, or where there can be no preview."),
});
export type ServiceInfo = z.infer<typeof serviceInfo>;

export function processOfService(name: string): string {
  return `service:${name}`;
}

/** A service's own name, or else the ID. */
export function nameOfProcess(id: string): string {
  return id.replace(/^service:/, "");
}

const byName = z.strictObject({ name: storageName });

export const serviceOperations = {
  startService: {
    method: "POST",
    path: "/services",
    scope: { all: ["exec", "ports"] },
    summary: "Keep a command running, across exits and sleeps. It replaces a service of the same name.",
    input: serviceFields.extend({ hostname, hostHeader }).refine(canBeChecked, CHECK_RULE),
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
  getService: {
    method: "GET",
    path: "/services/:name",
    scope: { all: ["exec", "ports"] },
    summary: "Describe a service, without waking the sandbox.",
    input: byName.extend({
      hostname,
      waitMs: waitMs.describe('First wait up to this long for it to be "running", "failing" or "stopped".'),
    }),
    output: serviceInfo,
  },
  serviceLogs: {
    method: "GET",
    path: "/services/:name/logs",
    scope: { any: ["read", "exec"] },
    summary: "The latest output of a service, over all its runs in its last container. Wakes nothing.",
    input: byName,
    output,
  },
  stopService: {
    method: "POST",
    path: "/services/:name/stop",
    scope: { all: ["exec", "ports"] },
    summary: "Stop a service until it is resumed. It keeps its definition, its log and its URL.",
    input: byName,
    output: serviceInfo,
  },
  resumeService: {
    method: "POST",
    path: "/services/:name/resume",
    scope: { all: ["exec", "ports"] },
    summary: "Start a service that was stopped.",
    input: byName,
    output: serviceInfo,
  },
  deleteService: {
    method: "DELETE",
    path: "/services/:name",
    scope: { all: ["exec", "ports"] },
    summary: "Stop a service for good, and revoke its preview URL.",
    input: byName,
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

/** A command that is mistyped is "running" too, but not for this long. */
export const SURVIVE_MS = 1000;
