import { messageOf, SandloftError } from "../protocol/errors.ts";
import { TAR } from "../protocol/files.ts";
import type { Operation } from "../protocol/operation.ts";
import { encodeCall } from "../protocol/request.ts";
import { SYNC_PATH } from "../protocol/sync.ts";
import { BYTES, EVENT_STREAM, HEADER, RAW_RESULT } from "../protocol/wire.ts";
import { Refused, succeeded } from "./agent.ts";
import type { Call } from "./call.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { containerLost } from "./loss.ts";
import { NOT_LISTENING } from "./machine.ts";
import type { Parts } from "./parts.ts";
import { relayBody, relayDownload, relaySocket } from "./relay.ts";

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

function interrupted(what: string): SandloftError {
  return new SandloftError(
    "OPERATION_INTERRUPTED",
    `${what} during this call. Check what it did before you repeat it.`,
  );
}

/** Sends operations to the agent, waking the container first. A call that may have begun is never sent twice. */
export class Forwarder {
  constructor(
    private readonly parts: Parts,
    private readonly lifecycle: Lifecycle,
  ) {}

  async forward(operation: Operation, input: object, call: Call): Promise<Response> {
    const { records, activity, agent } = this.parts;
    const { signal } = call;
    const { path, json } = encodeCall(operation, input, call.upload !== undefined);
    if (call.passive) return this.#look(path, call);
    const { body, headers } = call.upload ? await call.upload() : { body: json, headers: {} };
    const request = { method: operation.method, headers: { ...call.headers, ...headers }, body, signal };
    const streamed = body instanceof ReadableStream;

    for (let attempt = 1; ; attempt++) {
      if (!this.lifecycle.isReady) await activity.during(() => this.lifecycle.ready());
      const { boot } = records.current;
      let sent = false;
      try {
        return await activity.whileUsing(async () => {
          // A stream can be sent only once, so first make sure of the agent.
          if (streamed && !(await agent.status(signal)).opened) throw new Refused("not-restored");
          if (streamed && !this.lifecycle.isReady) throw new Refused("stopping");
          sent = true;
          const response = await agent.fetch(path, request);
          return this.#relay(response, operation, boot);
        });
      } catch (error) {
        if (error instanceof SandloftError) throw error;
        if (signal?.aborted) throw interrupted("The caller hung up");
        const failure = await this.#explain(boot, error);
        const unbegun = error instanceof Refused || NOT_LISTENING.test(messageOf(error));
        const repeatable = !sent || (!streamed && (unbegun || operation.method === "GET"));
        if (!repeatable || attempt === ATTEMPTS) throw failure;
      }
    }
  }

  /** For an operation that the object needs done, and whose reply is not for the caller. */
  async call(operation: Operation, input: object, { signal }: Call): Promise<void> {
    await succeeded(await this.forward(operation, input, { headers: {}, signal }));
  }

  /** A read that neither wakes the sandbox nor counts as activity. */
  async #look(path: string, { headers, signal }: Call): Promise<Response> {
    const { records, agent, machine } = this.parts;
    const running = records.current.state === "running" && machine.running;
    const response = running && (await agent.fetch(path, { method: "GET", headers, signal }).catch(() => undefined));
    if (!response)
      throw new SandloftError(
        "SANDBOX_ASLEEP",
        `Sandbox '${records.id}' is not running, and a passive call does not wake it.`,
      );
    const body = await relayBody(response, { passive: true });
    return new Response(body, { status: response.status, headers: replyHeaders(response.headers) });
  }

  async #relay(response: Response, operation: Operation, boot: number): Promise<Response> {
    const { activity, records } = this.parts;
    if (response.webSocket) return relaySocket(response, records);
    const headers = replyHeaders(response.headers);
    const isEvents = headers["content-type"] === EVENT_STREAM;
    const explain = isEvents ? (error: unknown): Promise<SandloftError> => this.#explain(boot, error) : undefined;
    const download = operation.download === BYTES ? relayDownload(response, this.parts) : undefined;
    const body = download ?? (await relayBody(response, { activity, passive: operation.passive, explain }));
    // The SDK in this object reads a reply of known length in one step.
    if (body instanceof ArrayBuffer) headers["content-length"] = String(body.byteLength);
    return new Response(body, { status: response.status, headers });
  }

  /** Finds out why a call to start `boot` broke, and mends what can be mended. */
  async #explain(boot: number, error: unknown): Promise<SandloftError> {
    const { records, disk } = this.parts;
    if (error instanceof Refused && error.reason === "stopping") {
      // If the sandbox is running once the lock is free, a sleep was called off and the agent missed the news.
      await this.lifecycle.exclusively(async (signal) => {
        if (records.live?.state === "running") await disk.tell(SYNC_PATH.thaw, {}, signal);
      });
      return interrupted("The sandbox was put to sleep");
    }
    const sleeping = records.live?.state === "stopping";
    if (!(await this.lifecycle.recover(boot, error))) return interrupted(`The connection broke (${messageOf(error)})`);
    if (!records.live) return interrupted("The sandbox was destroyed");
    return sleeping ? interrupted("The sandbox was put to sleep") : containerLost();
  }
}
