import { createHash } from "node:crypto";
import type { Frames } from "../contracts/vault.ts";
import { encodeText, streamOf } from "../protocol/bytes.ts";
import { hashOf } from "../protocol/codec.ts";
import type { ExportHeader, ExportMessage } from "../protocol/export-file.ts";
import { EXPORT_FORMAT, EXPORT_MAGIC } from "../protocol/export-file.ts";
import { chunkFrame, messageFrame } from "../protocol/frames.ts";
import type { Checkpoint } from "../protocol/history.ts";
import { damaged } from "../protocol/manifest.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { iso } from "../protocol/time.ts";
import { readChunks } from "./reading.ts";
import type { Store } from "./store.ts";

export interface Exported {
  header: Pick<ExportHeader, "kind" | "name" | "settings" | "services" | "leftOut">;
  recipe?: Recipe;
  /** The version that is to be the head, if there is one. */
  head: number | undefined;
  checkpoints: Checkpoint[];
}

/** A store as one file. Its versions are kept from this call until the stream has been read or cancelled. */
export function exportOf(store: Store, { header, recipe, head, checkpoints }: Exported): Frames {
  store.requireBucket();
  const named = Map.groupBy(checkpoints, ({ version }) => version);
  const numbers = [...new Set([...named.keys(), ...(head ? [head] : [])])].sort((a, b) => a - b);
  const digest = createHash("sha256");
  const say = (message: ExportHeader | ExportMessage): Uint8Array => {
    digest.update(JSON.stringify(message));
    return messageFrame(message);
  };

  async function* all(): AsyncGenerator<Uint8Array> {
    yield encodeText(EXPORT_MAGIC);
    yield say({ type: "header", format: EXPORT_FORMAT, ...header, exportedAt: iso(store.clock.now()) });
    if (recipe) yield say({ type: "recipe", recipe });
    // By row ID, since the hashes of a large history would not fit in memory.
    const sent = new Set<number | undefined>();
    const isNew = (hash: string): boolean => {
      const id = store.chunks.placeOf(hash)?.id;
      return id === undefined || sent.size < sent.add(id).size;
    };
    let previous = new Set<string>();
    for (const number of numbers) {
      const version = store.versions.get(number);
      const hashes = new Set([...version.data, ...version.manifest]);
      for await (const { hash, stored } of readChunks(store, [...hashes.difference(previous)].filter(isNew))) {
        if (hashOf(stored) !== hash) throw damaged(`chunk ${hash} does not match its name`);
        yield chunkFrame(hash, stored);
      }
      previous = hashes;
      yield say({ type: "version", ...version });
      for (const { version: _, ...checkpoint } of named.get(number) ?? [])
        yield say({ type: "checkpoint", ...checkpoint });
    }
    yield messageFrame({ type: "end", sha256: digest.digest("hex") } satisfies ExportMessage);
  }
  return streamOf(all(), store.keep(numbers));
}
