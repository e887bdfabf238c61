import { catalogOf } from "../../cloudflare/address.ts";
import { bindingsOf } from "../../cloudflare/namespace.ts";
import { core, learnName, ownNamespace, SandboxObject, serveHost } from "../../cloudflare/object.ts";
import { afterUpload } from "../../cloudflare/unread.ts";
import type { StopParams } from "../../contracts/host.ts";
import type { HandlerChoice } from "../../contracts/machine.ts";
import type { TemplateInfo } from "../../protocol/catalog.ts";
import type { CommandOutput, JobInput, WaitInput, WaitResult } from "../../protocol/commands.ts";
import type { SandboxEvent, SandboxInfo, SaveResult } from "../../protocol/control.ts";
import { messageOf } from "../../protocol/errors.ts";
import { env as envSchema } from "../../protocol/fields.ts";
import type {
  Checkpoint,
  DiffOptions,
  DiffPage,
  MergeOptions,
  MergeOutcome,
  PatchOptions,
  RestoreOptions,
  RestoreOutcome,
  Verification,
  WithLoss,
} from "../../protocol/history.ts";
import type { JobInfo } from "../../protocol/jobs.ts";
import { Lock } from "../../protocol/lock.ts";
import type { EgressEntry } from "../../protocol/network.ts";
import type { Input, Scope as TokenScope } from "../../protocol/operation.ts";
import { validate } from "../../protocol/operation.ts";
import type { Operations } from "../../protocol/operations.ts";
import type { SearchInput, SearchResult } from "../../protocol/search.ts";
import type { ServiceInfo, ServiceSpec } from "../../protocol/services.ts";
import type { SettingsPatch } from "../../protocol/settings.ts";
import type { Metrics, SandboxUsage } from "../../protocol/usage.ts";
import { unlessAborted } from "../../protocol/waiting.ts";
import { WORKER } from "../../sandbox/accounting/audit.ts";
import { startOf } from "../../sandbox/state/record.ts";
import { programOf } from "../../sdk/handle.ts";
import type { SandboxApi } from "../../sdk/sandbox.ts";
import type { MountBucketOptions } from "../gateway/bucket-options.ts";
import type { TunnelInfo, TunnelOptions, Tunnels } from "../gateway/tunnels.ts";
import { tunnelsOf } from "../gateway/tunnels.ts";
import * as backups from "./backups.ts";
import * as cells from "./cells.ts";
import * as commands from "./commands.ts";
import { SandboxError } from "./errors.ts";
import * as files from "./files.ts";
import type { SessionOf } from "./handles.ts";
import { processHandle, sessionHandle, withExecCallbacks, withProcessCallbacks } from "./handles.ts";
import type { StartConfig } from "./inside.ts";
import { Inside } from "./inside.ts";
import type * as I from "./interpreter-types.ts";
import { BucketMounts } from "./mounts.ts";
import { storedOptions } from "./options.ts";
import type { AnyHandler } from "./outbound.ts";
import { shareHandlerAccessors } from "./outbound.ts";
import { checkPort, checkTunnel, containerStateOf, portAskedBy, requestOf, requireUpgrade } from "./ports.ts";
import * as processes from "./processes.ts";
import * as reading from "./reading.ts";
import { type Invocation, Invoker, type Reply } from "./rpc.ts";
import { done, type Scope, type SessionChoice, sessionOf, withUnsets } from "./scope.ts";
import { invalid, translate, translating } from "./translate.ts";
import type * as T from "./types.ts";

/** A lasting shell, with the sandbox's methods run in it. */
export type ExecutionSession = SessionOf<Sandbox>;

/**
 * The class to export from a Worker, or to extend. Its methods are those of `@cloudflare/sandbox` 0.x, and more. One
 * calls another wherever it did in 0.x, so that a subclass's overrides count.
 *
 * @example
 * export class Sandbox extends Base {
 *   sleepAfter = "5m";
 *   async onStart() {
 *     await this.exec("git config --global user.name Agent");
 *   }
 * }
 */
export class Sandbox<Env = unknown> extends SandboxObject<Env> {
  /** Answers every outbound HTTP and HTTPS request that no other handler takes. */
  declare static outbound: AnyHandler | undefined;
  /** Handlers of outbound requests, by host. */
  declare static outboundByHost: Record<string, AnyHandler> | undefined;
  /** Named handlers, for `setOutboundHandler` and `setOutboundByHost` to choose from. */
  declare static outboundHandlers: Record<string, AnyHandler> | undefined;
  static {
    shareHandlerAccessors(Sandbox);
  }

  /** Where `fetch` and `containerFetch` go when they name no port. */
  defaultPort = 3000;
  /** What `startAndWaitForPorts` waits for when it is given no ports. */
  requiredPorts?: number[];
  /** Idle time until it sleeps: seconds, or text such as "90s" or "2h". */
  sleepAfter: string | number = "10m";
  /** Variables for the container. */
  envVars: Record<string, string> = {};
  /** A command for the container, which must start the agent, in place of the image's. */
  entrypoint?: string[];
  /** False lets out only what a host list or a handler allows. */
  enableInternet = true;
  /** Defaults for the labels of this class's sandboxes. */
  labels?: Record<string, string>;
  /** The only hosts that it may reach. A `*` stands for any text. */
  allowedHosts?: string[];
  /** Hosts that it may not reach, whatever else allows them. */
  deniedHosts?: string[];
  /** Has no effect: HTTPS is always covered. */
  interceptHttps = true;
  /** Defaults for the other settings of this class's sandboxes, such as `persist` and `destroyAfter`. */
  sandboxSettings: SettingsPatch = {};

  readonly #inside: Inside;
  readonly #invoker = new Invoker();
  readonly #backups = new Lock();
  readonly #mounts: BucketMounts;

  constructor(ctx: DurableObjectState, env: Env) {
    const emptyOnStart = Sandbox.prototype.onStart;
    const inside = new Inside({ ctx, env: bindingsOf(env), object: () => this, core: () => this[core], emptyOnStart });
    super(ctx, env, inside);
    this.#inside = inside;
    this.#mounts = new BucketMounts(inside.api, () => startOf(this[core].records.live)?.token);
  }

  // Hooks

  /**
   * Runs after each start, with the files restored. It may call the sandbox, and other calls wait for it. If it throws
   * or is cut short, the waiting calls fail and it runs again before the next.
   */
  onStart(): void | Promise<void> {}

  /** Runs when the container has ended, for any reason. */
  onStop(_params?: StopParams): void | Promise<void> {}

  /** Runs when the container fails to start. */
  onError(error: unknown): unknown {
    return console.error(`The container did not start: ${messageOf(error)}`);
  }

  /** Runs when the idle time is up. An override that does not stop the sandbox keeps it awake. */
  onActivityExpired(): Promise<void> {
    return this[core].sleepIfIdle();
  }

  // The container

  /** Starts the container, or wakes it. Any other call that needs it does so too. */
  start(config: StartConfig = {}): Promise<void> {
    return this.#inside.start(config);
  }

  /** Starts it, and waits until the ports answer. */
  async startAndWaitForPorts(
    first?:
      | number
      | number[]
      | { ports?: number | number[]; cancellationOptions?: T.ContainerTimeouts; startOptions?: StartConfig },
    cancellationOptions?: T.ContainerTimeouts,
    startOptions?: StartConfig,
  ): Promise<void> {
    const all =
      typeof first === "object" && !Array.isArray(first) ? first : { ports: first, cancellationOptions, startOptions };
    await this.start(all.startOptions);
    const timeoutMs = all.cancellationOptions?.portReadyTimeoutMS ?? this.#inside.timeouts.agentTimeoutMs;
    for (const port of [all.ports ?? this.requiredPorts ?? []].flat())
      await translating(() => this[core].waitForPort(port, timeoutMs));
  }

  /** Waits for a port of a container that has been started, for `retries` times `waitInterval` ms. */
  async waitForPort({
    portToCheck,
    retries,
    waitInterval = 300,
    signal,
  }: {
    portToCheck: number;
    retries?: number;
    waitInterval?: number;
    signal?: AbortSignal;
  }): Promise<number> {
    const [began, waitMs] = [
      Date.now(),
      retries === undefined ? this.#inside.timeouts.agentTimeoutMs : retries * waitInterval,
    ];
    await translating(() => unlessAborted(this[core].waitForPort(portToCheck, waitMs), signal));
    return Math.max(1, Math.ceil((Date.now() - began) / waitInterval));
  }

  /** Added: saves and stops. The next call wakes it. */
  async sleep(): Promise<SandboxInfo | null> {
    await this.stop();
    return this.getInfo();
  }

  /** Saves and stops. Whatever the signal, processes get SIGTERM and a short grace. */
  async stop(_signal?: string | number): Promise<void> {
    if (this.#inside.exists) await this.#api.call("sleep", {});
  }

  /** Deletes the sandbox and all of this object's storage. The ID can be used again. */
  destroy(): Promise<void> {
    return translating(() => this[core].destroy());
  }

  /** Counts as activity, and so puts off sleep. */
  renewActivityTimeout(): void {
    this[core].touch();
  }

  /** The container's state, in the words of 0.x. `getInfo` says more. */
  async getState(): Promise<T.ContainerState> {
    return containerStateOf(this[core]);
  }

  /** The platform's ID for where the container runs. */
  async getContainerPlacementId(): Promise<string | null | undefined> {
    return this[core].records.live?.starts.placementId;
  }

  /** Sends a request to a port, waking the sandbox first. */
  async containerFetch(
    input: Request | string | URL,
    portOrInit?: number | RequestInit,
    laterPort?: number,
  ): Promise<Response> {
    const port = (typeof portOrInit === "number" ? portOrInit : laterPort) ?? this.defaultPort;
    const request = requestOf(input, typeof portOrInit === "object" ? portOrInit : undefined);
    await this.#inside.ensure();
    return translating(() => this[core].fetchPort(port, request, this.#inside.timeouts.agentTimeoutMs));
  }

  /** Calls this object's method `callback` with `payload`: at a time, or after a number of seconds. */
  async schedule<P = string>(when: Date | number, callback: string, payload?: P): Promise<T.Schedule<P>> {
    if (!Number.isFinite(Number(when))) throw invalid("The time to schedule must be a Date or a number of seconds.");
    if (typeof Reflect.get(this, callback) !== "function") throw invalid(`this.${callback} is not a function.`);
    await this.#inside.ensure();
    const task = this.#inside.schedules.add(when, callback, payload as P);
    this[core].rearm();
    return task;
  }

  /** The calls of `callback` that `schedule` has yet to make. */
  async listSchedules<P = string>(callback: string): Promise<T.Schedule<P>[]> {
    return this.#inside.schedules.where("callback", callback);
  }

  /** One of those, by its `taskId`. */
  async getSchedule<P = string>(taskId: string): Promise<T.Schedule<P> | undefined> {
    return this.#inside.schedules.where<P>("id", taskId)[0];
  }

  /** Calls off every scheduled call of `callback`. */
  deleteSchedules(callback: string): void {
    this.#inside.schedules.delete("callback", callback);
  }

  // Commands and sessions

  /**
   * Runs a command to its end. One that fails resolves too, with its exit code.
   *
   * @example
   * const { stdout, success } = await sandbox.exec("npm test", { cwd: "app", timeout: 60_000 });
   */
  exec(command: commands.Command, options: T.ExecOptions = {}): Promise<T.ExecResult> {
    return withExecCallbacks(options, (rest) => commands.exec(this.#in(options), command, rest));
  }

  /** Runs a command, and gives its output as server-sent events. `parseSSEStream` reads them as `ExecEvent`s. */
  execStream(command: commands.Command, options: T.StreamOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return commands.execStream(this.#in(options), command, options);
  }

  /** For the sandbox and its default session or, given a session, for that alone. No value unsets. */
  async setEnvVars(variables: T.Variables, sessionId?: string): Promise<void> {
    const env = await translating(() => validate(envSchema, withUnsets(variables)));
    if (sessionId === undefined) {
      await this.#inside.ensure();
      await translating(() =>
        this[core].update({ env: validate(envSchema, { ...this[core].records.settings.env, ...env }) }),
      );
      if (this[core].records.current.run.state === "asleep") return;
    }
    await this.#api.call("updateSession", { id: sessionId ?? this.#defaultSession, env });
  }

  /** A lasting shell with a directory and variables of its own. It has the methods for commands, processes and files. */
  async createSession({ id, env, cwd, commandTimeoutMs }: T.SessionOptions = {}): Promise<ExecutionSession> {
    const input = { id, cwd, env: env && withUnsets(env), timeoutMs: commandTimeoutMs || undefined };
    return sessionHandle<Sandbox<Env>>(
      this,
      (await this.#inside.naming({ timeoutMs: "commandTimeoutMs" }).call("createSession", input)).id,
    );
  }

  /** A handle on the session with this ID. */
  async getSession(id: string): Promise<ExecutionSession> {
    return sessionHandle<Sandbox<Env>>(this, id);
  }

  /** Ends a session and its shell. */
  async deleteSession(sessionId: string): Promise<T.Done & { sessionId: string }> {
    if (sessionId === this.#defaultSession) {
      throw invalid(`Cannot delete default session '${sessionId}'. Use sandbox.destroy() to terminate the sandbox.`);
    }
    await this.#api.call("deleteSession", { id: sessionId });
    return { ...done(), sessionId };
  }

  // Background processes

  /** Runs a command in the background. It does not keep the sandbox awake, as a job does. */
  startProcess(command: commands.Command, options: T.ProcessOptions = {}): Promise<T.Process> {
    return withProcessCallbacks(this, options, async (rest) =>
      processHandle(this, await processes.startProcess(this.#in(options, { id: "processId" }), command, rest)),
    );
  }

  /** Background processes and services, and the latest that have ended. */
  async listProcesses(): Promise<T.Process[]> {
    const all = (await this.#api.call("listProcesses", {})).processes;
    return all.map((info) => processHandle(this, processes.snapshotOf(info)));
  }

  /** Null if there is none of this ID. */
  async getProcess(id: string): Promise<T.Process | null> {
    const snapshot = await processes.getProcess(this.#api, id);
    return snapshot && processHandle(this, snapshot);
  }

  /** Signals the process and all under it. */
  killProcess(id: string, signal?: string | number): Promise<void> {
    return processes.killProcess(this.#api, id, signal);
  }

  /** Gives how many it killed. */
  async killAllProcesses(): Promise<number> {
    return (await this.#api.call("killAllProcesses", {})).killed;
  }

  /** Forgets the processes that have ended, and gives how many. */
  async cleanupCompletedProcesses(): Promise<number> {
    return (await this.#api.call("forgetProcesses", {})).removed;
  }

  /** The end of a process's output. */
  async getProcessLogs(id: string): Promise<{ stdout: string; stderr: string; truncated: boolean; processId: string }> {
    return { ...(await this.#api.call("processLogs", { id })), processId: id };
  }

  /** The output so far and what follows, as server-sent `LogEvent`s. */
  streamProcessLogs(id: string, options: { signal?: AbortSignal } = {}): Promise<ReadableStream<Uint8Array>> {
    return processes.streamProcessLogs(this.#api, id, options.signal);
  }

  /** What a process's `waitForLog`, `waitForPort` and `waitForExit` call. */
  waitForProcess(input: WaitInput): Promise<WaitResult> {
    return this.#inside
      .naming({
        timeoutMs: "timeout",
        log: "pattern",
        "port.intervalMs": "interval",
        "port.port": "port",
        "port.mode": "mode",
        "port.path": "path",
        "port.status": "status",
      })
      .call("waitForProcess", input);
  }

  // Files

  /** Makes parent directories. No reader sees half of the content. */
  async writeFile(
    path: string,
    content: T.Content,
    options: T.InSession & { encoding?: string } = {},
  ): Promise<files.WriteResult> {
    return files.writeFile(this.#in(options), path, files.bodyOf(content, options.encoding));
  }

  /** As text, or as base64 if it is binary. With `encoding: "none"`, as a stream of any size. */
  readFile(path: string, options: T.ReadOptions & { encoding: "none" }): Promise<T.ReadStreamResult>;
  readFile(path: string, options?: T.ReadOptions & { encoding?: string }): Promise<T.ReadFileResult>;
  readFile(
    path: string,
    options: T.ReadOptions & { encoding?: string } = {},
  ): Promise<T.ReadFileResult | T.ReadStreamResult> {
    return reading.readFile(this.#in(options), path, options);
  }

  /** As server-sent events, for `streamFile` or `collectFile`. */
  async readFileStream(path: string, options: T.ReadOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return reading.readFileStream(this.#in(options), path, options);
  }

  /** With `recursive`, its parents too. */
  mkdir(path: string, options: T.InSession & { recursive?: boolean } = {}): Promise<files.MkdirResult> {
    return files.mkdir(this.#in(options), path, options.recursive ?? false);
  }

  /** Deletes a file, and not a directory. */
  deleteFile(path: string, session?: SessionChoice): Promise<T.Done & { path: string }> {
    return files.deleteFile(this.#in(session), path);
  }

  /** The same as `moveFile`. */
  renameFile(oldPath: string, newPath: string, session?: SessionChoice): Promise<files.MoveResult> {
    return files.move(this.#in(session, { from: "oldPath", to: "newPath" }), oldPath, newPath);
  }

  /** Moves a file or a directory, as `mv` does. */
  moveFile(sourcePath: string, destinationPath: string, session?: SessionChoice): Promise<files.MoveResult> {
    return files.move(this.#in(session, { from: "sourcePath", to: "destinationPath" }), sourcePath, destinationPath);
  }

  /** Whether there is a file or a directory at the path. */
  exists(path: string, session?: SessionChoice): Promise<files.ExistsResult> {
    return files.exists(this.#in(session), path);
  }

  /** Sorted by name. */
  listFiles(path: string, options: T.ListFilesOptions = {}): Promise<files.ListResult> {
    return files.listFiles(this.#in(options), path, options);
  }

  /** The changes under a directory, as server-sent `FileWatchSSEEvent`s. */
  watch(path: string, options: T.WatchOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return files.watch(this.#in(options), path, options);
  }

  /** Whether anything under a directory has changed since an earlier result's `version`. */
  checkChanges(path: string, options: T.CheckChangesOptions = {}): Promise<T.CheckChangesResult> {
    return files.checkChanges(this.#in(options), path, options);
  }

  /** Clones a repository. Credentials in the URL reach no error or log. */
  gitCheckout(repoUrl: string, options: T.GitCheckoutOptions = {}): Promise<T.GitCheckoutResult> {
    return files.gitCheckout(
      this.#in(options, { url: "repoUrl", path: "targetDir", timeoutMs: "cloneTimeoutMs" }),
      repoUrl,
      options,
    );
  }

  // Previews

  /** Gives a preview URL, which `proxyToSandbox` serves. After a sleep, expose it again and the same URL works. */
  async exposePort(port: number, options: T.ExposePortOptions = {}): Promise<T.ExposedPort> {
    checkPort(port, options.token);
    // Before the sandbox is created for it.
    await translating(() => this[core].views.previews.check({ ...options, port }));
    const { url, name } = await this.#api.call("exposePort", { ...options, port });
    return { url, exposedAt: url, port, name };
  }

  /** Revokes a port's preview URL. */
  async unexposePort(port: number): Promise<void> {
    checkPort(port);
    this[core].unexpose(port);
  }

  /** Added: a URL that lets a browser into a private preview. */
  createLink(
    port: number,
    options: Omit<Input<Operations["createLink"]>, "port"> = {},
  ): Promise<{ url: string; expiresAt: string }> {
    return this.#api.call("createLink", { ...options, port });
  }

  /** Added: signs out every browser too. */
  revokeLinks(port: number): Promise<void> {
    return this.#api.call("revokeLinks", { port });
  }

  /** The previews that are open now. */
  getExposedPorts(hostname?: string): Promise<(T.ExposedPort & { status: "active" })[]> {
    return translating(() =>
      this[core].views.previews
        .list(hostname)
        .map((each) => ({ ...each, exposedAt: each.url, status: "active" as const })),
    );
  }

  /** Whether the port has an open preview. */
  async isPortExposed(port: number): Promise<boolean> {
    return this[core].views.previews.isLive(port);
  }

  /** Whether this is the token in the port's preview URL. */
  async validatePortToken(port: number, token: string): Promise<boolean> {
    return this[core].views.previews.hasToken(port, token);
  }

  /** Previews, in the shape of 0.x's tunnels. */
  get tunnels(): Tunnels {
    return {
      get: (...args) => this.getTunnel(...args),
      list: () => this.listTunnels(),
      destroy: (tunnel) => this.destroyTunnel(tunnel),
    };
  }

  /** What `tunnels.get` calls. */
  async getTunnel(port: number, options?: TunnelOptions): Promise<TunnelInfo> {
    checkTunnel(port, options);
    return translating(() => tunnelsOf(this.#api).get(port, options));
  }

  /** What `tunnels.list` calls. */
  async listTunnels(): Promise<TunnelInfo[]> {
    return this.#inside.exists ? tunnelsOf(this.#api).list() : [];
  }

  /** What `tunnels.destroy` calls. */
  async destroyTunnel(tunnel: number | TunnelInfo): Promise<void> {
    if (this.#inside.exists) await tunnelsOf(this.#api).destroy(tunnel);
  }

  // Services and jobs

  /** Keeps a command running across exits and sleeps. With a `port`, the result's URL wakes the sandbox. */
  startService(service: ServiceSpec & Pick<T.ExposePortOptions, "hostname" | "hostHeader">): Promise<ServiceInfo> {
    return this.#api.call("startService", service);
  }

  /** Wakes nothing. */
  listServices(hostname?: string): Promise<ServiceInfo[]> {
    return this[core].views.services.list(hostname);
  }

  /** It keeps its definition, its log and its URL. */
  stopService(name: string): Promise<ServiceInfo> {
    return this.#api.call("stopService", { name });
  }

  /** Starts a service that was stopped. */
  resumeService(name: string): Promise<ServiceInfo> {
    return this.#api.call("resumeService", { name });
  }

  /** The end of a service's output. Wakes nothing. */
  getServiceLogs(name: string): Promise<CommandOutput> {
    return this.#api.call("serviceLogs", { name });
  }

  /** A command that goes on after this request, and keeps the sandbox awake until it ends. */
  startJob(command: string | string[], options: Omit<JobInput, "command" | "argv"> = {}): Promise<JobInfo> {
    return this.#api.call("startJob", { ...options, ...programOf(command) });
  }

  /** Its status and exit code. Wakes nothing. */
  getJob(id: string): Promise<JobInfo> {
    return this.#api.call("getJob", { id });
  }

  /** Oldest first. Wakes nothing. */
  async listJobs(): Promise<JobInfo[]> {
    return this[core].views.jobs.list();
  }

  /** Resolves once it has ended, in any way, and its files are saved. */
  waitForJob(id: string, { signal }: { signal?: AbortSignal } = {}): Promise<JobInfo> {
    return this.#api.waitForJob(id, signal);
  }

  /** The end of a job's output. Wakes nothing. */
  getJobLogs(id: string): Promise<CommandOutput> {
    return this.#api.call("jobLogs", { id });
  }

  /** Kills it, and resolves once its files are saved. */
  cancelJob(id: string): Promise<JobInfo> {
    return this.#api.call("cancelJob", { id });
  }

  /** Stops a service for good, and revokes its URL. */
  deleteService(name: string): Promise<void> {
    return this.#api.call("deleteService", { name });
  }

  // WebSockets

  /** Answers a WebSocket upgrade with a TCP connection to a port. Check who is asking first. */
  async connectTcp(request: Request, port: number): Promise<Response> {
    requireUpgrade(request, "connectTcp");
    return this.#api.send("tunnel", { port }, { headers: { upgrade: "websocket" } });
  }

  /** Answers a WebSocket upgrade with a terminal, for `sandloft/xterm`. Check who is asking first. */
  async terminal(request: Request, options: T.PtyOptions = {}): Promise<Response> {
    requireUpgrade(request, "terminal");
    const { api, session } = this.#in(options);
    const { cols, rows, shell } = options;
    return api.send("terminal", { cols, rows, shell, session }, { headers: { upgrade: "websocket" } });
  }

  /** Passes a WebSocket upgrade on to a server in the sandbox. */
  async wsConnect(request: Request, port: number): Promise<Response> {
    checkPort(port);
    return this.containerFetch(request, port);
  }

  // Options

  /** Changes the options of `getSandbox`, or any setting. Stored, so it creates the sandbox, though no container. */
  async configure(options: T.SandboxOptions): Promise<void> {
    const stored = storedOptions(options);
    if (!this.#inside.expect(stored)) await this.#inside.ensure();
    await this.#inside.apply(stored);
  }

  /** `configure` for this option alone. */
  setSleepAfter(sleepAfter: string | number): Promise<void> {
    return this.configure({ sleepAfter });
  }

  /** `configure` for this option alone. */
  setKeepAlive(keepAlive: boolean): Promise<void> {
    return this.configure({ keepAlive });
  }

  /** `configure` for this option alone. */
  setContainerTimeouts(containerTimeouts: T.ContainerTimeouts): Promise<void> {
    return this.configure({ containerTimeouts });
  }

  /** `configure` for this option alone. */
  setLabels(labels: Record<string, string>): Promise<void> {
    return this.configure({ labels });
  }

  /** Has no effect: there is one transport. */
  async setTransport(transport: T.SandboxTransport): Promise<void> {
    storedOptions({ transport });
  }

  /** The object knows its own name, and the first name wins, so this has nothing to do. */
  async setSandboxName(_name: string, _normalizeId?: boolean): Promise<void> {}

  // The code interpreter

  /** An interpreter whose variables last from one `runCode` to the next. */
  createCodeContext(options: I.CreateContextOptions = {}): Promise<I.CodeContext> {
    return cells.createCodeContext(this.#interpreter.api, options);
  }

  /** Those that were made, and the default ones that have been used. */
  async listCodeContexts(): Promise<I.CodeContext[]> {
    return this.#interpreter.contexts.map(cells.contextOf);
  }

  /** Ends it, with its variables. */
  deleteCodeContext(contextId: string): Promise<void> {
    return this.#api.call("deleteContext", { id: contextId });
  }

  /** Code that throws, times out or is aborted resolves too, with its output so far and an `error`. */
  runCode(code: string, options: I.RunCodeOptions = {}): Promise<I.ExecutionResult> {
    return cells.runCode(this.#interpreter, code, options);
  }

  /** As `runCode`, with its output and results as server-sent events. */
  runCodeStream(code: string, options: I.RunCodeOptions = {}): Promise<ReadableStream<Uint8Array>> {
    return cells.runCodeStream(this.#interpreter, code, options);
  }

  // State, costs and tokens

  /** Null if the sandbox has not been created. Wakes nothing. */
  async getInfo(): Promise<SandboxInfo | null> {
    return this[core].info ?? null;
  }

  /** What happened to it lately, and why, oldest first. */
  async listEvents(): Promise<SandboxEvent[]> {
    return this[core].views.events.list();
  }

  /** What it has used and cost, item by item. */
  getUsage(): Promise<SandboxUsage> {
    return this.#api.call("usage", {});
  }

  /** CPU, memory and disk over the last hour. */
  getMetrics(): Promise<Metrics> {
    return this.#api.call("metrics", {});
  }

  /** A token for the HTTP API, good for this sandbox alone. */
  createToken(
    options: { scopes?: TokenScope[]; expiresIn?: string | number } = {},
  ): Promise<{ token: string; expiresAt: string }> {
    return this.#api.call("createToken", options);
  }

  /** Revokes every token of this sandbox. */
  revokeTokens(): Promise<void> {
    return this.#api.call("revokeTokens", {});
  }

  // Checkpoints, copies and backups

  /** Resolves once the persisted directories are durable. */
  save(): Promise<SaveResult> {
    return this.#api.call("save", {});
  }

  /** Saves, and keeps that state until the checkpoint is deleted. */
  createCheckpoint(options: { name?: string } = {}): Promise<Checkpoint & SaveResult> {
    return this.#api.call("createCheckpoint", options);
  }

  /** Oldest first. */
  async listCheckpoints(): Promise<Checkpoint[]> {
    return this.#inside.exists ? this[core].records.store.checkpoints.list() : [];
  }

  /** By its ID or its name. */
  deleteCheckpoint(checkpoint: string): Promise<void> {
    return this.#api.call("deleteCheckpoint", { checkpoint });
  }

  /** `undo` is a checkpoint of the state just before. */
  restoreCheckpoint(checkpoint: string, options: RestoreOptions = {}): Promise<RestoreOutcome> {
    return this.#api.call("restoreCheckpoint", { ...options, checkpoint });
  }

  /** Without `to`, the difference up to now. */
  diff(from: string, to?: string, options: DiffOptions = {}): Promise<WithLoss<DiffPage>> {
    return this.#api.call("diff", { ...options, from, to });
  }

  /** The same as text for `git apply`. */
  patch(from: string, to?: string, options: PatchOptions = {}): Promise<string> {
    return this.#api.patch({ ...options, from, to });
  }

  /** Brings in what a fork of this sandbox has changed. A conflict throws, and changes nothing. */
  merge(fork: string, options: MergeOptions = {}): Promise<MergeOutcome> {
    return this.#api.call("merge", { ...options, from: fork });
  }

  /** The lines of text files that match a regular expression. */
  search(pattern: string, options: Omit<SearchInput, "pattern"> = {}): Promise<SearchResult> {
    return this.#api.call("search", { ...options, pattern });
  }

  /** Makes an independent copy. Reach it with `getSandbox` and the ID in the result. */
  fork(options: SettingsPatch & { id?: string; checkpoint?: string } = {}): Promise<WithLoss<SandboxInfo>> {
    return this.#api.call("fork", options);
  }

  /** Keeps its files and settings under a name, for the option `from`. */
  createTemplate(name: string, options: { checkpoint?: string; keepNetwork?: boolean } = {}): Promise<TemplateInfo> {
    const input = { ...options, name, sandbox: this[core].records.id };
    return catalogOf(this[ownNamespace], { ...WORKER, tenant: this[core].records.stored?.tenant }, translate).call(
      "createTemplate",
      input,
    );
  }

  /** Moves to the present image, if `imageOutdated`. What was installed outside `persist` goes, and processes end. */
  upgradeImage(): Promise<SandboxInfo> {
    return this.#api.call("upgrade", {});
  }

  /** Brings a read-only volume up to date. */
  refreshVolume(name: string): Promise<{ version: number }> {
    return this.#api.call("refreshVolume", { name });
  }

  /** Reads and checks all that is stored. */
  verify(): Promise<Verification> {
    return this.#api.call("verify", {});
  }

  /** Puts an archive of a directory in the R2 bucket that is bound as `BACKUP_BUCKET`. */
  createBackup(options: T.BackupOptions): Promise<T.DirectoryBackup> {
    return this.#backups.run(() => backups.createBackup(this.#api, this.#backupBucket, options));
  }

  /** Unpacks a backup, of this sandbox or any other. */
  restoreBackup(backup: T.DirectoryBackup): Promise<T.RestoreBackupResult> {
    return this.#backups.run(() => backups.restoreBackup(this.#api, this.#backupBucket, backup));
  }

  // Outbound traffic

  /** The latest outbound requests under a network policy. */
  async getEgressLog(): Promise<EgressEntry[]> {
    return this[core].views.egressLog.list();
  }

  /** Has one of `outboundHandlers` take the requests that no host has a handler for. */
  setOutboundHandler(name: string, params?: unknown): Promise<void> {
    return this.#inside.outbound.setHandler({ method: name, params });
  }

  /** Has one of `outboundHandlers` take a host's requests. */
  setOutboundByHost(host: string, name: string, params?: unknown): Promise<void> {
    return this.setOutboundByHosts({ ...this.#inside.outbound.byHost, [host]: { method: name, params } });
  }

  /** The same for several hosts, in place of all that were set. */
  setOutboundByHosts(handlers: Record<string, string | HandlerChoice>): Promise<void> {
    return this.#inside.outbound.setByHost(handlers);
  }

  /** Takes back `setOutboundByHost`. */
  removeOutboundByHost(host: string): Promise<void> {
    return this.setOutboundByHosts(this.#inside.outbound.byHostWithout(host));
  }

  /** Replaces `allowedHosts`, also while it runs. */
  setAllowedHosts(hosts: string[]): Promise<void> {
    return this.#inside.outbound.setList("allowedHosts", hosts);
  }

  /** Replaces `deniedHosts`, also while it runs. */
  setDeniedHosts(hosts: string[]): Promise<void> {
    return this.#inside.outbound.setList("deniedHosts", hosts);
  }

  /** Adds to `allowedHosts`. */
  allowHost(host: string): Promise<void> {
    return this.setAllowedHosts([...this.#inside.outbound.listWithout("allowedHosts", host), host]);
  }

  /** Adds to `deniedHosts`. */
  denyHost(host: string): Promise<void> {
    return this.setDeniedHosts([...this.#inside.outbound.listWithout("deniedHosts", host), host]);
  }

  /** Takes a host out of `allowedHosts`. */
  removeAllowedHost(host: string): Promise<void> {
    return this.setAllowedHosts(this.#inside.outbound.listWithout("allowedHosts", host));
  }

  /** Takes a host out of `deniedHosts`. */
  removeDeniedHost(host: string): Promise<void> {
    return this.setDeniedHosts(this.#inside.outbound.listWithout("deniedHosts", host));
  }

  // Buckets

  /** It is mounted again at each wake, until it is unmounted. The sandbox never sees the credentials. */
  mountBucket(bucket: string, mountPath: string, options: MountBucketOptions = {}): Promise<void> {
    const variables = { ...bindingsOf(this.env), ...this.envVars, ...this[core].records.live?.settings.env };
    return this.#mounts.mount(bucket, mountPath, options, variables);
  }

  /** Sends what is not yet in the bucket, and unmounts it. */
  unmountBucket(mountPath: string): Promise<void> {
    return this.#mounts.unmount(mountPath);
  }

  // How `getSandbox` reaches all of the above

  /** A visitor's request goes to the port that it asks for, or `defaultPort`. A WebSocket cannot cross RPC, so the calls that open one come here too. */
  override async [serveHost](request: Request, call?: string): Promise<Response> {
    try {
      if (call === undefined) return await this.containerFetch(request, portAskedBy(request));
      const { method, argument } = JSON.parse(call);
      if (method === "terminal") return await this.terminal(request, argument);
      return await (method === "connectTcp" ? this.connectTcp(request, argument) : this.wsConnect(request, argument));
    } catch (error) {
      if (!(error instanceof SandboxError)) throw error;
      return afterUpload(
        request,
        Response.json({ error: error.message, code: error.code }, { status: error.httpStatus }),
      );
    }
  }

  async sandloftInvoke(invocation: Invocation): Promise<Reply> {
    const { options, appliedTo, method } = invocation;
    this[learnName](invocation.objectName);
    const life = (): string | undefined => this[core].records.live?.identity.incarnation;
    // An option that the sandbox refuses fails the handle's calls, but must not stand in the way of its destruction.
    const hasOptions = Object.keys(options).length > 0 && method !== "destroy";
    // Another handle's creation, with other options, may be under way.
    if (hasOptions && !life()) await this[core].settled();
    const due = this.#inside.expect(options) && hasOptions && life() !== appliedTo;
    const reply = await this.#invoker.invoke(this, invocation, due ? () => this.#inside.apply(options) : undefined);
    return "error" in reply ? reply : { ...reply, appliedTo: life() };
  }

  sandloftAbort(id: string): void {
    this.#invoker.abort(id);
  }

  get #api(): SandboxApi {
    return this.#inside.api;
  }

  get #interpreter(): cells.Interpreter {
    return {
      api: this.#inside.naming({ timeoutMs: "timeout", env: "envVars" }),
      contexts: this[core].views.contexts.list(),
    };
  }

  get #backupBucket(): R2Bucket | undefined {
    return bindingsOf(this.env).BACKUP_BUCKET as R2Bucket | undefined;
  }

  get #defaultSession(): string {
    return `sandbox-${this[core].records.id}`;
  }

  #in(choice: SessionChoice, names: Record<string, string> = {}): Scope {
    const api = this.#inside.naming({ timeoutMs: "timeout", session: "sessionId", argv: "command", ...names });
    return { api, session: sessionOf(choice, this.#defaultSession) };
  }
}
