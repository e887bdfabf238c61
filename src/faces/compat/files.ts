import { encodeText } from "../../protocol/bytes.ts";
import { type FileEntry, permissionsOf } from "../../protocol/files.ts";
import type { Body } from "../../sdk/routes.ts";
import { FileSystemError } from "./errors.ts";
import { lists } from "./rpc.ts";
import { done, type Scope } from "./scope.ts";
import { eventStream } from "./streams.ts";
import { hasCode, invalid, makeError } from "./translate.ts";
import type * as T from "./types.ts";

type AtPath = T.Done & { path: string };
export type WriteResult = AtPath & { bytesWritten: number };
export type MkdirResult = AtPath & { recursive: boolean };
export type MoveResult = AtPath & { newPath: string };
export type ExistsResult = AtPath & { exists: boolean };
export type ListResult = AtPath & { files: T.FileInfo[]; count: number };

export function bodyOf(content: T.Content, encoding: string | undefined): Body {
  if (encoding !== undefined && !/^(utf-?8|base64)$/i.test(encoding)) {
    throw invalid(`encoding: must be "utf-8" or "base64", not "${encoding}".`);
  }
  const isBase64 = encoding?.toLowerCase() === "base64";
  if (typeof content === "string" && !isBase64) return encodeText(content);
  if (typeof content === "string") {
    try {
      if (!/\s/.test(content)) return Uint8Array.fromBase64(content);
    } catch {
      // Reported below.
    }
    throw invalid("Invalid base64 content: it may hold only A-Z, a-z, 0-9, +, / and final =, with no whitespace.");
  }
  if (isBase64) throw invalid('encoding: "base64" is for a string. Bytes and streams are written as they are.');
  if (content instanceof ReadableStream) return content;
  if (content instanceof ArrayBuffer) return new Uint8Array(content);
  if (ArrayBuffer.isView(content)) return new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
  throw invalid("The content must be a string, bytes or a ReadableStream.");
}

export async function writeFile({ api, session }: Scope, path: string, body: Body): Promise<WriteResult> {
  const { size } = await api.call("writeFile", { path, session }, { body });
  return { ...done(), path, bytesWritten: size };
}

export async function mkdir({ api, session }: Scope, path: string, recursive: boolean): Promise<MkdirResult> {
  try {
    await api.call("makeDirectory", { path, recursive, session });
  } catch (error) {
    if (!hasCode(error, "FILE_EXISTS", "FILE_NOT_FOUND")) throw error;
    const cause = error.code === "FILE_EXISTS" ? "File exists" : "No such file or directory";
    throw makeError(FileSystemError, "FILESYSTEM_ERROR", 500, `Failed to create directory '${path}': ${cause}`, {
      path,
    });
  }
  return { ...done(), path, recursive };
}

export async function deleteFile({ api, session }: Scope, path: string): Promise<AtPath> {
  try {
    await api.call("deleteFile", { path, session });
  } catch (error) {
    if (!hasCode(error, "IS_DIRECTORY")) throw error;
    const message = `Cannot delete directory with deleteFile() at '${path}'. Use exec(["rm", "-r", path]) instead.`;
    throw makeError(FileSystemError, error.code, 400, message, { path });
  }
  return { ...done(), path };
}

export async function move({ api, session }: Scope, from: string, to: string): Promise<MoveResult> {
  await api.call("move", { from, to, session });
  return { ...done(), path: from, newPath: to };
}

export async function exists({ api, session }: Scope, path: string): Promise<ExistsResult> {
  try {
    await api.call("stat", { path, follow: true, session });
    return { ...done(), path, exists: true };
  } catch (error) {
    if (!hasCode(error, "FILE_NOT_FOUND", "TOO_MANY_LINKS")) throw error;
    return { ...done(), path, exists: false };
  }
}

function fileInfo({ name, path, type, size, mode, modifiedAt }: FileEntry, directory: string): T.FileInfo {
  const bits = permissionsOf(mode);
  return {
    name,
    absolutePath: path,
    relativePath: path.slice(directory.length + 1),
    type,
    size,
    // 0.x gives UTC with no zone.
    modifiedAt: modifiedAt.slice(0, -1),
    mode: bits,
    permissions: { readable: bits[0] === "r", writable: bits[1] === "w", executable: bits[2] === "x" },
  };
}

export async function listFiles(
  { api, session }: Scope,
  path: string,
  options: T.ListFilesOptions,
): Promise<ListResult> {
  const { recursive, includeHidden = false, checkpoint } = options;
  const listing = await api.call("listDirectory", { path, recursive, hidden: includeHidden, session, checkpoint });
  const directory = listing.path.replace(/\/+$/, "");
  const files = listing.entries.map((entry) => fileInfo(entry, directory));
  lists.add(files);
  return { ...done(), path, files, count: files.length };
}

export async function watch(
  { api, session }: Scope,
  path: string,
  options: T.WatchOptions,
): Promise<ReadableStream<Uint8Array>> {
  const { recursive, include, exclude } = options;
  const events = await api.subscribe("watch", { path, recursive, include, exclude, session });
  return eventStream<T.FileWatchSSEEvent>(events, (error) => ({ type: "error", error }), events.close);
}

export async function checkChanges(
  { api, session }: Scope,
  path: string,
  options: T.CheckChangesOptions,
): Promise<T.CheckChangesResult> {
  const { recursive, include, exclude, since } = options;
  return { ...done(), ...(await api.call("checkChanges", { path, recursive, include, exclude, since, session })) };
}

export async function gitCheckout(
  { api, session }: Scope,
  url: string,
  options: T.GitCheckoutOptions,
): Promise<T.GitCheckoutResult> {
  const { branch, targetDir, depth, cloneTimeoutMs } = options;
  const clone = await api.call("gitClone", { url, branch, path: targetDir, depth, timeoutMs: cloneTimeoutMs, session });
  return { ...done(), repoUrl: clone.url, branch: clone.branch, targetDir: clone.path, exitCode: 0 };
}
