import type { RestoreRequest } from "../protocol/sync.ts";
import type { Incoming, Received } from "../store/transfer.ts";
import type { VersionInfo } from "../store/versions.ts";

type Frames = ReadableStream<Uint8Array>;

/** A store that a container is restored from and saved to: the sandbox's own, or a volume's in another object. */
export interface Vault {
  head(): Promise<VersionInfo | undefined>;
  /** The frames of a restore of one version, with only the data chunks in `only` if that is given. */
  send(number: number, request: Omit<RestoreRequest, "version">, only?: string[]): Promise<Frames>;
  receive(frames: Frames, incoming: Incoming): Promise<Received>;
}
