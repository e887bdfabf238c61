// What only the object may ask of the agent. None of it is routed from outside.
//
//   A wake              restore, open
//     from a snapshot   plan, restore, open. If its version is known: catch-up, open, and restore before the first save
//   A save              save
//   A restore in place  undo, rewrite. With an agent that lacks `undo`: save, plan, restore
//   A merge, or a restore of some paths   save, clear, aim, rewrite
//   A volume's refresh  plan, restore
//
// Containers and snapshots outlive deploys. So either side may be of an earlier release, and every later field is
// optional. src/store/conversations.ts is the object's half.

import * as z from "zod";
import { outcome } from "./commands.ts";
import { location } from "./control.ts";
import type { Env } from "./fields.ts";
import { LIMITS } from "./limits.ts";
import type { Version } from "./manifest.ts";
import type { MountSpec } from "./mounts.ts";
import type { ServiceSpec } from "./services.ts";

export const SYNC_PATH = {
  /** Answers with `AgentStatus`. */
  status: "/sync/status",
  /** Frames in: `RestoreRequest` and the manifest's chunks. Out: `RestorePlan`. Changes nothing. */
  plan: "/sync/plan",
  /** Frames in: `RestoreRequest`, the manifest's chunks, then data chunks. Out: `RestoreResult`. */
  restore: "/sync/restore",
  /**
   * Frames in: `UndoRequest`, then the target's manifest chunks that the parent lacks. Stops what is in the way and
   * saves. Frames out: as for `save`, with `plan` in the last. Changes no file. Agents of release 0.1.0 lack it.
   */
  undo: "/sync/undo",
  /** `ClearRequest` in. Stops what is in the way of some paths, and saves. Frames out: as for `undo`, with no chunks needed. */
  clear: "/sync/clear",
  /**
   * Frames in: as for `undo`. Out: `RestorePlan`. Prepares a `rewrite` of just the paths in which the target differs
   * from the last save, whatever has been written since.
   */
  aim: "/sync/aim",
  /**
   * Frames in: `RewriteRequest`, then the data chunks that `undo` asked for. Makes the disk equal the target, and
   * starts again what was stopped. Out: `RestoreResult`.
   */
  rewrite: "/sync/rewrite",
  /**
   * Frames in: `CatchUpRequest`, the chunks of its two manifests, then data chunks. Rewrites just those paths, on a disk
   * that the agent has not looked at. Out: `RestoreResult`.
   */
  catchUp: "/sync/catch-up",
  /** `InspectRequest` in, `Inspection` out. Agents of release 0.1.0 lack it. */
  inspect: "/sync/inspect",
  /** `OpenRequest` in. Until the first, the agent takes no call: its disk may be empty. */
  open: "/sync/open",
  /** `SaveRequest` in. Frames out: the chunks that the parent lacks, then a `SaveMessage`. */
  save: "/sync/save",
  /** Refuses further calls, asks every process to end, and freezes those that do not. `FreezeRequest` in, `Frozen` out. */
  freeze: "/sync/freeze",
  /** Calls off a `freeze`, or an `undo` that no `rewrite` will follow. */
  thaw: "/sync/thaw",
  /** Answers once the platform has told the container to stop, which may be never. Agents of release 0.1.0 lack it. */
  leaving: "/sync/leaving",
  /** `Selection` in; the largest directories out, as text for an error message. */
  largest: "/sync/largest",
  /** A port and `waitMs` in. Answers once something listens there. */
  listening: "/sync/listening",
  /** Answers with a `ServiceState` for each name. */
  services: "/sync/services",
  /** `LogRequest` in, `LogReply` out. It answers during a freeze too. */
  log: "/sync/log",
  /** The names of the mounts to `keep` in. Unmounts the others, once their changes are sent. */
  unmount: "/sync/unmount",
  /** A context's `id` in. Out: the variables that it wrote down at the freeze, or no bytes. Agents of release 0.1.0 lack it. */
  variables: "/sync/variables",
  /** An agent's JavaScript in. Only the loader has it, and then becomes that agent. */
  program: "/sync/program",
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
  /** Until it is opened: the token hash of the latest agent that was opened on this disk, or null. Likewise. */
  disk: z.string().max(64).nullable().optional(),
  /** Names this run of the agent's process. Likewise. */
  run: z.string().max(64).optional(),
  /** It knows `catchUp`, and `keepDisk` with `sinceOpening`. Likewise. */
  catchesUp: z.boolean().optional(),
  /** This is the loader, which waits for `program`. */
  wantsProgram: z.boolean().optional(),
  /** Grows while a save or a restore does work, and at no other time. */
  progress: z.number().min(0).optional(),
});
export type AgentStatus = z.infer<typeof agentStatus>;

export interface OpenRequest {
  /** It follows a restore. Otherwise it only brings changed settings, and an agent that restarted refuses it. */
  first: boolean;
  /** With `first`: the run of the agent that was given the files. One that has restarted since refuses to open. */
  run?: string;
  /** With `first`: note the time, so that a later look at the disk can tell what has changed since. */
  noteOpening?: boolean;
  env: Env;
  /** The directories that must exist. */
  roots: string[];
  services?: ServiceSpec[];
  /** Present while outbound requests go through the proxy. */
  egress?: { placeholders: Record<string, string> };
  mounts?: MountSpec[];
}

/** Why a mount has failed, by its path. Agents of release 0.1.0 mount nothing, and do not say. */
export const opened = z.object({
  mountErrors: z.record(z.string().max(LIMITS.pathLength), z.string().max(2048)).optional(),
});
export type Opened = z.infer<typeof opened>;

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
  /** With `keepDisk`: the disk was that version at the opening, so what has not been touched since need not be read. */
  sinceOpening?: boolean;
  /** For `plan`: the disk may hold much of the version already, so read and compare its files. */
  compare?: boolean;
}

/** Each side lists only the paths that differ, and the directories above them. */
export interface CatchUpRequest extends Pick<Selection, "skip"> {
  before: Version;
  after: Version;
}

export interface InspectRequest extends Selection {
  /** Look through the whole root. */
  scan: boolean;
}

export const inspection = z.object({
  /** A scan has shown that nothing which a save leaves out has changed since the opening. */
  untouchedOutside: z.boolean(),
  /**
   * A snapshot would hold just the saved tree: that has no hard link, extended attribute or other mount, which a snapshot
   * may not keep, and no call has left anything half written.
   */
  plain: z.boolean(),
});
export type Inspection = z.infer<typeof inspection>;

export const hashes = z.array(z.string().regex(/^[0-9a-f]{64}$/)).max(LIMITS.versionChunks);

export const restorePlan = z.object({ needed: hashes });
export type RestorePlan = z.infer<typeof restorePlan>;

/** How many paths, and how many processes, one reply names. */
export const MOST_NAMED = 100;
/** How much of a path or a command it shows. */
export const NAME_LENGTH = 512;
/** What `undo` stopped starts again by itself once the restore has made no progress for this long. */
export const STOPPED_FOR_MS = 30_000;

const name = z.string().max(NAME_LENGTH);
const names = z.array(name).max(MOST_NAMED);

/** Paths that could not be saved, or could not be written. */
const leftOut = z.object({ count: z.int().min(0), paths: names });
export type LeftOut = z.infer<typeof leftOut>;

const endedProcess = z.object({ pid: z.int(), command: name, path: name.describe("The file that it was writing.") });
export type EndedProcess = z.infer<typeof endedProcess>;

export const restoreResult = z.object({
  leftOut: leftOut.optional(),
  /** The services that were stopped and have started again. */
  restarted: names.optional(),
  /** The same for the image's CMD. */
  restartedCommand: z.boolean().optional(),
});
export type RestoreResult = z.infer<typeof restoreResult>;

export interface SaveRequest extends Selection {
  /** The digest of the object's head. The agent refuses to save on top of a version that it does not hold. */
  parent: string | null;
  /** Look at every file, whatever the journal says. */
  fullScan?: boolean;
  /** No caller is waiting, so the agent waits longer for a quiet moment before it pauses anything. */
  periodic?: boolean;
  /** An agent whose last save broke off may answer `unfinished`. The object then asks again, with `stored`. */
  resumes?: boolean;
  /** Those of the chunks in that answer that the store has, and that need not be made or sent again. */
  stored?: string[];
}

export interface UndoRequest extends SaveRequest {
  target: Omit<Version, "data">;
  /** Stop the services and the image's CMD, and end what is writing to a file that the target replaces. */
  stop: boolean;
}

export interface ClearRequest extends SaveRequest, Pick<UndoRequest, "stop"> {
  /** The files that are to be replaced or removed, as byte strings. */
  paths: string[];
}

export interface RewriteRequest {
  /** The digest of the target that `undo` was given. */
  target: string;
}

export const saveMessage = z.discriminatedUnion("type", [
  /** A sign of life, for an object that does not ask for `AgentStatus.progress`. */
  z.object({ type: z.literal("progress") }),
  /** The chunks that went out for saves that were never committed. */
  z.object({ type: z.literal("unfinished"), sent: hashes }),
  z.object({
    type: z.literal("failed"),
    message: z.string().max(8192),
    /** Only if it failed while writers were paused, for this long. */
    pausedMs: z.number().min(0).optional(),
  }),
  z.object({
    type: z.literal("done"),
    /** Null when the tree equals the parent. */
    chunks: z.object({ manifest: hashes, data: hashes }).nullable(),
    filesRead: z.int().min(0),
    /** Nothing is running, so nothing can change until the next call. */
    quiet: z.boolean(),
    /** The platform has told the container to stop. */
    leaving: z.boolean(),
    leftOut: leftOut.optional(),
    /** For how long writers were paused. */
    pausedMs: z.number().min(0).optional(),
    /** Changes that a full scan found and the journal had not. They are in this version. */
    missed: z.int().min(0).optional(),
    /** How much was read of large files that keep changing: those that this save, or the one before, had read already. */
    rereadBytes: z.int().min(0).optional(),
    /** Only from `undo`: the data chunks that `rewrite` must bring, and the processes that were ended. */
    plan: restorePlan.extend({ ended: z.array(endedProcess).max(MOST_NAMED) }).optional(),
  }),
]);
export type SaveMessage = z.infer<typeof saveMessage>;
export type SaveDone = Extract<SaveMessage, { type: "done" }>;

export interface FreezeRequest {
  /** The room for variables that contexts which have not run since an earlier sleep have left. */
  variableBytes?: number;
}

/** What was running at a freeze, in words for an event. Agents of release 0.1.0 do not say. */
export const frozen = z.object({
  ended: names.optional(),
  /** Why a mount that works by copying could not send its last changes. */
  unsent: name.optional(),
});
export type Frozen = z.infer<typeof frozen>;

export interface LogRequest {
  of: { job: string } | { service: string };
  /** How much of the log the asker has had already. It gets at most the last `LIMITS.keptLogBytes` after that. */
  from: number;
  /** First wait this long for the process to end or, with `forOutput`, to print. */
  waitMs: number;
  forOutput?: boolean;
  /** Kill the job first. */
  cancel?: boolean;
}

/** A stretch of a process's output. Positions count the bytes of both streams since it began. */
export const log = z.object({
  start: z.int().min(0),
  end: z.int().min(0),
  pieces: z.array(z.tuple([z.enum(["stdout", "stderr"]), z.base64()])),
});
export type Log = z.infer<typeof log>;

/** A `Log` as JSON takes no more than this, even if each of its lines is a piece. */
export const LOG_JSON_BYTES = 2 * LIMITS.keptLogBytes;

export const logReply = z.object({
  /** Absent if the agent has no such process. */
  log: log.refine((each) => JSON.stringify(each).length <= LOG_JSON_BYTES + 100).optional(),
  outcome: outcome.optional(),
  /** It was still running at a freeze, so its exit code says nothing of its work. */
  frozen: z.boolean().optional(),
});
export type LogReply = z.infer<typeof logReply>;
