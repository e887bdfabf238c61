import type { Pack, Packed } from "../contracts/packs.ts";
import type { Frames, Incoming, Received, Resumable } from "../contracts/vault.ts";
import { batched, streamOf } from "../protocol/bytes.ts";
import type { Chunk } from "../protocol/codec.ts";
import { failedWith, interrupted, SandloftError } from "../protocol/errors.ts";
import { chunkFrame, messageFrame, readFrames } from "../protocol/frames.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import type { Version } from "../protocol/manifest.ts";
import { misbehaved } from "../protocol/reply.ts";
import { type SaveMessage, saveMessage } from "../protocol/sync.ts";
import { Allowance, makeRoom } from "./quota.ts";
import { locate, readChunks } from "./reading.ts";
import type { Store } from "./store.ts";

/** Written rows stay in memory until they are durable, so wait for that every so often. */
export const UNSYNCED_BYTES = 8 * MiB;
/** More than one a second for the longest that a save may take. */
const MOST_SIGNS_OF_LIFE = 10_000;

/** For a save that failed while it had writers paused: for how long. */
export function pauseOf(error: unknown): number | undefined {
  const pausedMs = failedWith(error, "SAVE_FAILED") ? error.context?.pausedMs : undefined;
  return typeof pausedMs === "number" ? pausedMs : undefined;
}

/** Stores the chunks of a save and then, in one step, its version. Anything less leaves only garbage. */
export async function receive(
  store: Store,
  source: AsyncIterable<Uint8Array>,
  incoming: Incoming,
): Promise<Received | Resumable> {
  const { roots, exclude, parent, quota, mayPassQuota = false, checked = false } = incoming;
  const allowance = new Allowance(store, quota, mayPassQuota);
  const { savesBegun } = store;
  const pin = store.pin();
  let [uploadedBytes, syncedBytes, chunks, signs] = [0, 0, 0, 0];
  try {
    for (const { hash, size } of store.chunks.placesOf(incoming.stored ?? []).values()) {
      pin.add(hash);
      allowance.count(size);
    }
    for await (const frame of readFrames(source)) {
      if (frame.kind === "chunk") {
        if (++chunks > LIMITS.versionChunks) throw misbehaved(`made a save of over ${LIMITS.versionChunks} chunks`);
        pin.add(frame.hash);
        store.put(frame, (size) => allowance.admitChunk(size));
        uploadedBytes += frame.stored.length;
        if (uploadedBytes - syncedBytes < UNSYNCED_BYTES) continue;
        syncedBytes = uploadedBytes;
        await store.settle();
        continue;
      }
      const message = saveMessage.safeParse(frame.message).data;
      if (!message) throw misbehaved("sent a message that is malformed or too long");
      if (message.type === "progress" && ++signs > MOST_SIGNS_OF_LIFE) throw misbehaved("made a save that has no end");
      if (message.type === "progress") continue;
      if (message.type === "unfinished") return { stored: message.sent.filter((hash) => store.chunks.has(hash)) };
      if (message.type === "failed") {
        const { pausedMs } = message;
        throw new SandloftError(
          "SAVE_FAILED",
          `The save failed: ${message.message}`,
          pausedMs === undefined ? undefined : { pausedMs },
        );
      }
      const { type: _, chunks: lists, ...report } = message;
      if (lists) {
        const version = { roots, exclude, ...lists };
        if (!checked) await store.study(version);
        if (store.savesBegun !== savesBegun) throw interrupted("A later save took this one's place");
        allowance.admitVersion(version);
        store.commit(version, parent, checked);
        pin.release();
        if (!mayPassQuota) makeRoom(store, quota);
        await store.db.sync();
      }
      return { ...report, changed: lists !== null, uploadedBytes };
    }
    throw misbehaved("ended its save before it was complete");
  } finally {
    pin.release();
  }
}

/** Frames of some of a version's chunks, read from the store one at a time as the stream is read, between optional messages. `made` are chunks that are in no store. */
export function send(
  store: Store,
  version: Version,
  frames: { first?: unknown; made?: Chunk[]; chunks: string[]; last?: unknown },
): ReadableStream<Uint8Array> {
  store.requireBucket();
  const pin = store.pin(version);
  async function* all(): AsyncGenerator<Uint8Array> {
    if (frames.first) yield messageFrame(frames.first);
    for (const { hash, stored } of frames.made ?? []) yield chunkFrame(hash, stored);
    for await (const { hash, stored } of readChunks(store, frames.chunks)) yield chunkFrame(hash, stored);
    if (frames.last) yield messageFrame(frames.last);
  }
  return streamOf(batched(all()), pin.release);
}

/** A version's data chunks, or those of them that are in `only`. The agent may ask for anything. */
export function dataOf({ data }: Version, only?: string[]): string[] {
  const wanted = only && new Set(only);
  return wanted ? data.filter((hash) => wanted.has(hash)) : data;
}

/** A version for another store: the chunks that are in packs by their places, and the rest as a save that `receive` takes. */
export function sendAsSave(store: Store, version: Version): { frames: Frames; packed: Packed | undefined } {
  const { manifest, data } = version;
  const moved = locate(store, data);
  const all = store.packs.all();
  const indexes = new Map([...new Set(moved.map(({ pack }) => pack))].map((id, index) => [id, index]));
  const packed: Packed = {
    packs: [...indexes.keys()].map((id) => all.get(id as number) as Pack),
    chunks: moved.map(({ hash, pack, offset, size }) => [hash, indexes.get(pack) as number, offset, size]),
  };
  const referred = new Set(moved.map(({ hash }) => hash));
  const last: SaveMessage = { type: "done", chunks: { manifest, data }, filesRead: 0, quiet: true, leaving: false };
  const frames = send(store, version, { chunks: [...manifest, ...data.filter((hash) => !referred.has(hash))], last });
  return { frames, packed: moved.length > 0 ? packed : undefined };
}
