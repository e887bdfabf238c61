import { encodeText } from "../../src/protocol/bytes.ts";
import { errorBody } from "../../src/protocol/errors.ts";
import { EVENT_HEADERS, encodeEvent, HEARTBEAT } from "../../src/protocol/sse.ts";

const HEARTBEAT_MS = 5000;
/** One whole reply costs much less than a stream of three events, so a short command is waited for. */
const HOLD_MS = 10;
const BUFFER_BYTES = 256 * 1024;

/** Server-sent events to one reader, with back-pressure and heartbeats. */
export class EventStream<Event> {
  readonly #body: ReadableStream<Uint8Array>;
  readonly #ended = new AbortController();
  readonly #heartbeat = setInterval(() => this.#enqueue(encodeText(HEARTBEAT)), HEARTBEAT_MS);
  #controller!: ReadableStreamDefaultController<Uint8Array>;
  #room: PromiseWithResolvers<void> | undefined;

  constructor(request: Request) {
    this.#body = new ReadableStream<Uint8Array>(
      {
        start: (controller) => {
          this.#controller = controller;
        },
        pull: () => this.#makeRoom(),
        cancel: () => this.#finish(),
      },
      new ByteLengthQueuingStrategy({ highWaterMark: BUFFER_BYTES }),
    );
    request.signal.addEventListener("abort", () => this.end());
  }

  /** Aborted once the reader has left or the stream has ended. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** How many bytes wait for the reader. */
  get backlog(): number {
    return BUFFER_BYTES - (this.#controller.desiredSize ?? 0);
  }

  response(): Response {
    return new Response(this.#body, { headers: EVENT_HEADERS });
  }

  /** The same after a moment, and in one piece if the stream has ended by then. */
  async responseSoon(): Promise<Response> {
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, HOLD_MS);
      this.signal.addEventListener("abort", () => resolve(clearTimeout(timer)));
    });
    return this.signal.aborted ? new Response(await this.#body.bytes(), { headers: EVENT_HEADERS }) : this.response();
  }

  /** Never drops an event. Gives a promise while the reader is behind: wait for it before sending more. */
  send(event: Event): Promise<void> | undefined {
    this.#enqueue(encodeEvent(event));
    if (this.signal.aborted || this.backlog < BUFFER_BYTES) return undefined;
    this.#room ??= Promise.withResolvers();
    return this.#room.promise;
  }

  end(last?: Event): void {
    if (this.signal.aborted) return;
    if (last) this.#enqueue(encodeEvent(last));
    this.#controller.close();
    this.#finish();
  }

  fail(error: unknown): void {
    this.end({ type: "error", error: errorBody(error) } as Event);
  }

  #enqueue(bytes: Uint8Array): void {
    if (!this.signal.aborted) this.#controller.enqueue(bytes);
  }

  #makeRoom(): void {
    this.#room?.resolve();
    this.#room = undefined;
  }

  #finish(): void {
    clearInterval(this.#heartbeat);
    this.#ended.abort();
    this.#makeRoom();
  }
}
