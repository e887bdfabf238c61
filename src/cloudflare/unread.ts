// A reply that overtakes its request's body makes workerd reset the connection, and the client then sees
// that reset in place of the reason. So whatever a route has left unread is read, and dropped, before the reply.

import { within } from "../protocol/waiting.ts";
import { piecesOf } from "./bodies.ts";
import { systemClock } from "./clock.ts";

/** A body that is endless, or that waits for the reply, must not hold the reply back for long. */
const MOST_MS = 10_000;
const SILENCE_MS = 1000;

async function drain(body: ReadableStream): Promise<void> {
  const giveUpAt = Date.now() + MOST_MS;
  const over = new AbortController();
  const pieces = piecesOf(body, over.signal);
  const limit = { ms: SILENCE_MS, error: () => new Error("The body has paused.") };
  try {
    while (Date.now() < giveUpAt && !(await within(systemClock, limit, () => pieces.next())).done);
  } finally {
    over.abort();
  }
}

/** `reply`, once it can reach a client that is still sending. */
export async function afterUpload(request: Request, reply: Response | Promise<Response>): Promise<Response> {
  const response = await reply;
  if (request.body && !request.body.locked) await drain(request.body).catch(() => {});
  return response;
}
