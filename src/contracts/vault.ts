import type { Version } from "../protocol/manifest.ts";
import type { RestoreRequest, SaveDone } from "../protocol/sync.ts";

export interface VersionInfo {
  number: number;
  createdAt: number;
  digest: string;
}

export interface Incoming extends Pick<Version, "roots" | "exclude"> {
  parent: string | null;
  quota: number;
  /** Chunks that an earlier try left, on which this one builds. */
  stored?: string[];
  /** For the undo of a restore, which must work however full the store is. Nothing gives way to it. */
  mayPassQuota?: boolean;
  /** It comes from another store, which has checked its manifest. */
  checked?: boolean;
}

export type Received = Omit<SaveDone, "type" | "chunks"> & {
  changed: boolean;
  uploadedBytes: number;
};

/** The agent has a save to resume, and the store has these of its chunks. Nothing has changed. */
export interface Resumable {
  stored: string[];
}

export type Frames = ReadableStream<Uint8Array>;

/**
 * A store that a container is restored from and saved to: the sandbox's own, or a volume's in another object.
 * Only plain data and byte streams pass, so that it can be reached by RPC. A `receive` that fails leaves the head
 * as it was, unless the failure is OPERATION_INTERRUPTED, which leaves that open.
 */
export interface Vault {
  /** With `toSave`, no `receive` that is under way will move it any more. */
  head(toSave?: boolean): Promise<VersionInfo | undefined>;
  /** The frames of a restore of one version, with only the data chunks in `only` if that is given. */
  send(number: number, request: Omit<RestoreRequest, "version">, only?: string[]): Promise<Frames>;
  receive(frames: Frames, incoming: Incoming): Promise<Received | Resumable>;
}
