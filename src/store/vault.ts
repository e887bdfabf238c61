import type { Frames, Vault } from "../contracts/vault.ts";
import { piecesIn } from "../protocol/bytes.ts";
import type { Version } from "../protocol/manifest.ts";
import type { RestoreRequest } from "../protocol/sync.ts";
import type { Store } from "./store.ts";
import { dataOf, receive, send } from "./transfer.ts";

/** `pieces` reads a stream, for a runtime that has a quicker way than the standard one. */
export function localVault(store: Store, pieces: (frames: Frames) => AsyncIterable<Uint8Array> = piecesIn): Vault {
  return {
    head: async (toSave) => (toSave ? store.beginSave() : store.versions.head),
    async send(number, request, only) {
      const version = store.versions.get(number);
      const first: RestoreRequest = { ...request, version };
      return send(store, version, { first, chunks: [...version.manifest, ...dataOf(version, only)] });
    },
    receive: (frames, incoming) => receive(store, pieces(frames), incoming),
  };
}

/** Every volume calls its one directory this, wherever a sandbox attaches it. */
export const EMPTY_VOLUME: Version = { roots: ["/volume"], exclude: [], manifest: [], data: [] };
