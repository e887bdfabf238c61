import { createParser } from "eventsource-parser";

export interface EventBound {
  bytes: number;
  error(): Error;
}

/** An event that was cut short, or one such as `[DONE]`, is no JSON. */
function parsed(data: string): unknown {
  try {
    return JSON.parse(data);
  } catch {
    return undefined;
  }
}

/** The JSON of each server-sent event. It gives undefined for a comment, and for an event that is not JSON. */
export async function* readEvents(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  longest?: EventBound,
): AsyncGenerator<unknown> {
  const ready: unknown[] = [];
  const parser = createParser({
    onEvent: ({ data }) => ready.push(parsed(data)),
    onComment: () => ready.push(undefined),
  });
  const decoder = new TextDecoder();
  for (let unparsed = 0, next = await reader.read(); !next.done; next = await reader.read()) {
    parser.feed(decoder.decode(next.value, { stream: true }));
    unparsed = ready.length > 0 ? 0 : unparsed + next.value.length;
    if (longest && unparsed > longest.bytes) throw longest.error();
    yield* ready.splice(0);
  }
  // A sender may leave out the blank line after its last event.
  parser.feed("\n\n");
  yield* ready;
}
