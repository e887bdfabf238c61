import { type Chunk, hashOf } from "../../../src/protocol/codec.ts";
import { KiB } from "../../../src/protocol/limits.ts";
import { CONTENT_BYTES } from "../../../src/protocol/manifest.ts";
import { encodeChunk } from "./compress.ts";
import { type StoredExtent, storedExtents, type Tree } from "./tree.ts";

/** How many chunks are compressed at once. It bounds the memory of a save. */
const IN_FLIGHT = 4;

const MOSTLY_DEAD = 0.4;
const WORTH_RECLAIMING = 64 * KiB;
/** Each small save leaves a small pack. Past this many they are merged, to keep a version's list short. */
const SMALL_PACKS = 256;
const SMALL_PACK_BYTES = 64 * KiB;
/** So that no one save pays for a long history. */
const REWRITE_BYTES = 16 * CONTENT_BYTES;

/** Which of a tree's chunks may still be referred to, and what they hold. */
export function reusableExtents(tree: Tree): { byHash: Map<string, StoredExtent>; retired: Set<string> } {
  const byHash = new Map<string, StoredExtent>();
  const live = new Map<string, number>();
  for (const extent of storedExtents(tree.known.values())) {
    if (byHash.has(extent[0])) continue;
    byHash.set(extent[0], extent);
    live.set(extent[1], (live.get(extent[1]) ?? 0) + extent[3]);
  }
  const tooManySmall = [...live.values()].filter((bytes) => bytes < SMALL_PACK_BYTES).length > SMALL_PACKS;
  const retired = new Set<string>();
  let budget = REWRITE_BYTES;
  for (const [chunk, alive] of live) {
    const size = tree.chunkSizes.get(chunk) ?? alive;
    const mostlyDead = alive < size * MOSTLY_DEAD && size - alive > WORTH_RECLAIMING;
    if (budget < alive || !(mostlyDead || (tooManySmall && alive < SMALL_PACK_BYTES))) continue;
    budget -= alive;
    retired.add(chunk);
  }
  if (retired.size > 0) for (const [hash, extent] of byHash) if (retired.has(extent[1])) byHash.delete(hash);
  return { byHash, retired };
}

/** Gathers blocks into chunks, storing each distinct block once. */
export class Packer {
  readonly #encoding: Promise<Chunk>[] = [];
  #pack = Buffer.allocUnsafe(CONTENT_BYTES);
  #packed: StoredExtent[] = [];
  #used = 0;

  constructor(private readonly byHash: Map<string, StoredExtent>) {}

  get busy(): boolean {
    return this.#encoding.length >= IN_FLIGHT;
  }

  /** Copies `block`. The extent names its chunk only once that chunk has been taken. */
  add(block: Uint8Array): StoredExtent {
    const hash = hashOf(block);
    const existing = this.byHash.get(hash);
    if (existing) return existing;
    const extent: StoredExtent = [hash, "", 0, block.length];
    this.byHash.set(hash, extent);
    // A large block goes alone, rather than cut short the pack that is filling.
    if (block.length > CONTENT_BYTES / 2) {
      this.#encode(Buffer.from(block), [extent]);
      return extent;
    }
    if (this.#used + block.length > CONTENT_BYTES) this.seal();
    extent[2] = this.#used;
    this.#pack.set(block, this.#used);
    this.#packed.push(extent);
    this.#used += block.length;
    return extent;
  }

  seal(): void {
    if (this.#used === 0) return;
    this.#encode(this.#pack.subarray(0, this.#used), this.#packed);
    this.#pack = Buffer.allocUnsafe(CONTENT_BYTES);
    this.#packed = [];
    this.#used = 0;
  }

  /** The oldest chunk not yet taken. */
  take(): Promise<Chunk> | undefined {
    return this.#encoding.shift();
  }

  #encode(content: Uint8Array, extents: StoredExtent[]): void {
    this.#encoding.push(
      encodeChunk(content).then((chunk) => {
        for (const extent of extents) extent[1] = chunk.hash;
        return chunk;
      }),
    );
  }
}
