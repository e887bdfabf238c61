import * as z from "zod";
import { uploadOf } from "../platform/streams.ts";
import { messageOf, SandloftError } from "../protocol/errors.ts";
import { reachablePort } from "../protocol/services.ts";
import { type PortTarget, SYNC_PATH } from "../protocol/sync.ts";
import { AGENT_PORT, HEADER, withoutOwnHeaders } from "../protocol/wire.ts";
import { Refused } from "./agent.ts";
import type { Parts } from "./parts.ts";
import { relayBody, relaySocket } from "./relay.ts";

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

/** Waits until something in the container accepts connections on a port. */
export async function waitForPort({ agent, activity }: Parts, port: number, waitMs: number): Promise<void> {
  checkPort(port);
  try {
    await activity.during(() => agent.ask(SYNC_PATH.listening, { port, waitMs }, z.object({})));
  } catch (error) {
    throw notAnswering(port, error);
  }
}

/** Sends a request to a server of the user's, in a running container, and passes its answer on untouched. */
export async function fetchPort(parts: Parts, port: number, request: Request, waitMs = 0): Promise<Response> {
  const { agent, activity } = parts;
  checkPort(port);
  const { host, pathname, search } = new URL(request.url);
  const sent = Object.fromEntries(withoutOwnHeaders(request.headers));
  sent[HEADER.target] = JSON.stringify({ port, host, waitMs } satisfies PortTarget);
  return activity.whileUsing(async () => {
    const { method, signal } = request;
    const upload = await uploadOf(request);
    const outgoing = {
      method,
      signal,
      ...upload,
      headers: { ...sent, ...upload.headers },
      encodeResponseBody: "manual",
    } as const;
    const response = await agent.fetch(pathname + search, outgoing).catch((error) => {
      throw notAnswering(port, error);
    });
    if (response.webSocket) return relaySocket(response, parts.records);
    const { status, statusText } = response;
    const headers = withoutOwnHeaders(response.headers);
    if (response.headers.has(HEADER.untyped)) headers.delete("content-type");
    const length = response.headers.get(HEADER.length);
    if (length !== null) headers.set("content-length", length);
    const body = method === "HEAD" ? null : await relayBody(response, { activity, passive: true });
    return new Response(body, { status, statusText, headers, encodeBody: "manual" });
  });
}
