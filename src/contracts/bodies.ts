/** How the runtime moves the bytes of a request or a reply quickly, and whole. */
export interface Bodies {
  /** A body in large pieces. An abort cancels it and throws the reason, as a body that breaks off throws its own. */
  piecesOf(body: ReadableStream<Uint8Array>, signal?: AbortSignal): AsyncGenerator<Uint8Array>;
  /**
   * A stream that is sent with a Content-Length, and that breaks if it turns out shorter. The runtime carries it, so a
   * body that came from the runtime is not copied. `onEnd` runs however it ends.
   */
  withLength(stream: ReadableStream<Uint8Array>, length: number, onEnd?: () => void): ReadableStream<Uint8Array>;
  /** A reply that hands on the WebSocket that `response` has accepted. */
  handOn(response: Response, headers: Headers): Response;
  /** A reply whose body is already encoded as its headers say. */
  verbatim(body: BodyInit | null, init: ResponseInit): Response;
}
