import { internalRequest, stubOf } from "../../cloudflare/address.ts";
import type { SandboxNamespace } from "../../cloudflare/namespace.ts";
import { randomName } from "../../protocol/bytes.ts";
import { idProblem } from "../../protocol/ids.ts";
import { scoped } from "../../protocol/tenancy.ts";
import { SandboxError, SandboxSecurityError } from "./errors.ts";
import { bodyOf } from "./files.ts";
import { inSession, OPTIONS_AT, withExecCallbacks, withFormats, withProcessCallbacks } from "./handles.ts";
import type { Result } from "./interpreter-types.ts";
import { type StoredOptions, storedOptions } from "./options.ts";
import { checkPort, requireUpgrade } from "./ports.ts";
import { type Invocation, isPlain, LARGE, openReply, type Reply, streamOfLarge } from "./rpc.ts";
import type { Sandbox } from "./sandbox.ts";
import { makeError } from "./translate.ts";
import type * as T from "./types.ts";

type Stub = Fetcher & {
  sandloftInvoke(invocation: Invocation): Promise<Reply>;
  sandloftAbort(id: string): Promise<void>;
};

function streamIfLarge(content: T.Content | undefined): T.Content | undefined {
  const data = content instanceof ArrayBuffer ? new Uint8Array(content) : content;
  if (typeof data !== "string" && !(data instanceof Uint8Array)) return content;
  // RPC would send the whole buffer of a view.
  return data.length > LARGE ? streamOfLarge(data) : typeof data === "string" ? data : new Uint8Array(data);
}

function upgrade(
  stub: Pick<Fetcher, "fetch">,
  request: Request,
  call: { method: string; argument: unknown },
): Promise<Response> {
  return stub.fetch(
    internalRequest("host", `/?${new URLSearchParams({ call: JSON.stringify(call) })}`, request, request.url),
  );
}

async function terminal(stub: Pick<Fetcher, "fetch">, request: Request, argument: T.PtyOptions): Promise<Response> {
  requireUpgrade(request, "terminal");
  return upgrade(stub, request, { method: "terminal", argument });
}

/** Attaches a WebSocket upgrade to a session's terminal, given a stub or the result of `getSandbox`. */
export function proxyTerminal(
  stub: Pick<Fetcher, "fetch">,
  sessionId: string,
  request: Request,
  options: T.PtyOptions = {},
): Promise<Response> {
  return terminal(stub, request, { ...options, sessionId });
}

/** One handle's calls of the object. */
class Connection {
  #stub: Stub | undefined;
  #appliedTo: string | undefined;

  constructor(
    private readonly namespace: SandboxNamespace,
    private readonly objectName: string,
    readonly options: StoredOptions,
  ) {}

  get stub(): Stub {
    this.#stub ??= stubOf(this.namespace, this.objectName, this.options.locationHint) as unknown as Stub;
    return this.#stub;
  }

  async invoke(sandbox: Sandbox, method: string, given: unknown[]): Promise<unknown> {
    const { stub, options } = this;
    const args = [...given];
    const at = args.findIndex((arg) => isPlain(arg) && arg.signal instanceof AbortSignal);
    const id = at < 0 ? "" : randomName(16);
    const { signal, ...rest } = (args[at] ?? {}) as { signal?: AbortSignal };
    const abort = (): void => void stub.sandloftAbort(id).catch(() => {});
    if (signal) args[at] = rest;
    signal?.addEventListener("abort", abort);
    let value: unknown;
    try {
      const reply = await stub.sandloftInvoke({
        objectName: this.objectName,
        method,
        args,
        options,
        appliedTo: this.#appliedTo,
        signal: signal && { at, id, aborted: signal.aborted },
      });
      if ("value" in reply) this.#appliedTo = reply.appliedTo;
      value = await openReply(reply, sandbox);
      return value;
    } catch (error) {
      // A stub stays broken once its object has been reset.
      if (this.#stub === stub && !(error instanceof SandboxError)) this.#stub = undefined;
      throw error;
    } finally {
      if (!(value instanceof ReadableStream)) signal?.removeEventListener("abort", abort);
    }
  }
}

/** The methods that have work to do on the caller's side. */
function localMethods(
  sandbox: Sandbox,
  connection: Connection,
  call: (method: string, ...args: unknown[]) => Promise<never>,
): Partial<Sandbox> {
  const withStdin = <O extends T.BaseExecOptions>(options: O): O =>
    options.stdin === undefined ? options : { ...options, stdin: streamIfLarge(options.stdin) };
  // A request may create the sandbox. The options go ahead of it, since they can hold secrets and a URL is logged.
  const informed = async (): Promise<Stub> => {
    if (Object.keys(connection.options).length > 0) await call("getState");
    return connection.stub;
  };
  return {
    exec: (command, options = {}) => withExecCallbacks(options, (rest) => call("exec", command, withStdin(rest))),
    execStream: (command, options = {}) => call("execStream", command, withStdin(options)),
    startProcess: (command, options = {}) =>
      withProcessCallbacks(sandbox, options, (rest) => call("startProcess", command, withStdin(rest))),
    runCode(code, { onResult, ...options } = {}) {
      return call("runCode", code, {
        ...options,
        onResult: onResult && ((data: Result) => onResult(withFormats(data))),
      });
    },
    async writeFile(path, content, options = {}) {
      if (typeof content !== "string" || content.length <= LARGE || options.encoding === undefined) {
        return call("writeFile", path, streamIfLarge(content), options);
      }
      return call("writeFile", path, streamIfLarge(bodyOf(content, options.encoding)), {
        ...options,
        encoding: undefined,
      });
    },
    async getExposedPorts(hostname) {
      const ports: Awaited<ReturnType<Sandbox["getExposedPorts"]>> = await call("getExposedPorts", hostname);
      // Older documentation had `const { ports } = await getExposedPorts()`.
      return Object.defineProperty(ports, "ports", { value: ports });
    },
    terminal: async (request, options = {}) => terminal(await informed(), request, options),
    async wsConnect(request, port) {
      checkPort(port);
      return upgrade(await informed(), request, { method: "wsConnect", argument: port });
    },
    connectTcp: async (request, port) => upgrade(await informed(), request, { method: "connectTcp", argument: port }),
    fetch: async (...args) => (await informed()).fetch(...args),
    tunnels: {
      get: (...args) => call("getTunnel", ...args),
      list: () => call("listTunnels"),
      destroy: (tunnel) => call("destroyTunnel", tunnel),
    },
  };
}

/**
 * A handle on the sandbox with this ID. It starts nothing: the first call that needs a container creates
 * the sandbox, with these options. Methods of a subclass work through it too.
 *
 * @example
 * const sandbox = getSandbox(env.Sandbox, "user-42", { sleepAfter: "5m" });
 * const { stdout } = await sandbox.exec("python3 --version");
 */
export function getSandbox<S extends Rpc.DurableObjectBranded = Sandbox>(
  namespace: DurableObjectNamespace<S>,
  id: string,
  options?: T.SandboxOptions,
): S;
/** The last overload is what `ReturnType<typeof getSandbox>` sees. */
export function getSandbox(namespace: DurableObjectNamespace<Sandbox>, id: string, options?: T.SandboxOptions): Sandbox;
export function getSandbox<S extends Rpc.DurableObjectBranded>(
  namespace: DurableObjectNamespace<S>,
  id: string,
  options: T.SandboxOptions = {},
): S {
  const problem = idProblem(id);
  if (problem) throw makeError(SandboxSecurityError, problem.code, 400, problem.message);
  const connection = new Connection(
    namespace as SandboxNamespace,
    scoped(options.tenant, options.normalizeId ? id.toLowerCase() : id),
    storedOptions(options),
  );
  let configuring: Promise<unknown> | undefined;

  async function call(method: string, ...args: unknown[]): Promise<never> {
    await configuring;
    return (await connection.invoke(sandbox, method, args)) as never;
  }

  const sandbox = new Proxy({} as Sandbox, {
    get(_target, name) {
      if (typeof name === "symbol" || name === "then") return undefined;
      if (name === "id" || name === "name") return Reflect.get(connection.stub, name);
      const member: unknown = Object.hasOwn(local, name)
        ? Reflect.get(local, name)
        : (...args: unknown[]) => call(name, ...args);
      if (options.enableDefaultSession !== false || !Object.hasOwn(OPTIONS_AT, name)) return member;
      return (...args: unknown[]) =>
        Reflect.apply(member as never, undefined, inSession(name as keyof typeof OPTIONS_AT, args, null));
    },
  });
  const local = localMethods(sandbox, connection, call);
  if (Object.keys(connection.options).length > 0) {
    // Any call would bring them, but there may be none. If this one fails, the next says why.
    configuring = connection.invoke(sandbox, "getState", []).catch(() => {});
  }
  return sandbox as unknown as S;
}
