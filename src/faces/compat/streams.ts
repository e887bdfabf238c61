import { concat, encodeText, streamOf } from "../../protocol/bytes.ts";
import { messageOf } from "../../protocol/errors.ts";
import { encodeEvent, HEARTBEAT } from "../../protocol/sse.ts";
import { readEvents } from "../../sdk/events.ts";
import type { FileChunk, FileMetadata, FileStreamEvent } from "./types.ts";

function aborted(): Error {
  return Object.assign(new Error("Operation was aborted"), { name: "AbortError" });
}

/** The JSON events of a stream. Leaving the loop cancels the stream. */
export async function* parseSSEStream<T>(stream: ReadableStream<Uint8Array>, signal?: AbortSignal): AsyncIterable<T> {
  const reader = stream.getReader();
  const cancel = (): void => void reader.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    signal?.throwIfAborted();
    for await (const event of readEvents(reader)) {
      signal?.throwIfAborted();
      if (event !== undefined) yield event as T;
    }
    signal?.throwIfAborted();
  } catch (error) {
    throw signal?.aborted ? aborted() : error;
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

export async function* responseToAsyncIterable<T>(response: Response, signal?: AbortSignal): AsyncIterable<T> {
  if (!response.ok) throw new Error(`Response not ok: ${response.status} ${response.statusText}`);
  if (!response.body) throw new Error("No response body");
  yield* parseSSEStream<T>(response.body, signal);
}

export function asyncIterableToSSEStream<T>(
  events: AsyncIterable<T>,
  { signal, serialize = JSON.stringify }: { signal?: AbortSignal; serialize?: (event: T) => string } = {},
): ReadableStream<Uint8Array> {
  async function* frames(): AsyncGenerator<Uint8Array> {
    for await (const event of events) {
      if (signal?.aborted) throw aborted();
      yield encodeText(`data: ${serialize(event).replace(/\r\n?|\n/g, "\ndata: ")}\n\n`);
    }
    yield encodeText("data: [DONE]\n\n");
  }
  return streamOf(frames());
}

/** Our own streams: undefined is a heartbeat, and a failure is the last event. */
export function eventStream<Event>(
  events: AsyncIterable<Event | undefined>,
  failure: (message: string) => Event,
  release?: () => void,
): ReadableStream<Uint8Array> {
  async function* frames(): AsyncGenerator<Uint8Array> {
    try {
      for await (const event of events) yield event === undefined ? encodeText(HEARTBEAT) : encodeEvent(event);
    } catch (error) {
      yield encodeEvent(failure(messageOf(error)));
    }
  }
  return streamOf(frames(), release);
}

/** The pieces of a `readFileStream`: strings for text, and bytes otherwise. */
export async function* streamFile(stream: ReadableStream<Uint8Array>): AsyncGenerator<FileChunk, FileMetadata> {
  let metadata: FileMetadata | undefined;
  for await (const event of parseSSEStream<FileStreamEvent>(stream)) {
    if (event.type === "error") throw new Error(`File streaming error: ${event.error}`);
    if (event.type === "chunk") yield metadata?.isBinary ? Uint8Array.fromBase64(event.data) : event.data;
    if (event.type === "complete" && metadata) return metadata;
    if (event.type === "metadata") {
      const { type: _, ...fields } = event;
      metadata = fields;
    }
  }
  throw new Error("The file's stream ended before the file did.");
}

export async function collectFile(
  stream: ReadableStream<Uint8Array>,
): Promise<{ content: FileChunk; metadata: FileMetadata }> {
  const chunks: FileChunk[] = [];
  const reading = streamFile(stream);
  for (let next = await reading.next(); ; next = await reading.next()) {
    if (!next.done) chunks.push(next.value);
    else
      return { content: next.value.isBinary ? concat(chunks as Uint8Array[]) : chunks.join(""), metadata: next.value };
  }
}
