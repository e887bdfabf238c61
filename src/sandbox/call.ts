import { type Upload, uploadOf } from "../platform/streams.ts";
import { hasRawBody, type Operation } from "../protocol/operation.ts";
import { isPassive, isUpgrade } from "../protocol/serve.ts";
import type { CallOptions } from "../sdk/routes.ts";

/** How an operation was asked for, its input apart. */
export interface Call {
  /** Those that the agent is to see. */
  headers: { accept?: string; range?: string; upgrade?: string };
  /** Reads the raw body, for an operation that was given one. */
  upload?: () => Promise<Upload>;
  /** It wakes no sandbox, and keeps none awake. */
  passive?: boolean;
  signal?: AbortSignal;
}

export function callOfRequest(operation: Operation, request: Request): Call {
  const headers: Call["headers"] = operation.websocket && isUpgrade(request) ? { upgrade: "websocket" } : {};
  for (const name of ["accept", "range"] as const) {
    const value = request.headers.get(name);
    if (value !== null) headers[name] = value;
  }
  const upload = hasRawBody(operation, request) ? () => uploadOf(request) : undefined;
  return { headers, upload, passive: isPassive(request), signal: request.signal };
}

export function callInProcess({ body, headers = {} }: CallOptions): Call {
  const upload = async (): Promise<Upload> =>
    body instanceof ReadableStream ? uploadOf(new Response(body)) : { body };
  return { headers, upload: body === undefined ? undefined : upload };
}
