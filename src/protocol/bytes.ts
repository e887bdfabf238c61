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

/** Reads a whole body of at most `limit` bytes. `keepRest` leaves what is over for the caller to drain. */
export async function readBounded(
  message: Pick<Response, "body" | "headers" | "arrayBuffer">,
  limit: number,
  tooLarge: () => Error,
  keepRest = false,
): Promise<Bytes> {
  const declared = message.headers.has("content-encoding") ? null : message.headers.get("content-length");
  if (declared !== null && Number(declared) <= limit) return new Uint8Array(await message.arrayBuffer());
  if (Number(declared) > limit && !keepRest) {
    message.body?.cancel().catch(() => {});
    throw tooLarge();
  }
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const part of piecesIn(message.body, keepRest)) {
    size += part.length;
    if (size > limit) throw tooLarge();
    parts.push(part);
  }
  return concat(parts);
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
