import { type Hold, memory, type Stage, UNCOUNTED_BYTES } from "./memory.ts";
import { unlessAborted } from "./waiting.ts";
import { HEADER } from "./wire.ts";

const encoder = new TextEncoder();
const lenient = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });
const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export type Bytes = Uint8Array<ArrayBuffer>;

export function encodeText(text: string): Bytes {
  return encoder.encode(text) as Bytes;
}

/** Keeps a BOM, and puts U+FFFD for what is not UTF-8. */
export function decodeText(bytes: Uint8Array): string {
  return lenient.decode(bytes);
}

/** Keeps a BOM, and gives nothing unless every byte is UTF-8. */
export function decodeExact(bytes: Uint8Array): string | undefined {
  try {
    return strict.decode(bytes);
  } catch {
    return undefined;
  }
}

export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** How many bytes at the end begin a character whose rest has yet to come. */
export function partialCharacter(bytes: Uint8Array): number {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const byte = bytes[bytes.length - back] as number;
    if (byte < 0x80) return 0;
    if (byte >= 0xc0) return (byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2) > back ? back : 0;
  }
  return 0;
}

/** Takes the same time wherever the strings first differ. */
export function secretsEqual(given: string, wanted: string): boolean {
  let difference = given.length ^ wanted.length;
  for (let i = 0; i < wanted.length; i++) difference |= given.charCodeAt(i) ^ wanted.charCodeAt(i);
  return difference === 0;
}

/** Lower-case base 32, which suits a DNS label: five bits a character. */
export function randomName(length: number): string {
  const alphabet = "abcdefghijklmnopqrstuvwxyz234567";
  return Array.from(crypto.getRandomValues(new Uint8Array(length)), (byte) => alphabet[byte % 32]).join("");
}

/** Node 24 and older browsers have no `toBase64`. */
export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

/** Not every browser can iterate over a stream by itself. Leaving the loop cancels it, unless `keepRest`. */
export async function* piecesIn(
  stream: ReadableStream<Uint8Array> | null,
  keepRest = false,
): AsyncGenerator<Uint8Array> {
  const reader = stream?.getReader();
  try {
    for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) yield next.value;
  } finally {
    if (keepRest) reader?.releaseLock();
    else reader?.cancel().catch(() => {});
  }
}

const BATCH_BYTES = 256 * 1024;

/** The same bytes in fewer pieces, since each write to a stream has its cost. */
export async function* batched(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let [batch, size]: [Uint8Array[], number] = [[], 0];
  for await (const piece of pieces) {
    batch.push(piece);
    size += piece.length;
    if (size < BATCH_BYTES) continue;
    yield batch.length === 1 ? piece : concat(batch);
    [batch, size] = [[], 0];
  }
  if (size > 0) yield concat(batch);
}

export interface Bound {
  bytes: number;
  error(): Error;
  /** A large body waits for this many times its size in the isolate's memory, for itself and what is made of it. */
  room: [stage: Stage, copies: number];
  /** Leave what is over for the caller to drain. */
  keepRest?: boolean;
}

/** Reads a whole body, within a bound. */
export async function readBounded(
  message: Pick<Response, "body" | "headers" | "arrayBuffer">,
  { bytes: limit, error: tooLarge, room: [stage, copies], keepRest = false }: Bound,
): Promise<Bytes> {
  const { headers, body } = message;
  const stated = headers.get("content-length") ?? headers.get(HEADER.length);
  const length = headers.has("content-encoding") || !/^\d+$/.test(stated ?? "") ? undefined : Number(stated);
  if (length !== undefined && length > limit && !keepRest) {
    body?.cancel().catch(() => {});
    throw tooLarge();
  }
  if (headers.has("content-length") && length !== undefined && length <= Math.min(limit, UNCOUNTED_BYTES)) {
    return new Uint8Array(await message.arrayBuffer());
  }
  let most = Math.min(length ?? limit, limit);
  const gathered = new Gatherer();
  const reader = body?.getReader();
  let hold: Hold | undefined;
  try {
    for (let counted = false; reader; ) {
      const { done, value } = await unlessAborted(reader.read(), hold?.signal);
      if (done) break;
      if (gathered.size + value.length > limit) throw tooLarge();
      // Our own header is only a hint: an object of release 0.1.0 adds to a reply without correcting it.
      if (gathered.size + value.length > most) {
        hold?.release();
        [most, counted] = [limit, false];
      }
      if (!counted && gathered.size + value.length > UNCOUNTED_BYTES) {
        counted = true;
        hold = await memory.hold(stage, most * copies);
        if (most === length) gathered.reserve(most);
      }
      gathered.write(value, gathered.size);
    }
  } catch (error) {
    hold?.release();
    if (keepRest) reader?.releaseLock();
    else reader?.cancel().catch(() => {});
    throw error;
  }
  if (hold) hold.bytes = gathered.size * copies;
  hold?.handOn();
  return gathered.whole();
}

/** Bytes in one buffer, which grows as they come. */
export class Gatherer {
  size = 0;
  #buffer = new Uint8Array();

  reserve(bytes: number): void {
    if (bytes <= this.#buffer.length) return;
    const larger = new Uint8Array(bytes);
    larger.set(this.#buffer);
    this.#buffer = larger;
  }

  write(bytes: Uint8Array, at: number): void {
    this.size = Math.max(this.size, at + bytes.length);
    if (this.size > this.#buffer.length) this.reserve(Math.max(this.size, Math.ceil(this.#buffer.length * 1.5)));
    this.#buffer.set(bytes, at);
  }

  /** In a buffer of just that size, since RPC and `postMessage` send all of one. */
  whole(): Bytes {
    return this.size === this.#buffer.length ? this.#buffer : this.#buffer.slice(0, this.size);
  }

  read(at: number, length: number): Bytes {
    return this.#buffer.subarray(at, at + length);
  }
}

/**
 * A stream that asks its source for more only when its reader does. `release` runs once, however the
 * stream ends: a generator's own `finally` does not run if it never began, nor while it is waiting.
 */
export function streamOf(source: AsyncIterable<Uint8Array>, release?: () => void): ReadableStream<Uint8Array> {
  const iterator = source[Symbol.asyncIterator]();
  let open = true;
  const end = (): void => {
    if (open) release?.();
    open = false;
  };
  return new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        try {
          const { done, value } = await iterator.next();
          if (!open) return;
          if (!done) return controller.enqueue(value);
          controller.close();
        } catch (error) {
          controller.error(error);
        }
        end();
      },
      cancel() {
        end();
        iterator.return?.().catch(() => {});
      },
    },
    { highWaterMark: 0 },
  );
}
