import type { Operation } from "../../protocol/operation.ts";
import { hasRawBody } from "../../protocol/operation.ts";
import { isPassive, isUpgrade } from "../../protocol/serve.ts";
import type { Caller } from "../../protocol/tokens.ts";
import type { CallOptions } from "../../sdk/routes.ts";

/** A caller's raw body. */
export type RawBody = string | Uint8Array | { stream: ReadableStream<Uint8Array>; length?: number };

/** How an operation was asked for, its input apart. */
export interface Call {
  /** Those that the agent is to see. */
  headers: { accept?: string; range?: string; upgrade?: string };
  /** For an operation that was given one. */
  body?: RawBody;
  /** It wakes no sandbox, and keeps none awake. */
  passive?: boolean;
  /** It came with a visitor's token, and so must run nothing. */
  visitor?: boolean;
  /** Without it, the call is the object's own. */
  caller?: Caller;
  /** Aborts when the caller hangs up. */
  signal?: AbortSignal;
}

export function rawBodyOf({ body, headers }: Request): RawBody | undefined {
  const length = headers.get("content-length");
  return body ? { stream: body, length: length === null ? undefined : Number(length) } : undefined;
}

export function callOfRequest(operation: Operation, request: Request): Call {
  const headers: Call["headers"] = operation.websocket && isUpgrade(request) ? { upgrade: "websocket" } : {};
  for (const name of ["accept", "range"] as const) {
    const value = request.headers.get(name);
    if (value !== null) headers[name] = value;
  }
  const body = hasRawBody(operation, request) ? (rawBodyOf(request) ?? "") : undefined;
  return { headers, body, passive: isPassive(request), signal: request.signal };
}

export function callInProcess({ body, headers = {} }: CallOptions): Call {
  return { headers, body: body instanceof ReadableStream ? { stream: body } : body };
}
