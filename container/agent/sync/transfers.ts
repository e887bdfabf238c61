// The routes that carry files: frames in and out, around `Trees`.

import type { Hono } from "hono";
import { streamOf } from "../../../src/protocol/bytes.ts";
import type { Chunk } from "../../../src/protocol/codec.ts";
import { interrupted, messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import { chunkFrame, messageFrame, readFrames } from "../../../src/protocol/frames.ts";
import type { CatchUpRequest, ClearRequest } from "../../../src/protocol/sync.ts";
import {
  type RestoreRequest,
  type RewriteRequest,
  type SaveDone,
  type SaveMessage,
  type SaveRequest,
  type Selection,
  SYNC_PATH,
  type UndoRequest,
} from "../../../src/protocol/sync.ts";
import { unlessAborted } from "../../../src/protocol/waiting.ts";
import { hasPartialUploads } from "../files/write.ts";
import { refusal } from "../gate.ts";
import { codeOf } from "../linux/libc.ts";
import { Pace } from "../pace.ts";
import { PauseFailed } from "./save.ts";
import { largestDirectories, scan } from "./scan.ts";
import type { Outlet, SaveOutcome, Trees } from "./trees.ts";

const SIGN_OF_LIFE_MS = 5000;

/** What the routes need to know of the rest of the agent. */
export interface Surroundings {
  readonly opened: boolean;
  /** A call was under way at the freeze, and may have written since the last save. */
  readonly wasWriting?: boolean;
  condition(): Pick<SaveDone, "quiet" | "leaving">;
}

/** The object sends one request of frames at a time. An earlier one that is still open has lost its sender. */
let latest = new AbortController();

/** A request's message, and the chunks after it. */
async function readRequest<T>({ body }: Request): Promise<{ message: T; chunks: AsyncGenerator<Chunk> }> {
  latest.abort(interrupted("A later restore took this one's place"));
  latest = new AbortController();
  const { signal } = latest;
  const frames = readFrames(body ?? new Blob([]).stream());
  const { value: first } = await frames.next();
  if (first?.kind !== "message") throw new SandloftError("VALIDATION_FAILED", "A restore begins with a message.");
  async function* chunks(): AsyncGenerator<Chunk> {
    for (;;) {
      const { done, value } = await unlessAborted(frames.next(), signal);
      if (done) return;
      if (value.kind === "chunk") yield value;
    }
  }
  return { message: first.message as T, chunks: chunks() };
}

async function take(chunks: AsyncGenerator<Chunk>, most = Number.POSITIVE_INFINITY): Promise<Map<string, Chunk>> {
  const taken = new Map<string, Chunk>();
  for (let count = 0; count < most; count++) {
    const { value } = await chunks.next();
    if (!value) break;
    taken.set(value.hash, value);
  }
  return taken;
}

async function restoring(work: Promise<object>): Promise<Response> {
  try {
    return Response.json(await work);
  } catch (error) {
    if (error instanceof SandloftError) throw error;
    const remedy = codeOf(error) === "ENOSPC" ? ' Choose a larger "size".' : "";
    throw new SandloftError("RESTORE_FAILED", `The saved files could not be written: ${messageOf(error)}.${remedy}`);
  }
}

/** The frames of a save, made no faster than they are read. */
function saving(request: Request, around: Surroundings, work: (outlet: Outlet) => Promise<SaveOutcome>): Response {
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const abandoned = new AbortController();
  const say = (message: SaveMessage): Promise<void> => writer.write(messageFrame(message)).catch(() => {});
  let saidAt = performance.now();
  const outlet: Outlet = {
    signal: AbortSignal.any([abandoned.signal, request.signal]),
    send: ({ hash, stored }) => writer.write(chunkFrame(hash, stored)),
    onProgress() {
      if (performance.now() - saidAt < SIGN_OF_LIFE_MS) return;
      saidAt = performance.now();
      void say({ type: "progress" });
    },
  };
  // Asked before the disk is read, so that nothing can fall between the two.
  const condition = around.condition();
  void work(outlet)
    .then(
      (outcome) => say({ type: "done", ...outcome, ...condition }),
      (error) =>
        say({
          type: "failed",
          message: messageOf(error).slice(0, 8192),
          pausedMs: error instanceof PauseFailed ? error.pausedMs : undefined,
        }),
    )
    .then(() => writer.close().catch(() => {}));
  return new Response(streamOf(readable, () => abandoned.abort()));
}

export function serveTransfers(app: Hono<{ Bindings: object }>, trees: Trees, around: Surroundings): void {
  app.post(SYNC_PATH.save, async ({ req }) => {
    const request = await req.json<SaveRequest>();
    if (!around.opened || !trees.continueFrom(request)) return refusal("not-restored");
    const sent = request.resumes && !request.stored ? trees.sentInVain(request) : [];
    if (sent.length > 0) return new Response(messageFrame({ type: "unfinished", sent } satisfies SaveMessage));
    return saving(req.raw, around, (outlet) => trees.save(request, outlet));
  });
  app.post(SYNC_PATH.undo, async ({ req }) => {
    const { message, chunks } = await readRequest<UndoRequest>(req.raw);
    const manifest = await take(chunks);
    if (!around.opened || !trees.continueFrom(message)) return refusal("not-restored");
    return saving(req.raw, around, (outlet) => trees.undo(message, manifest, outlet));
  });
  app.post(SYNC_PATH.clear, async ({ req }) => {
    const request = await req.json<ClearRequest>();
    if (!around.opened || !trees.continueFrom(request)) return refusal("not-restored");
    return saving(req.raw, around, (outlet) => trees.clear(request, outlet));
  });

  app.post(SYNC_PATH.aim, async ({ req }) => {
    const { message, chunks } = await readRequest<UndoRequest>(req.raw);
    const manifest = await take(chunks);
    if (!around.opened || !trees.continueFrom(message)) return refusal("not-restored");
    return restoring(trees.aim(message, manifest));
  });

  app.post(SYNC_PATH.rewrite, async ({ req }) => {
    const { message, chunks } = await readRequest<RewriteRequest>(req.raw);
    return restoring(trees.rewrite(message, chunks));
  });
  app.post(SYNC_PATH.plan, async ({ req }) => {
    const { message, chunks } = await readRequest<RestoreRequest>(req.raw);
    return restoring(trees.plan(message, await take(chunks), !around.opened));
  });
  app.post(SYNC_PATH.restore, async ({ req }) => {
    const { message, chunks } = await readRequest<RestoreRequest>(req.raw);
    const manifest = await take(chunks, message.version.manifest.length);
    const response = await restoring(trees.restore(message, manifest, chunks, !around.opened));
    // A reply would cut the upload short.
    for await (const _ of chunks);
    return response;
  });
  app.post(SYNC_PATH.catchUp, async ({ req }) => {
    const { message, chunks } = await readRequest<CatchUpRequest>(req.raw);
    const manifests = await take(chunks, message.before.manifest.length + message.after.manifest.length);
    return restoring(trees.catchUp(message, manifests, chunks));
  });
  app.post(SYNC_PATH.inspect, async ({ req }) => {
    const found = await trees.inspect(await req.json(), req.raw.signal);
    return Response.json({ ...found, plain: found.plain && !around.wasWriting && !hasPartialUploads() });
  });
  app.post(SYNC_PATH.largest, async ({ req }) => {
    const selection = await req.json<Selection>();
    return Response.json(largestDirectories(await scan(selection, new Pace()), selection.roots));
  });
}
