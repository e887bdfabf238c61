// What Workers RPC cannot carry: an error's class, an AbortSignal, and a message over 32 MiB.

import { piecesOf } from "../../cloudflare/bodies.ts";
import { claiming } from "../../cloudflare/memory.ts";

import { encodeText, streamOf } from "../../protocol/bytes.ts";
import { KiB, MiB } from "../../protocol/limits.ts";
import { readEvents } from "../../sdk/events.ts";
import { SandboxError } from "./errors.ts";
import type { HandleOwner } from "./handles.ts";
import { type Blueprint, blueprints, processHandle, sessionHandle } from "./handles.ts";
import type { StoredOptions } from "./options.ts";
import { rebuild } from "./translate.ts";

export interface Invocation {
  /** For an instance that was first reached by its raw ID. Absent from a Worker of release 0.1.0. */
  objectName?: string;
  method: string;
  args: unknown[];
  /** The handle's options, in case this call creates the sandbox. */
  options: StoredOptions;
  /** The life of the sandbox that has been given those options already. */
  appliedTo?: string;
  /** The argument whose `signal` the caller took out, and the ID by which it will abort. */
  signal?: { at: number; id: string; aborted: boolean };
}

export type Reply = { value: unknown; appliedTo?: string } | { error: unknown };

/** A string this long, at two bytes a character and beside a few like it, still fits a message. */
export const LARGE = 2 * MiB;
const PIECE = 256 * KiB;
const MARK = "sandloft:packed";
const DEPTH = 3;

/** So many entries under the longest paths still fit a message. */
const LONG = 1000;
const ITEMS_IN_PIECE = 100;

type Packed = { [MARK]: Blueprint | { kind: "text" | "list"; stream: ReadableStream<Uint8Array> } };

/** The arrays that may be long, and whose items JSON can carry. */
export const lists = new WeakSet<unknown[]>();

export function streamOfLarge(content: string | Uint8Array, onEnd?: () => void): ReadableStream<Uint8Array> {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    for (let at = 0; at < content.length; ) {
      // A surrogate pair must not be cut in two.
      const end =
        at + PIECE + (typeof content === "string" && (content.codePointAt(at + PIECE - 1) ?? 0) > 0xffff ? 1 : 0);
      yield typeof content === "string" ? encodeText(content.slice(at, end)) : content.slice(at, end);
      at = end;
    }
  }
  return streamOf(pieces(), onEnd);
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** It empties `items`, so that they are not held twice if the caller is in this isolate. */
function streamOfItems(items: unknown[], onEnd: () => void): ReadableStream<Uint8Array> {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    while (items.length > 0) yield encodeText(`data: ${JSON.stringify(items.splice(0, ITEMS_IN_PIECE))}\n\n`);
  }
  return streamOf(pieces(), onEnd);
}

type LingerFor = (sent: Promise<unknown>) => void;

interface Packing {
  /** Gives what to call once a stream has been sent. Until then the call's memory counts. */
  sending(): () => void;
  /** A Worker of release 0.1.0 cannot unpack them. */
  packsLists: boolean;
}

function pack(value: unknown, depth: number, packing: Packing): unknown {
  if (typeof value === "string" && value.length > LARGE)
    return { [MARK]: { kind: "text", stream: streamOfLarge(value, packing.sending()) } };
  if (Array.isArray(value) && value.length > LONG && lists.has(value) && packing.packsLists)
    return { [MARK]: { kind: "list", stream: streamOfItems([...value], packing.sending()) } };
  if (typeof value !== "object" || value === null) return value;
  if (blueprints.has(value)) return { [MARK]: blueprints.get(value) };
  if (depth === 0) return value;
  if (!Array.isArray(value) && !isPlain(value)) return value;
  // Most replies hold nothing to pack, and a long listing is not copied for that.
  let copy: object | undefined;
  for (const key of Object.keys(value)) {
    const item = (value as Record<string, unknown>)[key];
    const packed = pack(item, depth - 1, packing);
    if (Object.is(packed, item)) continue;
    copy ??= Array.isArray(value) ? [...value] : { ...value };
    Reflect.set(copy, key, packed);
  }
  return copy ?? value;
}

/** Piece by piece, so that the bytes are never held beside the text. */
async function textOf(stream: ReadableStream<Uint8Array>): Promise<string> {
  const decoder = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });
  let text = "";
  for await (const piece of piecesOf(stream)) text += decoder.decode(piece, { stream: true });
  return text + decoder.decode();
}

async function itemsOf(stream: ReadableStream<Uint8Array>): Promise<unknown[]> {
  const items: unknown[] = [];
  for await (const piece of readEvents(streamOf(piecesOf(stream)).getReader())) items.push(...(piece as unknown[]));
  return items;
}

/** Unpacks in place, and notes in `pending` what is still arriving. */
function unpack(
  holder: Record<string, unknown>,
  key: string,
  sandbox: HandleOwner,
  pending: Promise<void>[],
  depth: number,
): void {
  const value = holder[key];
  if (!isPlain(value) && !Array.isArray(value)) return;
  const packed = (value as Partial<Packed>)[MARK];
  if (packed?.kind === "process") holder[key] = processHandle(sandbox, packed.snapshot);
  else if (packed?.kind === "session") holder[key] = sessionHandle(sandbox, packed.id);
  else if (packed) {
    pending.push(
      (packed.kind === "list" ? itemsOf : textOf)(packed.stream).then((whole) => {
        holder[key] = whole;
      }),
    );
  } else if (depth > 0)
    for (const inner of Object.keys(value))
      unpack(value as Record<string, unknown>, inner, sandbox, pending, depth - 1);
}

/** The object's side. */
export class Invoker {
  readonly #aborts = new Map<string, AbortController>();

  invoke(sandbox: HandleOwner, invocation: Invocation, first?: () => Promise<void>): Promise<Reply> {
    return claiming((lingerFor) => this.#invoke(sandbox, invocation, first, lingerFor));
  }

  async #invoke(
    sandbox: HandleOwner,
    { objectName, method, args, signal }: Invocation,
    first: (() => Promise<void>) | undefined,
    lingerFor: LingerFor,
  ): Promise<Reply> {
    const packing: Packing = {
      packsLists: objectName !== undefined,
      sending() {
        const sent = Promise.withResolvers<void>();
        lingerFor(sent.promise);
        return sent.resolve;
      },
    };
    const release = (): void => void this.#aborts.delete(signal?.id ?? "");
    if (signal) {
      const controller = new AbortController();
      if (signal.aborted) controller.abort();
      this.#aborts.set(signal.id, controller);
      args[signal.at] = { ...(args[signal.at] as object), signal: controller.signal };
    }
    try {
      await first?.();
      // As with RPC itself, only the class's members can be reached, not an instance's own fields.
      const member = Object.hasOwn(sandbox, method) ? undefined : Reflect.get(sandbox, method);
      if (typeof member !== "function")
        throw new TypeError(`The RPC receiver does not implement the method "${method}".`);
      const value = await Reflect.apply(member, sandbox, args);
      if (signal && value instanceof ReadableStream) {
        const reader = value.getReader();
        const pieces = { [Symbol.asyncIterator]: () => ({ next: () => reader.read() }) } as AsyncIterable<Uint8Array>;
        return {
          value: streamOf(
            pieces,
            () =>
              void reader
                .cancel()
                .catch(() => {})
                .then(release),
          ),
        };
      }
      release();
      return { value: pack(value, DEPTH, packing) };
    } catch (error) {
      release();
      if (error instanceof SandboxError) return { error: pack(error.toJSON(), DEPTH, packing) };
      throw error;
    }
  }

  abort(id: string): void {
    this.#aborts.get(id)?.abort();
  }
}

/** The caller's side. */
export async function openReply(reply: Reply, sandbox: HandleOwner): Promise<unknown> {
  const pending: Promise<void>[] = [];
  unpack(reply, "error" in reply ? "error" : "value", sandbox, pending, DEPTH);
  await Promise.all(pending);
  if ("error" in reply) throw rebuild(reply.error as Parameters<typeof rebuild>[0]);
  return reply.value;
}
