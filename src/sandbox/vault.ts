import { piecesOf } from "../platform/streams.ts";
import type { Version } from "../protocol/manifest.ts";
import type { RestoreRequest } from "../protocol/sync.ts";
import type { Store } from "../store/store.ts";
import { type Incoming, type Received, receive, send } from "../store/transfer.ts";
import type { VersionInfo } from "../store/versions.ts";

type Frames = ReadableStream<Uint8Array>;

/** A store that a container is restored from and saved to: the sandbox's own, or a volume's in another object. */
export interface Vault {
  head(): Promise<VersionInfo | undefined>;
  /** The frames of a restore of one version, with only the data chunks in `only` if that is given. */
  send(number: number, request: Omit<RestoreRequest, "version">, only?: string[]): Promise<Frames>;
  receive(frames: Frames, incoming: Incoming): Promise<Received>;
}

export function localVault(store: Store, signal?: AbortSignal, onProgress?: () => void): Vault {
  return {
    head: async () => store.versions.head,
    async send(number, request, only) {
      const version = store.versions.get(number);
      const wanted = new Set(only ?? version.data);
      const data = version.data.filter((hash) => wanted.has(hash));
      const first: RestoreRequest = { ...request, version };
      return send(store, version, { first, data }, onProgress);
    },
    receive: (frames, incoming) => receive(store, piecesOf(frames, signal, onProgress), incoming),
  };
}

/** Every volume calls its one directory this, wherever a sandbox attaches it. */
export const EMPTY_VOLUME: Version = { roots: ["/volume"], exclude: [], manifest: [], data: [] };
