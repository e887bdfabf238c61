// The shapes of the 0.x API. What Sandloft adds to one is marked.
import type { Effects } from "../../protocol/commands.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";

export type Variables = Record<string, string | null | undefined>;
export type Content = string | Uint8Array | ArrayBuffer | ReadableStream<Uint8Array>;
export type SandboxTransport = "http" | "websocket" | "rpc";

export interface ContainerTimeouts {
  instanceGetTimeoutMS?: number;
  portReadyTimeoutMS?: number;
  waitIntervalMS?: number;
}

/** Every Sandloft setting is an option too. */
export interface SandboxOptions extends SettingsPatch {
  /** Added: whose sandbox it is. The tenant must exist. Unless set, the operator's. */
  tenant?: string;
  normalizeId?: boolean;
  enableDefaultSession?: boolean;
  containerTimeouts?: ContainerTimeouts;
  /** Has no effect: there is one transport, and it does everything. */
  transport?: SandboxTransport;
  /** Added: the template to create the sandbox from, if it does not exist yet. */
  from?: string;
  /** Added: with `from`, do without the template's system. */
  filesOnly?: boolean;
}

export interface InSession {
  /** null is a fresh shell. Without it, the default session. */
  sessionId?: string | null;
}

export interface BaseExecOptions extends InSession {
  timeout?: number;
  env?: Variables;
  cwd?: string;
  encoding?: string;
  /** Added. */
  stdin?: Content;
}

export interface ExecOptions extends BaseExecOptions {
  stream?: boolean;
  onOutput?: (stream: "stdout" | "stderr", data: string) => unknown;
  onComplete?: (result: ExecResult) => unknown;
  onError?: (error: Error) => unknown;
  signal?: AbortSignal;
  /** Added. */
  maxOutputBytes?: number;
  /** Added: take a checkpoint first, and report what the command changed. */
  checkpoint?: boolean;
}

export interface ExecResult extends Effects {
  success: boolean;
  exitCode: number;
  stdout: string;
  stderr: string;
  command: string;
  duration: number;
  timestamp: string;
  sessionId?: string;
  /** Added. */
  truncated?: boolean;
  cpuMs?: number;
  /** Added: the exact bytes, where they are not UTF-8. */
  stdoutBase64?: string;
  stderrBase64?: string;
}

export interface StreamOptions extends BaseExecOptions {
  bufferSize?: number;
  signal?: AbortSignal;
}

export interface ExecEvent {
  type: "start" | "stdout" | "stderr" | "complete" | "error";
  timestamp: string;
  data?: string;
  command?: string;
  exitCode?: number;
  result?: ExecResult;
  error?: string;
  sessionId?: string;
  pid?: number;
}

export interface LogEvent {
  type: "process_info" | "stdout" | "stderr" | "exit" | "error";
  timestamp: string;
  data: string;
  processId: string;
  sessionId?: string;
  command?: string;
  status?: ProcessStatus;
  exitCode?: number;
  error?: string;
}

export interface SessionOptions {
  id?: string;
  name?: string;
  env?: Variables;
  cwd?: string;
  isolation?: boolean;
  commandTimeoutMs?: number;
}

export type ProcessStatus = "starting" | "running" | "completed" | "failed" | "killed" | "error";

export interface ProcessOptions extends BaseExecOptions {
  processId?: string;
  autoCleanup?: boolean;
  onStart?: (process: Process) => unknown;
  onOutput?: (stream: "stdout" | "stderr", data: string) => unknown;
  onExit?: (code: number | null) => unknown;
  onError?: (error: Error) => unknown;
}

export interface WaitForLogResult {
  line: string;
  match?: RegExpMatchArray;
}

export interface WaitForPortOptions {
  mode?: "http" | "tcp";
  path?: string;
  status?: number | { min: number; max: number };
  interval?: number;
  timeout?: number;
}

export interface ProcessSnapshot {
  readonly id: string;
  readonly pid?: number;
  readonly command: string;
  readonly status: ProcessStatus;
  readonly startTime: Date;
  readonly endTime?: Date;
  readonly exitCode?: number;
  readonly sessionId?: string;
}

export interface Process extends ProcessSnapshot {
  kill(signal?: string | number): Promise<void>;
  getStatus(): Promise<ProcessStatus>;
  getLogs(): Promise<{ stdout: string; stderr: string }>;
  waitForLog(pattern: string | RegExp, timeout?: number): Promise<WaitForLogResult>;
  waitForPort(port: number, options?: WaitForPortOptions): Promise<void>;
  waitForExit(timeout?: number): Promise<{ exitCode: number }>;
}

export interface Done {
  success: true;
  timestamp: string;
}

export interface ReadOptions extends InSession {
  /** Added: read this checkpoint, not the present. */
  checkpoint?: string;
}

export interface FileMetadata {
  mimeType: string;
  size: number;
  isBinary: boolean;
  encoding: "utf-8" | "base64";
}

export type ReadFileResult = Done & FileMetadata & { path: string; content: string };
export type ReadStreamResult = Done & {
  path: string;
  content: ReadableStream<Uint8Array>;
  size: number;
  mimeType: string;
};

export type FileChunk = string | Uint8Array;
export type FileStreamEvent =
  | ({ type: "metadata" } & FileMetadata)
  | { type: "chunk"; data: string }
  | { type: "complete"; bytesRead: number }
  | { type: "error"; error: string };

export interface ListFilesOptions extends ReadOptions {
  recursive?: boolean;
  includeHidden?: boolean;
}

export interface FileInfo {
  name: string;
  absolutePath: string;
  relativePath: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  modifiedAt: string;
  mode: string;
  permissions: { readable: boolean; writable: boolean; executable: boolean };
}

export interface WatchOptions extends InSession {
  recursive?: boolean;
  include?: string[];
  exclude?: string[];
}

export type FileWatchSSEEvent =
  | { type: "watching"; path: string; watchId: string }
  | {
      type: "event";
      eventType: "create" | "modify" | "delete" | "move_from" | "move_to" | "attrib";
      path: string;
      isDirectory: boolean;
      timestamp: string;
    }
  | { type: "error"; error: string }
  | { type: "stopped"; reason: string };

export interface CheckChangesOptions extends WatchOptions {
  since?: string;
}

export interface CheckChangesResult extends Done {
  status: "unchanged" | "changed" | "resync";
  version: string;
  reason?: "expired" | "restarted";
}

export interface GitCheckoutOptions extends InSession {
  branch?: string;
  targetDir?: string;
  depth?: number;
  cloneTimeoutMs?: number;
}

export interface GitCheckoutResult extends Done {
  repoUrl: string;
  branch: string;
  targetDir: string;
  exitCode?: number;
}

export interface PtyOptions extends InSession {
  cols?: number;
  rows?: number;
  shell?: string;
}

export interface ExposePortOptions {
  /** Added: "private" lets in only a browser that has used `createLink`'s URL, or a token. Unless set, as it was. */
  access?: "link" | "private";
  /** "localhost" has each request look local, for a server that checks its Host. */
  hostHeader?: "public" | "localhost";
  /** Unless set: the PREVIEW_HOSTNAME variable. */
  hostname?: string;
  name?: string;
  token?: string;
}

export interface ExposedPort {
  url: string;
  /** The same as `url`, under the name that older documentation gave it. */
  exposedAt: string;
  port: number;
  name?: string;
}

export interface BackupOptions {
  dir: string;
  name?: string;
  /** In seconds. */
  ttl?: number;
  gitignore?: boolean;
  excludes?: string[];
  compression?: { format?: "lz4" | "gzip" | "zstd"; threads?: number };
  multipart?: boolean;
  localBucket?: boolean;
}

export interface DirectoryBackup {
  readonly id: string;
  readonly dir: string;
  readonly localBucket?: boolean;
}

export interface RestoreBackupResult {
  success: boolean;
  dir: string;
  id: string;
}

export interface ContainerState {
  status: "running" | "healthy" | "stopping" | "stopped" | "stopped_with_code";
  lastChange: number;
  exitCode?: number;
}

export interface Schedule<T = string> {
  taskId: string;
  callback: string;
  payload: T;
  type: "scheduled" | "delayed";
  /** In seconds since the epoch. */
  time: number;
  delayInSeconds?: number;
}
