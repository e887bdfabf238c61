/** Every error code, with the HTTP status that carries it. */
export const STATUS_OF = {
  VALIDATION_FAILED: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  ROUTE_NOT_FOUND: 404,
  BODY_TOO_LARGE: 413,
  IDEMPOTENCY_KEY_REUSED: 422,
  UPGRADE_REQUIRED: 426,
  LIMIT_EXCEEDED: 429,
  MEMORY_BUSY: 429,
  RATE_LIMITED: 429,
  /** The platform turned the call away, and asks that it not be repeated at once. */
  OVERLOADED: 503,
  INTERNAL_ERROR: 500,
  MISCONFIGURED: 500,
  NOT_SUPPORTED: 501,
  API_KEY_NOT_CONFIGURED: 503,
  /** Only from a client: no reply came. */
  UNREACHABLE: 503,

  TENANT_NOT_FOUND: 404,
  TENANT_EXISTS: 409,
  KEY_NOT_FOUND: 404,

  SANDBOX_NOT_FOUND: 404,
  SANDBOX_EXISTS: 409,
  SANDBOX_ASLEEP: 409,
  TOO_MANY_RUNNING: 429,
  BUDGET_EXCEEDED: 402,
  OPERATION_INTERRUPTED: 409,
  CONTAINER_UNAVAILABLE: 503,
  CONTAINER_LOST: 502,
  AGENT_MISSING: 500,
  AGENT_MISBEHAVED: 502,
  ON_START_FAILED: 500,

  SAVE_FAILED: 500,
  RESTORE_FAILED: 500,
  STORE_DAMAGED: 500,
  BUCKET_UNAVAILABLE: 503,
  INVALID_EXPORT: 400,
  QUOTA_EXCEEDED: 507,
  CHECKPOINT_NOT_FOUND: 404,
  CHECKPOINT_EXISTS: 409,
  NOT_PERSISTED: 400,
  NOT_A_FORK: 400,
  MERGE_CONFLICT: 409,
  TEMPLATE_NOT_FOUND: 404,
  TEMPLATE_EXISTS: 409,
  TEMPLATE_BUILDING: 409,
  TEMPLATE_UNUSABLE: 409,
  VOLUME_NOT_FOUND: 404,
  VOLUME_EXISTS: 409,
  VOLUME_IN_USE: 409,
  MOUNT_NOT_FOUND: 404,
  MOUNT_FAILED: 422,
  UNMOUNT_FAILED: 409,

  INVALID_CWD: 400,
  USER_NOT_FOUND: 400,
  STDIN_CLOSED: 409,
  WATCH_NOT_FOUND: 404,
  SESSION_NOT_FOUND: 404,
  SESSION_ALREADY_EXISTS: 409,
  SESSION_DESTROYED: 410,
  PROCESS_NOT_FOUND: 404,
  PROCESS_EXISTS: 409,
  PROCESS_READY_TIMEOUT: 408,
  PROCESS_EXITED_BEFORE_READY: 409,
  JOB_NOT_FOUND: 404,
  JOB_EXISTS: 409,

  CONTEXT_NOT_FOUND: 404,
  CONTEXT_EXISTS: 409,
  PYTHON_NOT_AVAILABLE: 501,
  JAVASCRIPT_NOT_AVAILABLE: 501,

  FILE_NOT_FOUND: 404,
  FILE_EXISTS: 409,
  FILE_CHANGED: 412,
  UPLOAD_LOST: 409,
  FILE_TOO_LARGE: 413,
  PERMISSION_DENIED: 403,
  IS_DIRECTORY: 400,
  NOT_DIRECTORY: 400,
  NOT_EMPTY: 409,
  NOT_REGULAR_FILE: 400,
  NAME_TOO_LONG: 400,
  READ_ONLY: 403,
  RESOURCE_BUSY: 409,
  NO_SPACE: 507,
  TOO_MANY_FILES: 429,
  TOO_MANY_LINKS: 400,
  RANGE_NOT_SATISFIABLE: 416,
  INVALID_ARCHIVE: 400,
  FILESYSTEM_ERROR: 422,

  INVALID_GIT_URL: 400,
  GIT_AUTH_FAILED: 401,
  GIT_REPOSITORY_NOT_FOUND: 404,
  GIT_BRANCH_NOT_FOUND: 404,
  GIT_NETWORK_ERROR: 502,
  GIT_CLONE_FAILED: 422,

  CUSTOM_DOMAIN_REQUIRED: 400,
  /** Only from an object of release 0.1.0. */
  INVALID_PREVIEW_ID: 400,
  TOKEN_IN_USE: 409,
  PORT_NOT_PRIVATE: 409,
  PRIVATE_PREVIEW: 401,
  INVALID_TOKEN: 404,
  STALE_PREVIEW_URL: 410,
  APP_PAUSED: 503,
  SERVICE_NOT_FOUND: 404,
  SERVICE_NOT_RESPONDING: 502,
} as const;

export type ErrorCode = keyof typeof STATUS_OF;
export type ErrorContext = Record<string, unknown>;

export interface ErrorBody {
  code: ErrorCode;
  message: string;
  context?: ErrorContext;
  /** The Worker adds it, as the reply leaves. */
  requestId?: string;
}

/** The one error type of the agent, the object and the HTTP API. Its message names the cause and the remedy. */
export class SandloftError extends Error {
  override name = "SandloftError";
  readonly code: ErrorCode;
  readonly context: ErrorContext | undefined;
  /** In a client: that of the request which failed, as the Worker's log has it. */
  requestId: string | undefined;

  constructor(code: ErrorCode, message: string, context?: ErrorContext) {
    super(message);
    this.code = code;
    this.context = context;
  }

  /** Rebuilds an error that a peer sent. The peer may be newer than this code, or hostile. */
  static from(body: unknown): SandloftError {
    const { code, message, context, requestId } = (body ?? {}) as Partial<ErrorBody>;
    const known = typeof code === "string" && Object.hasOwn(STATUS_OF, code);
    const error = new SandloftError(
      known ? code : "INTERNAL_ERROR",
      String(message ?? "No reason was given."),
      context,
    );
    if (typeof requestId === "string") error.requestId = requestId;
    return error;
  }
}

/** There is no container to be had now. Nothing was begun, so the call may be repeated. */
export function unavailable(message: string, reason?: string): SandloftError {
  return new SandloftError("CONTAINER_UNAVAILABLE", message, { reason, retryable: true });
}

/** A call was cut short, and may have had its effect. */
export function interrupted(what: string): SandloftError {
  return new SandloftError(
    "OPERATION_INTERRUPTED",
    `${what} during this call. Check what it did before you repeat it.`,
  );
}

export function hungUp(): SandloftError {
  return interrupted("The caller hung up");
}

export function failedWith(error: unknown, ...codes: ErrorCode[]): error is SandloftError {
  return error instanceof SandloftError && codes.includes(error.code);
}

/** For `catch`: these failures give nothing, and any other stays one. */
export function ignoring(...codes: ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!failedWith(error, ...codes)) throw error;
  };
}

/** The `error` of a reply in the API's one error shape. Nothing for any other value. */
export function errorIn(reply: unknown): Partial<ErrorBody> | undefined {
  const error = typeof reply === "object" && reply !== null && "error" in reply ? reply.error : undefined;
  return typeof error === "object" && error !== null ? error : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** For work that no caller waits for. Our own errors are on record as events, so only the others are logged. */
export function logUnexpected(error: unknown): void {
  if (!(error instanceof SandloftError)) console.error(error);
}

/** An error that is not ours is a bug: its stack goes to the log, and the caller learns only that. */
export function errorBody(error: unknown): ErrorBody {
  if (error instanceof SandloftError) return { code: error.code, message: error.message, context: error.context };
  console.error(error);
  return { code: "INTERNAL_ERROR", message: "Sandloft hit an unexpected error. The Worker's log has the details." };
}

export function errorResponse(error: unknown): Response {
  const body = errorBody(error);
  const wait = body.context?.retryAfterSeconds;
  const headers = typeof wait === "number" ? { "retry-after": String(wait) } : undefined;
  return Response.json({ error: body }, { status: STATUS_OF[body.code], headers });
}
