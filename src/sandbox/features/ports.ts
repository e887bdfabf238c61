import type { Bodies } from "../../contracts/bodies.ts";
import { messageOf, SandloftError } from "../../protocol/errors.ts";
import { reachablePort } from "../../protocol/services.ts";
import type { PortTarget } from "../../protocol/sync.ts";
import { SYNC_PATH } from "../../protocol/sync.ts";
import { AGENT_PORT, HEADER, withoutOwnHeaders } from "../../protocol/wire.ts";
import { Refused } from "../lifecycle/agent.ts";
import { rawBodyOf } from "./call.ts";
import type { Reach } from "./forwarding.ts";
import { uploadOf } from "./uploads.ts";

function checkPort(port: number): void {
  if (reachablePort.safeParse(port).success) return;
  throw new SandloftError(
    "VALIDATION_FAILED",
    `Invalid port ${port}: use 1 to 65535, other than the agent's ${AGENT_PORT}.`,
  );
}

const REASONS: Record<string, string> = {
  "not-listening": "no server is listening there yet",
  "no-answer": "the server closed the connection, or does not speak HTTP",
};

function notAnswering(port: number, failure: unknown): SandloftError {
  const cause = (failure instanceof Refused && REASONS[failure.reason]) || messageOf(failure);
  return new SandloftError("SERVICE_NOT_RESPONDING", `Nothing answered on port ${port}: ${cause}.`, { port });
}

/** A compressor on the way would hold each piece back until it had more. Cloudflare heeds the first, and wrangler the second. */
function forbidCompression(headers: Headers): void {
  if (headers.has("content-encoding")) return;
  if (!headers.get("cache-control")?.includes("no-transform")) headers.append("cache-control", "no-transform");
  headers.set("content-encoding", "identity");
}

/** Requests to the user's own servers, in a container that is ready. */
export class Ports {
  constructor(
    private readonly reach: Pick<Reach, "agent" | "pulse" | "saves" | "relay">,
    private readonly bodies: Bodies,
  ) {}

  /** Waits until something accepts connections on a port. */
  async waitFor(port: number, waitMs: number): Promise<void> {
    const { agent, pulse, saves } = this.reach;
    checkPort(port);
    const { signal, waitFor } = pulse.watch(undefined, { timeoutMs: waitMs });
    try {
      await saves.whileUsing(() => waitFor(agent.tell(SYNC_PATH.listening, { port, waitMs }, signal)));
    } catch (error) {
      throw notAnswering(port, error);
    }
  }

  /** Sends a request to a port, once something listens there or `waitMs` is up, and passes its answer on untouched. */
  async fetch(port: number, request: Request, waitMs = 0): Promise<Response> {
    const { agent, pulse, saves, relay } = this.reach;
    checkPort(port);
    const { method } = request;
    if (request.body && (method === "GET" || method === "HEAD")) {
      throw new SandloftError(
        "VALIDATION_FAILED",
        `The Workers runtime cannot pass on a ${method} that has a body. Use POST.`,
      );
    }
    const { host, pathname, search } = new URL(request.url);
    // The edge has answered an `Expect` already, and the runtime would take a second "100 Continue" for the reply.
    const { expect: _, ...sent } = Object.fromEntries(withoutOwnHeaders(request.headers));
    sent[HEADER.target] = JSON.stringify({ port, host, waitMs } satisfies PortTarget);
    const { open } = await uploadOf(rawBodyOf(request), this.bodies);
    const { signal, waitFor } = pulse.watch(request.signal);
    return saves.whileUsing(async (onCaller) => {
      const upload = open(onCaller);
      const outgoing = { method, signal, body: upload.body, headers: { ...sent, ...upload.headers }, verbatim: true };
      const response = await waitFor(agent.fetch(pathname + search, outgoing)).catch((error) => {
        throw notAnswering(port, error);
      });
      const { status, statusText } = response;
      if (status === 101) return relay.socket(response);
      const headers = withoutOwnHeaders(response.headers);
      if (response.headers.has(HEADER.untyped)) headers.delete("content-type");
      const length = response.headers.get(HEADER.length);
      if (length !== null) headers.set("content-length", length);
      const body = method === "HEAD" ? null : await relay.body(response, { counts: "data" });
      if (body instanceof ReadableStream) forbidCompression(headers);
      return this.bodies.verbatim(body, { status, statusText, headers });
    });
  }
}
