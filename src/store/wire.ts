import type * as z from "zod";
import type { Frames } from "../contracts/vault.ts";
import { parseReply } from "../protocol/reply.ts";

/** The way to one container's agent, for one operation. Its deadline is the caller's to enforce. */
export interface Wire {
  /**
   * Posts frames, or anything else as JSON, and gives a successful response. An error that the agent answered with is
   * thrown as that `SandloftError`. Any other failure is thrown as it is, and leaves open whether the call was begun.
   */
  post(path: string, body: Frames | object): Promise<Response>;
}

/** Cancels frames that were not read to their end, since those would keep their chunks from collection. */
export async function post(wire: Wire, path: string, body: Frames | object): Promise<Response> {
  try {
    return await wire.post(path, body);
  } catch (error) {
    if (body instanceof ReadableStream && !body.locked) body.cancel().catch(() => {});
    throw error;
  }
}

export async function ask<T>(wire: Wire, path: string, body: Frames | object, schema: z.ZodType<T>): Promise<T> {
  return parseReply(await post(wire, path, body), schema);
}
