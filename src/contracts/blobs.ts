/**
 * The bucket. Any call may fail, or never answer, and a `put` or a `delete` may take effect all the same, even later.
 * Each may be repeated. What a `put` has written is there for the next call, whole or not at all.
 */
export interface Blobs {
  put(key: string, body: ReadableStream<Uint8Array>, length: number): Promise<void>;
  /** Some of a blob, which is less than `length` if the blob is shorter. Nothing if there is no such blob. */
  get(
    key: string,
    range: { offset: number; length: number },
    signal: AbortSignal,
  ): Promise<AsyncIterable<Uint8Array> | undefined>;
  /** Up to 1,000. A key that has no blob is no failure. */
  delete(keys: string[]): Promise<void>;
  /** Up to 1,000 keys that come after `after`, in order. None at the end. */
  list(prefix: string, after: string): Promise<string[]>;
}
