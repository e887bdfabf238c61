// What is stored of a sandbox: one row of JSON, in sections. Each section has one owner, which alone can write it.

import type { FaceSlot } from "../../contracts/host.ts";
import type { Origin } from "../../contracts/machine.ts";
import type { Creation, Life, Snapshot } from "../../contracts/peers.ts";
import type { SandboxInfo, State } from "../../protocol/control.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import type { Reading } from "./reading.ts";

export const RECORD_FORMAT = 2;

/** What holds for one start of a container. */
export interface Start {
  at: number;
  /** What its agent wants with every call. */
  token: string;
  /** It was made with the internet off, for a network policy. */
  sealed: boolean;
  /** What the class, or the caller of `start`, said of the internet. */
  internet: boolean;
  /** What its disk descends from. Absent until it has started, and if that is of release 0.1.0. */
  origin?: Origin;
  /** The run of its agent, once that is being given the files. From then on, a start that is cut short can go on. */
  run?: string;
  /** The system snapshot that it began from, if any, and which files were restored onto that. Absent after a rescue. */
  began?: { snapshot?: string; selection: string };
  /** Its disk was the head when it was opened, and the agent has yet to be told what that holds. */
  unread?: true;
  /** Its HTTP goes through the proxy, which cannot be undone. */
  proxied?: true;
  /** The same for the host of its mounts. */
  mounted?: true;
  /** Why a mount has failed, by its path. */
  mountErrors?: Record<string, string>;
  /** A digest of the settings, services and rules that it was last given. */
  setup?: string;
  /** The class's `onStart` has yet to succeed. */
  awaitsOnStart?: true;
}

/** Who or what wants a container stopped. */
export type Stopper = "caller" | "deadline" | "budget" | "platform" | "silence";

/** Where a sandbox is in its life. docs/architecture.md has the diagram. */
export type Phase =
  /** Files are being copied in. If that is cut short, the sandbox never was. */
  | { state: "creating" }
  | { state: "asleep"; exitCode?: number }
  | { state: "starting"; start: Start }
  | { state: "running"; start: Start }
  /** A version is being written over the disk, which meanwhile is no version at all. */
  | { state: "rewriting"; start: Start }
  /** The last save before a sleep. */
  | { state: "saving"; start: Start; reason: string; by: Stopper }
  /** The files are safe, and the container has yet to end. */
  | { state: "stopping"; start: Start; reason: string }
  | { state: "destroying" }
  /** The container is gone. The Registry has yet to hear of it, and then the storage is deleted. */
  | { state: "destroyed" };

export type RunState = Phase & { since: number };

/** A snapshot of a disk that could not be saved, and so the only copy of its changes. */
export interface Rescue extends Snapshot {
  /**
   * The stores that its disk is newer than, each with the head that it is newer than. The sandbox's own is under "",
   * and a volume under its name. Null stands for the head that the next start finds.
   */
  heads: Record<string, string | null>;
  /** What the agent calls the disk that it was given. Any other disk came back empty, and holds nothing of worth. */
  disk?: string;
  /** The agent was silent afterwards, so only the name of the disk can show that it had not restarted. */
  unconfirmed?: true;
}

export interface SaveState {
  /** When to save next. Absent while nothing can have changed. */
  dueAt?: number;
  failing?: { since: number; error: string };
  /** Since when a deadline or a budget has been trying to stop the container, and a save has stood in the way. */
  stopFailingSince?: number;
  /** When a destroy was last refused, since a volume could not be saved. */
  destroyRefusedAt?: number;
  /** Changes may have been lost, and no save has reported it. `refused`: a call has broken the news. */
  loss?: { refused?: true };
  collectAt?: number;
  /** When to try again to renew a snapshot. */
  renewNotBefore?: number;
  system?: Snapshot;
  /** The latest try to take one failed. */
  systemBehind?: true;
  rescue?: Rescue;
}

export interface ExposedPort {
  token: string;
  name?: string;
  hostHeader?: "public" | "localhost";
  /** The start of the container for which it was last exposed. */
  boot: number;
}

export interface Identity extends Pick<Creation, "idempotencyKey" | "requestDigest" | "pooled"> {
  createdAt: number;
  /** Tells this life of the ID from any other. */
  incarnation: string;
}

export interface Sections {
  /** `Configuration` owns these three. */
  identity: Identity;
  face: FaceSlot | undefined;
  host: unknown;
  /** `StoredSettings`: only what was set. The rest comes from the class and the defaults. */
  settings: SettingsPatch;
  /** `Run` owns these two. `starts` counts containers, and says where the latest was. */
  run: RunState;
  starts: { count: number; placementId?: string | null; location?: SandboxInfo["location"] };
  /** `Saves`. */
  saves: SaveState;
  /** `Activity`. `socketAt` is when a WebSocket was last opened. */
  activity: { lastAt: number; socketAt?: number };
  /** `Meter`. */
  meter: Reading;
  /** `Reporter`: when the Registry is next to hear from it, and the last event that it has heard of. */
  report: { dueAt?: number; eventSeq: number };
  /** `Tokens`. */
  signingKey: string;
  /** `Previews`. */
  ports: Record<number, ExposedPort>;
}

export type SandboxRecord = Readonly<Sections & { format: typeof RECORD_FORMAT; id: string; tenant?: string }>;

const SHOWN_AS: Record<Phase["state"], State> = {
  creating: "asleep",
  asleep: "asleep",
  starting: "starting",
  running: "running",
  rewriting: "running",
  saving: "stopping",
  stopping: "stopping",
  destroying: "stopping",
  destroyed: "asleep",
};

/** The state as callers and the Registry know it. All but "asleep" have a container, and are billed. */
export function shownState({ state }: Phase): State {
  return SHOWN_AS[state];
}

export function lifeOf({ id, identity }: SandboxRecord): Life {
  return { id, incarnation: identity.incarnation };
}

export function startOf(record: SandboxRecord | undefined): Start | undefined {
  return record && "start" in record.run ? record.run.start : undefined;
}

/** The key of the sandbox's own store in `Rescue.heads`. No volume has that name. */
export const OWN_STORE = "";

/** Names a head. The time tells a volume from a later one of the same name. */
export function stampOf(head: { number: number; createdAt: number } | undefined): string {
  return head ? `${head.number}@${head.createdAt}` : "none";
}
