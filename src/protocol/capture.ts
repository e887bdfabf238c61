// A command's output under a cap, for the agent and for whoever gathers a stream of it.
import { concat, partialCharacter } from "./bytes.ts";
import type { StreamName } from "./commands.ts";

export interface Piece {
  stream: StreamName;
  bytes: Uint8Array;
}

/** Pieces smaller than this are joined, so that a byte-at-a-time writer cannot cost an object per byte. */
const JOIN_BELOW = 512;

function continuationBytes(bytes: Uint8Array): number {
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

  get truncated(): boolean {
    return this.dropped.stdout + this.dropped.stderr > 0;
  }

  push(stream: StreamName, bytes: Uint8Array): void {
    const last = this.#pieces.length > this.#first ? this.#pieces.at(-1) : undefined;
    if (last?.stream === stream && last.bytes.length + bytes.length < JOIN_BELOW)
      last.bytes = concat([last.bytes, bytes]);
    else this.#pieces.push({ stream, bytes });
    this.#size += bytes.length;
    while (this.#size > this.limit) this.#drop(this.#size - this.limit);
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

/** The head and the tail of one stream. */
class Ends {
  readonly #head: Uint8Array[] = [];
  readonly #tail: Tail;
  #headRoom: number;
  size = 0;

  constructor(limit: number) {
    this.#headRoom = Math.ceil(limit / 2);
    this.#tail = new Tail(limit - this.#headRoom);
  }

  push(bytes: Uint8Array): void {
    this.size += bytes.length;
    const taken = Math.min(this.#headRoom, bytes.length);
    this.#headRoom -= taken;
    if (taken > 0) this.#head.push(bytes.subarray(0, taken));
    if (taken < bytes.length) this.#tail.push("stdout", bytes.subarray(taken));
  }

  take(limit: number): Uint8Array {
    const kept = concat([...this.#head, this.#tail.bytes("stdout")]);
    if (this.size <= limit) return kept;
    const head = kept.subarray(0, Math.ceil(limit / 2));
    const tail = kept.subarray(Math.max(head.length, kept.length - Math.floor(limit / 2)));
    return concat([head.subarray(0, head.length - partialCharacter(head)), tail.subarray(continuationBytes(tail))]);
  }
}

export interface Captured {
  stdout: Uint8Array;
  stderr: Uint8Array;
  truncated: boolean;
}

/** Buffers a command's output under a cap. A flood on one stream leaves the other up to half of the cap. */
export class Capture {
  readonly #streams: Record<StreamName, Ends>;

  constructor(private readonly limit: number) {
    this.#streams = { stdout: new Ends(limit), stderr: new Ends(limit) };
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
