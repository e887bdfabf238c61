import type { TemplateInfo, VolumeInfo } from "../protocol/catalog.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import type { Version } from "../protocol/manifest.ts";
import type { Settings, SettingsPatch } from "../protocol/settings.ts";
import type { FaceSlot, LastingTokens } from "./host.ts";
import type { Origin } from "./machine.ts";
import type { Incoming, Received, Resumable, Vault, VersionInfo } from "./vault.ts";

/** A platform snapshot of a whole disk. */
export interface Snapshot {
  id: string;
  /** The `image` setting under which it was taken. */
  image: string | null;
  /** Absent in one that release 0.1.0 took, or that descends from such a one. */
  origin?: Origin;
  takenAt: number;
  expiresAt: number;
}

/** What a new sandbox or template takes over from an existing one. */
export interface Copy {
  settings: SettingsPatch;
  system?: Snapshot;
  /** A save's frames. Whoever gets them reads or cancels them, since their chunks are kept until then. */
  files?: Pick<Version, "roots" | "exclude"> & { frames: ReadableStream<Uint8Array> };
}

export interface Creation {
  settings: SettingsPatch;
  /** A template's name. */
  from?: string;
  /** For a fork. */
  copy?: Copy;
  idempotencyKey?: string;
  /** A hash of the request that came with that key. */
  requestDigest?: string;
  /** It is to wait in the warm pool. */
  pooled?: true;
  face?: FaceSlot;
  /** Kept for the class that hosts the core, which alone reads it. */
  host?: unknown;
}

/** A sandbox, as the face that made it sees it. */
export interface FaceView {
  info: SandboxInfo;
  facts: unknown;
  tokens: LastingTokens;
}

export interface SandboxPeer {
  /** Creates and starts. With `warm`, the Registry has handed out this ID from its pool. */
  create(creation: Creation, warm?: boolean): Promise<SandboxInfo>;
  createAsleep(creation: Creation): Promise<SandboxInfo>;
  createWarm(settings: SettingsPatch): Promise<void>;
  discardWarm(): Promise<void>;
  /** Says false if there is no sandbox to report. */
  reportNow(): Promise<boolean>;
  /** Nothing unless the sandbox was made through that face. */
  describeFor(face: string): Promise<FaceView | undefined>;
  keepFacts(slot: FaceSlot): Promise<void>;
  /** A fork that belongs to a face. */
  forkFor(slot: FaceSlot, settings: SettingsPatch): Promise<SandboxInfo>;
  /** The names in wrangler.toml. The sandbox need not exist. */
  images(): Promise<string[]>;
  /** Of a checkpoint, or of the present. */
  copy(checkpoint: string | undefined): Promise<Copy>;
  writesVolume(name: string): Promise<boolean>;
}

export interface TemplatePeer {
  create(sandbox: string, checkpoint: string | undefined): Promise<TemplateInfo>;
  info(): Promise<TemplateInfo>;
  copy(): Promise<Copy>;
  delete(): Promise<void>;
}

export interface VolumeWriter {
  objectId: string;
  sandboxId: string;
}

export interface VolumePeer extends Omit<Vault, "receive"> {
  create(): Promise<VolumeInfo>;
  info(): Promise<VolumeInfo>;
  head(toSave?: boolean): Promise<VersionInfo>;
  /** Takes the one lease for writing. It lasts for as long as the holder's `writesVolume` says so. */
  claim(writer: VolumeWriter): Promise<void>;
  receive(frames: ReadableStream<Uint8Array>, incoming: Incoming, objectId: string): Promise<Received | Resumable>;
  delete(): Promise<void>;
}

/** What stands for a sandbox's ID in a preview's host name, where the ID itself cannot. */
export interface AliasPeer {
  point(id: string): Promise<void>;
  resolve(): Promise<string | undefined>;
  clear(): Promise<void>;
}

/**
 * The other objects of a deployment. Calls carry plain data and byte streams. Every failure is a `SandloftError`.
 * OPERATION_INTERRUPTED is also that of the way there or back, after which the call may have taken effect.
 */
export interface Peers {
  sandbox(id: string, locationHint?: Settings["locationHint"]): SandboxPeer;
  /** It may be of another class than `sandbox` reaches. */
  sandboxByObjectId(objectId: string): SandboxPeer;
  /** The object that `sandbox(id)` reaches. */
  objectIdOf(id: string): string;
  template(name: string): TemplatePeer;
  volume(name: string): VolumePeer;
  alias(alias: string): AliasPeer;
}
