// What the Registry answers, and what it and the sandboxes say to each other.
import * as z from "zod";
import { info, type SandboxEvent, type SandboxInfo } from "./control.ts";
import { nothing, numeric, texts } from "./fields.ts";
import type { Operation } from "./operation.ts";
import type { Settings } from "./settings.ts";
import { fleetUsage, type Quantities } from "./usage.ts";

const summary = info
  .pick({
    id: true,
    state: true,
    createdAt: true,
    lastActiveAt: true,
    sleepAt: true,
    destroyAt: true,
    expiresAt: true,
    storedBytes: true,
    image: true,
    size: true,
    labels: true,
  })
  .extend({ costUsd: z.number() });
export type Summary = z.infer<typeof summary>;

const day = z.iso.date("must be a day such as 2030-01-31");
const pool = z.object({ size: z.int(), ready: z.int() });

/** These paths are relative to `/v1`. */
export const fleetOperations = {
  listSandboxes: {
    method: "GET",
    path: "/sandboxes",
    summary:
      "List sandboxes, newest first, without waking any. A running one's times, size and cost may be 5 minutes old.",
    input: z.strictObject({
      state: z
        .preprocess((value) => (typeof value === "string" ? value.split(",") : value), z.array(info.shape.state))
        .optional(),
      label: texts
        .refine((all) => all.length <= 16, "may be given at most 16 times")
        .optional()
        .describe("`key=value` (or `key:value`), or a bare key. Repeat it to require several."),
      cursor: z
        .string()
        .regex(/^\d{1,15}$/, "must be the cursor of an earlier page")
        .optional(),
      limit: numeric(z.int().min(1).max(1000)).optional().describe("100 unless set."),
    }),
    output: z.object({ sandboxes: z.array(summary), cursor: z.string().nullable() }),
  },
  fleetUsage: {
    method: "GET",
    path: "/usage",
    summary: "Costs by day and by label, destroyed sandboxes included. Unless set: the last 30 days, in UTC.",
    input: z.strictObject({
      from: day.optional(),
      to: day.optional(),
      label: z.string().optional().describe("Only this key's values."),
    }),
    output: fleetUsage,
  },
  getPool: { method: "GET", path: "/pool", summary: "Describe the warm pool.", input: nothing, output: pool },
  warmPool: {
    method: "POST",
    path: "/pool",
    summary: "Fill the warm pool ahead of need, as any create would. It fills in the background.",
    input: nothing,
    output: pool,
  },
} as const satisfies Record<string, Operation>;

/** What the E2B face keeps with a sandbox that was made through it. */
export interface E2bFacts {
  templateID: string;
  /** As E2B's API describes it, less the values of headers. */
  network?: Record<string, unknown>;
  allowInternetAccess?: boolean;
  allowPublicTraffic: boolean;
  maskRequestHost?: string;
  volumeMounts?: { name: string; path: string }[];
}

export interface E2bSandbox {
  info: SandboxInfo;
  facts: E2bFacts;
  token: string;
  trafficToken: string;
}

/** A sandbox's whole state, so that any one report makes up for all that were missed. */
export interface Report {
  objectId: string;
  /** Tells one life of an ID from the next. */
  incarnation: string;
  summary: Omit<Summary, "costUsd">;
  usage: Quantities;
  /** What it used while it waited in the pool, which is the deployment's cost and not its own. */
  unclaimed?: Quantities;
  /** Since the last report that was acknowledged. */
  events: (SandboxEvent & { seq: number })[];
  pooled?: true;
  gone?: true;
  e2b?: E2bFacts & { token: string };
}

export interface Standing {
  /** Why a start that was asked for is refused. */
  refusal?: { code: "TOO_MANY_RUNNING" | "BUDGET_EXCEEDED"; message: string };
  /** This sandbox's share of what is left of the monthly budget, if there is one. */
  shareUsd?: number;
}

export interface Query {
  states?: Summary["state"][];
  /** No value means any. */
  labels?: [key: string, value?: string][];
  cursor?: string;
  limit: number;
  oldestFirst?: boolean;
  e2b?: { templateID?: string; startedAfter?: string };
}

export type Listed = Summary & Pick<Report, "objectId" | "e2b">;

/** What a warm container must have been started with. */
export type Fit = Pick<Settings, "image" | "size"> & { sealed: boolean };

export interface RegistryStub {
  fetch(url: string, init: RequestInit): Promise<Response>;
  /** With `starting`, it also asks for one of the running places. */
  report(report: Report, starting?: boolean): Promise<Standing>;
  list(query: Query): Promise<{ sandboxes: Listed[]; cursor: string | null }>;
  /** The ID for a create that names none: a warm sandbox's, if one fits. The same `key` gets the same ID. */
  assign(fit: Fit | undefined, fallback: string, key?: string): Promise<{ id: string; warm: boolean }>;
}
