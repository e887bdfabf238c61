import type * as z from "zod";
import { decodeText, readBounded } from "../protocol/bytes.ts";
import { errorIn, messageOf, SandloftError } from "../protocol/errors.ts";
import { LIMITS, MiB } from "../protocol/limits.ts";
import { shorten } from "../protocol/long-input.ts";
import type { Input, Operation, Output } from "../protocol/operation.ts";
import { encodeCall } from "../protocol/request.ts";
import { BYTES, EVENT_STREAM } from "../protocol/wire.ts";
import { readEvents } from "./events.ts";

/** Sends a request for a path that is relative to the routes: to a stub, or over HTTP. */
export type Fetch = (path: string, init: RequestInit) => Promise<Response>;

export type Body = string | Uint8Array | ReadableStream<Uint8Array>;

export interface CallOptions {
  body?: Body;
  headers?: Record<string, string>;
}

/** For a caller that is where the operations are, and so needs no request. */
export interface Direct<T> {
  send(name: keyof T, input: object, options: CallOptions): Promise<Response>;
}

type EventOf<O extends Operation> = O["events"] extends z.ZodType
  ? Exclude<z.output<O["events"]>, { type: "error" }>
  : never;

/** A stream's events, and a way to hang up on it even while one is awaited. */
export interface Subscription<Event> extends AsyncIterable<Event | undefined> {
  close(): void;
}

const EVENT_BYTES = 16 * MiB;

export function tooLong(): SandloftError {
  return new SandloftError("LIMIT_EXCEEDED", `The reply is over ${LIMITS.replyBytes / MiB} MiB. Ask for less.`);
}

function requestOf(operation: Operation, input: object, options: CallOptions): Parameters<Fetch> {
  const { path: whole, json } = encodeCall(operation, input, options.body !== undefined);
  const [path, body] = options.body === undefined ? [whole, json] : shorten(whole, options.body);
  const headers: Record<string, string> = { ...options.headers };
  if (body !== undefined) headers["content-type"] = json === undefined ? BYTES : "application/json";
  return [path, { method: operation.method, headers, body, duplex: "half" } as RequestInit];
}

/** Typed calls of a table of operations. */
export class Routes<T extends Record<string, Operation>> {
  private readonly operations: T;
  private readonly fetch: Fetch | Direct<T>;
  /** Turns each error into what this caller's users expect. */
  protected readonly translate: (error: SandloftError) => Error;

  constructor(operations: T, fetch: Fetch | Direct<T>, translate: (error: SandloftError) => Error = (error) => error) {
    this.operations = operations;
    this.fetch = fetch;
    this.translate = translate;
  }

  /** The response of a call that succeeded. */
  async send<Name extends keyof T>(name: Name, input: Input<T[Name]>, options: CallOptions = {}): Promise<Response> {
    const { fetch, operations } = this;
    const response = await (typeof fetch === "function"
      ? fetch(...requestOf(operations[name] as Operation, input, options))
      : fetch.send(name, input, options));
    if (response.ok || response.status === 101) return response;
    const reply = await this.#json(response).catch(() => undefined);
    const foreign =
      response.status === 414
        ? { code: "VALIDATION_FAILED", message: "The call's URL is over 16 kB. A path may be at most 4,095 bytes." }
        : { code: "UNREACHABLE", message: `The reply was a ${response.status}, and not Sandloft's own.` };
    throw this.translate(SandloftError.from(errorIn(reply) ?? foreign));
  }

  async call<Name extends keyof T>(name: Name, input: Input<T[Name]>, options?: CallOptions): Promise<Output<T[Name]>> {
    const response = await this.send(name, input, options);
    return (response.status === 204 ? undefined : await this.#json(response)) as Output<T[Name]>;
  }

  /** Resolves once the stream has begun. It yields undefined for a heartbeat, and throws an `error` event. */
  async subscribe<Name extends keyof T>(
    name: Name,
    input: Input<T[Name]>,
    body?: Body,
  ): Promise<Subscription<EventOf<T[Name]>>> {
    const response = await this.send(name, input, { body, headers: { accept: EVENT_STREAM } });
    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    const close = (): void => void reader.cancel().catch(() => {});
    return { close, [Symbol.asyncIterator]: () => this.#events(reader, close) };
  }

  protected async bytes(
    response: Response,
    limit: number,
    tooLarge: () => SandloftError = tooLong,
  ): Promise<Uint8Array> {
    try {
      return await readBounded(response, { bytes: limit, error: tooLarge, room: ["reply", 3] });
    } catch (error) {
      throw this.broke(error);
    }
  }

  protected broke(error: unknown): Error {
    const message = `The reply broke off: ${messageOf(error)}`;
    return this.translate(error instanceof SandloftError ? error : new SandloftError("OPERATION_INTERRUPTED", message));
  }

  async #json(response: Response): Promise<unknown> {
    return JSON.parse(decodeText(await this.bytes(response, LIMITS.replyBytes)));
  }

  async *#events<Event>(
    reader: ReadableStreamDefaultReader<Uint8Array>,
    close: () => void,
  ): AsyncGenerator<Event | undefined> {
    try {
      for await (const each of readEvents(reader, { bytes: EVENT_BYTES, error: tooLong })) {
        const event = each as { type: string; error?: unknown } | undefined;
        if (event?.type === "error") throw SandloftError.from(event.error);
        yield event as Event;
      }
    } catch (error) {
      throw this.broke(error);
    } finally {
      close();
    }
  }
}
