// What only the object may ask of the agent. None of it is routed from outside.
import * as z from "zod";
import { location } from "./control.ts";
import type { Env } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { Version } from "./manifest.ts";
import type { ServiceSpec } from "./services.ts";

export const SYNC_PATH = {
  /** Answers with `AgentStatus`. */
  status: "/sync/status",
  /** Frames in: `RestoreRequest` and the manifest's chunks. Out: `RestorePlan`. Changes nothing. */
  plan: "/sync/plan",
  /** Frames in: `RestoreRequest`, the manifest's chunks, then data chunks. */
  restore: "/sync/restore",
  /** `OpenRequest` in. Until the first, the agent takes no call: its disk may be empty. */
  open: "/sync/open",
  /** `SaveRequest` in. Frames out: the chunks that the parent lacks, then a `SaveMessage`. */
  save: "/sync/save",
  /** Refuses further calls, asks every process to end, and freezes those that do not. */
  freeze: "/sync/freeze",
  thaw: "/sync/thaw",
  /** Answers once the platform has told the container to stop, which may be never. Agents of release 0.1.0 lack it. */
  leaving: "/sync/leaving",
  /** `Selection` in; the largest directories out, as text for an error message. */
  largest: "/sync/largest",
  /** A port and `waitMs` in. Answers once something listens there. */
  listening: "/sync/listening",
  /** Answers with a `ServiceState` for each name. */
  services: "/sync/services",
  /** Answers with `Sample`s. */
  metrics: "/sync/metrics",
} as const;

export interface PortTarget {
  port: number;
  /** The Host header that the server should see. */
  host: string;
  /** How long to wait for something to listen. */
  waitMs: number;
}

export const agentStatus = z.object({
  opened: z.boolean(),
  placementId: z.string().max(256).nullable(),
  place: location.omit({ roundTripMs: true }),
  cpuSeconds: z.number().min(0),
  /** How long ago a WebSocket or a large download carried data. */
  socketIdleMs: z.int().min(0).nullable(),
  /** The container can see processes that are not its own. Agents of release 0.1.0 do not say. */
  sharesProcessIds: z.boolean().optional(),
  /** The token hash of the latest agent that was opened on this disk, or null if none was. Likewise. */
  disk: z.string().max(64).nullable().optional(),
});
export type AgentStatus = z.infer<typeof agentStatus>;

export interface OpenRequest {
  /** It follows a restore. Otherwise it only brings changed settings, and an agent that restarted refuses it. */
  first: boolean;
  env: Env;
  /** The directories that must exist. */
  roots: string[];
  services?: ServiceSpec[];
  /** Present while outbound requests go through the proxy. */
  egress?: { placeholders: Record<string, string> };
}

/** Which files a tree holds. The agent keeps one tree for the sandbox, and one for each volume. */
export interface Selection {
  roots: string[];
  exclude: string[];
  /** Where on the disk a volume's one root is. Without it, this is the sandbox's own tree. */
  mount?: string;
  /** Paths on the disk that belong to other trees. */
  skip: string[];
}

export interface RestoreRequest extends Pick<Selection, "mount" | "skip"> {
  version: Version;
  /** What the present settings keep. The rest is in no undo checkpoint, so it is not removed. */
  keeping?: Pick<Selection, "roots" | "exclude">;
  /** The disk is newer than the version, so learn the version and leave the files alone. */
  keepDisk?: boolean;
}

const hashes = z.array(z.string().regex(/^[0-9a-f]{64}$/)).max(LIMITS.versionChunks);

export const restorePlan = z.object({ needed: hashes });
export type RestorePlan = z.infer<typeof restorePlan>;

export interface SaveRequest extends Selection {
  /** The digest of the object's head. The agent refuses to save on top of a version that it does not hold. */
  parent: string | null;
}

export const saveMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("progress") }),
  z.object({ type: z.literal("failed"), message: z.string().max(8192) }),
  z.object({
    type: z.literal("done"),
    /** Null when the tree equals the parent. */
    chunks: z.object({ manifest: hashes, data: hashes }).nullable(),
    filesRead: z.int().min(0),
    /** Nothing is running, so nothing can change until the next call. */
    quiet: z.boolean(),
    /** The platform has told the container to stop. */
    leaving: z.boolean(),
  }),
]);
export type SaveMessage = z.infer<typeof saveMessage>;
