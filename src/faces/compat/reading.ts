import { concat, decodeExact, decodeText, partialCharacter } from "../../protocol/bytes.ts";
import { SandloftError } from "../../protocol/errors.ts";
import { MiB } from "../../protocol/limits.ts";
import type { Download } from "../../sdk/sandbox.ts";
import { mayBeText, metadataOf, mimeTypeOf, readsAsText } from "./file-types.ts";
import { done, type Scope } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { invalid } from "./translate.ts";
import type { FileStreamEvent, ReadFileResult, ReadOptions, ReadStreamResult } from "./types.ts";

/** The most that is read into a string. As base64 and in flight, it takes most of an object's memory. */
const STRING_BYTES = 32 * MiB;
/** A multiple of three, so that each chunk is base64 by itself. */
const CHUNK_BYTES = 65535;

function open({ api, session }: Scope, path: string, { checkpoint }: ReadOptions): Promise<Download> {
  return api.download({ path, session, checkpoint });
}

export async function readFile(
  scope: Scope,
  path: string,
  options: ReadOptions & { encoding?: string },
): Promise<ReadFileResult | ReadStreamResult> {
  const encoding = options.encoding?.toLowerCase().replace("-", "");
  if (encoding !== undefined && !["utf8", "base64", "none"].includes(encoding)) {
    throw invalid(`encoding: must be "utf-8", "base64" or "none", not "${options.encoding}".`);
  }
  const file = await open(scope, path, options);
  if (encoding === "none") return { ...done(), path, content: file.body, size: file.size, mimeType: mimeTypeOf(path) };
  const bytes = await file.bytes(STRING_BYTES, () => {
    const message = `File too large: ${path} has ${file.size} bytes, and a string holds ${STRING_BYTES}. Stream it with { encoding: "none" }.`;
    return new SandloftError("FILE_TOO_LARGE", message, { path, size: file.size });
  });
  const guessedText = bytes.length === 0 || (mayBeText(path) && readsAsText(path, bytes));
  const text = (encoding ? encoding === "utf8" : guessedText) ? decodeExact(bytes) : undefined;
  return { ...done(), path, content: text ?? bytes.toBase64(), ...metadataOf(path, bytes.length, text !== undefined) };
}

/** Pieces of at most CHUNK_BYTES, none of which ends inside a character unless the file does. */
async function* chunksOf(
  source: AsyncIterable<Uint8Array> | Uint8Array[],
  asText: boolean,
): AsyncGenerator<Uint8Array> {
  let rest: Uint8Array = new Uint8Array();
  for await (const piece of source) {
    rest = concat([rest, piece]);
    while (rest.length >= CHUNK_BYTES) {
      const end = CHUNK_BYTES - (asText ? partialCharacter(rest.subarray(0, CHUNK_BYTES)) : 0);
      yield rest.subarray(0, end);
      rest = rest.subarray(end);
    }
  }
  if (rest.length > 0) yield rest;
}

async function* fileEvents(scope: Scope, path: string, options: ReadOptions): AsyncGenerator<FileStreamEvent> {
  let file = await open(scope, path, options);
  let isText = file.size === 0 || mayBeText(path);
  let source: AsyncIterable<Uint8Array> | Uint8Array[] = file.body;
  if (isText) {
    // The first event says how all the rest are encoded, so a large file is read once to find out.
    const small =
      file.size <= MiB
        ? [await file.bytes(MiB, () => new SandloftError("AGENT_MISBEHAVED", "The file grew."))]
        : undefined;
    for await (const chunk of chunksOf(small ?? source, true)) {
      isText = readsAsText(path, chunk);
      if (!isText) break;
    }
    if (!small) file = await open(scope, path, options);
    source = small ?? file.body;
  }
  try {
    yield { type: "metadata", ...metadataOf(path, file.size, isText) };
    let bytesRead = 0;
    for await (const chunk of chunksOf(source, isText)) {
      bytesRead += chunk.length;
      yield { type: "chunk", data: isText ? decodeText(chunk) : chunk.toBase64() };
    }
    yield { type: "complete", bytesRead };
  } finally {
    if (!file.body.locked) await file.body.cancel();
  }
}

export function readFileStream(scope: Scope, path: string, options: ReadOptions): ReadableStream<Uint8Array> {
  return eventStream<FileStreamEvent>(fileEvents(scope, path, options), (error) => ({ type: "error", error }));
}
