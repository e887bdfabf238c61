import type { ErrorCode } from "../../protocol/errors.ts";
import { errorBody, STATUS_OF } from "../../protocol/errors.ts";

/** A failure that has a status and a code of the bridge's own. */
export class BridgeError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const COMMON: Partial<Record<ErrorCode, [status: number, code: string]>> = {
  UNAUTHORIZED: [401, "unauthorized"],
  API_KEY_NOT_CONFIGURED: [401, "unauthorized"],
  VALIDATION_FAILED: [400, "invalid_request"],
  UPGRADE_REQUIRED: [400, "invalid_request"],
  TOO_MANY_RUNNING: [503, "capacity_exceeded"],
  CONTAINER_UNAVAILABLE: [503, "capacity_exceeded"],
};
/** The bridge has no words for these, and a client must not take them for a fault on the way. */
const OWN: ErrorCode[] = ["FORBIDDEN", "RATE_LIMITED", "BUDGET_EXCEEDED", "TENANT_NOT_FOUND"];

/** `otherwise` is the code that the route gives to any other failure. */
export function failureResponse(error: unknown, otherwise: string): Response {
  if (error instanceof BridgeError)
    return Response.json({ error: error.message, code: error.code }, { status: error.status });
  const { code: ours, message, context } = errorBody(error);
  const [status, code] =
    COMMON[ours] ?? (OWN.includes(ours) ? [STATUS_OF[ours], ours.toLowerCase()] : [502, otherwise]);
  const headers = context?.retryAfterSeconds ? { "retry-after": String(context.retryAfterSeconds) } : undefined;
  return Response.json({ error: message, code }, { status, headers });
}
