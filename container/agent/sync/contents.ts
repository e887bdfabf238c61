import { closeSync, fstatSync, readSync, writeSync } from "node:fs";
import { MiB } from "../../../src/protocol/limits.ts";
import { CONTENT_BYTES, type Extent } from "../../../src/protocol/manifest.ts";
import { lastError, libc } from "../linux/libc.ts";
import { openFound, type Status } from "../linux/paths.ts";
import { shareOfMemory } from "../memory.ts";
import type { Pace } from "../pace.ts";
import { openScratch } from "../spool.ts";
import type { Packer } from "./packer.ts";

const SEEK_DATA = 3;
const ZEROS = Buffer.alloc(CONTENT_BYTES);
/** How much of a save is copied to memory before any of it is hashed. */
const MEMORY_BYTES = shareOfMemory(24 * MiB);

/** A stretch of a file that has been copied aside: its bytes, its place in the scratch file, or a hole. */
type Piece = Buffer | { at: number; length: number } | number;

/** How many whole blocks from `position` on the file system knows to be a hole. It waits for a write that is under way. */
function holeAt(fd: number, position: number, size: number): number {
  const data = Number(libc.lseek(fd, position, SEEK_DATA));
  const end = data >= 0 ? Math.min(data, size) : lastError() === "ENXIO" ? size : position;
  return Math.floor((end - position) / CONTENT_BYTES) * CONTENT_BYTES;
}

/**
 * Turns files into extents. Copying is many times quicker than hashing and compressing, so what fits is only copied
 * at first: a shorter look at the disk is less often disturbed, and a pause is over sooner.
 */
export class Contents {
  readonly #block = Buffer.allocUnsafe(CONTENT_BYTES);
  /** By the list of extents that `finish` will fill. */
  readonly #aside = new Map<Extent[], Piece[]>();
  #inMemory = 0;
  #scratch: number | undefined;
  #scratchBytes = 0;

  constructor(
    private readonly packer: Packer,
    private readonly pace: Pace,
  ) {}

  /**
   * The file's extents, which are complete after `finish`. While `paused` it only copies. Otherwise it sends what does
   * not fit in memory at once, and gives nothing if such a file changes meanwhile.
   */
  async read(onDisk: string, status: Status, paused: boolean): Promise<Extent[] | undefined> {
    const extents: Extent[] = [];
    const [fd, { size }] = [openFound(onDisk, status), status];
    try {
      const fits = this.#inMemory + size <= MEMORY_BYTES;
      const pieces: Piece[] | undefined = fits || paused ? [] : undefined;
      const changedAt = (): number => (pieces || size <= CONTENT_BYTES ? 0 : fstatSync(fd).ctimeMs);
      const before = changedAt();
      if (pieces) this.#aside.set(extents, pieces);
      for (let position = 0; position < size; ) {
        const length = Math.min(CONTENT_BYTES, size - position);
        const piece =
          holeAt(fd, position, size) ||
          (paused && !fits ? this.#spill(fd, position, length) : this.#copy(fd, position, length, fits));
        const count = typeof piece === "number" ? piece : piece.length;
        if (count === 0) break;
        position += count;
        if (pieces) pieces.push(piece);
        else if (changedAt() === before) await this.#add(extents, piece);
        else return undefined;
        if (this.pace.due) await this.pace.rest();
      }
      return extents;
    } finally {
      closeSync(fd);
    }
  }

  /** Forgets a copy that a later one replaces. */
  discard(extents: Extent[]): void {
    for (const piece of this.#aside.get(extents) ?? []) if (piece instanceof Buffer) this.#inMemory -= piece.length;
    this.#aside.delete(extents);
  }

  /** Hashes and sends the copies that are `wanted`. */
  async finish(wanted: Iterable<Extent[]>): Promise<void> {
    for (const extents of wanted) {
      for (const piece of this.#aside.get(extents) ?? []) {
        await this.#add(extents, piece);
        if (this.pace.due) await this.pace.rest();
      }
      this.discard(extents);
    }
    await this.packer.flush();
  }

  close(): void {
    if (this.#scratch !== undefined) closeSync(this.#scratch);
  }

  #copy(fd: number, position: number, length: number, keep: boolean): Buffer {
    const buffer = keep ? Buffer.allocUnsafe(length) : this.#block;
    const count = readSync(fd, buffer, 0, length, position);
    if (keep) this.#inMemory += count;
    return buffer.subarray(0, count);
  }

  /** The kernel copies without a trip through our memory, and on some file systems without copying at all. */
  #spill(fd: number, position: number, length: number): Piece {
    this.#scratch ??= openScratch();
    const at = this.#scratchBytes;
    this.#scratchBytes += CONTENT_BYTES;
    const [from, to] = [BigInt64Array.of(BigInt(position)), BigInt64Array.of(BigInt(at))];
    if (libc.copy_file_range(fd, from, this.#scratch, to, length, 0) === length) return { at, length };
    const bytes = this.#copy(fd, position, length, false);
    for (let done = 0; done < bytes.length; )
      done += writeSync(this.#scratch, bytes, done, bytes.length - done, at + done);
    return { at, length: bytes.length };
  }

  async #add(extents: Extent[], piece: Piece): Promise<void> {
    const spilled = typeof piece !== "number" && !(piece instanceof Uint8Array);
    const block = spilled ? this.#copy(this.#scratch as number, piece.at, piece.length, false) : piece;
    if (typeof block !== "number" && !block.equals(ZEROS)) return void extents.push(await this.packer.add(block));
    const [last, length] = [extents.at(-1), typeof block === "number" ? block : block.length];
    if (typeof last === "number") extents[extents.length - 1] = last + length;
    else extents.push(length);
  }
}
