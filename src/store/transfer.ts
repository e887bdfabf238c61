import { streamOf } from "../protocol/bytes.ts";
import { SandloftError } from "../protocol/errors.ts";
import { chunkFrame, messageFrame, readFrames } from "../protocol/frames.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import type { Version } from "../protocol/manifest.ts";
import { type SaveDone, type SaveMessage, saveMessage } from "../protocol/sync.ts";
import { Allowance, makeRoom } from "./quota.ts";
import type { Store } from "./store.ts";

/** Written rows stay in memory until they are durable, so wait for that every so often. */
const UNSYNCED_BYTES = 8 * MiB;

export interface Incoming extends Pick<Version, "roots" | "exclude"> {
  parent: string | null;
  quota: number;
  /** For the undo of a restore, which must work however full the store is. Nothing gives way to it. */
  mayPassQuota?: boolean;
}

export type Received = Omit<SaveDone, "type" | "chunks"> & {
  changed: boolean;
  uploadedBytes: number;
};

export function misbehaved(problem: string): SandloftError {
  return new SandloftError("AGENT_MISBEHAVED", `The container's ${problem}.`);
}

/** Stores the chunks of a save and then, in one step, its version. Anything less leaves only garbage. */
export async function receive(store: Store, source: AsyncIterable<Uint8Array>, incoming: Incoming): Promise<Received> {
  const { roots, exclude, parent, quota, mayPassQuota = false } = incoming;
  const allowance = new Allowance(store, quota, mayPassQuota);
  const pin = store.pin();
  let [uploadedBytes, syncedBytes, chunks] = [0, 0, 0];
  try {
    for await (const frame of readFrames(source)) {
      if (frame.kind === "chunk") {
        if (++chunks > LIMITS.versionChunks) throw misbehaved(`save has over ${LIMITS.versionChunks} chunks`);
        pin.add(frame.hash);
        store.put(frame, (size) => allowance.admitChunk(size));
        uploadedBytes += frame.stored.length;
        if (uploadedBytes - syncedBytes < UNSYNCED_BYTES) continue;
        syncedBytes = uploadedBytes;
        await store.db.sync();
        continue;
      }
      const message = saveMessage.safeParse(frame.message).data;
      if (!message) throw misbehaved("save holds a message that is malformed or too long");
      if (message.type === "progress") continue;
      if (message.type === "failed") throw new SandloftError("SAVE_FAILED", `The save failed: ${message.message}`);
      const { type: _, chunks: lists, ...report } = message;
      if (lists) {
        const version = { roots, exclude, ...lists };
        await store.study(version);
        allowance.admitVersion(version);
        store.commit(version, parent);
        pin.release();
        if (!mayPassQuota) makeRoom(store, quota);
        await store.db.sync();
      }
      return { ...report, changed: lists !== null, uploadedBytes };
    }
    throw misbehaved("save ended before it was complete");
  } finally {
    pin.release();
  }
}

/** Frames of some of a version's chunks, read from the store one at a time as the stream is read, between optional messages. */
export function send(
  store: Store,
  version: Version,
  frames: { first?: unknown; chunks: string[]; last?: unknown },
  onProgress?: () => void,
): ReadableStream<Uint8Array> {
  const pin = store.pin(version);
  async function* all(): AsyncGenerator<Uint8Array> {
    if (frames.first) yield messageFrame(frames.first);
    for (const hash of frames.chunks) {
      onProgress?.();
      yield chunkFrame(hash, store.chunks.get(hash).stored);
    }
    if (frames.last) yield messageFrame(frames.last);
  }
  return streamOf(all(), pin.release);
}

/** A version's data chunks, or those of them that are in `only`. The agent may ask for anything. */
export function dataOf({ data }: Version, only?: string[]): string[] {
  const wanted = only && new Set(only);
  return wanted ? data.filter((hash) => wanted.has(hash)) : data;
}

/** A version as a save that `receive` takes, for copying it to another store. */
export function sendAsSave(store: Store, version: Version): ReadableStream<Uint8Array> {
  const { manifest, data } = version;
  const last: SaveMessage = { type: "done", chunks: { manifest, data }, filesRead: 0, quiet: true, leaving: false };
  return send(store, version, { chunks: [...manifest, ...data], last });
}
