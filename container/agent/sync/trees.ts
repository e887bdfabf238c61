import { type Chunk, decodeChunk } from "../../../src/protocol/codec.ts";
import { messageOf, SandloftError } from "../../../src/protocol/errors.ts";
import { chunkFrame, type Frame, messageFrame, readFrames } from "../../../src/protocol/frames.ts";
import { Lock } from "../../../src/protocol/lock.ts";
import { damaged, type Entry } from "../../../src/protocol/manifest.ts";
import { ManifestReader } from "../../../src/protocol/manifest-reader.ts";
import type { RestorePlan, RestoreRequest, SaveMessage, SaveRequest } from "../../../src/protocol/sync.ts";
import { Restore } from "./restore.ts";
import { Save } from "./save.ts";
import { emptyTree, type Tree } from "./tree.ts";

type Done = Extract<SaveMessage, { type: "done" }>;

async function* chunksOf(frames: AsyncGenerator<Frame>): AsyncGenerator<Chunk> {
  for await (const frame of frames) if (frame.kind === "chunk") yield frame;
}

/** The versions that this agent holds: the sandbox's own, and one for each volume. */
export class Trees {
  /** `offered` went to the object, which may or may not have committed it. The next request says which. */
  readonly #all = new Map<string | undefined, { held: Tree; offered?: Tree }>();
  readonly #restores = new Lock();

  /** The tree that the object calls its head, or nothing if this agent never held it. */
  parentOf({ mount, parent }: Pick<SaveRequest, "mount" | "parent">): Tree | undefined {
    const { held, offered } = this.#all.get(mount) ?? { held: emptyTree() };
    const tree = offered?.digest === parent ? offered : held;
    if (tree.digest !== parent) return undefined;
    this.#all.set(mount, { held: tree });
    return tree;
  }

  /** The frames of a save. `report` is asked before the disk is read, so that nothing can fall between the two. */
  async *save(
    parent: Tree,
    request: SaveRequest,
    report: () => Pick<Done, "quiet" | "leaving">,
    signal?: AbortSignal,
  ): AsyncGenerator<Uint8Array> {
    const message = (body: SaveMessage): Uint8Array => messageFrame(body);
    try {
      const condition = report();
      const save = new Save(parent, request, signal);
      const sent = new Set([...(parent.version?.manifest ?? []), ...(parent.version?.data ?? [])]);
      for await (const chunk of save.steps()) {
        if (!chunk) yield message({ type: "progress" });
        else if (!sent.has(chunk.hash)) yield chunkFrame(chunk.hash, chunk.stored);
      }
      // A save that the object gave up on must not replace what a later one offered.
      signal?.throwIfAborted();
      const { digest, version } = save.result;
      this.#all.set(request.mount, { held: parent, offered: save.result });
      const chunks = version && digest !== parent.digest ? { manifest: version.manifest, data: version.data } : null;
      yield message({ type: "done", chunks, filesRead: save.filesRead, ...condition });
    } catch (error) {
      yield message({ type: "failed", message: messageOf(error).slice(0, 8192) });
    }
  }

  async plan(body: AsyncIterable<Uint8Array>): Promise<RestorePlan> {
    const { restore } = await this.#read(readFrames(body));
    return { needed: restore.neededChunks };
  }

  /** One at a time: an object that was reset may ask again while its first request still runs. */
  restore(body: AsyncIterable<Uint8Array>, alone: boolean): Promise<void> {
    return this.#restores.run(async () => {
      const frames = readFrames(body);
      const { request, restore } = await this.#read(frames);
      // From here until the end the disk is no version at all, and must not be saved as one.
      const { held, offered } = this.#all.get(request.mount) ?? { held: emptyTree() };
      this.#all.set(request.mount, { held: { ...(offered ?? held), digest: "half restored" } });
      const chunks = chunksOf(frames);
      const tree = await restore.apply(chunks, alone);
      for await (const _ of chunks);
      this.#all.set(request.mount, { held: tree });
    });
  }

  async #read(frames: AsyncGenerator<Frame>): Promise<{ request: RestoreRequest; restore: Restore }> {
    const first: Frame | undefined = (await frames.next()).value;
    if (first?.kind !== "message") throw new SandloftError("VALIDATION_FAILED", "A restore begins with a message.");
    const request = first.message as RestoreRequest;
    const reader = new ManifestReader(request.version.roots);
    const entries: Entry[] = [];
    for (const hash of request.version.manifest) {
      const frame: Frame | undefined = (await frames.next()).value;
      if (frame?.kind !== "chunk" || frame.hash !== hash) throw damaged(`manifest chunk ${hash} did not arrive`);
      for (const entry of reader.read(decodeChunk(frame))) entries.push(entry);
    }
    entries.push(...reader.end());
    const { held, offered } = this.#all.get(request.mount) ?? { held: emptyTree() };
    return { request, restore: await Restore.plan(request, entries, offered ?? held) };
  }
}
