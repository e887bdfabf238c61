import type { Blobs } from "../contracts/blobs.ts";
import { messageOf } from "../protocol/errors.ts";
import { piecesOf, workerdBodies } from "./bodies.ts";
import { bindingsOf } from "./namespace.ts";

/** R2's code for a range that begins past the end of its object. */
const PAST_THE_END = /\(10039\)/;

/** Nothing unless the Worker has the binding SANDLOFT_BUCKET. */
export function blobsOf(env: unknown): Blobs | undefined {
  const bucket = bindingsOf(env).SANDLOFT_BUCKET as R2Bucket | undefined;
  return (
    bucket && {
      put: async (key, body, length) => void (await bucket.put(key, workerdBodies.withLength(body, length))),
      async get(key, range, signal) {
        try {
          const body = (await bucket.get(key, { range }))?.body;
          // A body that is never read would keep its connection.
          const drop = (): void => void (body?.locked || body?.cancel().catch(() => {}));
          if (signal.aborted) drop();
          signal.addEventListener("abort", drop);
          return body && piecesOf(body, signal);
        } catch (error) {
          if (PAST_THE_END.test(messageOf(error))) return piecesOf(null);
          throw error;
        }
      },
      delete: (keys) => bucket.delete(keys),
      list: async (prefix, after) =>
        (await bucket.list({ prefix, startAfter: after || undefined })).objects.map(({ key }) => key),
    }
  );
}
