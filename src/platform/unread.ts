// A reply that overtakes its request's body makes workerd reset the connection, and the client then sees
// that reset in place of the reason. So whatever a route has left unread is read, and dropped, before the reply.
import { piecesOf } from "./streams.ts";
import { within } from "./waiting.ts";

/** A body that is endless, or that waits for the reply, must not hold the reply back for long. */
const MOST_MS = 10_000;
const SILENCE_MS = 1000;

async function discard(body: ReadableStream): Promise<void> {
  const giveUpAt = Date.now() + MOST_MS;
  await within({ ms: SILENCE_MS, error: () => new Error("The body has paused.") }, async ({ signal, renew }) => {
    for await (const _ of piecesOf(body, signal, renew)) if (Date.now() > giveUpAt) return;
  });
}

/** `reply`, once it can reach a client that is still sending. */
export async function afterUpload(request: Request, reply: Response | Promise<Response>): Promise<Response> {
  const response = await reply;
  if (request.body && !request.body.locked) await discard(request.body).catch(() => {});
  return response;
}
