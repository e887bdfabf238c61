import { afterUpload } from "../platform/unread.ts";
import type { WaitInput, WaitResult } from "../protocol/commands.ts";
import { exposablePort, previewToken } from "../protocol/control.ts";
import { STATUS_OF } from "../protocol/errors.ts";
import { env as envSchema } from "../protocol/fields.ts";
import { validate } from "../protocol/operation.ts";
import { isUpgrade } from "../protocol/serve.ts";
import type { ServiceInfo, ServiceSpec } from "../protocol/services.ts";
import { ORIGINAL_URL } from "../sandbox/address.ts";
import { core, isInternal } from "../sandbox/object.ts";
import * as commands from "./commands.ts";
import { inside } from "./container.ts";
import { SandboxError, SandboxSecurityError } from "./errors.ts";
import * as files from "./files.ts";
import {
  type ExecutionSession,
  processHandle,
  sessionHandle,
  withExecCallbacks,
  withProcessCallbacks,
} from "./handles.ts";
import { type StoredOptions, storedOptions } from "./options.ts";
import * as processes from "./processes.ts";
import * as reading from "./reading.ts";
import { COMPAT_ORIGIN, type Invocation, Invoker, type Reply } from "./rpc.ts";
import { done, type Scope, type SessionChoice, sessionOf, withUnsets } from "./scope.ts";
import { invalid, makeError, translating } from "./translate.ts";
import type * as T from "./types.ts";
import { UnsupportedBase } from "./unsupported.ts";

/** The class to export from a Worker, or to extend. Its methods are those of `@cloudflare/sandbox` 0.x, and more. */
export class Sandbox<Env = unknown> extends UnsupportedBase<Env> {
  readonly #invoker = new Invoker();

  exec(command: commands.Command, options: T.ExecOptions = {}): Promise<T.ExecResult> {
    return withExecCallbacks(options, (rest) => commands.exec(this.#in(options), command, rest));
  }

  execStream(command: commands.Command, options: T.StreamOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return commands.execStream(this.#in(options), command, options);
  }

  /** For the sandbox and its default session or, given a session, for that alone. No value unsets. */
  async setEnvVars(variables: T.Variables, sessionId?: string): Promise<void> {
    const { api, ensure } = this[inside];
    const { records } = this[core].parts;
    const env = await translating(() => validate(envSchema, withUnsets(variables)));
    if (sessionId === undefined) {
      await ensure();
      await translating(() =>
        this[core].configuration.update({ env: validate(envSchema, { ...records.settings.env, ...env }) }),
      );
      if (records.current.state === "asleep") return;
    }
    await api.call("updateSession", { id: sessionId ?? this.#defaultSession, env });
  }

  async createSession({ id, env, cwd, commandTimeoutMs }: T.SessionOptions = {}): Promise<ExecutionSession> {
    const input = { id, cwd, env: env && withUnsets(env), timeoutMs: commandTimeoutMs || undefined };
    return sessionHandle(this, (await this[inside].api.call("createSession", input)).id);
  }

  async getSession(id: string): Promise<ExecutionSession> {
    return sessionHandle(this, id);
  }

  async deleteSession(sessionId: string): Promise<T.Done & { sessionId: string }> {
    if (sessionId === this.#defaultSession) {
      throw invalid(`Cannot delete default session '${sessionId}'. Use sandbox.destroy() to terminate the sandbox.`);
    }
    await this[inside].api.call("deleteSession", { id: sessionId });
    return { ...done(), sessionId };
  }

  startProcess(command: commands.Command, options: T.ProcessOptions = {}): Promise<T.Process> {
    return withProcessCallbacks(this, options, async (rest) =>
      processHandle(this, await processes.startProcess(this.#in(options), command, rest)),
    );
  }

  async listProcesses(): Promise<T.Process[]> {
    const all = (await this[inside].api.call("listProcesses", {})).processes;
    return all.map((info) => processHandle(this, processes.snapshotOf(info)));
  }

  async getProcess(id: string): Promise<T.Process | null> {
    const snapshot = await processes.getProcess(this[inside].api, id);
    return snapshot && processHandle(this, snapshot);
  }

  killProcess(id: string, signal?: string | number): Promise<void> {
    return processes.killProcess(this[inside].api, id, signal);
  }

  async killAllProcesses(): Promise<number> {
    return (await this[inside].api.call("killAllProcesses", {})).killed;
  }

  async cleanupCompletedProcesses(): Promise<number> {
    return (await this[inside].api.call("forgetProcesses", {})).removed;
  }

  async getProcessLogs(id: string): Promise<{ stdout: string; stderr: string; truncated: boolean; processId: string }> {
    return { ...(await this[inside].api.call("processLogs", { id })), processId: id };
  }

  streamProcessLogs(id: string, options: { signal?: AbortSignal } = {}): Promise<ReadableStream<Uint8Array>> {
    return processes.streamProcessLogs(this[inside].api, id, options.signal);
  }

  /** What a process's `waitForLog`, `waitForPort` and `waitForExit` call. */
  waitForProcess(input: WaitInput): Promise<WaitResult> {
    return this[inside].api.call("waitForProcess", input);
  }

  async writeFile(
    path: string,
    content: T.Content,
    options: T.InSession & { encoding?: string } = {},
  ): Promise<files.WriteResult> {
    return files.writeFile(this.#in(options), path, files.bodyOf(content, options.encoding));
  }

  readFile(path: string, options: T.ReadOptions & { encoding: "none" }): Promise<T.ReadStreamResult>;
  readFile(path: string, options?: T.ReadOptions & { encoding?: string }): Promise<T.ReadFileResult>;
  readFile(
    path: string,
    options: T.ReadOptions & { encoding?: string } = {},
  ): Promise<T.ReadFileResult | T.ReadStreamResult> {
    return reading.readFile(this.#in(options), path, options);
  }

  async readFileStream(path: string, options: T.ReadOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return reading.readFileStream(this.#in(options), path, options);
  }

  mkdir(path: string, options: T.InSession & { recursive?: boolean } = {}): Promise<files.MkdirResult> {
    return files.mkdir(this.#in(options), path, options.recursive ?? false);
  }

  deleteFile(path: string, session?: SessionChoice): Promise<T.Done & { path: string }> {
    return files.deleteFile(this.#in(session), path);
  }

  renameFile(oldPath: string, newPath: string, session?: SessionChoice): Promise<files.MoveResult> {
    return files.move(this.#in(session), oldPath, newPath);
  }

  moveFile(sourcePath: string, destinationPath: string, session?: SessionChoice): Promise<files.MoveResult> {
    return files.move(this.#in(session), sourcePath, destinationPath);
  }

  exists(path: string, session?: SessionChoice): Promise<files.ExistsResult> {
    return files.exists(this.#in(session), path);
  }

  listFiles(path: string, options: T.ListFilesOptions = {}): Promise<files.ListResult> {
    return files.listFiles(this.#in(options), path, options);
  }

  watch(path: string, options: T.WatchOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return files.watch(this.#in(options), path, options);
  }

  checkChanges(path: string, options: T.CheckChangesOptions = {}): Promise<T.CheckChangesResult> {
    return files.checkChanges(this.#in(options), path, options);
  }

  gitCheckout(repoUrl: string, options: T.GitCheckoutOptions = {}): Promise<T.GitCheckoutResult> {
    return files.gitCheckout(this.#in(options), repoUrl, options);
  }

  async exposePort(port: number, options: T.ExposePortOptions = {}): Promise<T.ExposedPort> {
    checkPort(port, options.token);
    // Before the sandbox is created for it.
    await translating(() => this[core].previews.check({ ...options, port }));
    const { url, name } = await this[inside].api.call("exposePort", { ...options, port });
    return { url, exposedAt: url, port, name };
  }

  async unexposePort(port: number): Promise<void> {
    checkPort(port);
    this[core].previews.unexpose(port);
  }

  getExposedPorts(hostname?: string): Promise<(T.ExposedPort & { status: "active" })[]> {
    return translating(() =>
      this[core].previews.list(hostname).map((each) => ({ ...each, exposedAt: each.url, status: "active" as const })),
    );
  }

  async isPortExposed(port: number): Promise<boolean> {
    return this[core].previews.isLive(port);
  }

  async validatePortToken(port: number, token: string): Promise<boolean> {
    return this[core].previews.hasToken(port, token);
  }

  /** Keeps a command running across exits and sleeps. With a `port`, the result's URL wakes the sandbox. */
  startService(service: ServiceSpec & { hostname?: string }): Promise<ServiceInfo> {
    return this[inside].api.call("startService", service);
  }

  listServices(hostname?: string): Promise<ServiceInfo[]> {
    return this[core].services.list(hostname);
  }

  deleteService(name: string): Promise<void> {
    return this[inside].api.call("deleteService", { name });
  }

  /** Answers a WebSocket upgrade with a TCP connection to a port. Check who is asking first. */
  async connectTcp(request: Request, port: number): Promise<Response> {
    if (!isUpgrade(request)) throw invalid("connectTcp() requires a WebSocket upgrade request.");
    return this[inside].api.send("tunnel", { port }, { headers: { upgrade: "websocket" } });
  }

  async terminal(request: Request, options: T.PtyOptions = {}): Promise<Response> {
    if (!isUpgrade(request)) throw invalid("terminal() requires a WebSocket upgrade request.");
    const { api, session } = this.#in(options);
    const { cols, rows, shell } = options;
    return api.send("terminal", { cols, rows, shell, session }, { headers: { upgrade: "websocket" } });
  }

  async wsConnect(request: Request, port: number): Promise<Response> {
    checkPort(port);
    return this.containerFetch(request, port);
  }

  /** Changes the options of `getSandbox`, or any setting. Stored, so it creates the sandbox, though no container. */
  async configure(options: T.SandboxOptions): Promise<void> {
    const stored = storedOptions(options);
    if (!this[inside].expect(stored)) await this[inside].ensure();
    await this.#apply(stored);
  }

  setSleepAfter(sleepAfter: string | number): Promise<void> {
    return this.configure({ sleepAfter });
  }

  setKeepAlive(keepAlive: boolean): Promise<void> {
    return this.configure({ keepAlive });
  }

  setContainerTimeouts(containerTimeouts: T.ContainerTimeouts): Promise<void> {
    return this.configure({ containerTimeouts });
  }

  setLabels(labels: Record<string, string>): Promise<void> {
    return this.configure({ labels });
  }

  async setTransport(transport: T.SandboxTransport): Promise<void> {
    storedOptions({ transport });
  }

  /** The object knows its own name, and the first name wins, so this has nothing to do. */
  async setSandboxName(_name: string, _normalizeId?: boolean): Promise<void> {}

  /** Any request that is not Sandloft's own goes to `defaultPort`. */
  override async fetch(request: Request): Promise<Response> {
    if (isInternal(request)) return super.fetch(request);
    try {
      if (!request.url.startsWith(`${COMPAT_ORIGIN}/`)) return await this.containerFetch(request);
      // A WebSocket cannot cross RPC, so these come this way.
      const { method, argument } = JSON.parse(new URL(request.url).searchParams.get("call") ?? "");
      const original = new Request(request.headers.get(ORIGINAL_URL) ?? request.url, request);
      if (method === "terminal") return await this.terminal(original, argument);
      return await (method === "connectTcp" ? this.connectTcp(original, argument) : this.wsConnect(original, argument));
    } catch (error) {
      if (!(error instanceof SandboxError)) throw error;
      return afterUpload(
        request,
        Response.json({ error: error.message, code: error.code }, { status: error.httpStatus }),
      );
    }
  }

  /** How `getSandbox` calls every method. */
  async sandloftInvoke(invocation: Invocation): Promise<Reply> {
    const { options, appliedTo, method } = invocation;
    const { parts, lifecycle } = this[core];
    // An option that the sandbox refuses fails the handle's calls, but must not stand in the way of its destruction.
    const hasOptions = Object.keys(options).length > 0 && method !== "destroy";
    // Another handle's creation, with other options, may be under way.
    if (hasOptions && !parts.records.live) await lifecycle.exclusively(async () => {});
    const due = this[inside].expect(options) && hasOptions && parts.records.live?.incarnation !== appliedTo;
    const reply = await this.#invoker.invoke(this, invocation, due ? () => this.#apply(options) : undefined);
    return "error" in reply ? reply : { ...reply, appliedTo: parts.records.live?.incarnation };
  }

  sandloftAbort(id: string): void {
    this.#invoker.abort(id);
  }

  async #apply({ from: _, containerTimeouts, ...settings }: StoredOptions): Promise<void> {
    const { records } = this[core].parts;
    const before = Object(records.live?.host).containerTimeouts;
    const merged = { ...before, ...containerTimeouts };
    if (containerTimeouts && JSON.stringify(merged) !== JSON.stringify(before))
      records.update({ host: { ...Object(records.live?.host), containerTimeouts: merged } });
    // What `setEnvVars` added stays.
    const env = settings.env && { ...records.settings.env, ...settings.env };
    await translating(() => this[core].configuration.update({ ...settings, env }));
  }

  get #defaultSession(): string {
    return `sandbox-${this[core].parts.records.id}`;
  }

  #in(choice: SessionChoice): Scope {
    return { api: this[inside].api, session: sessionOf(choice, this.#defaultSession) };
  }
}

export function checkPort(port: number, token?: string): void {
  const problem = exposablePort.safeParse(port).error ?? previewToken.optional().safeParse(token).error;
  if (problem)
    throw makeError(
      SandboxSecurityError,
      "INVALID_PORT",
      STATUS_OF.VALIDATION_FAILED,
      `${problem.issues[0]?.message}.`,
    );
}
