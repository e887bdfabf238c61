import type { Bodies } from "../../contracts/bodies.ts";
import { encodeText, streamOf } from "../../protocol/bytes.ts";
import { toMs } from "../../protocol/duration.ts";
import type { SandloftError } from "../../protocol/errors.ts";
import { errorBody } from "../../protocol/errors.ts";
import { KiB, MiB } from "../../protocol/limits.ts";
import { encodeEvent, HEARTBEAT } from "../../protocol/sse.ts";
import { HEADER } from "../../protocol/wire.ts";
import type { Watch } from "../lifecycle/pulse.ts";
import type { Activity } from "../state/activity.ts";
import type { RecordView } from "../state/records.ts";

/** A reply this small is read at once, which is faster, and leaves nothing open if the caller never reads it. */
const SMALL_BYTES = 128 * KiB;
const LARGE_BYTES = 8 * MiB;
const SHORTEST_SLEEP_MS = 5 * 60_000;

export interface RelayOptions {
  /** What of the reply is activity: every wait for the container, only its data (heartbeats apart), or none of it. */
  counts: "waiting" | "data" | "nothing";
  watch?: Watch;
  /** For a stream of events: what to end it with if the container goes away. Any other stream just breaks. */
  explain?: (error: unknown) => Promise<SandloftError>;
}

/** Passes a container's replies on to the caller. */
export class Relay {
  constructor(
    private readonly records: RecordView,
    private readonly activity: Activity,
    private readonly bodies: Bodies,
  ) {}

  async body(response: Response, options: RelayOptions): Promise<BodyInit | null> {
    const { body, headers } = response;
    if (!body) return null;
    if (Number(headers.get("content-length") ?? Number.NaN) <= SMALL_BYTES && !headers.has("content-encoding")) {
      return options.watch ? options.watch.waitFor(response.arrayBuffer()) : response.arrayBuffer();
    }
    const left = new AbortController();
    const stream = streamOf(this.#tracked(body, left.signal, options), () => {
      left.abort();
      if (!body.locked) body.cancel().catch(() => {});
    });
    const length = headers.get("content-length") ?? headers.get(HEADER.length) ?? "";
    return /^\d+$/.test(length) ? this.bodies.withLength(stream, Number(length)) : stream;
  }

  /**
   * Hands an accepted WebSocket on for the runtime to carry, so that a slow reader slows the writer. Relayed message by
   * message, the difference would pile up in the object's memory. Before a sleep, the agent is asked if data has flowed.
   */
  socket(response: Response): Response {
    this.activity.socketOpened();
    const headers = new Headers();
    for (const [name, value] of response.headers) {
      if (name === "sec-websocket-protocol" || name === "set-cookie") headers.append(name, value);
    }
    return this.bodies.handOn(response, headers);
  }

  /**
   * Likewise for a large file, since every byte that the object's own code reads is copied once more. The agent sees a
   * reader's progress only each time that the buffers on the way have drained, so a short `sleepAfter` rules this out.
   */
  download({ body, headers }: Response): ReadableStream | undefined {
    const length = Number(headers.get(HEADER.length));
    const isLarge = Number.isSafeInteger(length) && length >= LARGE_BYTES && headers.has(HEADER.noted);
    if (!body || !isLarge || toMs(this.records.settings.sleepAfter) < SHORTEST_SLEEP_MS) return undefined;
    return this.bodies.withLength(body, length, this.activity.downloadBegan());
  }

  async *#tracked(
    body: ReadableStream,
    left: AbortSignal,
    { counts, watch, explain }: RelayOptions,
  ): AsyncGenerator<Uint8Array> {
    const pieces = this.bodies.piecesOf(body, left);
    const next = (): ReturnType<typeof pieces.next> => (watch ? watch.waitFor(pieces.next()) : pieces.next());
    try {
      for (;;) {
        // Only the wait for the container counts, so a reader that has stalled or left keeps nothing awake.
        const { done, value } = await (counts === "waiting" ? this.activity.during(next) : next());
        if (done) return;
        if (counts === "data" && value.length !== HEARTBEAT.length) this.activity.touch();
        yield value;
      }
    } catch (error) {
      if (!explain || left.aborted) throw error;
      // The break may have come in the middle of an event.
      yield encodeText("\n\n");
      yield encodeEvent({ type: "error", error: errorBody(await explain(error)) });
    }
  }
}
