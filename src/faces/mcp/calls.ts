// What ties a tool's call to its client. The server keeps no state, so the news of a cancel may reach another instance.
import type { ServerContext } from "@modelcontextprotocol/server";
import * as z from "zod";
import { decodeText, encodeText, randomName } from "../../protocol/bytes.ts";
import { hashOf } from "../../protocol/codec.ts";

const SESSION_HEADER = "mcp-session-id";
const PROGRESS_MS = 5000;
/** A greeting and a cancel are short, so no longer message is parsed twice. */
const SHORT_BYTES = 16_384;

const message = z.object({
  method: z.string(),
  params: z.object({ requestId: z.union([z.string(), z.number()]).optional() }).optional(),
});

export function shortMessageIn(body: Uint8Array | null): z.infer<typeof message> | undefined {
  try {
    return body && body.length <= SHORT_BYTES ? message.safeParse(JSON.parse(decodeText(body))).data : undefined;
  } catch {
    // The library says what is wrong with it.
    return undefined;
  }
}

/** Every client counts its requests from 0. The name of a session, which it sends back, tells one's from another's. */
export function withSession(response: Response): Response {
  const named = new Response(response.body, response);
  named.headers.set(SESSION_HEADER, randomName(26));
  return named;
}

/** The ID of the command that a request runs. A client with no session cancels by hanging up. */
export function callIdOf({ headers }: Request, requestId: string | number): string {
  const session = headers.get(SESSION_HEADER) ?? randomName(26);
  return `job-${hashOf(encodeText(JSON.stringify([session, requestId]))).slice(0, 10)}`;
}

/** Tells a client that has asked that `work` goes on, so that it goes on waiting. */
export async function withProgress<T>({ mcpReq }: ServerContext, work: (isHeard: boolean) => Promise<T>): Promise<T> {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return work(false);
  let progress = 0;
  const timer = setInterval(() => {
    progress += PROGRESS_MS / 1000;
    const params = { progressToken, progress, message: `Running for ${progress} s.` };
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  }, PROGRESS_MS);
  return work(true).finally(() => clearInterval(timer));
}
