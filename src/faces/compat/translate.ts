import { type ErrorCode, messageOf, SandloftError, STATUS_OF } from "../../protocol/errors.ts";
import * as errors from "./errors.ts";

type ErrorClass = typeof errors.SandboxError;

/** The 0.x class for each code of the core, with the 0.x code and status where those differ. */
const CLASSES: Partial<Record<ErrorCode, [ErrorClass, code?: string, status?: number]>> = {
  VALIDATION_FAILED: [errors.ValidationFailedError],
  BODY_TOO_LARGE: [errors.ValidationFailedError],
  CONTAINER_UNAVAILABLE: [errors.ContainerUnavailableError],
  TOO_MANY_RUNNING: [errors.ContainerUnavailableError],
  CONTAINER_LOST: [errors.OperationInterruptedError, "OPERATION_INTERRUPTED", 409],
  OPERATION_INTERRUPTED: [errors.OperationInterruptedError],
  SESSION_ALREADY_EXISTS: [errors.SessionAlreadyExistsError],
  SESSION_DESTROYED: [errors.SessionDestroyedError],
  PROCESS_NOT_FOUND: [errors.ProcessNotFoundError],
  PROCESS_EXISTS: [errors.ProcessError, "PROCESS_ERROR", 500],
  PROCESS_READY_TIMEOUT: [errors.ProcessReadyTimeoutError],
  PROCESS_EXITED_BEFORE_READY: [errors.ProcessExitedBeforeReadyError, undefined, 500],
  CONTEXT_NOT_FOUND: [errors.ContextNotFoundError],
  FILE_NOT_FOUND: [errors.FileNotFoundError],
  FILE_EXISTS: [errors.FileExistsError],
  FILE_TOO_LARGE: [errors.FileTooLargeError],
  PERMISSION_DENIED: [errors.PermissionDeniedError],
  IS_DIRECTORY: [errors.FileSystemError],
  NOT_DIRECTORY: [errors.FileSystemError],
  NOT_EMPTY: [errors.FileSystemError],
  NOT_REGULAR_FILE: [errors.FileSystemError],
  NAME_TOO_LONG: [errors.FileSystemError],
  READ_ONLY: [errors.FileSystemError],
  RESOURCE_BUSY: [errors.FileSystemError],
  NO_SPACE: [errors.FileSystemError, undefined, 500],
  TOO_MANY_FILES: [errors.FileSystemError, undefined, 500],
  TOO_MANY_LINKS: [errors.FileSystemError, undefined, 500],
  FILESYSTEM_ERROR: [errors.FileSystemError, undefined, 500],
  INVALID_GIT_URL: [errors.InvalidGitUrlError],
  GIT_AUTH_FAILED: [errors.GitAuthenticationError],
  GIT_REPOSITORY_NOT_FOUND: [errors.GitRepositoryNotFoundError],
  GIT_BRANCH_NOT_FOUND: [errors.GitBranchNotFoundError],
  GIT_NETWORK_ERROR: [errors.GitNetworkError],
  GIT_CLONE_FAILED: [errors.GitCloneError, undefined, 500],
  CUSTOM_DOMAIN_REQUIRED: [errors.CustomDomainRequiredError],
  INVALID_PREVIEW_ID: [errors.SandboxSecurityError],
  TOKEN_IN_USE: [errors.SandboxSecurityError],
  SERVICE_NOT_RESPONDING: [errors.ServiceNotRespondingError],
};

export function makeError(
  Class: ErrorClass,
  code: string,
  httpStatus: number,
  message: string,
  context: Record<string, unknown> = {},
): errors.SandboxError {
  return new Class({ code, message, context, httpStatus, timestamp: new Date().toISOString() });
}

export function translate({ code, message, context }: SandloftError): errors.SandboxError {
  if (code === "VALIDATION_FAILED" && context?.language !== undefined)
    return makeError(errors.SandboxSecurityError, "INVALID_LANGUAGE", 400, message);
  const [Class, oldCode, status] = CLASSES[code] ?? [errors.SandboxError];
  const reason = code === "CONTAINER_LOST" ? "runtime_replaced" : "sandbox_lifetime_changed";
  const interruption = Class === errors.OperationInterruptedError && { reason, admitted: true, retryable: false };
  return makeError(Class, oldCode ?? code, status ?? STATUS_OF[code], message, { ...interruption, ...context });
}

/** For work that reaches the core directly. */
export async function translating<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof SandloftError ? translate(error) : error;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is errors.SandboxError {
  return error instanceof errors.SandboxError && codes.includes(error.code);
}

export function invalid(message: string): errors.SandboxError {
  return translate(new SandloftError("VALIDATION_FAILED", message));
}

/** Rebuilds an error on the caller's side of RPC. */
export function rebuild({ name, ...response }: ReturnType<errors.SandboxError["toJSON"]>): errors.SandboxError {
  return new (Object.values(errors).find((each) => each.className === name) ?? errors.SandboxError)(response);
}

export function isDurableObjectCodeUpdateReset(error: unknown): boolean {
  return /reset because its code was updated|this script has been upgraded/i.test(messageOf(error));
}

/** Whether the platform, not the call, was at fault, so that trying again may work. */
export function isPlatformTransientError(error: unknown): boolean {
  const { retryable, overloaded, context } = Object(error);
  if (overloaded === true) return false;
  if (retryable === true || context?.retryable === true) return true;
  return isDurableObjectCodeUpdateReset(error) || /network connection lost|object to be reset/i.test(messageOf(error));
}

/** A refusal of some fields, with the names that the caller knows them by. */
export function renamed(error: SandloftError, names: Record<string, string>): SandloftError {
  if (error.code !== "VALIDATION_FAILED") return error;
  const fields = new RegExp(`(?<=^|; )(${Object.keys(names).join("|")})(?=[:.])`, "g");
  return new SandloftError(
    error.code,
    error.message.replace(fields, (field) => names[field] ?? field),
    error.context,
  );
}
