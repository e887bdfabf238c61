import type { Bodies } from "../../contracts/bodies.ts";
import type { SandboxPlatform } from "../../contracts/platform.ts";
import { hungUp, interrupted, messageOf, SandloftError } from "../../protocol/errors.ts";
import { TAR } from "../../protocol/files.ts";
import type { Operation } from "../../protocol/operation.ts";
import { succeeded } from "../../protocol/reply.ts";
import { encodeCall } from "../../protocol/request.ts";
import { BYTES, EVENT_STREAM, HEADER, RAW_RESULT } from "../../protocol/wire.ts";
import type { Agent } from "../lifecycle/agent.ts";
import { Refused } from "../lifecycle/agent.ts";
import type { Pulse, Watch } from "../lifecycle/pulse.ts";
import type { Runtime } from "../lifecycle/runtime.ts";
import type { Saves } from "../lifecycle/saves.ts";
import { containerLost } from "../lifecycle/saves.ts";
import type { RecordView } from "../state/records.ts";
import type { Call } from "./call.ts";
import type { Relay } from "./relay.ts";
import type { Upload } from "./uploads.ts";
import { uploadOf, uploadOfJson } from "./uploads.ts";

const ATTEMPTS = 4;

/** The agent is not trusted: it chooses no header of ours, and no type that a browser would run. */
const REPLY_TYPES = ["application/json", EVENT_STREAM, TAR, RAW_RESULT];
const REPLY_HEADERS = ["content-range", "accept-ranges", HEADER.length];

function replyHeaders(from: Headers): Record<string, string> {
  const type = REPLY_TYPES.find((each) => from.get("content-type")?.startsWith(each)) ?? BYTES;
  const headers: Record<string, string> = {
    "content-type": type,
    "cache-control": "no-store, no-transform",
    "x-content-type-options": "nosniff",
  };
  for (const name of REPLY_HEADERS) if (from.has(name)) headers[name] = from.get(name) as string;
  return headers;
}

/** Apart from `forward`, whose variables last for as long as the command runs. */
function encoded(operation: Operation, input: object, call: Call, bodies: Bodies): { path: string; upload?: Upload } {
  const { path, json } = encodeCall(operation, input, call.body !== undefined);
  return { path, upload: call.body === undefined ? uploadOfJson(json, input, bodies) : undefined };
}

/** What features need to reach the container. */
export interface Reach {
  records: RecordView;
  runtime: Runtime;
  agent: Agent;
  pulse: Pulse;
  saves: Pick<Saves, "whileUsing">;
  relay: Relay;
}

/** Sends operations to the agent, waking the container first. A call that may have begun is never sent twice. */
export class Forwarder {
  constructor(
    private readonly reach: Reach,
    private readonly platform: Pick<SandboxPlatform, "machine" | "bodies">,
  ) {}

  /** `prepare` runs before each attempt, since each may meet another container. */
  async forward(operation: Operation, input: object, call: Call, prepare?: () => Promise<void>): Promise<Response> {
    const { runtime, agent, pulse, saves } = this.reach;
    const { machine, bodies } = this.platform;
    const { path, upload } = encoded(operation, input, call, bodies);
    if (call.passive) return this.#look(path, call);
    const { streamed, open } = upload ?? (await uploadOf(call.body, bodies));
    const timeoutMs = "timeoutMs" in input && typeof input.timeoutMs === "number" ? input.timeoutMs : undefined;

    for (let attempt = 1; ; attempt++) {
      while (!runtime.isReady) await runtime.ready(call);
      if (prepare) await prepare();
      const { container } = runtime;
      const watch = pulse.watch(call.signal, { timeoutMs });
      const { signal, waitFor } = watch;
      let sent = false;
      try {
        return await saves.whileUsing(async (onCaller) => {
          signal.throwIfAborted();
          // A stream can be sent only once, so first make sure of the agent.
          if (streamed && !(await waitFor(agent.status(signal))).opened) throw new Refused("not-restored");
          if (streamed && !runtime.isReady) throw new Refused("stopping");
          sent = true;
          const { body, headers } = open(onCaller);
          const request = { method: operation.method, headers: { ...call.headers, ...headers }, body, signal };
          return this.#relay(await waitFor(agent.fetch(path, request)), operation, container, watch);
        });
      } catch (error) {
        if (error instanceof SandloftError) throw error;
        if (call.signal?.aborted) throw hungUp();
        const failure = await this.#explain(container, error);
        const unbegun = error instanceof Refused ? error.reason !== "repeated" : machine.kindOf(error) === "unsent";
        const repeatable = !sent || (!streamed && (unbegun || operation.method === "GET"));
        if (!repeatable || attempt === ATTEMPTS) throw failure;
      }
    }
  }

  /** For an operation that the object needs done, and whose reply is not for the caller. */
  async call(operation: Operation, input: object, { signal }: Call): Promise<Response> {
    return succeeded(await this.forward(operation, input, { headers: {}, signal }));
  }

  /** A read that neither wakes the sandbox nor counts as activity. */
  async #look(path: string, call: Call): Promise<Response> {
    const { records, agent, pulse, relay } = this.reach;
    const { signal, waitFor } = pulse.watch(call.signal);
    const running = records.current.run.state === "running" && this.platform.machine.running;
    const request = { method: "GET", headers: call.headers, signal };
    const response = running && (await waitFor(agent.fetch(path, request)).catch(() => undefined));
    if (!response) {
      const message = `Sandbox '${records.id}' is not running, and a passive call does not wake it.`;
      throw new SandloftError("SANDBOX_ASLEEP", message);
    }
    const body = await relay.body(response, { counts: "nothing" });
    return new Response(body, { status: response.status, headers: replyHeaders(response.headers) });
  }

  async #relay(
    response: Response,
    operation: Operation,
    container: string | undefined,
    watch: Watch,
  ): Promise<Response> {
    const { relay } = this.reach;
    if (response.status === 101) return relay.socket(response);
    const headers = replyHeaders(response.headers);
    const isEvents = headers["content-type"] === EVENT_STREAM;
    const explain = isEvents ? (error: unknown): Promise<SandloftError> => this.#explain(container, error) : undefined;
    const options = operation.passive
      ? ({ counts: "data", explain } as const)
      : ({ counts: "waiting", watch, explain } as const);
    const download = operation.download === BYTES ? relay.download(response) : undefined;
    const body = download ?? (await relay.body(response, options));
    // The SDK in this object reads a reply of known length in one step.
    if (body instanceof ArrayBuffer) headers["content-length"] = String(body.byteLength);
    return new Response(body, { status: response.status, headers });
  }

  /** Finds out why a call broke, and has the lifecycle mend what can be mended. */
  async #explain(container: string | undefined, error: unknown): Promise<SandloftError> {
    const { records, runtime } = this.reach;
    if (error instanceof SandloftError) return error;
    const fate = await runtime.recover(container, error);
    if (!records.live) return interrupted("The sandbox was destroyed");
    if (fate === "lost") return containerLost();
    const sleeping = fate === "slept" || (error instanceof Refused && error.reason === "stopping");
    return interrupted(sleeping ? "The sandbox was put to sleep" : `The connection broke (${messageOf(error)})`);
  }
}
