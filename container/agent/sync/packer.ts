import { type Chunk, hashOf } from "../../../src/protocol/codec.ts";
import { KiB } from "../../../src/protocol/limits.ts";
import { CONTENT_BYTES } from "../../../src/protocol/manifest.ts";
import { encodeChunk } from "./compress.ts";
import type { StoredExtent } from "./known.ts";
import { Run } from "./run.ts";
import type { Tree } from "./tree.ts";

/** How many chunks are compressed at once. It bounds the memory of a save. */
const IN_FLIGHT = 4;

const MOSTLY_DEAD = 0.4;
const WORTH_RECLAIMING = 64 * KiB;
/** Each small save leaves a small pack. Past this many they are merged, to keep a version's list short. */
const SMALL_PACKS = 256;
const SMALL_PACK_BYTES = 64 * KiB;
/** So that no one save pays for a long history. */
const REWRITE_BYTES = 16 * CONTENT_BYTES;

/** The chunks that are no longer worth keeping. Files that use them are stored afresh by the next save that changes anything. */
export function retiredChunks({ chunks }: Tree): Set<string> {
  let small = 0;
  for (const { alive } of chunks.values()) if (alive < SMALL_PACK_BYTES) small++;
  const retired = new Set<string>();
  let budget = REWRITE_BYTES;
  for (const [hash, { alive, size }] of chunks) {
    const mostlyDead = alive < size * MOSTLY_DEAD && size - alive > WORTH_RECLAIMING;
    if (budget < alive || !(mostlyDead || (small > SMALL_PACKS && alive < SMALL_PACK_BYTES))) continue;
    budget -= alive;
    retired.add(hash);
  }
  return retired;
}

export type Placed = Map<string, StoredExtent>;

export type Send = (chunk: Chunk) => Promise<void>;

/** Gathers blocks into chunks and sends those, storing no block that the parent or this save has already. */
export class Packer {
  readonly #encoding: Promise<Chunk>[] = [];
  /** Buffers whose chunks have been encoded. Using them again keeps a large save from leaving garbage at its own rate. */
  readonly #spare: Buffer[] = [];
  #pack: Buffer | undefined;
  #packed: StoredExtent[] = [];
  #used = 0;

  constructor(
    private readonly parent: Tree,
    private readonly retired: Set<string>,
    private readonly send: Send,
    /** Where each block is, by its hash. A save that resumes another begins with what that one sent. */
    private readonly placed: Placed,
  ) {}

  /** Copies `block`. The extent names its chunk only after `flush`. */
  async add(block: Uint8Array): Promise<StoredExtent> {
    const hash = hashOf(block);
    const extent =
      this.placed.get(hash) ??
      Run.findBlock(this.parent.runs, hash, (chunk) => !this.retired.has(chunk)) ??
      this.#store(hash, block);
    this.placed.set(hash, extent);
    while (this.#encoding.length >= IN_FLIGHT) await this.#sendOldest();
    return extent;
  }

  async flush(): Promise<void> {
    this.#seal();
    while (this.#encoding.length > 0) await this.#sendOldest();
  }

  #store(hash: string, block: Uint8Array): StoredExtent {
    const extent: StoredExtent = [hash, "", 0, block.length];
    // A large block goes alone, rather than cut short the pack that is filling.
    if (block.length > CONTENT_BYTES / 2) {
      const buffer = this.#buffer();
      buffer.set(block);
      this.#encode(buffer, block.length, [extent]);
      return extent;
    }
    if (this.#used + block.length > CONTENT_BYTES) this.#seal();
    this.#pack ??= this.#buffer();
    extent[2] = this.#used;
    this.#pack.set(block, this.#used);
    this.#packed.push(extent);
    this.#used += block.length;
    return extent;
  }

  #buffer(): Buffer {
    return this.#spare.pop() ?? Buffer.allocUnsafe(CONTENT_BYTES);
  }

  #seal(): void {
    if (this.#pack) this.#encode(this.#pack, this.#used, this.#packed);
    this.#pack = undefined;
    this.#packed = [];
    this.#used = 0;
  }

  #encode(buffer: Buffer, length: number, extents: StoredExtent[]): void {
    this.#encoding.push(
      encodeChunk(buffer.subarray(0, length)).then((chunk) => {
        for (const extent of extents) extent[1] = chunk.hash;
        this.#spare.push(buffer);
        return chunk;
      }),
    );
  }

  async #sendOldest(): Promise<void> {
    await this.send(await (this.#encoding.shift() as Promise<Chunk>));
  }
}
