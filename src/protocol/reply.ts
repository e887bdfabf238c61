// Reads what the agent says. It is not trusted, so each reply is bounded and checked.
import type * as z from "zod";
import { decodeText, readBounded } from "./bytes.ts";
import { errorIn, failedWith, SandloftError } from "./errors.ts";
import { MiB } from "./limits.ts";

/** Room for a restore plan that names the most chunks allowed. */
const REPLY_BYTES = 5 * MiB;

export function misbehaved(problem: string): SandloftError {
  return new SandloftError("AGENT_MISBEHAVED", `The container's agent ${problem}.`);
}

/** For a request that a container which has outlived a deploy does not know. */
export function agentIsOld(): SandloftError {
  const message =
    "This container was started by an earlier release, which cannot do that. Put the sandbox to sleep, and call again.";
  return new SandloftError("NOT_SUPPORTED", message);
}

/** For `catch`, on such a request. */
export function blamingOldAgent(error: unknown): never {
  throw failedWith(error, "ROUTE_NOT_FOUND") ? agentIsOld() : error;
}

export async function readReply(response: Response): Promise<unknown> {
  const bytes = await readBounded(response, {
    bytes: REPLY_BYTES,
    error: () => misbehaved("sent too long a reply"),
    room: ["work", 4],
  });
  try {
    return JSON.parse(decodeText(bytes));
  } catch {
    throw misbehaved("sent a reply that is not JSON");
  }
}

/** A reply that the object itself reads. It is bounded, and checked against `schema`. */
export async function parseReply<T>(response: Response, schema: z.ZodType<T>): Promise<T> {
  const reply = schema.safeParse(await readReply(response));
  if (!reply.success) throw misbehaved("sent a malformed reply");
  return reply.data;
}

/** The response, unless it holds an error, which is then thrown. */
export async function succeeded(response: Response): Promise<Response> {
  if (response.ok) return response;
  throw SandloftError.from(errorIn(await readReply(response)));
}
