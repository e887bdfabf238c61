import { decodeText, randomName } from "../protocol/bytes.ts";
import type { CellEvent, CellResult } from "../protocol/code.ts";
import type { CommandEvent, CommandOutput, ProcessInfo } from "../protocol/commands.ts";
import type { Preview, SandboxInfo, SaveResult } from "../protocol/control.ts";
import { ignoring, SandloftError } from "../protocol/errors.ts";
import type { FileEntry, WatchEvent } from "../protocol/files.ts";
import type {
  Checkpoint,
  DiffOptions,
  DiffPage,
  MergeOptions,
  MergeOutcome,
  PatchOptions,
  RestoreOutcome,
  WithLoss,
} from "../protocol/history.ts";
import type { JobEvent, JobInfo } from "../protocol/jobs.ts";
import { GiB } from "../protocol/limits.ts";
import type { Input, Output } from "../protocol/operation.ts";
import { type Operations, operations } from "../protocol/operations.ts";
import { encodeCall } from "../protocol/request.ts";
import type { SearchResult } from "../protocol/search.ts";
import type { ServiceInfo } from "../protocol/services.ts";
import type { SettingsPatch } from "../protocol/settings.ts";
import type { SandboxUsage } from "../protocol/usage.ts";
import { type Content, partsOf } from "./parts.ts";
import type { Body, Subscription } from "./routes.ts";
import { type CellOptions, type ExecOutcome, SandboxApi } from "./sandbox.ts";
import type { Transport } from "./transport.ts";

type Options<Name extends keyof Operations, Given extends string = never> = Omit<Input<Operations[Name]>, Given>;
type Live<Event> = Exclude<Event, { type: "error" }>;

/** A string is run by bash. An array is a program and its arguments, with no shell. */
export type Command = string | string[];
export type ExecOptions = Options<"exec", "command" | "argv" | "stdin"> & { stdin?: Body; signal?: AbortSignal };
export type UploadOptions = { onProgress?: (bytes: number) => void };

export function programOf(command: Command): { command: string } | { argv: string[] } {
  return typeof command === "string" ? { command } : { argv: command };
}

/** One sandbox, over HTTP. Every operation of the API is also on `api.call`, by its name in /docs. */
export class SandboxHandle {
  readonly api: SandboxApi;
  readonly id: string;
  /** The one that this handle acts for, if it was given one. */
  readonly tenant: string | undefined;
  private readonly transport: Transport;

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.tenant = transport.tenant;
    this.transport = transport;
    this.api = new SandboxApi(transport.under(`/v1/sandboxes/${encodeURIComponent(id)}`));
  }

  info(): Promise<SandboxInfo> {
    return this.api.call("info", {});
  }

  update(settings: SettingsPatch): Promise<SandboxInfo> {
    return this.api.call("update", settings);
  }

  /** A command that fails resolves, with its exit code. An abort kills it, and resolves with the output so far. */
  exec(command: Command, { stdin, signal, ...options }: ExecOptions = {}): Promise<ExecOutcome> {
    return this.api.exec({ ...programOf(command), ...options }, { stdin, signal });
  }

  /** A command's events, as they come. Leaving the loop kills it. */
  stream(command: Command, { stdin, signal, ...options }: ExecOptions = {}): AsyncGenerator<Live<CommandEvent>> {
    return this.#events(() => this.api.subscribe("exec", { ...programOf(command), ...options }, stdin), "exit", signal);
  }

  startProcess(command: Command, options: Options<"startProcess", "command" | "argv"> = {}): Promise<ProcessInfo> {
    return this.api.call("startProcess", { ...programOf(command), ...options });
  }

  /** A background process's output so far, and then what follows until it ends. */
  logs(id: string, { signal }: { signal?: AbortSignal } = {}): AsyncGenerator<Live<CommandEvent>> {
    return this.#events(() => this.api.subscribe("processLogs", { id }), "exit", signal);
  }

  /** A command that goes on without this program, and keeps the sandbox awake until it ends. */
  startJob(command: Command, options: Options<"startJob", "command" | "argv"> = {}): Promise<JobInfo> {
    return this.api.call("startJob", { ...programOf(command), ...options });
  }

  getJob(id: string): Promise<JobInfo> {
    return this.api.call("getJob", { id });
  }

  async listJobs(): Promise<JobInfo[]> {
    return (await this.api.call("listJobs", {})).jobs;
  }

  /** Resolves once it has ended, in any way, and its files are saved. An abort ends only the wait. */
  waitForJob(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<JobInfo> {
    return this.api.waitForJob(id, signal);
  }

  jobLogs(id: string): Promise<CommandOutput> {
    return this.api.call("jobLogs", { id });
  }

  /** A job's output so far, what follows, and its end. Leaving the loop leaves it running. */
  followJob(id: string, { signal }: { signal?: AbortSignal } = {}): AsyncGenerator<Live<JobEvent>> {
    return this.#events(() => this.api.subscribe("jobLogs", { id }), "end", signal);
  }

  cancelJob(id: string): Promise<JobInfo> {
    return this.api.call("cancelJob", { id });
  }

  /** It keeps its definition, its log and its URL. */
  stopService(name: string): Promise<ServiceInfo> {
    return this.api.call("stopService", { name });
  }

  resumeService(name: string): Promise<ServiceInfo> {
    return this.api.call("resumeService", { name });
  }

  serviceLogs(name: string): Promise<CommandOutput> {
    return this.api.call("serviceLogs", { name });
  }

  startService(service: Options<"startService">): Promise<ServiceInfo> {
    return this.api.call("startService", service);
  }

  runCode(
    code: string,
    { signal, onEvent, ...options }: Options<"runCode", "code"> & CellOptions = {},
  ): Promise<CellResult> {
    return this.api.runCode({ code, ...options }, { signal, onEvent });
  }

  /** A cell's events, as they come. Leaving the loop interrupts it. */
  streamCode(code: string, options: Options<"runCode", "code"> = {}): AsyncGenerator<Live<CellEvent>> {
    return this.#events(() => this.api.streamCode({ code, ...options }), "end");
  }

  async readFile(path: string, options: Options<"readFile", "path"> = {}): Promise<Uint8Array> {
    const tooLarge = (): SandloftError =>
      new SandloftError("FILE_TOO_LARGE", `${path} is over 2 GiB. Use download(), which streams.`, { path });
    return (await this.api.download({ path, ...options })).bytes(2 * GiB, tooLarge);
  }

  async readText(path: string, options: Options<"readFile", "path"> = {}): Promise<string> {
    return decodeText(await this.readFile(path, options));
  }

  /** For a file of any size. */
  download(
    path: string,
    options: Options<"readFile", "path"> = {},
  ): Promise<{ body: ReadableStream<Uint8Array>; size: number }> {
    return this.api.download({ path, ...options });
  }

  /** Of any size: a large one goes in parts, and appears only when it is whole. */
  async writeFile(
    path: string,
    content: Content,
    { onProgress, ...options }: Options<"writeFile", "path" | "upload" | "offset" | "more"> & UploadOptions = {},
  ): Promise<{ path: string; size: number }> {
    const upload = randomName(16);
    let written = { path, size: 0 };
    for await (const { bytes, offset, last } of partsOf(content)) {
      const part = last && offset === 0 ? {} : { upload, offset, more: !last };
      written = await this.api.call("writeFile", { path, ...options, ...part }, { body: bytes });
      onProgress?.(offset + bytes.length);
    }
    return written;
  }

  /** Unpacks a tar stream of any size into a directory. */
  async writeArchive(
    path: string,
    tar: Content,
    { onProgress, replace }: { replace?: boolean } & UploadOptions = {},
  ): Promise<void> {
    const from = `/tmp/sandloft-upload-${randomName(12)}.tar`;
    await this.writeFile(from, tar, { onProgress });
    try {
      await this.api.call("writeArchive", { path, replace, from });
    } finally {
      await this.api.call("deleteFile", { path: from }).catch(() => {});
    }
  }

  async readArchive(path: string, options: Options<"readArchive", "path"> = {}): Promise<ReadableStream<Uint8Array>> {
    return (await this.api.send("readArchive", { path, ...options })).body as ReadableStream<Uint8Array>;
  }

  async listFiles(path = ".", options: Options<"listDirectory", "path"> = {}): Promise<FileEntry[]> {
    return (await this.api.call("listDirectory", { path, ...options })).entries;
  }

  /** The lines of text files that match a regular expression. */
  search(pattern: string, options: Options<"search", "pattern"> = {}): Promise<SearchResult> {
    return this.api.call("search", { ...options, pattern });
  }

  deleteFile(path: string, options: Options<"deleteFile", "path"> = {}): Promise<void> {
    return this.api.call("deleteFile", { path, ...options });
  }

  watch(
    path: string,
    { signal, ...options }: Options<"watch", "path"> & { signal?: AbortSignal } = {},
  ): AsyncGenerator<Live<WatchEvent>> {
    return this.#events(() => this.api.subscribe("watch", { path, ...options }), "stopped", signal);
  }

  exposePort(port: number, options: Options<"exposePort", "port"> = {}): Promise<Preview> {
    return this.api.call("exposePort", { port, ...options });
  }

  /** A URL that lets a browser into a private preview. */
  createLink(port: number, options: Options<"createLink", "port"> = {}): Promise<Output<Operations["createLink"]>> {
    return this.api.call("createLink", { ...options, port });
  }

  /** Signs out every browser too. */
  revokeLinks(port: number): Promise<void> {
    return this.api.call("revokeLinks", { port });
  }

  /** The address of a terminal or a tunnel, with a token that is good for opening it within a minute. */
  async socketUrl(target: { port: number } | Options<"terminal">): Promise<string> {
    const isTunnel = "port" in target;
    const { token } = await this.createToken({ scopes: [isTunnel ? "ports" : "exec"], expiresIn: 60 });
    const { path } = encodeCall(isTunnel ? operations.tunnel : operations.terminal, { ...target, token }, false);
    return `${this.transport.url.replace(/^http/, "ws")}/v1/sandboxes/${encodeURIComponent(this.id)}${path}`;
  }

  createToken(options: Options<"createToken"> = {}): Promise<Output<Operations["createToken"]>> {
    return this.api.call("createToken", options);
  }

  save(): Promise<SaveResult> {
    return this.api.call("save", {});
  }

  checkpoint(name?: string): Promise<Checkpoint & SaveResult> {
    return this.api.call("createCheckpoint", { name });
  }

  /** Without `to`, the difference up to now. */
  diff(from: string, to?: string, options: DiffOptions = {}): Promise<WithLoss<DiffPage>> {
    return this.api.call("diff", { ...options, from, to });
  }

  /** The same as text for `git apply`. */
  patch(from: string, to?: string, options: PatchOptions = {}): Promise<string> {
    return this.api.patch({ ...options, from, to });
  }

  /** Brings in what a fork of this sandbox has changed. A conflict throws MERGE_CONFLICT, and changes nothing. */
  merge(fork: string | { id: string }, options: MergeOptions = {}): Promise<MergeOutcome> {
    return this.api.call("merge", { ...options, from: typeof fork === "string" ? fork : fork.id });
  }

  /** With `paths`, only those. Services stop first and start again after, unless `restartServices` is false. */
  restore(checkpoint: string, options: Options<"restoreCheckpoint", "checkpoint"> = {}): Promise<RestoreOutcome> {
    return this.api.call("restoreCheckpoint", { ...options, checkpoint });
  }

  async fork(options: Options<"fork"> = {}): Promise<OwnedSandbox> {
    return new OwnedSandbox(this.transport, (await this.api.call("fork", options)).id);
  }

  usage(): Promise<SandboxUsage> {
    return this.api.call("usage", {});
  }

  sleep(): Promise<SandboxInfo> {
    return this.api.call("sleep", {});
  }

  wake(): Promise<SandboxInfo> {
    return this.api.call("wake", {});
  }

  /** Moves to the present image, if `imageOutdated`. What was installed outside `persist` goes, and processes end. */
  upgrade(): Promise<SandboxInfo> {
    return this.api.call("upgrade", {});
  }

  destroy(): Promise<void> {
    return this.api.call("destroy", {});
  }

  /** A stream that ends before its `last` event throws, so that a break is never taken for the end. */
  async *#events<Event extends { type: string }>(
    open: () => Promise<Subscription<Event>>,
    last: Event["type"],
    signal?: AbortSignal,
  ): AsyncGenerator<Event> {
    signal?.throwIfAborted();
    const source = await open();
    signal?.addEventListener("abort", source.close);
    let complete = false;
    try {
      signal?.throwIfAborted();
      for await (const event of source) {
        complete ||= event?.type === last;
        if (event) yield event;
      }
      signal?.throwIfAborted();
      if (!complete) throw this.api.cutShort();
    } finally {
      signal?.removeEventListener("abort", source.close);
      source.close();
    }
  }
}

/** A sandbox that this program made. `await using` destroys it at the end of the block. */
export class OwnedSandbox extends SandboxHandle {
  async [Symbol.asyncDispose](): Promise<void> {
    await this.destroy().catch(ignoring("SANDBOX_NOT_FOUND"));
  }
}
