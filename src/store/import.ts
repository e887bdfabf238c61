// Reads an export, which may be damaged, cut short, or made to do harm.

import type { Hash } from "node:crypto";
import { createHash } from "node:crypto";
import { decodeChunk } from "../protocol/codec.ts";
import { failedWith, SandloftError } from "../protocol/errors.ts";
import type { ExportHeader, ExportMessage } from "../protocol/export-file.ts";
import { exportMessage } from "../protocol/export-file.ts";
import { brokenExport, checkedPart, invalidExport, openExport } from "../protocol/export-reader.ts";
import type { Frame } from "../protocol/frames.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Recipe } from "../protocol/recipe.ts";
import { CAPACITY, SLACK_BYTES } from "./quota.ts";
import type { Store } from "./store.ts";
import { UNSYNCED_BYTES } from "./transfer.ts";

const MOST_VERSIONS = LIMITS.checkpoints + LIMITS.automaticCheckpoints + 1;

/** One export, whose header has been read. */
export class Import {
  /** Set by `into`, for a template that has one. */
  recipe: Recipe | undefined;

  private constructor(
    readonly header: ExportHeader,
    private readonly frames: AsyncIterable<Frame>,
    private readonly digest: Hash,
  ) {}

  static async open(source: AsyncIterable<Uint8Array>, kind: ExportHeader["kind"]): Promise<Import> {
    const { header, json, frames } = await openExport(source);
    if (header.kind !== kind) throw invalidExport(`holds a ${header.kind}, and not a ${kind}`);
    return new Import(header, frames, createHash("sha256").update(json));
  }

  /** Fills an empty store, which is of no use unless this succeeds. */
  async into(store: Store, quota: number, signal?: AbortSignal): Promise<void> {
    try {
      await this.#fill(store, quota, signal);
    } catch (error) {
      throw failedWith(error, "STORE_DAMAGED", "CHECKPOINT_EXISTS", "LIMIT_EXCEEDED")
        ? brokenExport(error.message)
        : error;
    }
  }

  async #fill(store: Store, quota: number, signal: AbortSignal | undefined): Promise<void> {
    const admit = (size: number): void => {
      if (store.storedBytes + size <= quota + SLACK_BYTES && store.localBytes + size <= CAPACITY) return;
      throw new SandloftError(
        "QUOTA_EXCEEDED",
        `The file holds more than the quota of ${quota} bytes. Nothing was created.`,
      );
    };
    let [unsyncedBytes, unnamed, ended] = [0, 0, false];
    for await (const frame of this.frames) {
      signal?.throwIfAborted();
      if (ended) throw brokenExport("it goes on after its end");
      if (frame.kind === "chunk") {
        if (++unnamed > LIMITS.versionChunks) throw brokenExport("it has chunks that no version names");
        decodeChunk(frame);
        store.put(frame, admit);
        unsyncedBytes += frame.stored.length;
      } else {
        const message = checkedPart(exportMessage, frame.message);
        ended = message.type === "end";
        if (message.type !== "end") this.digest.update(frame.json);
        else if (message.sha256 !== this.digest.digest("hex")) throw brokenExport("it does not match its checksum");
        if (message.type === "version") unnamed = 0;
        admit(frame.json.length / 2);
        await this.#take(store, message);
        unsyncedBytes += frame.json.length;
      }
      if (unsyncedBytes < UNSYNCED_BYTES) continue;
      unsyncedBytes = 0;
      await store.settle();
    }
    if (!ended) throw brokenExport("its end is missing");
  }

  async #take(store: Store, message: ExportMessage): Promise<void> {
    const { head } = store.versions;
    if (message.type === "recipe") this.recipe = message.recipe;
    else if (message.type === "version") {
      if (head?.number === MOST_VERSIONS) throw brokenExport(`it has over ${MOST_VERSIONS} versions`);
      await store.study(message);
      store.commit(message, head?.digest ?? null);
    } else if (message.type === "checkpoint") {
      if (!head || this.header.kind !== "sandbox") throw brokenExport("it has a checkpoint out of place");
      store.checkpoints.adopt({ ...message, version: head.number });
    }
  }
}
