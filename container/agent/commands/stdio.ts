import { closeSync, constants, writeSync } from "node:fs";
import type { StreamName } from "../../../src/protocol/commands.ts";
import { MiB } from "../../../src/protocol/limits.ts";
import { DEV_NULL, openWithoutBlocking, pipe, readAll, readNow } from "../linux/descriptors.ts";
import { codeOf } from "../linux/libc.ts";

/** Takes output. While a promise that it gave is pending, the command's pipe fills and the command waits. */
export type Sink = (stream: StreamName, bytes: Uint8Array) => Promise<unknown> | undefined;

export type Stdin = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** How long a helper such as `tee` in `> >(tee log)` may finish writing after the command itself has ended. */
const LINGER_MS = 20;
/**
 * A reader costs more than a short command does. So a buffered command's pipe gets one at the first of these times only if
 * something is in it, since a full pipe holds the command up, and at the second in any case.
 */
const [LOOK_AFTER_MS, WATCH_AFTER_MS] = [2, 8];
/** More than a pipe and Bun's reader can hold between them. */
const BACKLOG_BYTES = 4 * MiB;
const BOUNDARY = Buffer.from(crypto.getRandomValues(new Uint8Array(24)));

/**
 * One output stream of one command. Usually it ends when the command does. If something in the
 * background still holds the pipe, we write a boundary into it: what precedes that is the command's
 * output, and the rest is read on, so that the writer neither blocks nor dies of SIGPIPE.
 */
class OutputPipe {
  readonly writeEnd: number;
  readonly #readEnd: number;
  readonly #complete = Promise.withResolvers<void>();
  #phase: "open" | "blocked" | "seeking" | "after" = "open";
  #held = Buffer.alloc(0);
  #readWhileBlocked = 0;
  #watching = false;

  constructor(
    private readonly deliver: (bytes: Uint8Array) => ReturnType<Sink>,
    private readonly deliverLate?: (bytes: Uint8Array) => ReturnType<Sink>,
  ) {
    const [readEnd, writeEnd] = pipe();
    this.writeEnd = writeEnd;
    this.#readEnd = openWithoutBlocking(readEnd, constants.O_RDONLY);
    closeSync(readEnd);
  }

  /** Begins to read, with `first` as what has been read already. */
  watch(first?: Uint8Array): void {
    if (this.#watching) return;
    this.#watching = true;
    this.#pump(first)
      .catch(console.error)
      .finally(() => this.#finish());
  }

  watchIfWritten(): void {
    const { bytes } = readNow(this.#readEnd);
    if (bytes?.length) this.watch(bytes);
  }

  /** Call once the command has ended. Resolves when all of its output has been delivered. */
  async close(): Promise<void> {
    closeSync(this.writeEnd);
    if (!this.#watching) {
      const { bytes, ended } = readNow(this.#readEnd);
      if (ended) {
        closeSync(this.#readEnd);
        if (bytes) await this.deliver(bytes);
        return;
      }
      this.watch(bytes);
    }
    const timer = setTimeout(() => this.#writeBoundary(), LINGER_MS);
    await this.#complete.promise;
    clearTimeout(timer);
  }

  async #pump(first: Uint8Array | undefined): Promise<void> {
    if (first) await this.deliver(first);
    for await (const bytes of readAll(this.#readEnd)) {
      if (this.#phase === "after") await this.deliverLate?.(bytes);
      else if (this.#phase === "seeking") await this.#seek(bytes);
      else await this.deliver(bytes);
      if (this.#phase !== "blocked") continue;
      // A background flood can keep the pipe too full for the boundary. Past the backlog it is not needed.
      this.#readWhileBlocked += bytes.length;
      if (this.#readWhileBlocked > BACKLOG_BYTES) this.#finish();
      else this.#writeBoundary();
    }
  }

  #writeBoundary(): void {
    if (this.#phase === "after") return;
    const fd = openWithoutBlocking(this.#readEnd, constants.O_WRONLY);
    try {
      writeSync(fd, BOUNDARY);
      this.#phase = "seeking";
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
      this.#phase = "blocked";
    } finally {
      closeSync(fd);
    }
  }

  async #seek(bytes: Uint8Array): Promise<void> {
    const all = Buffer.concat([this.#held, bytes]);
    const at = all.indexOf(BOUNDARY);
    const end = at >= 0 ? at : Math.max(0, all.length - BOUNDARY.length);
    this.#held = all.subarray(end);
    if (end > 0) await this.deliver(all.subarray(0, end));
    if (at < 0) return;
    this.#finish();
    if (this.#held.length > BOUNDARY.length) await this.deliverLate?.(this.#held.subarray(BOUNDARY.length));
  }

  #finish(): void {
    this.#phase = "after";
    this.#complete.resolve();
  }
}

/** Writes `source` to a pipe and closes it. A reader that has left is no failure; a source that breaks is. */
async function feed(fd: number, source: Stdin): Promise<void> {
  let heard = true;
  try {
    for await (let bytes of source) {
      for (let pause = 0; heard && bytes.length > 0; ) {
        try {
          bytes = bytes.subarray(writeSync(fd, bytes));
          pause = 0;
        } catch (error) {
          // Bun cannot wait for a pipe to have room, so ask again: at once, then less and less often.
          if (codeOf(error) !== "EAGAIN") heard = false;
          else await (++pause < 200 ? new Promise(setImmediate) : Bun.sleep(Math.min(pause - 199, 20)));
        }
      }
    }
  } finally {
    closeSync(fd);
  }
}

export interface StdioOptions {
  sink: Sink;
  /** Takes what the command's background children write after it has ended. Without it, that is dropped. */
  lateSink?: Sink;
  /** Nothing sees the output before the end, or needs the order between its two streams. */
  buffered?: boolean;
  stdin?: Stdin;
}

/** The three standard streams of one command. No other command ever shares them. */
export class Stdio {
  readonly fds: [stdin: number, stdout: number, stderr: number];
  /** Settles when all of stdin has been passed on. Rejects if its source broke off. */
  readonly fed: Promise<void> | undefined;
  readonly #outputs: OutputPipe[];
  #timer: NodeJS.Timeout | undefined;

  constructor({ stdin, sink, lateSink: late, buffered }: StdioOptions) {
    const [stdout, stderr] = (["stdout", "stderr"] as const).map(
      (stream) => new OutputPipe((bytes) => sink(stream, bytes), late && ((bytes) => late(stream, bytes))),
    ) as [OutputPipe, OutputPipe];
    const watch = (): void => {
      for (const output of this.#outputs) output.watch();
    };
    this.#outputs = [stdout, stderr];
    const look = (): void => {
      for (const output of this.#outputs) output.watchIfWritten();
      this.#timer = setTimeout(watch, WATCH_AFTER_MS - LOOK_AFTER_MS);
    };
    if (buffered) this.#timer = setTimeout(look, LOOK_AFTER_MS);
    else watch();
    this.fds = [DEV_NULL, stdout.writeEnd, stderr.writeEnd];
    if (!stdin) return;
    const [readEnd, writeEnd] = pipe();
    this.fds[0] = readEnd;
    this.fed = feed(openWithoutBlocking(writeEnd, constants.O_WRONLY), stdin);
    closeSync(writeEnd);
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    if (this.fds[0] !== DEV_NULL) closeSync(this.fds[0]);
    await Promise.all(this.#outputs.map((output) => output.close()));
  }
}
