import type { Platform } from "../contracts/platform.ts";
import type { Frames } from "../contracts/vault.ts";
import { hungUp, interrupted, SandloftError } from "../protocol/errors.ts";
import type { ImportPart } from "../protocol/export.ts";
import { unlessAborted, within } from "../protocol/waiting.ts";

const IDLE_MS = 2 * 60_000;
const DRAIN_MS = 10_000;

type Consume<T> = (file: AsyncIterable<Uint8Array>) => Promise<T>;

function lost(cause: string): SandloftError {
  return new SandloftError("UPLOAD_LOST", `${cause} Nothing was created. Send the file again from its start.`);
}

/** One file on its way in. Whoever consumes it sees one stream, however many requests bring it. */
class Upload<T> {
  readonly result: Promise<T>;
  readonly #pipe = new TransformStream<Uint8Array, Uint8Array>();
  readonly #writer = this.#pipe.writable.getWriter();
  /** It has succeeded or failed. */
  isOver = false;
  #failed = false;
  #part = new AbortController();
  readonly #replaced = new AbortController();
  #received = 0;

  constructor(
    readonly name: string | undefined,
    private readonly platform: Pick<Platform, "clock">,
    consume: Consume<T>,
  ) {
    this.result = consume(this.#pieces());
    this.result.then(
      () => {
        this.isOver = true;
      },
      () => {
        this.isOver = this.#failed = true;
        this.#part.abort();
      },
    );
  }

  giveWay(): void {
    this.#replaced.abort(lost("A later import took this one's place."));
  }

  async add({ offset = 0, more }: ImportPart, pieces: AsyncIterator<Uint8Array>): Promise<T | undefined> {
    if (this.#failed) return this.result;
    if (offset > this.#received) throw lost(`A part begins at byte ${offset}, and only ${this.#received} have come.`);
    // A part that is sent again takes over from a request that has broken off.
    this.#part.abort();
    this.#part = new AbortController();
    const { signal } = this.#part;
    try {
      for (let position = offset; ; ) {
        const { done, value } = await unlessAborted(pieces.next(), signal);
        if (done) break;
        const unseen = value.subarray(this.#received - position);
        position += value.length;
        this.#received += unseen.length;
        if (unseen.length > 0) await unlessAborted(this.#writer.write(unseen), signal);
      }
    } catch {
      if (this.#failed) return this.result;
      throw interrupted("The part broke off");
    }
    if (more) return undefined;
    // It has been closed already if this part came before.
    this.#writer.close().catch(() => {});
    return this.result;
  }

  async *#pieces(): AsyncGenerator<Uint8Array> {
    const reader = this.#pipe.readable.getReader();
    const error = (): Error => lost(`Nothing more of the file came for ${IDLE_MS / 1000} s.`);
    const limit = { ms: IDLE_MS, error, outer: this.#replaced.signal };
    for (;;) {
      const { done, value } = await within(this.platform.clock, limit, () => reader.read());
      if (done) return;
      yield value;
    }
  }
}

/** Joins the parts of an import. It lives in memory, so a reset of the object loses the import and leaves nothing. */
export class Intake<T> {
  #latest: Upload<T> | undefined;

  constructor(private readonly platform: Pick<Platform, "clock" | "bodies">) {}

  /** Gives what `consume` gave once the last part is in, and nothing before. */
  async take(part: ImportPart, body: Frames, consume: Consume<T>): Promise<T | undefined> {
    const over = new AbortController();
    const pieces = this.platform.bodies.piecesOf(body, over.signal);
    try {
      return await this.#uploadOf(part, consume).add(part, pieces);
    } catch (error) {
      // A client that is cut off while it sends never hears why.
      await within(this.platform.clock, { ms: DRAIN_MS, error: hungUp }, async () => {
        for await (const _ of pieces);
      }).catch(() => {});
      throw error;
    } finally {
      over.abort();
    }
  }

  #uploadOf({ upload, offset, more }: ImportPart, consume: Consume<T>): Upload<T> {
    if (upload === undefined && (offset || more)) {
      throw new SandloftError("VALIDATION_FAILED", 'A file in parts needs "upload", the same in each.');
    }
    if (upload !== undefined && this.#latest?.name === upload && (offset || !this.#latest.isOver)) return this.#latest;
    if (offset) throw lost("The earlier parts are not here: the object was reset, or another import came.");
    this.#latest?.giveWay();
    this.#latest = new Upload(upload, this.platform, consume);
    return this.#latest;
  }
}
