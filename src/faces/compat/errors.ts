export interface ErrorResponse {
  code: string;
  message: string;
  context: Record<string, unknown>;
  httpStatus: number;
  timestamp: string;
  operation?: string;
  suggestion?: string;
  documentation?: string;
}

/** The base of every error that a sandbox's methods throw. */
export class SandboxError extends Error {
  /** Spelled out in each class, since a minifier renames classes. */
  static readonly className: string = "SandboxError";
  /** Own fields, so that they survive a raw stub's RPC. */
  readonly code: string;
  readonly context: Record<string, unknown>;

  constructor(readonly errorResponse: ErrorResponse) {
    super(errorResponse.message);
    this.name = new.target.className;
    this.code = errorResponse.code;
    this.context = errorResponse.context;
  }

  get httpStatus(): number {
    return this.errorResponse.httpStatus;
  }
  get timestamp(): string {
    return this.errorResponse.timestamp;
  }
  get operation(): string | undefined {
    return this.errorResponse.operation;
  }
  get suggestion(): string | undefined {
    return this.errorResponse.suggestion;
  }
  get documentation(): string | undefined {
    return this.errorResponse.documentation;
  }

  // Each of these is there in the errors that it applies to.
  get processId(): string {
    return this.context.processId as string;
  }
  get command(): string {
    return this.context.command as string;
  }
  get condition(): string {
    return this.context.condition as string;
  }
  get timeout(): number {
    return this.context.timeout as number;
  }
  get backupId(): string {
    return this.context.backupId as string;
  }
  get sessionId(): string {
    return this.context.sessionId as string;
  }

  toJSON(): ErrorResponse & { name: string } {
    return { name: this.name, ...this.errorResponse };
  }
}

/** Carries what the command had written, and how it ended. */
class OutputError extends SandboxError {
  get stdout(): string | undefined {
    return this.context.stdout as string | undefined;
  }
  get stderr(): string | undefined {
    return this.context.stderr as string | undefined;
  }
  get exitCode(): number | undefined {
    return this.context.exitCode as number | undefined;
  }
}

export class CommandError extends OutputError {
  static override readonly className = "CommandError";
}
export class SessionTerminatedError extends OutputError {
  static override readonly className = "SessionTerminatedError";
}
export class ProcessExitedBeforeReadyError extends OutputError {
  static override readonly className = "ProcessExitedBeforeReadyError";
}
export class CommandNotFoundError extends SandboxError {
  static override readonly className = "CommandNotFoundError";
}
export class ProcessNotFoundError extends SandboxError {
  static override readonly className = "ProcessNotFoundError";
}
export class ProcessError extends SandboxError {
  static override readonly className = "ProcessError";
}
export class ProcessReadyTimeoutError extends SandboxError {
  static override readonly className = "ProcessReadyTimeoutError";
}
export class SessionAlreadyExistsError extends SandboxError {
  static override readonly className = "SessionAlreadyExistsError";
}
export class SessionDestroyedError extends SandboxError {
  static override readonly className = "SessionDestroyedError";
}
export class ContextNotFoundError extends SandboxError {
  static override readonly className = "ContextNotFoundError";
}
export class InterpreterNotReadyError extends SandboxError {
  static override readonly className = "InterpreterNotReadyError";
}
export class CodeExecutionError extends SandboxError {
  static override readonly className = "CodeExecutionError";
}
export class FileNotFoundError extends SandboxError {
  static override readonly className = "FileNotFoundError";
}
export class FileExistsError extends SandboxError {
  static override readonly className = "FileExistsError";
}
export class FileTooLargeError extends SandboxError {
  static override readonly className = "FileTooLargeError";
}
export class PermissionDeniedError extends SandboxError {
  static override readonly className = "PermissionDeniedError";
}
export class FileSystemError extends SandboxError {
  static override readonly className = "FileSystemError";
}
export class CustomDomainRequiredError extends SandboxError {
  static override readonly className = "CustomDomainRequiredError";
}
export class ServiceNotRespondingError extends SandboxError {
  static override readonly className = "ServiceNotRespondingError";
}
export class SandboxSecurityError extends SandboxError {
  static override readonly className = "SandboxSecurityError";
}
export class GitError extends SandboxError {
  static override readonly className: string = "GitError";
}
export class GitRepositoryNotFoundError extends GitError {
  static override readonly className = "GitRepositoryNotFoundError";
}
export class GitBranchNotFoundError extends GitError {
  static override readonly className = "GitBranchNotFoundError";
}
export class GitAuthenticationError extends GitError {
  static override readonly className = "GitAuthenticationError";
}
export class GitNetworkError extends GitError {
  static override readonly className = "GitNetworkError";
}
export class InvalidGitUrlError extends GitError {
  static override readonly className = "InvalidGitUrlError";
}
export class GitCloneError extends GitError {
  static override readonly className = "GitCloneError";
}
export class BackupNotFoundError extends SandboxError {
  static override readonly className = "BackupNotFoundError";
}
export class BackupExpiredError extends SandboxError {
  static override readonly className = "BackupExpiredError";
}
export class InvalidBackupConfigError extends SandboxError {
  static override readonly className = "InvalidBackupConfigError";
}
export class BackupCreateError extends SandboxError {
  static override readonly className = "BackupCreateError";
}
export class BackupRestoreError extends SandboxError {
  static override readonly className = "BackupRestoreError";
}
export class BucketMountError extends SandboxError {
  static override readonly className: string = "BucketMountError";
}
export class S3FSMountError extends BucketMountError {
  static override readonly className = "S3FSMountError";
}
export class BucketUnmountError extends BucketMountError {
  static override readonly className = "BucketUnmountError";
}
export class MissingCredentialsError extends BucketMountError {
  static override readonly className = "MissingCredentialsError";
}
export class InvalidMountConfigError extends BucketMountError {
  static override readonly className = "InvalidMountConfigError";
}
export class ContainerUnavailableError extends SandboxError {
  static override readonly className = "ContainerUnavailableError";
}
export class OperationInterruptedError extends SandboxError {
  static override readonly className = "OperationInterruptedError";
}
export class RPCTransportError extends SandboxError {
  static override readonly className = "RPCTransportError";
}
export class ValidationFailedError extends SandboxError {
  static override readonly className = "ValidationFailedError";
}
