// A command's output under a cap, for the agent and for whoever gathers a stream of it.
import { concat, decodeText, Gatherer, partialCharacter } from "./bytes.ts";
import type { StreamName } from "./commands.ts";

export interface Piece {
  stream: StreamName;
  bytes: Uint8Array;
}

/** Pieces smaller than this are joined, so that a byte-at-a-time writer cannot cost an object per byte. */
const JOIN_BELOW = 512;

export function continuationBytes(bytes: Uint8Array): number {
  let count = 0;
  while (count < 3 && ((bytes[count] ?? 0) & 0xc0) === 0x80) count++;
  return count;
}

/** The latest `limit` bytes of two streams, in the order in which they came. */
export class Tail {
  readonly dropped = { stdout: 0, stderr: 0 };
  #pieces: Piece[] = [];
  #first = 0;
  #size = 0;

  constructor(private readonly limit: number) {}

  get size(): number {
    return this.#size;
  }

  /** Drops the oldest bytes until at most this many are left. */
  trim(most: number): void {
    while (this.#size > most) this.#drop(this.#size - most);
  }

  get truncated(): boolean {
    return this.dropped.stdout + this.dropped.stderr > 0;
  }

  push(stream: StreamName, bytes: Uint8Array): void {
    const last = this.#pieces.length > this.#first ? this.#pieces.at(-1) : undefined;
    if (last?.stream === stream && last.bytes.length + bytes.length < JOIN_BELOW)
      last.bytes = concat([last.bytes, bytes]);
    else this.#pieces.push({ stream, bytes });
    this.#size += bytes.length;
    this.trim(this.limit);
  }

  /** Where a stream was cut inside a character, the rest of that character is left out too. */
  pieces(): Piece[] {
    const cut = { stdout: this.dropped.stdout > 0, stderr: this.dropped.stderr > 0 };
    return this.#pieces.slice(this.#first).map(({ stream, bytes }) => {
      const start = cut[stream] ? continuationBytes(bytes) : 0;
      cut[stream] &&= start === bytes.length;
      return { stream, bytes: bytes.subarray(start) };
    });
  }

  bytes(stream: StreamName): Uint8Array {
    return concat(this.pieces().flatMap((piece) => (piece.stream === stream ? [piece.bytes] : [])));
  }

  #drop(most: number): void {
    const oldest = this.#pieces[this.#first] as Piece;
    const count = Math.min(most, oldest.bytes.length);
    this.dropped[oldest.stream] += count;
    this.#size -= count;
    oldest.bytes = count < oldest.bytes.length ? oldest.bytes.subarray(count) : new Uint8Array();
    if (oldest.bytes.length > 0 || ++this.#first < 1024) return;
    this.#pieces = this.#pieces.slice(this.#first);
    this.#first = 0;
  }
}

/** Where a stream's bytes are kept. */
export interface Backing {
  write(bytes: Uint8Array, at: number): void;
  read(at: number, length: number): Uint8Array;
}

/** Bytes that can be read any number of times, a piece at a time. */
export interface Kept extends Iterable<Uint8Array> {
  length: number;
}

/** Small enough to turn into JSON, which can be six times as long. */
const PIECE_BYTES = 96 * 1024;

export function keptOf(bytes: Uint8Array): Kept {
  return spansOf([[0, bytes.length]], (at, length) => bytes.subarray(at, at + length));
}

export function spansOf(spans: [start: number, end: number][], read: Backing["read"]): Kept {
  return {
    length: spans.reduce((sum, [start, end]) => sum + end - start, 0),
    *[Symbol.iterator]() {
      for (const [start, end] of spans) {
        for (let at = start; at < end; at += PIECE_BYTES) yield read(at, Math.min(PIECE_BYTES, end - at));
      }
    },
  };
}

/** The head and the tail of one stream. The tail is a ring that follows the head. */
class Ends {
  size = 0;
  readonly #head: number;

  constructor(
    private readonly limit: number,
    private readonly backing: Backing,
  ) {
    this.#head = Math.ceil(limit / 2);
  }

  push(bytes: Uint8Array): void {
    for (const [offset, at, length] of this.#places(this.size, bytes.length)) {
      this.backing.write(bytes.subarray(offset, offset + length), at);
    }
    this.size += bytes.length;
  }

  take(limit: number): Kept {
    if (this.size <= limit) return spansOf([[0, this.size]], this.#read);
    const [headEnd, tailStart] = [Math.ceil(limit / 2), this.size - Math.floor(limit / 2)];
    const cutOff = partialCharacter(this.#read(Math.max(0, headEnd - 3), Math.min(3, headEnd)));
    const leftOver = continuationBytes(this.#read(tailStart, Math.min(3, this.size - tailStart)));
    return spansOf(
      [
        [0, headEnd - cutOff],
        [tailStart + leftOver, this.size],
      ],
      this.#read,
    );
  }

  readonly #read: Backing["read"] = (position, length) => {
    const parts = Array.from(this.#places(position, length), ([, at, count]) => this.backing.read(at, count));
    return parts.length === 1 ? (parts[0] as Uint8Array) : concat(parts);
  };

  /** Where a stretch of the stream lies in the backing, less what its own end overwrites. */
  *#places(position: number, length: number): Generator<[offset: number, at: number, length: number]> {
    const [head, ring, end] = [this.#head, this.limit - this.#head, position + length];
    if (position < head) yield [0, position, Math.min(end, head) - position];
    for (let from = Math.max(position, head, end - ring); from < end; ) {
      const at = head + ((from - head) % ring);
      const count = Math.min(end - from, this.limit - at);
      yield [from - position, at, count];
      from += count;
    }
  }
}

export interface Captured {
  stdout: Kept;
  stderr: Kept;
  truncated: boolean;
}

export function textIn(kept: Kept): string {
  return decodeText(concat([...kept]));
}

/** Buffers a command's output under a cap. A flood on one stream leaves the other up to half of the cap. */
export class Capture {
  readonly #streams: Record<StreamName, Ends>;

  constructor(
    private readonly limit: number,
    [stdout, stderr]: [Backing, Backing] = [new Gatherer(), new Gatherer()],
  ) {
    this.#streams = { stdout: new Ends(limit, stdout), stderr: new Ends(limit, stderr) };
  }

  readonly sink = (stream: StreamName, bytes: Uint8Array): undefined => void this.#streams[stream].push(bytes);

  result(): Captured {
    const { stdout, stderr } = this.#streams;
    const forStderr = Math.min(stderr.size, Math.max(Math.floor(this.limit / 2), this.limit - stdout.size));
    return {
      stdout: stdout.take(this.limit - forStderr),
      stderr: stderr.take(forStderr),
      truncated: stdout.size + stderr.size > this.limit,
    };
  }
}
