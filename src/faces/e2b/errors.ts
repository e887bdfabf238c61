import { type ErrorCode, errorBody, STATUS_OF } from "../../protocol/errors.ts";

/** The SDKs look for "was not found", and take it to mean killed, expired or paused. */
const NOT_RUNNING = "The sandbox was not found. It was killed, has reached its timeout, or is paused.";

/** A failure that has a status of E2B's own. */
export class E2bError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function notRunning(): E2bError {
  return new E2bError(502, NOT_RUNNING);
}

export function unsupported(feature: string, instead: string): E2bError {
  return new E2bError(400, `Sandloft cannot honour ${feature}. ${instead}`);
}

interface Failure {
  status: number;
  message: string;
  retryAfterSeconds?: unknown;
}

export function controlFailure(error: unknown): Failure {
  if (error instanceof E2bError) return error;
  const { code, message, context } = errorBody(error);
  // To the SDKs, a 409 from a pause means "already paused".
  return {
    status: code === "OPERATION_INTERRUPTED" ? 500 : STATUS_OF[code],
    message,
    retryAfterSeconds: context?.retryAfterSeconds,
  };
}

const INSIDE: Partial<Record<ErrorCode, number>> = {
  USER_NOT_FOUND: 401,
  STDIN_CLOSED: 412,
  OPERATION_INTERRUPTED: 503,
};

/** For calls into a sandbox. */
export function insideFailure(error: unknown): Failure {
  if (error instanceof E2bError) return error;
  const { code, message } = errorBody(error);
  if (code === "SANDBOX_NOT_FOUND" || code === "SANDBOX_ASLEEP") return notRunning();
  if (code === "CONTAINER_LOST") return new E2bError(502, `The sandbox's container was not found. ${message}`);
  return { status: INSIDE[code] ?? STATUS_OF[code], message };
}

/** E2B's errors have a numeric code. The SDKs would repeat a create after a 5xx, and so could make two. */
export function failureResponse({ status, message, retryAfterSeconds = 5 }: Failure): Response {
  const headers: HeadersInit =
    status === 429 ? { "retry-after": String(retryAfterSeconds) } : { "should-retry": String(status === 503) };
  return Response.json({ code: status, message }, { status, headers });
}
