import { piecesIn } from "../protocol/bytes.ts";
import type { Version } from "../protocol/manifest.ts";
import type { RestoreRequest } from "../protocol/sync.ts";
import type { Store } from "./store.ts";
import { dataOf, type Incoming, type Received, receive, send } from "./transfer.ts";
import type { VersionInfo } from "./versions.ts";

export type Frames = ReadableStream<Uint8Array>;

/**
 * A store that a container is restored from and saved to: the sandbox's own, or a volume's in another object.
 * Only plain data and byte streams pass, so that it can be reached by RPC.
 */
export interface Vault {
  head(): Promise<VersionInfo | undefined>;
  /** The frames of a restore of one version, with only the data chunks in `only` if that is given. */
  send(number: number, request: Omit<RestoreRequest, "version">, only?: string[]): Promise<Frames>;
  receive(frames: Frames, incoming: Incoming): Promise<Received>;
}

export interface Reading {
  /** How to read a stream, for a runtime that has a quicker way than the standard one. */
  pieces?(frames: Frames): AsyncIterable<Uint8Array>;
  /** Called when bytes have moved, or the agent has shown that it is getting on. */
  onProgress?(): void;
}

export function localVault(store: Store, { pieces = piecesIn, onProgress }: Reading = {}): Vault {
  async function* counted(frames: Frames): AsyncGenerator<Uint8Array> {
    for await (const piece of pieces(frames)) {
      onProgress?.();
      yield piece;
    }
  }
  return {
    head: async () => store.versions.head,
    async send(number, request, only) {
      const version = store.versions.get(number);
      const first: RestoreRequest = { ...request, version };
      return send(store, version, { first, chunks: [...version.manifest, ...dataOf(version, only)] }, onProgress);
    },
    receive: (frames, incoming) => receive(store, counted(frames), incoming),
  };
}

/** Every volume calls its one directory this, wherever a sandbox attaches it. */
export const EMPTY_VOLUME: Version = { roots: ["/volume"], exclude: [], manifest: [], data: [] };
