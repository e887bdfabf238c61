import type { Packed } from "../contracts/packs.ts";
import { streamOf } from "../protocol/bytes.ts";
import { ignoring, interrupted, messageOf } from "../protocol/errors.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import { Lock } from "../protocol/lock.ts";
import type { Version } from "../protocol/manifest.ts";
import { earliest } from "../protocol/time.ts";
import { within } from "../protocol/waiting.ts";
import type { Pin, Place } from "./chunks.ts";
import { prefixOf } from "./chunks.ts";
import type { ChunkSource } from "./reading.ts";
import { readChunks } from "./reading.ts";

const PUT_MS = 10 * 60_000;
const RETRY_MS = 60_000;
/** A wake takes a request for each pack, so this many small ones are made into one. */
const SMALL_PACKS = { under: 8 * MiB, most: 16 };

/** As much of a store as moving takes. */
interface Movable extends ChunkSource {
  readonly headVersion: Version | undefined;
  manifestPrefixes(): Set<number>;
  pin(): Pin;
}

function sizeOf(chunks: { size: number }[]): number {
  return chunks.reduce((sum, { size }) => sum + size, 0);
}

function inBatches(chunks: Place[]): Place[][] {
  const batches: Place[][] = [];
  let room = 0;
  for (const chunk of chunks) {
    if (chunk.size > room) {
      batches.push([]);
      room = LIMITS.packBytes;
    }
    batches.at(-1)?.push(chunk);
    room -= chunk.size;
  }
  return batches;
}

/**
 * Moves a store's data chunks into packs, and gives up the packs that it no longer needs. A pack is held, then written,
 * then recorded, so a crash leaves garbage and never a gap.
 */
export class Mover {
  readonly #lock = new Lock();
  /** Goes up with each request, so that a run can tell whether one came meanwhile. */
  #requests = 0;
  #notBefore = 0;

  constructor(private readonly store: Movable) {}

  /** When to `run`. */
  get dueAt(): number | undefined {
    const { hasBucket, state, signal } = this.store.packs;
    const at = hasBucket && !signal.aborted ? earliest(state.moveAt, state.declareAt) : undefined;
    return at === undefined ? undefined : Math.max(at, this.#notBefore);
  }

  /** Chunks have been added or collected. It is noted without a bucket too, for the day that there is one. */
  moveBy(at: number): void {
    const { chunks, packs } = this.store;
    if (chunks.bytes < LIMITS.leastPackBytes && packs.state.holder === undefined) return;
    this.#requests++;
    packs.change({ moveAt: earliest(packs.state.moveAt, at) });
  }

  /** It never throws. While the bucket fails, the chunks stay where they are. */
  async run(): Promise<void> {
    const { packs, clock } = this.store;
    await this.#attempt(async () => {
      const requests = this.#requests;
      await this.#pack(this.#unmoved(), LIMITS.leastPackBytes);
      await this.#rewrite();
      const live = this.store.chunks.liveBytes();
      for (const id of packs.all().keys()) if (!live.has(id)) packs.delete(id);
      if ((packs.state.declareAt ?? Number.POSITIVE_INFINITY) <= clock.now()) await packs.declare();
      if (requests === this.#requests) packs.change({ moveAt: undefined });
    });
  }

  /** Moves a version's data now, if more than `leastBytes` of it has not moved. Likewise, it never throws. */
  async flush({ data }: Version, leastBytes: number): Promise<void> {
    const unmoved = (): Place[] => {
      const wanted = new Set(data);
      return this.#unmoved().filter(({ hash }) => wanted.has(hash));
    };
    const { chunks } = this.store;
    if (chunks.bytes - chunks.movedBytes <= leastBytes || sizeOf(unmoved()) <= leastBytes) return;
    await this.#attempt(() => this.#pack(unmoved(), leastBytes));
  }

  /** Moves one pack's worth, to make room for a transfer that is under way. Likewise, it never throws. */
  spill(): Promise<void> {
    return this.#attempt(() => this.#pack(inBatches(this.#unmoved())[0] ?? [], LIMITS.packBytes / 2));
  }

  /** Holds another store's packs, and then refers to these chunks in them. Pin the chunks first. */
  share({ packs: wanted, chunks: placed }: Packed): Promise<void> {
    const { chunks, packs } = this.store;
    return this.#lock.run(async () => {
      const { refused } = await packs.declare({ packs: wanted });
      if (wanted.some(({ key }) => refused.includes(key))) throw interrupted("The source of the copy was deleted");
      const known = new Map(Array.from(packs.all(), ([id, { key }]) => [key, id]));
      const ids = wanted.map((pack) => known.get(pack.key) ?? packs.add(pack));
      chunks.refer(placed.map(([hash, pack, offset, size]) => ({ hash, size, pack: ids[pack] as number, offset })));
    });
  }

  async #attempt(work: () => Promise<void>): Promise<void> {
    const { packs, clock } = this.store;
    await this.#lock.run(async () => {
      if (!packs.hasBucket || packs.signal.aborted || clock.now() < this.#notBefore) return;
      await work().catch((error) => {
        this.#notBefore = clock.now() + RETRY_MS;
        if (!packs.signal.aborted) console.error(`Saved files could not move to the bucket yet: ${messageOf(error)}`);
      });
    });
  }

  /** The data chunks that are in their rows. The head's come first, in its order, so that a wake reads straight on. */
  #unmoved(): Place[] {
    const { chunks, headVersion } = this.store;
    const manifests = this.store.manifestPrefixes();
    const ranks = new Map(headVersion?.data.map((hash, rank) => [hash, rank]));
    const rankOf = ({ hash }: Place): number => ranks.get(hash) ?? ranks.size;
    return chunks
      .in(null)
      .filter(({ hash }) => !manifests.has(prefixOf(hash)))
      .sort((a, b) => rankOf(a) - rankOf(b));
  }

  /** A pack that others hold stays as it is: a new one would only store its chunks a second time. */
  async #rewrite(): Promise<void> {
    const { chunks, packs } = this.store;
    const chosen = (shared: string[]): number[] => {
      const live = chunks.liveBytes();
      const own = [...packs.all()].filter(([id, { key }]) => live.has(id) && !shared.includes(key));
      const small = own.filter(([, { size }]) => size < Math.min(SMALL_PACKS.under, LIMITS.packBytes / 2));
      const sparse = own.filter(([id, { size }]) => (live.get(id) ?? 0) < size / 2);
      return [...new Set([...sparse, ...(small.length >= SMALL_PACKS.most ? small : [])].map(([id]) => id))];
    };
    if (chosen([]).length === 0) return;
    const ids = chosen((await packs.declare()).shared);
    const survivors = ids.flatMap((id) => chunks.in(id).sort((a, b) => a.offset - b.offset));
    // What is lost is for `verify` to name, and must not keep the other packs from being given up.
    await this.#pack(survivors, 0).catch(ignoring("STORE_DAMAGED"));
  }

  async #pack(chunks: Place[], leastBytes: number): Promise<void> {
    if (sizeOf(chunks) < leastBytes) return;
    const pin = this.store.pin();
    for (const { hash } of chunks) pin.add(hash);
    try {
      for (const batch of inBatches(chunks)) await this.#write(batch);
    } finally {
      pin.release();
    }
  }

  async #write(batch: Place[]): Promise<void> {
    const { store } = this;
    const { chunks, packs, clock } = store;
    const writing = { key: await packs.newKey(), size: sizeOf(batch) };
    if ((await packs.declare({ writing })).refused.includes(writing.key)) throw new Error("The pack was refused.");
    const offsets = new Map<string, number>();
    let unread: unknown;
    async function* pieces(): AsyncGenerator<Uint8Array> {
      let offset = 0;
      try {
        for await (const { hash, stored } of readChunks(store, new Set(batch.map(({ hash }) => hash)))) {
          offsets.set(hash, offset);
          offset += stored.length;
          yield stored;
        }
      } catch (error) {
        // The runtime would give it back as one of its own.
        unread = error;
        throw error;
      }
    }
    const limit = { ms: PUT_MS, error: () => new Error("The bucket gave no answer."), outer: packs.signal };
    await within(clock, limit, () => packs.blobs.put(writing.key, streamOf(pieces()), writing.size)).catch((error) => {
      throw unread ?? error;
    });
    packs.signal.throwIfAborted();
    const [pack, manifests] = [packs.add(writing), store.manifestPrefixes()];
    for (const { id, hash } of batch) {
      if (!manifests.has(prefixOf(hash))) chunks.move(id, pack, offsets.get(hash) as number);
    }
  }
}
