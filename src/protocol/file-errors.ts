import { type ErrorCode, SandloftError } from "./errors.ts";

const BY_ERRNO: Record<string, [ErrorCode, string]> = {
  ENOENT: ["FILE_NOT_FOUND", "File not found"],
  EEXIST: ["FILE_EXISTS", "Already exists"],
  EACCES: ["PERMISSION_DENIED", "Permission denied"],
  EPERM: ["PERMISSION_DENIED", "Operation not permitted"],
  EISDIR: ["IS_DIRECTORY", "Is a directory"],
  ENOTDIR: ["NOT_DIRECTORY", "Not a directory"],
  ENOTEMPTY: ["NOT_EMPTY", "Directory not empty"],
  ENAMETOOLONG: ["NAME_TOO_LONG", "Name too long (a name may have 255 bytes)"],
  EROFS: ["READ_ONLY", "Read-only file system"],
  EBUSY: ["RESOURCE_BUSY", "Busy"],
  ETXTBSY: ["RESOURCE_BUSY", "Busy"],
  ENOSPC: ["NO_SPACE", "No space left on the sandbox's disk"],
  EDQUOT: ["NO_SPACE", "No space left on the sandbox's disk"],
  EMFILE: ["TOO_MANY_FILES", "Too many open files"],
  ENFILE: ["TOO_MANY_FILES", "Too many open files"],
  ELOOP: ["TOO_MANY_LINKS", "Too many levels of symbolic links"],
  EMLINK: ["TOO_MANY_LINKS", "Too many links"],
  EINVAL: ["VALIDATION_FAILED", "Not possible for this path"],
};

export function fileError(errno: string, path: string, detail?: string): SandloftError {
  const [code, phrase] = BY_ERRNO[errno] ?? ["FILESYSTEM_ERROR", detail ?? errno];
  return new SandloftError(code, `${phrase}: ${path}`, { path });
}
