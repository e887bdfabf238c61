import type { Bodies } from "../contracts/bodies.ts";
import type { Vault } from "../contracts/vault.ts";
import type { RestoreRequest } from "../protocol/sync.ts";
import type { Store } from "../store/store.ts";
import { receive, send } from "../store/transfer.ts";

export function localVault(store: Store, bodies: Bodies, signal?: AbortSignal): Vault {
  return {
    head: async () => store.versions.head,
    async send(number, request, only) {
      const version = store.versions.get(number);
      const wanted = new Set(only ?? version.data);
      const data = version.data.filter((hash) => wanted.has(hash));
      const first: RestoreRequest = { ...request, version };
      return send(store, version, { first, data });
    },
    receive: (frames, incoming) => receive(store, bodies.piecesOf(frames, signal), incoming),
  };
}
