import type { SandboxEvent } from "../protocol/control.ts";
import type { Sort, Summary } from "../protocol/fleet.ts";
import type { Quantities } from "../protocol/usage.ts";
import type { FaceSlot } from "./host.ts";

/** What the Registry keeps for a face's own listings. */
export interface FaceListing extends FaceSlot {
  group: string;
  /** The sandbox's lasting owner token. Absent in a listing if no configured key opens it. */
  token?: string;
}

/** A sandbox's whole state, so that any one report makes up for all that were missed. */
export interface SandboxReport {
  objectId: string;
  /** Tells one life of an ID from the next. */
  incarnation: string;
  /** Higher in each later report of a life, so that one which arrives late changes nothing. */
  serial: number;
  summary: Omit<Summary, "costUsd">;
  usage: Quantities;
  /** What it used while it waited in the pool, which is the deployment's cost and not its own. */
  unclaimed?: Quantities;
  /** Since the last report that was acknowledged. */
  events: (SandboxEvent & { seq: number })[];
  pooled?: true;
  gone?: true;
  face?: FaceListing;
}

/** All that a template's or a volume's storage has used in this life of its name. */
export interface StorageReport {
  kind: "template" | "volume";
  name: string;
  incarnation: string;
  usage: Quantities;
  tenant?: string;
  gone?: true;
}

export interface ReportReply {
  /** Why a start that was asked for is refused. */
  refusal?: { code: "TOO_MANY_RUNNING" | "BUDGET_EXCEEDED" | "TENANT_NOT_FOUND"; message: string };
  /** This sandbox's share of what is left of the monthly budget, if there is one. */
  shareUsd?: number;
  /** What to tell callers, once that share is nothing. */
  overBudget?: string;
  /** Its tenant does not exist, so it is to destroy itself. */
  orphaned?: true;
}

export interface ListQuery {
  /** Only this tenant's or, for null, the operator's own. Unless set, everyone's. */
  tenant?: string | null;
  states?: Summary["state"][];
  /** No value means any. */
  labels?: [key: string, value?: string][];
  cursor?: string;
  limit: number;
  oldestFirst?: boolean;
  /** Text in the ID or in a label. */
  search?: string;
  /** In place of the order of creation. */
  sort?: Sort;
  /** An ISO 8601 time in UTC. */
  createdFrom?: string;
  /** Only those that this face made. */
  face?: { name: string; group?: string };
}

export type Listed = Summary & Pick<SandboxReport, "objectId" | "face">;

/** A create's Idempotency-Key and its body, each as a hash. */
export interface Idempotency {
  key: string;
  body: string;
}

export interface Assignment {
  id: string;
  /** The ID is that of a sandbox from the warm pool. */
  warm: boolean;
  /** The key came before with another body, so nothing is to be created. */
  reused?: true;
}

/** The Registry. A call that fails may still have taken effect, and each may be repeated. */
export interface Fleet {
  /** With `starting`, it also asks for one of the running places. */
  report(report: SandboxReport, starting?: boolean): Promise<ReportReply>;
  reportStorage(report: StorageReport): Promise<void>;
  list(query: ListQuery): Promise<{ sandboxes: Listed[]; cursor: string | null }>;
  /** The ID for a create: a warm sandbox's if one has this `fit`, or else `fallback`. The same key gets the same ID. */
  assign(fit: string | undefined, fallback: string, idempotency?: Idempotency): Promise<Assignment>;
}
