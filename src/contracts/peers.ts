import type { AuditEntry, Destroyed } from "../protocol/audit.ts";
import type { catalogOperations, TemplateInfo, VolumeInfo } from "../protocol/catalog.ts";
import type { SandboxInfo } from "../protocol/control.ts";
import type { ImportPart } from "../protocol/export.ts";
import type { Version } from "../protocol/manifest.ts";
import type { KeyScope, Output } from "../protocol/operation.ts";
import type { Operations } from "../protocol/operations.ts";
import type { Recipe } from "../protocol/recipe.ts";
import type { ServiceSpec } from "../protocol/services.ts";
import type { Settings, SettingsPatch } from "../protocol/settings.ts";
import type { Caller } from "../protocol/tokens.ts";
import type { FaceSlot, LastingTokens } from "./host.ts";
import type { Origin } from "./machine.ts";
import type { HoldersPeer, Packed } from "./packs.ts";
import type { Frames, Incoming, Received, Resumable, Vault, VersionInfo } from "./vault.ts";

/** A platform snapshot of a whole disk. */
export interface Snapshot {
  id: string;
  /** The `image` setting under which it was taken. */
  image: string | null;
  /** Absent in one that release 0.1.0 took, or that descends from such a one. */
  origin?: Origin;
  takenAt: number;
  expiresAt: number;
  /** Present if its persisted directories are known to be a saved version. `disk` is what the agent calls that disk. */
  holds?: { digest: string; skip: string[]; disk: string };
  /** The template that promised it. Present until a container has started from it. */
  template?: { name: string; createdAt: number };
}

/** What a new sandbox or template takes over from an existing one. */
export interface Copy {
  settings: SettingsPatch;
  system?: Snapshot;
  /** The latest snapshot failed, so `system` lacks what was installed since. */
  systemBehind?: true;
  /** A recipe set its variables, so a sandbox's own are added to them. */
  fromRecipe?: true;
  services?: ServiceSpec[];
  /** A save's frames. Whoever gets them reads or cancels them, since their chunks are kept until then. */
  files?: Pick<Version, "roots" | "exclude"> & { frames: Frames; packed?: Packed };
}

/** One sandbox, from its create to its destroy. */
export interface Life {
  id: string;
  incarnation: string;
}

/** What a sandbox has merged of one life of a fork, by the fork's version numbers. */
export interface Merged {
  incarnation: string;
  /** The latest whose changes its present files hold, if any. */
  base: number | undefined;
  /** The latest few, those that were undone included. */
  versions: number[];
}

/** A fork's present files, and those from which its changes count. */
export interface Offer {
  incarnation: string;
  number: number;
  /** Absent if it has never had any files. */
  version: Version | undefined;
  base: Version | undefined;
  /** Where its volumes are. */
  skip: string[];
  lostChanges?: boolean;
}

export interface Creation {
  settings: SettingsPatch;
  /** A template's name. */
  from?: string;
  /** Do without its system. */
  filesOnly?: boolean;
  /** In place of the copy's. */
  services?: ServiceSpec[];
  /** For a fork. */
  copy?: Copy;
  forkOf?: Life;
  /** Who asked, for the audit trail. */
  by?: Caller;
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
  /** Its tenant is being deleted. Nothing stands in the way, not even a volume that cannot be saved. */
  evict(): Promise<void>;
  /** Says false if there is no sandbox to report. */
  reportNow(): Promise<boolean>;
  /** Nothing unless the sandbox was made through that face. */
  describeFor(face: string): Promise<FaceView | undefined>;
  keepFacts(slot: FaceSlot): Promise<void>;
  /** A fork that belongs to a face. */
  forkFor(slot: FaceSlot, settings: SettingsPatch, by?: Caller): Promise<SandboxInfo>;
  /** The names in wrangler.toml. The sandbox need not exist. */
  images(): Promise<string[]>;
  /** Of a checkpoint, or of the present. */
  copy(checkpoint: string | undefined): Promise<Copy>;
  /** Saves, and keeps that version for a merge into `source`. It throws NOT_A_FORK for any other sandbox. */
  offer(source: Life, merged: Merged | undefined): Promise<Offer>;
  /** Frames of chunks of the versions that it has offered. */
  lend(source: Life, chunks: string[]): Promise<Frames>;
  /** The next offer says the same, so this only keeps "base" up to date. */
  noteMerged(source: Life, merged: Merged): Promise<void>;
  /** One of its operations, as a caller with the API key would ask for it. */
  perform(
    name: keyof Operations,
    input: object,
    options: { body?: Uint8Array | string; headers?: Record<string, string> },
  ): Promise<Response>;
  writesVolume(name: string): Promise<boolean>;
}

/** What moves as an export. */
export interface Exportable<Info> {
  export(): Promise<Frames>;
  /** Nothing until the last part. */
  import(part: ImportPart, body: Frames): Promise<Info | undefined>;
}

export interface TemplatePeer extends Exportable<TemplateInfo> {
  create(sandbox: string, checkpoint: string | undefined, keepNetwork?: boolean): Promise<TemplateInfo>;
  /** Begins a build, unless one would change nothing. With no recipe, of the stored one. */
  build(recipe: Recipe | undefined, rebuild: boolean): Promise<TemplateInfo>;
  info(): Promise<TemplateInfo>;
  logs(): Promise<Output<typeof catalogOperations.templateLogs>>;
  /** As server-sent events. */
  followLogs(): Promise<ReadableStream<Uint8Array>>;
  /** It waits for a build if it has no version that gives all that it promised, unless the system is not wanted. */
  copy(filesOnly?: boolean): Promise<Copy>;
  /** The same, for a sandbox that has proof that the snapshot of an earlier copy is gone. */
  copyAnew(gone: Snapshot): Promise<Copy>;
  share(shared: boolean): Promise<TemplateInfo>;
  /** What a tenant gets of the operator's template. Unless it is shared, there is no such template. */
  sharedInfo(): Promise<TemplateInfo>;
  sharedCopy(filesOnly?: boolean, gone?: Snapshot): Promise<Copy>;
  delete(): Promise<void>;
}

export interface VolumeWriter {
  objectId: string;
  sandboxId: string;
}

export interface VolumePeer extends Omit<Vault, "receive">, Exportable<VolumeInfo> {
  create(): Promise<VolumeInfo>;
  info(): Promise<VolumeInfo>;
  head(toSave?: boolean): Promise<VersionInfo>;
  /** Takes the one lease for writing. It lasts for as long as the holder's `writesVolume` says so. */
  claim(writer: VolumeWriter): Promise<void>;
  receive(frames: ReadableStream<Uint8Array>, incoming: Incoming, objectId: string): Promise<Received | Resumable>;
  delete(): Promise<void>;
}

/** What a tenant's key allows. */
export interface Grant {
  tenant: string;
  keyId: string;
  scopes: KeyScope[];
  expires?: number;
}

/** One key's object, so that checking a key asks no object that others wait for. */
export interface KeyPeer {
  put(grant: Grant): Promise<void>;
  get(): Promise<Grant | undefined>;
  clear(): Promise<void>;
}

/** Each call may be repeated. */
export interface AuditPeer {
  /** An entry replaces an earlier one of the same `id`. */
  append(entries: (AuditEntry & { id: string })[], destroyed?: Destroyed): Promise<void>;
  /** Deletes some of a tenant's entries, and says whether that was all. */
  forget(tenant: string): Promise<boolean>;
}

export interface CatalogPeer {
  /** Asks each template and volume for its info. */
  visitAll(): Promise<void>;
  /** The names of the shared templates after `cursor`, a page at a time. */
  sharedNames(cursor: string): Promise<string[]>;
  /** Deletes every template and volume, and then the list. */
  removeAll(): Promise<void>;
  /** A face's own facts, by key. */
  note(key: string): Promise<unknown>;
  /** Without the prefix. */
  notes(prefix: string): Promise<[string, unknown][]>;
  /** All or none. Undefined deletes one. */
  writeNotes(changes: Record<string, unknown>): Promise<void>;
  /** With a key that goes when the tenant does. */
  sign(text: string): Promise<string>;
  isSigned(text: string, signature: string): Promise<boolean>;
}

/** What stands for a sandbox's object name in a preview's host name, where that cannot itself. */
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
  /** The same, with the names of another tenant, or of the operator. */
  of(tenant: string | undefined): Peers;
  sandbox(id: string, locationHint?: Settings["locationHint"]): SandboxPeer;
  /** It may be of another class than `sandbox` reaches. */
  sandboxByObjectId(objectId: string): SandboxPeer;
  /** The object that `sandbox(id)` reaches. */
  objectIdOf(id: string): string;
  template(name: string): TemplatePeer;
  volume(name: string): VolumePeer;
  alias(alias: string): AliasPeer;
  holders(): HoldersPeer;
  catalog(): CatalogPeer;
  /** By the key's hash. Aliases, the holders, keys and the audit trail are the same for every tenant. */
  key(hash: string): KeyPeer;
  audit(): AuditPeer;
}
