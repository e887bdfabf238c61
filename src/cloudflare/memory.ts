// Gives the isolate its budget of memory, and ties each hold to the call that it is for.

import { AsyncLocalStorage } from "node:async_hooks";
import { streamOf } from "../protocol/bytes.ts";
import { MiB } from "../protocol/limits.ts";
import type { Claim, Hold, Stage } from "../protocol/memory.ts";
import { memory } from "../protocol/memory.ts";
import { piecesOf } from "./bodies.ts";

/** The rest of the 128 MB is for the code, for streams, for garbage, and for a call that is larger than all of this. */
const BUDGET_BYTES = 32 * MiB;

class CallClaim implements Claim {
  readonly holds = new Map<Stage, Hold>();
  #ended = false;

  keep(stage: Stage, hold: Hold): void {
    this.release(stage);
    if (this.#ended) hold.release();
    else this.holds.set(stage, hold);
  }

  release(stage: Stage): void {
    this.holds.get(stage)?.release();
    this.holds.delete(stage);
  }

  readonly end = (): void => {
    this.#ended = true;
    for (const stage of this.holds.keys()) this.release(stage);
  };
}

const claims = new AsyncLocalStorage<CallClaim>();
memory.bytes = BUDGET_BYTES;
memory.claims = claims;

/** What `work` holds of the budget counts until it has ended, and then until what it passes to `lingerFor` has. */
export async function claiming<T>(work: (lingerFor: (sent: Promise<unknown>) => void) => Promise<T>): Promise<T> {
  const claim = new CallClaim();
  const lingering: Promise<unknown>[] = [];
  try {
    return await claims.run(claim, work, (sent) => void lingering.push(sent));
  } finally {
    if (lingering.length === 0) claim.end();
    else void Promise.allSettled(lingering).then(claim.end);
  }
}

/** The same for a request, whose holds count until its reply has been read. */
export function serving(work: () => Promise<Response>): Promise<Response> {
  return claiming(async (lingerFor) => {
    const response = await work();
    const holds = claims.getStore()?.holds;
    if (!holds?.size || !response.body) return response;
    const sent = Promise.withResolvers<void>();
    lingerFor(sent.promise);
    // Only a reply that was made whole is itself what holds the memory, and so worth breaking off.
    const pieces = piecesOf(response.body, holds.get("work")?.signal);
    return new Response(streamOf(pieces, sent.resolve), response);
  });
}
