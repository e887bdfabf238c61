import type * as z from "zod";
import type { Clock } from "../contracts/clock.ts";
import { decodeText, readBounded } from "../protocol/bytes.ts";
import { MiB } from "../protocol/limits.ts";
import { agentStatus, SYNC_PATH } from "../protocol/sync.ts";
import { misbehaved } from "./transfer.ts";
import type { Frames, Reading } from "./vault.ts";

/** The way to one container's agent, for one operation. Its deadline is the caller's to enforce. */
export interface Wire extends Reading {
  /**
   * Posts frames, or anything else as JSON, and gives a successful response. An error that the agent answered with is
   * thrown as that `SandloftError`. Any other failure is thrown as it is, and leaves open whether the call was begun.
   */
  post(path: string, body: Frames | object): Promise<Response>;
}

/** Room for a restore plan that names the most chunks allowed. */
const REPLY_BYTES = 5 * MiB;
const ASK_PROGRESS_MS = 5000;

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
  const bytes = await readBounded(await post(wire, path, body), REPLY_BYTES, () =>
    misbehaved("agent sent too long a reply"),
  );
  try {
    return schema.parse(JSON.parse(decodeText(bytes)));
  } catch {
    throw misbehaved("agent sent a malformed reply");
  }
}

/**
 * Runs a conversation, and reports progress whenever the agent's count of its work has grown. The agent cannot say
 * so in its reply: that would end the upload of a restore, and a volume's frames pass this object by.
 */
export async function watching<T>(wire: Wire, clock: Clock, conversation: () => Promise<T>): Promise<T> {
  let [seen, over] = [0, false];
  const check = async (): Promise<void> => {
    const status = await ask(wire, SYNC_PATH.status, {}, agentStatus).catch(() => undefined);
    if (over) return;
    if ((status?.progress ?? 0) > seen) wire.onProgress?.();
    seen = Math.max(seen, status?.progress ?? 0);
    cancel = clock.after(ASK_PROGRESS_MS, check);
  };
  let cancel = clock.after(ASK_PROGRESS_MS, check);
  try {
    return await conversation();
  } finally {
    over = true;
    cancel();
  }
}
