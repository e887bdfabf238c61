import type { TerminalNotice } from "../protocol/terminal.ts";
import type { ShellExit } from "./types.ts";

/** A paste can be larger than a WebSocket message may be. */
const MAX_FRAME_BYTES = 64 * 1024;

export interface ConnectionEvents {
  /** The replay, if it comes before `ready`, and then new output. */
  output(bytes: Uint8Array): void;
  ready(): void;
  error(error: Error): void;
  exit(exit: ShellExit): void;
  lost(error: Error): void;
}

/** One WebSocket to a terminal, and its frames. Nothing is reported after `close`. */
export class Connection {
  readonly #socket: WebSocket;
  readonly #events: ConnectionEvents;
  readonly #listening = new AbortController();
  /** Why the terminal did not start, which says more than the close that follows. */
  #refusal: Error | undefined;

  constructor(url: string, events: ConnectionEvents) {
    this.#events = events;
    this.#socket = new WebSocket(url);
    this.#socket.binaryType = "arraybuffer";
    const { signal } = this.#listening;
    this.#socket.addEventListener("message", ({ data }) => this.#receive(data), { signal });
    this.#socket.addEventListener("close", (event) => this.#closed(event), { signal });
  }

  type(bytes: Uint8Array<ArrayBuffer>): void {
    for (let at = 0; at < bytes.length; at += MAX_FRAME_BYTES) this.#send(bytes.subarray(at, at + MAX_FRAME_BYTES));
  }

  resize(cols: number, rows: number): void {
    this.#send(JSON.stringify({ type: "resize", cols, rows }));
  }

  close(): void {
    this.#listening.abort();
    this.#socket.close(1000);
  }

  #send(frame: string | Uint8Array<ArrayBuffer>): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(frame);
  }

  #receive(frame: string | ArrayBuffer): void {
    this.#refusal = undefined;
    if (typeof frame !== "string") {
      // An empty one is a ping.
      if (frame.byteLength > 0) this.#events.output(new Uint8Array(frame));
      return;
    }
    // A notice of any other type is from a newer server, and is ignored.
    const notice = parseNotice(frame);
    if (notice.type === "ready") this.#events.ready();
    if (notice.type === "exit") this.#events.exit({ code: notice.code, signal: notice.signal });
    if (notice.type === "error") {
      this.#refusal = new Error(notice.message);
      this.#events.error(this.#refusal);
    }
  }

  #closed({ code, reason }: CloseEvent): void {
    const message = `The terminal's connection closed with code ${code}${reason ? `: ${reason}` : "."}`;
    this.#events.lost(this.#refusal ?? new Error(message));
  }
}

function parseNotice(text: string): TerminalNotice {
  try {
    return Object(JSON.parse(text));
  } catch {
    return { type: "error", message: "The server sent text that is not JSON. Check that the URL is a terminal's." };
  }
}
