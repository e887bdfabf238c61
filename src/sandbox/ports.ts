import { messageOf, SandloftError } from "../protocol/errors.ts";
import { AGENT_PORT } from "../protocol/wire.ts";
import { NOT_LISTENING } from "./machine.ts";
import type { Parts } from "./parts.ts";
import { relayBody, relaySocket } from "./relay.ts";
import { pause, within } from "./waiting.ts";

function checkPort(port: number): void {
  if (Number.isInteger(port) && port >= 1 && port <= 65535 && port !== AGENT_PORT) return;
  throw new SandloftError(
    "VALIDATION_FAILED",
    `Invalid port ${port}: use 1 to 65535, other than the agent's ${AGENT_PORT}.`,
  );
}

function notAnswering(port: number, cause: string): SandloftError {
  const message = `Nothing answered on port ${port} (${cause}). Start the server, and have it listen on 0.0.0.0.`;
  return new SandloftError("SERVICE_NOT_RESPONDING", message, { port });
}

/** Waits until something in the container accepts connections on a port. */
export async function waitForPort({ machine, activity }: Parts, port: number, timeoutMs: number): Promise<void> {
  checkPort(port);
  const error = (): Error => notAnswering(port, `waited ${timeoutMs} ms`);
  await activity.during(() =>
    within({ ms: timeoutMs, error }, async ({ signal }) => {
      for (let wait = 10; !signal.aborted; wait = Math.min(wait * 1.5, 300)) {
        if (!machine.running) throw notAnswering(port, "the container stopped");
        try {
          const response = await machine
            .port(port)
            .fetch("http://container/", { method: "HEAD", redirect: "manual", signal });
          return await response.body?.cancel();
        } catch (failure) {
          // Any other failure came from a server, though perhaps not one that speaks HTTP.
          if (!NOT_LISTENING.test(messageOf(failure))) return;
          await pause(wait);
        }
      }
    }),
  );
}

/** Sends a request to a server of the user's, in a running container, and passes its answer on untouched. */
export async function fetchPort({ machine, activity }: Parts, port: number, request: Request): Promise<Response> {
  checkPort(port);
  // The platform refuses https here: the link to the container is secured beneath HTTP.
  const url = request.url.replace(/^https:/, "http:");
  return activity.whileUsing(async () => {
    let response: Response;
    try {
      const outgoing = new Request(url, request);
      response = await machine.port(port).fetch(outgoing, { redirect: "manual", encodeResponseBody: "manual" });
    } catch (error) {
      throw notAnswering(port, messageOf(error));
    }
    if (response.webSocket) return relaySocket(response, activity);
    const { status, statusText, headers } = response;
    const body = await relayBody(response, { activity, passive: true });
    return new Response(body, { status, statusText, headers, encodeBody: "manual" });
  });
}
